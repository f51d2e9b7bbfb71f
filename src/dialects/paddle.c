// PaddlePaddle's paddle.nn pooling layers.
#include <math.h>

#include "dialects/rules.h"

enum { SIZES = PK_GEOMETRY | PK_PER_AXIS };

static const pk_parameter kernel_size = {"kernel_size", PK_SIZES, .sign = PK_POSITIVE,
                                         .traits = SIZES};
static const pk_parameter stride = {
    "stride",       PK_SIZES | PK_NONE, "None", .like = "kernel_size", .sign = PK_POSITIVE,
    .traits = SIZES};
static const pk_parameter padding = {"padding", PK_SIZES | PK_PAIRS | PK_WORD, "0",
                                     .traits = PK_GEOMETRY | PK_ANY_CASE,
                                     .words = PK_WORDS("VALID", "SAME")};
static const pk_parameter ceil_mode = {"ceil_mode", PK_FLAG | PK_WORD, "False",
                                       .words = PK_WORDS("unknown")};
static const pk_parameter return_mask = {"return_mask", PK_FLAG, "False",
                                         .alias = "return_indices"};
static const pk_parameter exclusive = {"exclusive", PK_FLAG, .fallback = "True"};
static const pk_parameter divisor_override = {"divisor_override", PK_REAL | PK_NONE,
                                              .fallback = "None"};
static const pk_parameter norm_type = {"norm_type", .forms = PK_REAL};
static const pk_parameter output_size = {"output_size", PK_SIZES, .sign = PK_NOT_NEGATIVE,
                                         .traits = SIZES | PK_NONE_ITEMS};

// The second word of each puts the channels last.
static const pk_parameter format_1d = {"data_format", PK_WORD, "'NCL'",
                                       .words = PK_WORDS("NCL", "NLC")};
static const pk_parameter format_2d = {"data_format", PK_WORD, "'NCHW'",
                                       .words = PK_WORDS("NCHW", "NHWC")};
static const pk_parameter format_3d = {"data_format", PK_WORD, "'NCDHW'",
                                       .words = PK_WORDS("NCDHW", "NDHWC")};

#define WINDOWS &kernel_size, &stride, &padding

static const pk_parameter *const adaptive_max[] = {&output_size, &return_mask, NULL};

static const pk_layer_type types[] = {
    {"MaxPool1D", POOLKIT_MAX, 1, PK_PARAMETERS(WINDOWS, &return_mask, &ceil_mode), NULL},
    {"MaxPool2D", POOLKIT_MAX, 2, PK_PARAMETERS(WINDOWS, &return_mask, &ceil_mode, &format_2d),
     NULL},
    {"MaxPool3D", POOLKIT_MAX, 3, PK_PARAMETERS(WINDOWS, &return_mask, &ceil_mode, &format_3d),
     NULL},
    {"AvgPool1D", POOLKIT_AVERAGE, 1, PK_PARAMETERS(WINDOWS, &exclusive, &ceil_mode), NULL},
    {"AvgPool2D", POOLKIT_AVERAGE, 2,
     PK_PARAMETERS(WINDOWS, &ceil_mode, &exclusive, &divisor_override, &format_2d), NULL},
    {"AvgPool3D", POOLKIT_AVERAGE, 3,
     PK_PARAMETERS(WINDOWS, &ceil_mode, &exclusive, &divisor_override, &format_3d), NULL},
    {"LPPool1D", POOLKIT_LP, 1, PK_PARAMETERS(&norm_type, WINDOWS, &ceil_mode, &format_1d), NULL},
    {"LPPool2D", POOLKIT_LP, 2, PK_PARAMETERS(&norm_type, WINDOWS, &ceil_mode, &format_2d), NULL},
    {"AdaptiveMaxPool1D", POOLKIT_MAX, 1, adaptive_max, NULL},
    {"AdaptiveMaxPool2D", POOLKIT_MAX, 2, adaptive_max, NULL},
    {"AdaptiveMaxPool3D", POOLKIT_MAX, 3, adaptive_max, NULL},
    {"AdaptiveAvgPool1D", POOLKIT_AVERAGE, 1, PK_PARAMETERS(&output_size), NULL},
    {"AdaptiveAvgPool2D", POOLKIT_AVERAGE, 2, PK_PARAMETERS(&output_size, &format_2d), NULL},
    {"AdaptiveAvgPool3D", POOLKIT_AVERAGE, 3, PK_PARAMETERS(&output_size, &format_3d), NULL},
};

