// TensorFlow.js, as its cpu backend computes.
#include "dialects/rules.h"

enum { SIZES = PK_GEOMETRY | PK_PER_AXIS };
enum { VALID, SAME };

static const char *const pad_names[] = {[VALID] = "valid", [SAME] = "same", NULL};
static const poolkit_sizing roundings[] = {POOLKIT_SIZE_FLOOR, POOLKIT_SIZE_CEIL,
                                           POOLKIT_SIZE_ROUND};

static const pk_parameter filter_size = {"filterSize", PK_SIZES, .sign = PK_POSITIVE,
                                         .traits = SIZES};
static const pk_parameter optional_filter_size = {"filterSize", PK_SIZES | PK_NONE, "1",
                                                  .sign = PK_POSITIVE, .traits = SIZES};
static const pk_parameter window_shape = {"windowShape", PK_SIZES, .sign = PK_POSITIVE,
                                          .traits = SIZES};
static const pk_parameter strides = {"strides", PK_SIZES, .sign = PK_POSITIVE, .traits = SIZES};
static const pk_parameter optional_strides = {"strides", PK_SIZES | PK_NONE, "1",
                                              .sign = PK_POSITIVE, .traits = SIZES};
static const pk_parameter dilations = {"dilations", PK_SIZES | PK_NONE, "1", .sign = PK_POSITIVE,
                                       .traits = SIZES};
static const pk_parameter pad_2d = {"pad", PK_WORD | PK_INTEGER | PK_PAIRS, .length = 4,
                                    .traits = PK_GEOMETRY, .words = pad_names};
static const pk_parameter pad_3d = {"pad", PK_WORD | PK_INTEGER, .traits = PK_GEOMETRY,
                                    .words = pad_names};
static const pk_parameter rounding = {"dimRoundingMode", PK_WORD | PK_NONE, "null",
                                      .words = PK_WORDS("floor", "ceil", "round")};
static const pk_parameter data_format = {"dataFormat", PK_WORD | PK_NONE, "'NDHWC'",
                                         .words = PK_WORDS("NDHWC")};
static const pk_parameter batch_in_index = {"includeBatchInIndex", PK_FLAG | PK_NONE,
                                            .fallback = "false"};
// TF.js takes any other word for 'max', even 'AVG'.
static const pk_parameter pooling_type = {"poolingType", PK_WORD, .words = PK_WORDS("max", "avg")};

static const pk_parameter *const pool_2d[] = {&filter_size, &strides, &pad_2d, &rounding, NULL};

static const pk_layer_type types[] = {
    {"avgPool", POOLKIT_AVERAGE, 2, pool_2d, NULL},
    {"maxPool", POOLKIT_MAX, 2, pool_2d, NULL},
    {"avgPool3d", POOLKIT_AVERAGE, 3,
     PK_PARAMETERS(&filter_size, &strides, &pad_3d, &rounding, &data_format), NULL},
    {"maxPool3d", POOLKIT_MAX, 3,
     PK_PARAMETERS(&optional_filter_size, &strides, &pad_3d, &rounding, &data_format), NULL},
    {"maxPoolWithArgmax", POOLKIT_MAX, 2,
     PK_PARAMETERS(&filter_size, &strides, &pad_2d, &batch_in_index), NULL},
    {"pool", POOLKIT_MAX, 2,
     PK_PARAMETERS(&window_shape, &pooling_type, &pad_2d, &dilations, &optional_strides, &rounding),
     NULL},
};

static bool is_dilated(const pk_layer *layer) {
  return pk_takes(layer, "dilations") && !pk_items_are(layer, "dilations", 1);
}

static poolkit_status settle(pk_layer *layer, const pk_spelling *spelling, poolkit_error *error) {
  (void)spelling;
  pk_value pad = *pk_argument(layer, "pad");
  if (is_dilated(layer) && !pk_items_are(layer, "strides", 1)) {
    return PK_REFUSE_ARGUMENT(error, layer, "strides", "it must be 1, since dilations is %s",
                              pk_argument_text(layer, "dilations").text);
  }
  const bool is_pool = pk_takes(layer, "poolingType");
  if ((is_pool && pad.form == PK_INTEGER && pad.items[0] == 0) ||
      (is_dilated(layer) && pad.form != PK_WORD)) {
    pad = pk_scalar(PK_WORD, VALID);
  }
  if (pk_argument(layer, "dimRoundingMode")->form != PK_NONE &&
      (pad.form == PK_WORD || is_dilated(layer))) {
    return PK_REFUSE_ARGUMENT(error, layer, "dimRoundingMode", "it needs a numeric pad%s, not %s",
                              is_pool ? " other than 0, and no dilation" : "",
                              pk_argument_text(layer, "pad").text);
  }
  // The pairs of the batch and the channels are never read.
  if (pad.form == PK_PAIRS) pad.items[0] = pad.items[1] = pad.items[6] = pad.items[7] = 0;
  pk_set_argument(layer, "pad", pad);
  return POOLKIT_OK;
}

