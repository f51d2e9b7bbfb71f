// The pooling modules of MegEngine.
#include <inttypes.h>

#include "dialects/rules.h"

enum { SIZES = PK_GEOMETRY | PK_PER_AXIS };

static const pk_parameter kernel_size = {"kernel_size", PK_SIZES, .sign = PK_POSITIVE,
                                         .traits = SIZES};
static const pk_parameter stride = {"stride",
                                    PK_SIZES | PK_NONE,
                                    "None",
                                    .like = "kernel_size",
                                    .sign = PK_POSITIVE,
                                    .traits = SIZES | PK_ZERO_IS_NONE};
static const pk_parameter padding = {"padding", PK_SIZES, "0", .sign = PK_NOT_NEGATIVE,
                                     .traits = SIZES};
static const pk_parameter mode = {
    "mode", PK_WORD, "'average_count_exclude_padding'", .traits = PK_ANY_CASE,
    .words = PK_WORDS("average_count_exclude_padding", "average", "max")};
static const pk_parameter oshp = {"oshp", PK_SIZES, .sign = PK_POSITIVE, .traits = SIZES};

static const pk_parameter *const max_pool[] = {&kernel_size, &stride, &padding, NULL};

static const pk_layer_type types[] = {
    {"AvgPool2d", POOLKIT_AVERAGE, 2, PK_PARAMETERS(&kernel_size, &stride, &padding, &mode), NULL},
    {"MaxPool2d", POOLKIT_MAX, 2, max_pool, NULL},
    {"AdaptiveAvgPool2d", POOLKIT_AVERAGE, 2, PK_PARAMETERS(&oshp), NULL},
    {"AdaptiveMaxPool2d", POOLKIT_MAX, 2, PK_PARAMETERS(&oshp), NULL},
};

// A printed model: PyTorch would have printed the dilation too.
static bool claims(const pk_layer *layer, const pk_spelling *spelling) {
  return layer->type->parameters == max_pool && spelling->labelled && spelling->by_name == 3;
}

static poolkit_status settle(pk_layer *layer, const pk_spelling *spelling, poolkit_error *error) {
  const bool hides_mode = pk_takes(layer, "mode") && pk_is_printed(layer, spelling, 3);
  if (!hides_mode || pk_items_are(layer, "padding", 0)) return POOLKIT_OK;
  return pk_refuse_printed(layer, "mode", error);
}

// MegEngine's adaptive layers are ordinary pools, whose last window ends with the input.
static poolkit_status fit_windows(const pk_layer *layer, int a, int64_t input, poolkit_axis *axis,
                                  poolkit_error *error) {
  const int64_t output = pk_item(layer, "oshp", a);
  if (output > input) {
    return PK_REFUSE_ARGUMENT(error, layer, "oshp",
                              "it must not exceed the input's %" PRId64 " cells", input);
  }
  axis->stride = input / output;
  axis->window = input - (output - 1) * axis->stride;
  return POOLKIT_OK;
}

static poolkit_status describe(const pk_layer *layer, const poolkit_tensor *input,
                               poolkit_pooling *pooling, poolkit_error *error) {
  PK_TRY(pk_check_rank(pooling, input, PK_BATCH_OPTIONAL, error));
  PK_TRY(pk_check_not_empty(input, input->rank - 2, error));
  for (int a = 0; a < 2; a++) {
    poolkit_axis *axis = &pooling->axes[a];
    axis->window = pk_item(layer, "kernel_size", a);
    axis->stride = pk_item(layer, "stride", a);
    axis->pad_before = axis->pad_after = pk_item(layer, "padding", a);
    if (pk_takes(layer, "oshp")) {
      PK_TRY(fit_windows(layer, a, pk_axis_size(pooling, input, a), axis, error));
    }
  }
  if (pk_is_word(layer, "mode", "max")) pooling->reduction = POOLKIT_MAX;
  if (pooling->reduction == POOLKIT_MAX) {
    pooling->empty = POOLKIT_EMPTY_REFUSE;
    pooling->ties = POOLKIT_TIES_ALL;
    pooling->infinity_never_wins = true;
  } else if (pk_is_word(layer, "mode", "average_count_exclude_padding")) {
    pooling->empty = POOLKIT_EMPTY_REFUSE;
    pooling->integer_average = POOLKIT_INTEGER_HALF_AWAY;
  } else {
    pooling->divisor = POOLKIT_DIVISOR_WINDOW;
    pooling->integer_average = POOLKIT_INTEGER_TRUNCATE;
  }
  return POOLKIT_OK;
}

const pk_dialect pk_megengine = {
    .name = "megengine",
    .types = types,
    .type_count = PK_COUNT(types),
    .notation = &pk_python_notation,
    .prefixes = PK_WORDS("M.", "mge.", "mge.module.", "megengine.module."),
    .function_prefixes = PK_WORDS("F.", "F.nn.", "mge.functional.", "megengine.functional.",
                                  "megengine.functional.nn."),
    .input_names = PK_WORDS("inp"),
    .ignored = PK_WORDS("name"),
    .claims = claims,
    .settle = settle,
    .describe = describe,
};
