// PyTorch's torch.nn pooling modules.
#include <math.h>

#include "dialects/rules.h"

enum { SIZES = PK_GEOMETRY | PK_PER_AXIS | PK_SINGLETON };

static const pk_parameter kernel_size = {"kernel_size", PK_SIZES, .sign = PK_POSITIVE,
                                         .traits = SIZES};
static const pk_parameter stride = {
    "stride",       PK_SIZES | PK_NONE, "None", .like = "kernel_size", .sign = PK_POSITIVE,
    .traits = SIZES};
static const pk_parameter padding = {"padding", PK_SIZES, "0", .sign = PK_NOT_NEGATIVE,
                                     .traits = SIZES};
static const pk_parameter dilation = {"dilation", PK_SIZES, "1", .sign = PK_POSITIVE,
                                      .traits = SIZES};
static const pk_parameter return_indices = {"return_indices", PK_FLAG, .fallback = "False"};
static const pk_parameter ceil_mode = {"ceil_mode", PK_FLAG, .fallback = "False"};
static const pk_parameter average_ceil_mode = {"ceil_mode", PK_FLAG | PK_WORD, "False",
                                               .words = PK_WORDS("unknown")};
static const pk_parameter count_include_pad = {"count_include_pad", PK_FLAG, .fallback = "True"};
static const pk_parameter divisor_override = {"divisor_override", PK_INTEGER | PK_NONE,
                                              .fallback = "None"};
static const pk_parameter norm_type = {"norm_type", .forms = PK_REAL};
static const pk_parameter output_size = {"output_size", PK_SIZES, .sign = PK_NOT_NEGATIVE,
                                         .traits = PK_GEOMETRY | PK_PER_AXIS | PK_NONE_ITEMS};

static const pk_parameter *const max_pool[] = {&kernel_size,    &stride,    &padding, &dilation,
                                               &return_indices, &ceil_mode, NULL};
static const pk_parameter *const avg_pool_1d[] = {
    &kernel_size, &stride, &padding, &average_ceil_mode, &count_include_pad, NULL};
static const pk_parameter *const avg_pool[] = {
    &kernel_size,       &stride,           &padding, &average_ceil_mode,
    &count_include_pad, &divisor_override, NULL};
static const pk_parameter *const lp_pool[] = {&norm_type, &kernel_size, &stride, &ceil_mode, NULL};
static const pk_parameter *const adaptive_max[] = {&output_size, &return_indices, NULL};
static const pk_parameter *const adaptive_avg[] = {&output_size, NULL};

static const pk_layer_type types[] = {
    {"MaxPool1d", POOLKIT_MAX, 1, max_pool, NULL},
    {"MaxPool2d", POOLKIT_MAX, 2, max_pool, NULL},
    {"MaxPool3d", POOLKIT_MAX, 3, max_pool, NULL},
    {"AvgPool1d", POOLKIT_AVERAGE, 1, avg_pool_1d, NULL},
    {"AvgPool2d", POOLKIT_AVERAGE, 2, avg_pool, NULL},
    {"AvgPool3d", POOLKIT_AVERAGE, 3, avg_pool, NULL},
    {"LPPool1d", POOLKIT_LP, 1, lp_pool, NULL},
    {"LPPool2d", POOLKIT_LP, 2, lp_pool, NULL},
    {"LPPool3d", POOLKIT_LP, 3, lp_pool, NULL},
    {"AdaptiveMaxPool1d", POOLKIT_MAX, 1, adaptive_max, NULL},
    {"AdaptiveMaxPool2d", POOLKIT_MAX, 2, adaptive_max, NULL},
    {"AdaptiveMaxPool3d", POOLKIT_MAX, 3, adaptive_max, NULL},
    {"AdaptiveAvgPool1d", POOLKIT_AVERAGE, 1, adaptive_avg, NULL},
    {"AdaptiveAvgPool2d", POOLKIT_AVERAGE, 2, adaptive_avg, NULL},
    {"AdaptiveAvgPool3d", POOLKIT_AVERAGE, 3, adaptive_avg, NULL},
};

