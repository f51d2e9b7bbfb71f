// The pooling operators of TensorFlow Lite (LiteRT).
#include "dialects/tflite.h"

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

// These belong to the tensors: a stored integer q means scale * (q - zero_point).
static const pk_parameter scale = {"scale", PK_REAL | PK_NONE, .fallback = "None"};
static const pk_parameter zero_point = {"zero_point", PK_INTEGER | PK_NONE, .fallback = "None"};

static const pk_parameter *const options[] = {&filter_height, &filter_width, &stride_h,
                                              &stride_w,      &padding,      &activation,
                                              &scale,         &zero_point,   NULL};

static const pk_layer_type types[] = {
    {"AveragePool2D", POOLKIT_AVERAGE, 2, options, "AVERAGE_POOL_2D"},
    {"MaxPool2D", POOLKIT_MAX, 2, options, "MAX_POOL_2D"},
    {"L2Pool2D", POOLKIT_LP, 2, options, "L2_POOL_2D"},
};

const char *pk_tflite_activation(double high) {
  int function = PK_COUNT(activation_ranges) - 1;
  while (function > 0 && activation_ranges[function][1] != high) function--;
  return activation.words[function];
}

// A scale of 0 is what LiteRT reports for a tensor that is not quantized.
static poolkit_status settle(pk_layer *layer, const pk_spelling *spelling, poolkit_error *error) {
  (void)spelling;
  const double step = pk_argument(layer, "scale")->reals[0];
  if (step >= 0 && isfinite(pk_round_to_dtype(step, POOLKIT_FLOAT32))) return POOLKIT_OK;
  return PK_REFUSE_ARGUMENT(error, layer, "scale",
                            "it must be a positive number that float32 holds");
}

// Turns the activation's real limits into stored values. LiteRT divides in float32, and rounds
// halves away from zero.
static poolkit_status quantize_clamp(const pk_layer *layer, poolkit_dtype dtype,
                                     poolkit_pooling *pooling, poolkit_error *error) {
  const double step = pk_round_to_dtype(pk_argument(layer, "scale")->reals[0], POOLKIT_FLOAT32);
  if (step == 0 || pk_argument(layer, "zero_point")->form == PK_NONE) {
    return PK_REFUSE_ARGUMENT(error, layer, activation.name,
                              "its range in %s depends on the quantization, so give the tensor's "
                              "scale (above 0) and zero_point",
                              poolkit_dtype_name(dtype));
  }
  const double zero = (double)pk_integer(layer, "zero_point");
  if (zero < pk_dtype_lowest(dtype) || zero > pk_dtype_highest(dtype)) {
    return PK_REFUSE_ARGUMENT(error, layer, "zero_point", "the input is %s, which cannot hold it",
                              poolkit_dtype_name(dtype));
  }
  pooling->clamp_min = zero + round(pk_round_to_dtype(pooling->clamp_min / step, POOLKIT_FLOAT32));
  pooling->clamp_max = zero + round(pk_round_to_dtype(pooling->clamp_max / step, POOLKIT_FLOAT32));
  return POOLKIT_OK;
}

// No window is too large for LiteRT: a negative height becomes 0, and a negative width makes both
// sizes 0.
static void describe_axes(const pk_layer *layer, const poolkit_tensor *input,
                          poolkit_pooling *pooling) {
  for (int a = 0; a < 2; a++) {
    poolkit_axis *axis = &pooling->axes[a];
    const int64_t size = pk_axis_size(pooling, input, a);
    axis->window = pk_integer(layer, a == 0 ? "filter_height" : "filter_width");
    axis->stride = pk_integer(layer, a == 0 ? "stride_h" : "stride_w");
    if (pk_is_word(layer, "padding", "SAME")) axis->sizing = POOLKIT_SIZE_SAME;
    pk_allow_truncated_output(axis, size);
    if (axis->sizing == POOLKIT_SIZE_FLOOR && axis->window > size) {
      pk_state_size(axis, 0);
      pk_state_size(&pooling->axes[0], 0);
    }
  }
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
  const bool quantized = !pk_is_float(input->dtype) && pooling->reduction != POOLKIT_LP;
  return pooling->clamp && quantized ? quantize_clamp(layer, input->dtype, pooling, error)
                                     : POOLKIT_OK;
}

const pk_dialect pk_tflite = {
    .name = "tflite",
    .types = types,
    .type_count = PK_COUNT(types),
    .trailing_axes = 1,
    .notation = &pk_python_notation,
    .prefixes = PK_WORDS("litert.", "tfl.", "tf.lite."),
    .settle = settle,
    .describe = describe,
};