// The padding before (side 0) or after (side 1) a pooled axis.
static int64_t pad_of(const pk_layer *layer, int a, int side) {
  const pk_value *given = pk_argument(layer, "padding");
  if (given->form == PK_WORD) return 0;
  if (given->form == PK_PAIRS) return given->items[2 * (a + 2 - layer->trailing_axes) + side];
  return pk_item(layer, "padding", given->count > layer->axis_count ? 2 * a + side : a);
}

// Leaves the shortest spelling: a number, one for each axis, or two for each.
static poolkit_status settle_padding(pk_layer *layer, poolkit_error *error) {
  const pk_value *given = pk_argument(layer, "padding");
  const int axes = layer->axis_count, channel = layer->trailing_axes ? axes + 1 : 1;
  if (pk_is_word(layer, "padding", "VALID") && pk_integer(layer, "ceil_mode")) {
    return PK_REFUSE_ARGUMENT(error, layer, "ceil_mode",
                              "it cannot be combined with 'VALID' padding");
  }
  if (!(given->form & (PK_LIST | PK_PAIRS))) return POOLKIT_OK;
  const bool fits = given->form == PK_LIST
                        ? given->count == axes || given->count == 2 * axes
                        : given->count == axes + 2 && pk_all_zero(given->items, 2) &&
                              pk_all_zero(&given->items[2 * (ptrdiff_t)channel], 2);
  if (!fits) {
    return PK_REFUSE_ARGUMENT(
        error, layer, "padding",
        "it needs %d or %d integers, or %d pairs with zeros for the batch and the channels", axes,
        2 * axes, axes + 2);
  }
  bool even = true;
  for (int a = 0; a < axes; a++) even &= pad_of(layer, a, 0) == pad_of(layer, a, 1);
  if (!even && pk_integer(layer, "return_mask")) {
    return PK_REFUSE_ARGUMENT(error, layer, "padding",
                              "with return_mask it must be the same on both sides");
  }
  pk_value pads = {.form = PK_LIST, .count = even ? axes : 2 * axes};
  for (int i = 0; i < pads.count; i++)
    pads.items[i] = pad_of(layer, even ? i : i / 2, even ? 0 : i % 2);
  pk_set_argument(layer, "padding", pads);
  if (pk_items_are(layer, "padding", pads.items[0]))
    pk_set_argument(layer, "padding", pk_scalar(PK_INTEGER, pads.items[0]));
  return POOLKIT_OK;
}

// MXNet's average has the same name, and by default counts its padding.
static bool could_be_gluon(const pk_layer *layer, const pk_spelling *spelling) {
  unsigned shared = 1U << pk_parameter_number(layer->type, "ceil_mode") | 1U << 2;
  shared |= (1U << pk_min(2, spelling->by_position)) - 1;
  return !spelling->names_dialect && !layer->is_function && !(layer->given & ~shared);
}

static poolkit_status settle_spelling(pk_layer *layer, const pk_spelling *spelling,
                                      poolkit_error *error) {
  const bool counts_padding = pk_takes(layer, "exclusive") && !pk_items_are(layer, "padding", 0) &&
                              !pk_is_word(layer, "padding", "VALID");
  if (counts_padding && could_be_gluon(layer, spelling)) {
    return PK_REFUSE(error,
                     "this is ambiguous, because MXNet's layer of this name counts its padding and "
                     "Paddle's does not; "
                     "write paddle.%s if Paddle is meant",
                     layer->type->name);
  }
  const bool printed = pk_is_printed(layer, spelling, pk_takes(layer, "norm_type") ? 4 : 3);
  if (printed && counts_padding) return pk_refuse_printed(layer, "exclusive and ceil_mode", error);
  if (printed || pk_is_word(layer, "ceil_mode", "unknown")) {
    const bool can_matter =
        !pk_items_are(layer, "stride", 1) && !pk_is_word(layer, "padding", "VALID");
    pk_set_argument(layer, "ceil_mode", pk_scalar(can_matter ? PK_WORD : PK_FLAG, 0));
  }
  return POOLKIT_OK;
}

