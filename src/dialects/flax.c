// Flax's pooling functions, which flax.linen and flax.nnx share.
#include "dialects/rules.h"

static const pk_parameter window_shape = {"window_shape", PK_LIST, .sign = PK_POSITIVE,
                                          .traits = PK_GEOMETRY};
static const pk_parameter strides = {"strides", PK_LIST | PK_NONE, "None", .sign = PK_POSITIVE,
                                     .traits = PK_GEOMETRY | PK_SINGLETON};
static const pk_parameter padding = {"padding", PK_WORD | PK_PAIRS, "'VALID'",
                                     .traits = PK_GEOMETRY | PK_ANY_CASE,
                                     .words = PK_WORDS("VALID", "SAME", "SAME_LOWER")};
static const poolkit_sizing sizings[] = {POOLKIT_SIZE_FLOOR, POOLKIT_SIZE_SAME,
                                         POOLKIT_SIZE_SAME_LOWER};
static const pk_parameter count_include_pad = {"count_include_pad", PK_FLAG, .fallback = "True"};

static const pk_parameter *const extreme[] = {&window_shape, &strides, &padding, NULL};

static const pk_layer_type types[] = {
    {"max_pool", POOLKIT_MAX, -1, extreme, NULL},
    {"min_pool", POOLKIT_MIN, -1, extreme, NULL},
    {"avg_pool", POOLKIT_AVERAGE, -1,
     PK_PARAMETERS(&window_shape, &strides, &padding, &count_include_pad), NULL},
};

static poolkit_status settle(pk_layer *layer, const pk_spelling *spelling, poolkit_error *error) {
  (void)spelling;
  const int axes = layer->axis_count = pk_argument(layer, "window_shape")->count;
  if (axes > POOLKIT_MAX_AXES) {
    return PK_REFUSE_ARGUMENT(error, layer, "window_shape", "poolkit pools at most 3 axes");
  }
  PK_TRY(pk_settle_list(layer, "strides", 1, axes, "window_shape", error));
  if (pk_argument(layer, "padding")->form == PK_WORD) return POOLKIT_OK;
  return pk_settle_list(layer, "padding", 0, axes, "window_shape", error);
}

static poolkit_status describe(const pk_layer *layer, const poolkit_tensor *input,
                               poolkit_pooling *pooling, poolkit_error *error) {
  // Only a word as padding lets there be several batch axes.
  const bool is_word = pk_argument(layer, "padding")->form == PK_WORD;
  if (!is_word || input->rank <= pooling->axis_count)
    PK_TRY(pk_check_rank(pooling, input, PK_BATCH_OPTIONAL, error));
  for (int a = 0; a < pooling->axis_count; a++) {
    poolkit_axis *axis = &pooling->axes[a];
    axis->window = pk_item(layer, "window_shape", a);
    axis->stride = pk_item(layer, "strides", a);
    if (is_word) {
      axis->sizing = sizings[pk_integer(layer, "padding")];
    } else {
      axis->pad_before = pk_item(layer, "padding", 2 * a);
      axis->pad_after = pk_item(layer, "padding", 2 * a + 1);
    }
    if (axis->sizing == POOLKIT_SIZE_FLOOR && pk_slack(axis, pk_axis_size(pooling, input, a)) < 0)
      pk_state_size(axis, 0);
  }
  if (pk_integer(layer, "count_include_pad")) pooling->divisor = POOLKIT_DIVISOR_WINDOW;
  return POOLKIT_OK;
}

const pk_dialect pk_flax = {
    .name = "flax",
    .types = types,
    .type_count = PK_COUNT(types),
    .trailing_axes = 1,
    .notation = &pk_python_notation,
    .prefixes =
        PK_WORDS("nn.", "nnx.", "linen.", "flax.linen.", "flax.nnx.", "flax.linen.pooling."),
    .input_names = PK_WORDS("inputs"),
    .yields = true,
    .settle = settle,
    .describe = describe,
};