static void describe_axis(const pk_layer *layer, int a, int64_t input, poolkit_axis *axis) {
  axis->window = pk_item(layer, pk_takes(layer, "windowShape") ? "windowShape" : "filterSize", a);
  axis->stride = pk_item(layer, "strides", a);
  axis->dilation = pk_item(layer, "dilations", a);
  if (pk_is_word(layer, "pad", "same")) {
    axis->sizing = POOLKIT_SIZE_SAME;
    return;
  }
  const bool numeric = !pk_is_word(layer, "pad", "valid");
  if (numeric) {
    axis->pad_before = pk_item(layer, "pad", 2 * a + 2);
    axis->pad_after = pk_item(layer, "pad", 2 * a + 3);
    axis->sizing = roundings[pk_integer(layer, "dimRoundingMode")];
  }
  // Dilation ends with a slice, which takes a size of -1 for "the rest": nothing.
  const pk_int128 slack = pk_slack(axis, input);
  if ((layer->axis_count == 3 && slack < 0) || (axis->dilation > 1 && slack == -2)) {
    pk_state_size(axis, 0);
  } else if (numeric && pk_argument(layer, "dimRoundingMode")->form == PK_NONE) {
    pk_allow_truncated_output(axis, input);
  } else {
    pk_allow_empty_output(axis, input);
  }
}

static void describe_max(const pk_layer *layer, const poolkit_tensor *input, bool copies,
                         poolkit_pooling *pooling) {
  pk_scan_strictly(pooling);
  if (!pk_is_float(input->dtype)) pooling->empty = POOLKIT_EMPTY_ZERO;
  if (pooling->axis_count == 3) {
    pooling->ties = POOLKIT_TIES_LAST;
    pooling->infinity_never_wins = false;
  } else if (pk_takes(layer, "includeBatchInIndex")) {
    pooling->index_scope =
        pk_integer(layer, "includeBatchInIndex") ? POOLKIT_INDEX_TENSOR : POOLKIT_INDEX_SAMPLE;
  } else if (copies) {
    pooling->nan = POOLKIT_NAN_PROPAGATE;
  }
}

static poolkit_status describe(const pk_layer *layer, const poolkit_tensor *input,
                               poolkit_pooling *pooling, poolkit_error *error) {
  const bool with_argmax = pk_takes(layer, "includeBatchInIndex");
  PK_TRY(pk_check_rank(pooling, input, with_argmax ? PK_BATCH_REQUIRED : PK_BATCH_OPTIONAL, error));
  bool copies = true;
  for (int a = 0; a < pooling->axis_count; a++) {
    describe_axis(layer, a, pk_axis_size(pooling, input, a), &pooling->axes[a]);
    pk_axis settled;
    PK_TRY(pk_settle_axis(layer, pooling, input, a, &settled, error));
    pk_read_past_crop(&pooling->axes[a], &settled);
    copies &= pk_axis_is_identity(&settled);
  }
  pooling->zero_padding = is_dilated(layer) && pk_is_word(layer, "pad", "same");
  if (pk_is_word(layer, "poolingType", "avg")) pooling->reduction = POOLKIT_AVERAGE;
  if (pooling->reduction == POOLKIT_MAX) {
    describe_max(layer, input, copies, pooling);
  } else {
    pooling->integer_average = POOLKIT_INTEGER_REFUSE;
    if (pooling->axis_count == 3) pooling->empty = POOLKIT_EMPTY_ZERO;
  }
  return POOLKIT_OK;
}

const pk_dialect pk_tfjs = {
    .name = "tfjs",
    .types = types,
    .type_count = PK_COUNT(types),
    .trailing_axes = 1,
    .notation = &pk_c_notation,
    .prefixes = PK_WORDS("tf.", "tfc."),
    .input_names = PK_WORDS("x", "input"),
    .settle = settle,
    .describe = describe,
};