static poolkit_status settle(pk_layer *layer, const pk_spelling *spelling, poolkit_error *error) {
  layer->trailing_axes = (int)pk_integer(layer, "data_format");
  if (layer->trailing_axes && pk_integer(layer, "return_mask")) {
    return PK_REFUSE_ARGUMENT(error, layer, "data_format", "return_mask needs the channels first");
  }
  static const char *const reals[] = {"norm_type", "divisor_override"};
  for (int i = 0; i < PK_COUNT(reals); i++) {
    const pk_value *value = pk_argument(layer, reals[i]);
    const bool usable = isfinite(value->reals[0]) || (i == 0 && value->reals[0] == INFINITY);
    if (value->form == PK_NONE || (usable && value->reals[0] != 0)) continue;
    return PK_REFUSE_ARGUMENT(error, layer, reals[i], "it must be a finite number other than 0%s",
                              i ? "" : ", or inf");
  }
  if (pk_takes(layer, "output_size")) return POOLKIT_OK;
  PK_TRY(settle_padding(layer, error));
  return settle_spelling(layer, spelling, error);
}

// C's division rounds toward zero, so a window that is too large by less than the stride is kept.
static pk_int128 count_windows(const poolkit_axis *axis, int64_t input, bool rounds_up) {
  return (pk_slack(axis, input) + (rounds_up ? axis->stride - 1 : 0)) / axis->stride + 1;
}

// The axis as Paddle's kernels walk it, with a stated size. `is_plain` stays true if the pooling's
// own sizing rule says the same.
static poolkit_status walk_axis(const pk_layer *layer, const poolkit_pooling *pooling,
                                const poolkit_tensor *input, int a, poolkit_axis *axis,
                                bool *is_plain, poolkit_error *error) {
  const int64_t size = pk_axis_size(pooling, input, a);
  *axis = pooling->axes[a];
  pk_axis settled;
  if (axis->sizing == POOLKIT_SIZE_SAME) {
    PK_TRY(pk_settle_axis(layer, pooling, input, a, &settled, error));
    axis->pad_before = settled.pad_before;
    axis->pad_after = settled.pad_after;
  }
  const pk_int128 output = count_windows(axis, size, pk_integer(layer, "ceil_mode"));
  if (pk_is_word(layer, "ceil_mode", "unknown") && output != count_windows(axis, size, true)) {
    return pk_refuse_unknown_rounding(layer, error);
  }
  if (output < 0 || output > INT64_MAX)
    return pk_settle_axis(layer, pooling, input, a, &settled, error);
  *is_plain &= output == pk_count_windows(pooling->axes[a], axis->sizing, size);
  // The kernels know only the padding before, and clip each window by it at both ends.
  const bool clips_alike =
      axis->pad_before == axis->pad_after || (pooling->divisor != POOLKIT_DIVISOR_PADDED &&
                                              pk_min(axis->pad_before, axis->pad_after) >= 0);
  *is_plain &= clips_alike;
  if (!clips_alike) axis->pad_after = axis->pad_before;
  pk_state_size(axis, (int64_t)output);
  return POOLKIT_OK;
}