static const pk_method methods[] = {
    {.name = "to"}, {.name = "cuda"}, {.name = "cpu"}, {.name = "eval"}, {0}};

// Other frameworks accept an average's three printed arguments too, but without padding they all
// mean the same. A printed line with padding is refused later. Others have an F too, but it is
// PyTorch's unless an argument says otherwise.
static bool claims(const pk_layer *layer, const pk_spelling *spelling) {
  if (layer->is_function) return spelling->prefixed;
  return layer->type->parameters == avg_pool && spelling->by_position == 0 &&
         spelling->by_name == 3 &&
         (pk_is_printed(layer, spelling, 3) || pk_items_are(layer, "padding", 0));
}

// count_include_pad matters wherever there is padding. Whether ceil_mode does depends on the input,
// so it stays 'unknown', unless every axis has a window or a stride of 1.
static poolkit_status settle_printed(pk_layer *layer, const pk_spelling *spelling,
                                     poolkit_error *error) {
  const bool printed = pk_takes(layer, "count_include_pad") && pk_is_printed(layer, spelling, 3);
  if (printed && !pk_items_are(layer, "padding", 0)) {
    return pk_refuse_printed(layer, "count_include_pad and ceil_mode (in MegEngine, mode)", error);
  }
  if (!printed && !pk_is_word(layer, "ceil_mode", "unknown")) return POOLKIT_OK;
  bool can_matter = false;
  for (int a = 0; a < layer->axis_count; a++) {
    can_matter |= pk_item(layer, "kernel_size", a) > 1 && pk_item(layer, "stride", a) > 1;
  }
  pk_set_argument(layer, "ceil_mode", pk_scalar(can_matter ? PK_WORD : PK_FLAG, 0));
  return POOLKIT_OK;
}

static poolkit_status check_unknown_rounding(const pk_layer *layer, const poolkit_axis *axis,
                                             int64_t input, poolkit_error *error) {
  if (!pk_is_word(layer, "ceil_mode", "unknown") ||
      pk_count_windows(*axis, POOLKIT_SIZE_FLOOR, input) ==
          pk_count_windows(*axis, POOLKIT_SIZE_CEIL_INSIDE, input)) {
    return POOLKIT_OK;
  }
  return pk_refuse_unknown_rounding(layer, error);
}

static poolkit_status check_32_bits(const pk_layer *layer, int a, poolkit_error *error) {
  static const char *const names[] = {"kernel_size", "stride", "dilation"};
  for (int i = 0; i < PK_COUNT(names); i++) {
    if (pk_item(layer, names[i], a) > INT32_MAX) {
      return PK_REFUSE_ARGUMENT(error, layer, names[i], "it must be less than 2^31");
    }
  }
  return POOLKIT_OK;
}

static poolkit_status settle(pk_layer *layer, const pk_spelling *spelling, poolkit_error *error) {
  if (pk_items_are(layer, "divisor_override", 0)) {
    return PK_REFUSE_ARGUMENT(error, layer, "divisor_override", "it must not be 0");
  }
  const double order = pk_argument(layer, "norm_type")->reals[0];
  if (layer->type->reduction == POOLKIT_LP && (order == 0 || isnan(order))) {
    return PK_REFUSE_ARGUMENT(error, layer, "norm_type", "it must be a number other than 0");
  }
  const bool takes_64_bits = layer->type->reduction == POOLKIT_MAX && layer->axis_count == 1;
  for (int a = 0; a < layer->axis_count; a++) {
    PK_TRY(pk_check_half_window(layer, "padding", "kernel_size", a, error));
    if (!takes_64_bits) PK_TRY(check_32_bits(layer, a, error));
  }
  return settle_printed(layer, spelling, error);
}

