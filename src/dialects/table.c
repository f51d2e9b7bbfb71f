// Every dialect. Where a bare name fits none, the message is that of the earliest likely one.
#include "dialects/dialect.h"

extern const pk_dialect pk_torch, pk_keras, pk_onnx, pk_tflite, pk_tfjs, pk_megengine, pk_bigdl,
    pk_tinytensor, pk_loco, pk_neutral;

const pk_dialect *const pk_dialects[] = {&pk_torch, &pk_keras,     &pk_onnx,  &pk_tflite,
                                         &pk_tfjs,  &pk_megengine, &pk_bigdl, &pk_tinytensor,
                                         &pk_loco,  &pk_neutral,   NULL};
