// The pooling nodes of loco, the graph IR of Samsung ONE.
#include "dialects/rules.h"

static const pk_parameter window = {"window", PK_SIZES, "1", .sign = PK_POSITIVE,
                                    .traits = PK_GEOMETRY | PK_PER_AXIS};
static const pk_parameter stride = {"stride", PK_SIZES, "1", .sign = PK_POSITIVE,
                                    .traits = PK_GEOMETRY | PK_PER_AXIS};
static const pk_parameter pad = {
    "pad", PK_SIZES, "[0, 0, 0, 0]", .sign = PK_NOT_NEGATIVE, .length = 4, .traits = PK_GEOMETRY};
static const pk_parameter convention = {"convention", PK_WORD, "'Unknown'",
                                        .words = PK_WORDS("Full", "Valid", "Unknown")};

static const pk_layer_type types[] = {
    {"AvgPool2D", POOLKIT_AVERAGE, 2, PK_PARAMETERS(&window, &stride, &pad, &convention), NULL},
    {"MaxPool2D", POOLKIT_MAX, 2, PK_PARAMETERS(&window, &stride, &pad), NULL},
};

static poolkit_status settle(pk_layer *layer, const pk_spelling *spelling, poolkit_error *error) {
  if (!spelling->prefixed && spelling->by_position > 0) {
    return PK_REFUSE(error,
                     "the name is ambiguous, because Paddle and MXNet take the same arguments "
                     "with channels first; write loco.%s or paddle.%s",
                     layer->type->name, layer->type->name);
  }
  if (!pk_is_word(layer, "convention", "Unknown")) return POOLKIT_OK;
  return PK_REFUSE_ARGUMENT(error, layer, "convention",
                            "choose 'Full' (padding counts) or 'Valid' (it does not)");
}

static poolkit_status describe(const pk_layer *layer, const poolkit_tensor *input,
                               poolkit_pooling *pooling, poolkit_error *error) {
  PK_TRY(pk_check_rank(pooling, input, PK_BATCH_REQUIRED, error));
  for (int a = 0; a < 2; a++) {
    pooling->axes[a] = (poolkit_axis){.window = pk_item(layer, "window", a),
                                      .stride = pk_item(layer, "stride", a),
                                      .pad_before = pk_item(layer, "pad", 2 * a),
                                      .pad_after = pk_item(layer, "pad", 2 * a + 1)};
  }
  if (pooling->reduction == POOLKIT_MAX) {
    pooling->nan = POOLKIT_NAN_SKIP;
    return POOLKIT_OK;
  }
  pooling->integer_average = POOLKIT_INTEGER_REFUSE;
  if (pk_is_word(layer, "convention", "Full")) {
    pooling->divisor = POOLKIT_DIVISOR_WINDOW;
  } else {
    pooling->empty = POOLKIT_EMPTY_REFUSE;
  }
  return POOLKIT_OK;
}

const pk_dialect pk_loco = {
    .name = "loco",
    .types = types,
    .type_count = PK_COUNT(types),
    .trailing_axes = 1,
    .notation = &pk_c_notation,
    .prefixes = PK_WORDS("loco::"),
    .settle = settle,
    .describe = describe,
};
