// Keras 3 on TensorFlow.
#include "dialects/rules.h"
#include "dialects/tensorflow.h"

static const pk_parameter pool_size = {"pool_size", PK_SIZES, "2", .sign = PK_POSITIVE,
                                       .traits = PK_GEOMETRY | PK_PER_AXIS};
static const pk_parameter strides = {
    "strides",           PK_SIZES | PK_NONE,  "None",
    .like = "pool_size", .sign = PK_POSITIVE, .traits = PK_GEOMETRY | PK_PER_AXIS};
static const pk_parameter padding = {"padding", PK_WORD, "'valid'",
                                     .traits = PK_GEOMETRY | PK_ANY_CASE,
                                     .words = PK_WORDS("valid", "same")};
static const pk_parameter data_format = {"data_format", PK_WORD | PK_NONE, "'channels_last'",
                                         .traits = PK_ANY_CASE,
                                         .words = PK_WORDS("channels_last", "channels_first")};
static const pk_parameter keepdims = {"keepdims", PK_FLAG, .fallback = "False"};

static const pk_parameter *const windowed[] = {&pool_size, &strides, &padding, &data_format, NULL};
static const pk_parameter *const global[] = {&data_format, &keepdims, NULL};

static const pk_layer_type types[] = {
    {"MaxPooling1D", POOLKIT_MAX, 1, windowed, "MaxPool1D"},
    {"MaxPooling2D", POOLKIT_MAX, 2, windowed, "MaxPool2D"},
    {"MaxPooling3D", POOLKIT_MAX, 3, windowed, "MaxPool3D"},
    {"AveragePooling1D", POOLKIT_AVERAGE, 1, windowed, "AvgPool1D"},
    {"AveragePooling2D", POOLKIT_AVERAGE, 2, windowed, "AvgPool2D"},
    {"AveragePooling3D", POOLKIT_AVERAGE, 3, windowed, "AvgPool3D"},
    {"GlobalMaxPooling1D", POOLKIT_MAX, 1, global, "GlobalMaxPool1D"},
    {"GlobalMaxPooling2D", POOLKIT_MAX, 2, global, "GlobalMaxPool2D"},
    {"GlobalMaxPooling3D", POOLKIT_MAX, 3, global, "GlobalMaxPool3D"},
    {"GlobalAveragePooling1D", POOLKIT_AVERAGE, 1, global, "GlobalAvgPool1D"},
    {"GlobalAveragePooling2D", POOLKIT_AVERAGE, 2, global, "GlobalAvgPool2D"},
    {"GlobalAveragePooling3D", POOLKIT_AVERAGE, 3, global, "GlobalAvgPool3D"},
};

static poolkit_status settle(pk_layer *layer, const pk_spelling *spelling, poolkit_error *error) {
  (void)spelling;
  (void)error;
  layer->trailing_axes = pk_is_word(layer, "data_format", "channels_last");
  return POOLKIT_OK;
}

static void describe_global(const pk_layer *layer, poolkit_pooling *pooling) {
  for (int a = 0; a < pooling->axis_count; a++) {
    pooling->axes[a].sizing =
        pk_integer(layer, "keepdims") ? POOLKIT_SIZE_WHOLE : POOLKIT_SIZE_WHOLE_DROPPED;
  }
  if (pooling->reduction == POOLKIT_MAX) pooling->ties = POOLKIT_TIES_SHARED;
}

static void describe_windows(const pk_layer *layer, const poolkit_tensor *input,
                             poolkit_pooling *pooling) {
  for (int a = 0; a < pooling->axis_count; a++) {
    poolkit_axis *axis = &pooling->axes[a];
    axis->window = pk_item(layer, "pool_size", a);
    axis->stride = pk_item(layer, "strides", a);
    if (pk_is_word(layer, "padding", "same")) axis->sizing = POOLKIT_SIZE_SAME;
  }
  pk_describe_tensorflow(input, pooling);
}

static poolkit_status describe(const pk_layer *layer, const poolkit_tensor *input,
                               poolkit_pooling *pooling, poolkit_error *error) {
  PK_TRY(pk_check_rank(pooling, input, PK_BATCH_REQUIRED, error));
  if (layer->type->parameters == global) {
    describe_global(layer, pooling);
  } else {
    describe_windows(layer, input, pooling);
  }
  return POOLKIT_OK;
}

const pk_dialect pk_keras = {
    .name = "keras",
    .types = types,
    .type_count = PK_COUNT(types),
    .notation = &pk_python_notation,
    .prefixes = PK_WORDS("layers.", "keras.layers.", "tf.keras.layers.", "tensorflow.keras.layers.",
                         "tf_keras.layers.", "tf.compat.v1.keras.layers.", "tf.layers."),
    // Those of TF.js, and of TensorFlow 1.
    .function_prefixes = PK_WORDS("tf.layers.", "tfl.layers.", "tf.compat.v1.layers."),
    .input_names = PK_WORDS("inputs"),
    .ignored = PK_WORDS("name", "dtype", "trainable", "autocast", "input_shape", "batch_size",
                        "batch_input_shape", "activity_regularizer", "input_dtype"),
    .settle = settle,
    .describe = describe,
};