static poolkit_status describe_windows(const pk_layer *layer, const poolkit_tensor *input,
                                       poolkit_pooling *pooling, poolkit_error *error) {
  poolkit_axis walked[POOLKIT_MAX_AXES];
  bool is_plain = true;
  for (int a = 0; a < pooling->axis_count; a++) {
    pooling->axes[a] =
        (poolkit_axis){.window = pk_item(layer, "kernel_size", a),
                       .stride = pk_item(layer, "stride", a),
                       .pad_before = pad_of(layer, a, 0),
                       .pad_after = pad_of(layer, a, 1),
                       .sizing = pk_is_word(layer, "padding", "SAME") ? POOLKIT_SIZE_SAME
                                 : pk_integer(layer, "ceil_mode")     ? POOLKIT_SIZE_CEIL
                                                                      : POOLKIT_SIZE_FLOOR};
    PK_TRY(walk_axis(layer, pooling, input, a, &walked[a], &is_plain, error));
  }
  for (int a = 0; a < pooling->axis_count && !is_plain; a++) pooling->axes[a] = walked[a];
  return POOLKIT_OK;
}

// Paddle scales its average by the whole window over the divisor, even where it counted fewer
// cells.
static poolkit_status override_divisor(const pk_layer *layer, const poolkit_tensor *input,
                                       poolkit_pooling *pooling, poolkit_error *error) {
  const double divisor = pk_argument(layer, "divisor_override")->reals[0];
  double taps = 1;
  bool counts_all = true;
  for (int a = 0; a < pooling->axis_count; a++) {
    pk_axis axis;
    PK_TRY(pk_settle_axis(layer, pooling, input, a, &axis, error));
    taps *= (double)axis.window;
    counts_all &=
        axis.output == 0 || (pk_counted_taps(pooling, &axis, 0) == axis.window &&
                             pk_counted_taps(pooling, &axis, axis.output - 1) == axis.window);
  }
  if (divisor == taps) return POOLKIT_OK;
  pooling->times_window = !counts_all;
  if (counts_all) {
    pooling->divisor = POOLKIT_DIVISOR_FIXED;
    pooling->fixed_divisor = divisor;
  }
  if (counts_all || divisor == 1) return POOLKIT_OK;
  return PK_REFUSE_ARGUMENT(
      error, layer, "divisor_override",
      "at this input's edges Paddle does not divide by it, but scales an average of fewer cells; "
      "leave it out and multiply the result by %s",
      pk_number_text(taps / divisor).text);
}

static poolkit_status describe(const pk_layer *layer, const poolkit_tensor *input,
                               poolkit_pooling *pooling, poolkit_error *error) {
  PK_TRY(pk_check_rank(pooling, input, PK_BATCH_REQUIRED, error));
  pooling->lp_order = pk_argument(layer, "norm_type")->reals[0];
  if (pooling->lp_order == INFINITY) {
    pooling->reduction = POOLKIT_MAX;
    pooling->lp_order = 0;
  }
  if (pooling->lp_order == 1) pooling->reduction = POOLKIT_SUM;  // whose gradient has no kink at 0
  pooling->lp_signed = pooling->reduction == POOLKIT_LP;
  pooling->integer_average = POOLKIT_INTEGER_REFUSE;
  pk_scan_strictly(pooling);
  if (pk_takes(layer, "output_size")) {
    pk_describe_bins(layer, input, pooling);
    return POOLKIT_OK;
  }
  if (pk_takes(layer, "exclusive")) pooling->empty = POOLKIT_EMPTY_SIGNED;
  if (pk_takes(layer, "exclusive") && !pk_integer(layer, "exclusive"))
    pooling->divisor = POOLKIT_DIVISOR_PADDED;
  PK_TRY(describe_windows(layer, input, pooling, error));
  if (pk_argument(layer, "divisor_override")->form == PK_NONE) return POOLKIT_OK;
  return override_divisor(layer, input, pooling, error);
}

const pk_dialect pk_paddle = {
    .name = "paddle",
    .types = types,
    .type_count = PK_COUNT(types),
    .notation = &pk_python_notation,
    .prefixes = PK_WORDS("nn.", "paddle.nn.", "paddle.nn.layer."),
    .function_prefixes = PK_WORDS("F.", "nn.functional.", "paddle.nn.functional."),
    .input_names = PK_WORDS("x", "input"),
    .ignored = PK_WORDS("name"),
    .yields = true,
    .settle = settle,
    .describe = describe,
};
