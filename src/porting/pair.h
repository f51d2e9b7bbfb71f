// Two layers on the same data, each in its own axis order.
#pragma once

#include "porting/compare.h"
#include "porting/writer.h"

typedef struct {
  const poolkit_layer *layers[2];
  pk_view views[2];
  pk_resolved aligned[2];  // both cover the same axes, so that they can be compared
} pk_pair;

// `input` is in the first layer's axis order.
poolkit_status pk_open_pair(const poolkit_layer *first, const poolkit_layer *second,
                            const poolkit_tensor *input, pk_pair *pair, poolkit_error *error);

// Shrinks the input while the layers differ for the same reason, and runs both on it.
poolkit_status pk_write_example(pk_writer *out, const pk_pair *pair, pk_verdict verdict,
                                poolkit_error *error);
