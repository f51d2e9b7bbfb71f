#include "porting/framework.h"

enum { WINDOWED = PK_SIZING(FLOOR) | PK_SIZING(SAME) };

static const pk_family families[] = {
    {"MaxPool2D", "", POOLKIT_MAX, .sizings = WINDOWED, .traits = PK_CLAMPS},
    {"AveragePool2D", "", POOLKIT_AVERAGE, .sizings = WINDOWED, .traits = PK_CLAMPS},
    {"L2Pool2D", "", POOLKIT_LP, .sizings = WINDOWED, .traits = PK_CLAMPS | PK_MEAN_POWERS},
};

static void spell(pk_text *call, const pk_family *family, const poolkit_pooling *pooling) {
  pk_append(call, "%s(%s, %s, '%s'", family->name, pk_field_items(pooling, PK_WINDOWS).text,
            pk_field_items(pooling, PK_STRIDES).text,
            pooling->axes[0].sizing == POOLKIT_SIZE_SAME ? "SAME" : "VALID");
  if (pooling->clamp) {
    const double top = pooling->clamp_max;
    pk_append(call, ", '%s'", top == 1 ? "RELU_N1_TO_1" : top == 6 ? "RELU6" : "RELU");
  }
  pk_append(call, ")");
}

const pk_framework pk_tflite_framework = {
    .dialect = "tflite",
    .prefix = "tflite.",
    .fewest_axes = 2,
    .most_axes = 2,
    .channels_last = true,
    .families = families,
    .family_count = PK_COUNT(families),
    .spell = spell,
};
