// What Keras and tf.nn share.
#pragma once

#include "dialects/dialect.h"

// Completes a pooling whose axes have their windows, as TensorFlow's kernels compute it.
void pk_describe_tensorflow(const poolkit_tensor *input, poolkit_pooling *pooling);
