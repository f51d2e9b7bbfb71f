// The pooling operators of TensorFlow Lite (LiteRT).
#include <math.h>

#include "dialects/rules.h"

static const pk_parameter filter_height = {"filter_height", PK_INTEGER, .sign = PK_POSITIVE,
                                           .traits = PK_GEOMETRY};
static const pk_parameter filter_width = {"filter_width", PK_INTEGER, .sign = PK_POSITIVE,
                                          .traits = PK_GEOMETRY};
static const pk_parameter stride_h = {"stride_h", PK_INTEGER, .sign = PK_POSITIVE,
                                      .traits = PK_GEOMETRY};
static const pk_parameter stride_w = {"stride_w", PK_INTEGER, .sign = PK_POSITIVE,
                                      .traits = PK_GEOMETRY};
static const pk_parameter padding = {"padding", PK_WORD, .traits = PK_GEOMETRY | PK_ANY_CASE,
                                     .words = PK_WORDS("SAME", "VALID")};
static const pk_parameter activation = {"fused_activation_function", PK_WORD | PK_NONE, "'NONE'",
                                        .traits = PK_ANY_CASE,
                                        .words = PK_WORDS("NONE", "RELU", "RELU_N1_TO_1", "RELU6")};
static const double activation_ranges[][2] = {{0, 0}, {0, INFINITY}, {-1, 1}, {0, 6}};

static const pk_parameter *const options[] = {&filter_height, &filter_width, &stride_h, &stride_w,
                                              &padding,       &activation,   NULL};

static const pk_layer_type types[] = {
    {"AveragePool2D", POOLKIT_AVERAGE, 2, options, "AVERAGE_POOL_2D"},
    {"MaxPool2D", POOLKIT_MAX, 2, options, "MAX_POOL_2D"},
    {"L2Pool2D", POOLKIT_LP, 2, options, "L2_POOL_2D"},
};

// No window is too large for LiteRT: where a size would be negative, it makes both of them 0.
static void describe_axes(const pk_layer *layer, const poolkit_tensor *input,
                          poolkit_pooling *pooling) {
  bool negative = false;
  for (int a = 0; a < 2; a++) {
    poolkit_axis *axis = &pooling->axes[a];
    const int64_t size = pk_axis_size(pooling, input, a);
    axis->window = pk_integer(layer, a == 0 ? "filter_height" : "filter_width");
    axis->stride = pk_integer(layer, a == 0 ? "stride_h" : "stride_w");
    if (pk_is_word(layer, "padding", "SAME")) axis->sizing = POOLKIT_SIZE_SAME;
    pk_allow_truncated_output(axis, size);
    negative |= axis->sizing == POOLKIT_SIZE_FLOOR && axis->window > size;
  }
  for (int a = 0; negative && a < 2; a++) pk_state_size(&pooling->axes[a], 0);
}

static poolkit_status describe(const pk_layer *layer, const poolkit_tensor *input,
                               poolkit_pooling *pooling, poolkit_error *error) {
  PK_TRY(pk_check_rank(pooling, input, PK_BATCH_REQUIRED, error));
  describe_axes(layer, input, pooling);
  if (pooling->reduction == POOLKIT_MAX) {
    pooling->nan = POOLKIT_NAN_SKIP;
  } else if (pooling->reduction == POOLKIT_AVERAGE) {
    pooling->integer_average = POOLKIT_INTEGER_HALF_AWAY;
  } else {
    pooling->integer_average = POOLKIT_INTEGER_REFUSE;
    pooling->lp_mean = true;  // a root mean square
  }
  const int64_t function = pk_integer(layer, activation.name);
  pooling->clamp = function != 0;
  pooling->clamp_min = activation_ranges[function][0];
  pooling->clamp_max = activation_ranges[function][1];
  return POOLKIT_OK;
}

const pk_dialect pk_tflite = {
    .name = "tflite",
    .types = types,
    .type_count = PK_COUNT(types),
    .trailing_axes = 1,
    .notation = &pk_python_notation,
    .prefixes = PK_WORDS("litert.", "tfl.", "tf.lite."),
    .describe = describe,
};