static poolkit_status describe_adaptive(const pk_layer *layer, const poolkit_tensor *input,
                                        poolkit_pooling *pooling, poolkit_error *error) {
  if (input->rank < pooling->axis_count)
    return pk_check_rank(pooling, input, PK_BATCH_OPTIONAL, error);
  pk_describe_bins(layer, input, pooling);
  bool global = true;
  for (int a = 0; a < pooling->axis_count; a++) global &= pooling->axes[a].output == 1;
  // PyTorch takes a plain mean instead, whatever is empty, and in 2-D and 3-D whatever the rank.
  const bool plain_mean = global && pooling->reduction == POOLKIT_AVERAGE;
  if (!plain_mean || pooling->axis_count == 1)
    PK_TRY(pk_check_rank(pooling, input, PK_BATCH_OPTIONAL, error));
  if (pooling->reduction == POOLKIT_MAX) return pk_check_not_empty(input, 1, error);
  pooling->integer_average = POOLKIT_INTEGER_REFUSE;
  if (plain_mean) return POOLKIT_OK;
  const int first = pooling->axis_count == 3 ? 1 : pk_axis_number(pooling, input, 0);
  return pk_check_not_empty(input, first, error);
}

static void describe_average(const pk_layer *layer, poolkit_pooling *pooling) {
  pooling->integer_average = POOLKIT_INTEGER_TRUNCATE;
  if (pk_argument(layer, "divisor_override")->form != PK_NONE) {
    pooling->divisor = POOLKIT_DIVISOR_FIXED;
    pooling->fixed_divisor = (double)pk_integer(layer, "divisor_override");
  } else if (pk_integer(layer, "count_include_pad")) {
    pooling->divisor = POOLKIT_DIVISOR_PADDED;
  }
}

static void describe_norm(const pk_layer *layer, poolkit_pooling *pooling) {
  pooling->lp_order = pk_argument(layer, "norm_type")->reals[0];
  if (isinf(pooling->lp_order)) return;  // the largest or smallest magnitude
  pooling->lp_signed = pooling->lp_mean = pooling->times_window = true;
  pooling->divisor = POOLKIT_DIVISOR_PADDED;
}

static poolkit_status describe(const pk_layer *layer, const poolkit_tensor *input,
                               poolkit_pooling *pooling, poolkit_error *error) {
  if (pk_takes(layer, "output_size")) return describe_adaptive(layer, input, pooling, error);
  PK_TRY(pk_check_rank(pooling, input, PK_BATCH_OPTIONAL, error));
  PK_TRY(pk_check_not_empty(input, pk_axis_number(pooling, input, 0) - 1, error));
  if (pooling->reduction == POOLKIT_AVERAGE) describe_average(layer, pooling);
  if (pooling->reduction == POOLKIT_LP) describe_norm(layer, pooling);
  const bool averages = pooling->reduction == POOLKIT_AVERAGE || pooling->lp_mean;
  for (int a = 0; a < pooling->axis_count; a++) {
    poolkit_axis *axis = &pooling->axes[a];
    axis->window = pk_item(layer, "kernel_size", a);
    axis->stride = pk_item(layer, "stride", a);
    axis->dilation = pk_item(layer, "dilation", a);
    axis->pad_before = axis->pad_after = pk_item(layer, "padding", a);
    axis->sizing = pk_integer(layer, "ceil_mode") ? POOLKIT_SIZE_CEIL_INSIDE : POOLKIT_SIZE_FLOOR;
    if (averages && pooling->axis_count == 3 && pk_axis_size(pooling, input, a) < axis->window) {
      return PK_REFUSE_ARGUMENT(error, layer, "kernel_size",
                                "in 3-D it must fit the input of shape %s without padding",
                                pk_shape_text(input).text);
    }
    PK_TRY(check_unknown_rounding(layer, axis, pk_axis_size(pooling, input, a), error));
  }
  return POOLKIT_OK;
}

const pk_dialect pk_torch = {
    .name = "torch",
    .types = types,
    .type_count = PK_COUNT(types),
    .notation = &pk_python_notation,
    .prefixes =
        PK_WORDS("nn.", "torch.nn.", "torch.nn.modules.", "torch.nn.modules.pooling.", "pytorch."),
    .function_prefixes = PK_WORDS("F.", "functional.", "nn.functional.", "torch.nn.functional.",
                                  "torch.ops.aten.", "aten.", "aten::", "torch._C._nn."),
    .input_names = PK_WORDS("input"),
    .swapped = PK_WORDS("return_indices", "ceil_mode"),
    .methods = methods,
    .claims = claims,
    .settle = settle,
    .describe = describe,
};
