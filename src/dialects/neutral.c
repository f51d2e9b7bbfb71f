// poolkit's own dialect: every field of the neutral pooling, by name.
#include <inttypes.h>
#include <math.h>

#include "dialects/rules.h"

enum { AXES_NOT_GIVEN = -1, AXES_FROM_THE_FRONT = -2 };

static const pk_parameter window = {"window", PK_SIZES | PK_NONE, "None", .sign = PK_POSITIVE,
                                    .traits = PK_GEOMETRY};
static const pk_parameter stride = {"stride",         PK_SIZES | PK_NONE,  "None",
                                    .like = "window", .sign = PK_POSITIVE, .traits = PK_GEOMETRY};
static const pk_parameter pad = {"pad", PK_SIZES | PK_PAIRS | PK_WORD, "0", .traits = PK_GEOMETRY,
                                 .words = PK_WORDS("valid", "same", "same_lower")};
static const pk_parameter axes = {"axes", PK_SIZES | PK_NONE, .fallback = "None"};
static const pk_parameter dilation = {"dilation", PK_SIZES, "1", .sign = PK_POSITIVE,
                                      .traits = PK_GEOMETRY};
static const pk_parameter output_size = {"output_size", PK_SIZES | PK_NONE, "None",
                                         .sign = PK_NOT_NEGATIVE,
                                         .traits = PK_GEOMETRY | PK_NONE_ITEMS};
static const pk_parameter keepdims = {"keepdims", PK_FLAG, .fallback = "True"};
static const pk_parameter pad_value = {"pad_value", PK_REAL | PK_NONE, .fallback = "None"};
static const pk_parameter nodata = {"nodata", PK_REAL | PK_NONE, .fallback = "None"};
static const pk_parameter clamp = {"clamp", PK_RANGE | PK_NONE, .fallback = "None"};
static const pk_parameter infinity_wins = {"infinity_wins", PK_FLAG, .fallback = "True"};
static const pk_parameter times_window = {"times_window", PK_FLAG, .fallback = "False"};
static const pk_parameter order = {"p", PK_REAL, .fallback = "2"};
static const pk_parameter is_signed = {"signed", PK_FLAG, .fallback = "False"};
static const pk_parameter mean = {"mean", PK_FLAG, .fallback = "False"};

// These words are in the order of the public enums.
static const pk_parameter rounding = {"rounding", PK_WORD, "'floor'",
                                      .words = PK_WORDS("floor", "ceil", "ceil_inside", "round")};
static const pk_parameter empty = {"empty", PK_WORD, "'natural'",
                                   .words = PK_WORDS("natural", "zero", "refuse", "signed")};
static const pk_parameter nan_rule = {"nan", PK_WORD | PK_NONE, "None",
                                      .words = PK_WORDS("propagate", "skip", "gap")};
static const pk_parameter ties = {"ties", PK_WORD, "'first'",
                                  .words = PK_WORDS("first", "last", "all", "shared")};
static const pk_parameter index_scope = {"index_scope", PK_WORD, "'plane'",
                                         .words = PK_WORDS("plane", "sample", "tensor")};
static const pk_parameter index_order = {"index_order", PK_WORD, "'row'",
                                         .words = PK_WORDS("row", "column")};
static const pk_parameter divisor = {"divisor", PK_WORD | PK_REAL, "'real'",
                                     .words = PK_WORDS("real", "padded", "window")};
static const pk_parameter integer = {
    "integer", PK_WORD, "'float'",
    .words = PK_WORDS("float32", "refuse", "truncate", "half_away", "half_even", "float")};

#define COMMON                                                                              \
  &window, &stride, &pad, &axes, &dilation, &rounding, &output_size, &keepdims, &pad_value, \
      &empty, &nan_rule, &nodata, &clamp

static const pk_parameter *const extreme[] = {COMMON,       &ties,          &index_scope,
                                              &index_order, &infinity_wins, NULL};

static const pk_layer_type types[] = {
    {"max", POOLKIT_MAX, -1, extreme, "max_pool"},
    {"min", POOLKIT_MIN, -1, extreme, "min_pool"},
    {"avg", POOLKIT_AVERAGE, -1, PK_PARAMETERS(COMMON, &divisor, &times_window, &integer),
     "avg_pool"},
    {"sum", POOLKIT_SUM, -1, PK_PARAMETERS(COMMON), "sum_pool"},
    {"lp", POOLKIT_LP, -1,
     PK_PARAMETERS(COMMON, &order, &is_signed, &mean, &divisor, &times_window), "lp_pool"},
};

static bool is_given(const pk_layer *layer, const char *name) {
  return pk_argument(layer, name)->form != PK_NONE;
}

// The first list says how many axes there are. Single numbers are then repeated for each.
static poolkit_status settle_lengths(pk_layer *layer, poolkit_error *error) {
  static const char *const names[] = {"axes", "window", "output_size", "stride", "dilation", "pad"};
  if (pk_argument(layer, "axes")->form == PK_INTEGER) {
    pk_set_argument(layer, "axes", pk_repeated(pk_integer(layer, "axes"), 1));
  }
  const char *decider = NULL;
  for (int i = 0; i < PK_COUNT(names); i++) {
    const int count = pk_argument(layer, names[i])->count;
    if (count == 0) continue;
    if (count > POOLKIT_MAX_AXES) {
      return PK_REFUSE_ARGUMENT(error, layer, names[i], "poolkit pools at most 3 axes");
    }
    if (!decider) {
      decider = names[i];
      layer->axis_count = count;
    } else if (count != layer->axis_count) {
      return PK_REFUSE_ARGUMENT(error, layer, names[i],
                                "it needs one item for each axis, and %s is %s", decider,
                                pk_argument_text(layer, decider).text);
    }
  }
  for (int i = 0; decider && i < PK_COUNT(names); i++) {
    if (pk_argument(layer, names[i])->form != PK_INTEGER) continue;
    pk_set_argument(layer, names[i], pk_repeated(pk_integer(layer, names[i]), layer->axis_count));
  }
  return POOLKIT_OK;
}

// Numbers the pooled axes from the front. Returns the first, or -1 if they are not adjacent.
static int64_t number_axes(const pk_value *given, int64_t rank, int64_t numbers[POOLKIT_MAX_AXES]) {
  int64_t first = INT64_MAX;
  for (int a = 0; a < given->count; a++) {
    numbers[a] = given->items[a] + (given->items[a] < 0 ? rank : 0);
    first = pk_min(first, numbers[a]);
  }
  unsigned seen = 0;
  for (int a = 0; a < given->count; a++) {
    if (numbers[a] - first < given->count) seen |= 1U << (numbers[a] - first);
  }
  return seen + 1 == 1U << given->count ? first : -1;
}

static poolkit_status refuse_scattered_axes(const pk_layer *layer, poolkit_error *error) {
  return PK_REFUSE_ARGUMENT(error, layer, "axes", "they must be adjacent, and each named once");
}

static poolkit_status settle_axes(pk_layer *layer, poolkit_error *error) {
  const pk_value *given = pk_argument(layer, "axes");
  if (given->form == PK_NONE) return POOLKIT_OK;
  int negatives = 0;
  for (int a = 0; a < given->count; a++) {
    if (given->items[a] < -POOLKIT_MAX_RANK || given->items[a] >= POOLKIT_MAX_RANK) {
      return PK_REFUSE_ARGUMENT(error, layer, "axes", "no input has more than %d axes",
                                POOLKIT_MAX_RANK);
    }
    negatives += given->items[a] < 0;
  }
  layer->trailing_axes = AXES_FROM_THE_FRONT;
  if (negatives > 0 && negatives < given->count) return POOLKIT_OK;  // only a rank can tell
  int64_t numbers[POOLKIT_MAX_AXES];
  const int64_t first = number_axes(given, POOLKIT_MAX_RANK, numbers);
  if (first < 0) return refuse_scattered_axes(layer, error);
  if (negatives > 0) layer->trailing_axes = POOLKIT_MAX_RANK - (int)first - given->count;
  return POOLKIT_OK;
}

static void settle_pad(pk_layer *layer) {
  if (pk_is_word(layer, "pad", "valid")) pk_set_argument(layer, "pad", pk_scalar(PK_INTEGER, 0));
  const pk_value *pairs = pk_argument(layer, "pad");
  if (pairs->form != PK_PAIRS) return;
  pk_value even = {.form = PK_LIST, .count = pairs->count};
  for (int a = 0; a < pairs->count; a++) {
    even.items[a] = pk_item(layer, "pad", 2 * a);
    if (even.items[a] != pk_item(layer, "pad", 2 * a + 1)) return;
  }
  pk_set_argument(layer, "pad", even);
}

// Refuses an argument that the others would leave without effect.
static poolkit_status check_sizing(const pk_layer *layer, poolkit_error *error) {
  const bool rounds = !pk_is_word(layer, "rounding", "floor");
  const bool states_size = is_given(layer, "output_size");
  if (!is_given(layer, "window")) {
    const char *needless = is_given(layer, "stride")             ? "stride"
                           : !pk_items_are(layer, "pad", 0)      ? "pad"
                           : !pk_items_are(layer, "dilation", 1) ? "dilation"
                           : rounds                              ? "rounding"
                                                                 : NULL;
    if (needless) return PK_REFUSE_ARGUMENT(error, layer, needless, "it needs a window");
  }
  if (!pk_integer(layer, "keepdims") && (is_given(layer, "window") || states_size)) {
    return PK_REFUSE_ARGUMENT(error, layer, "keepdims",
                              "only global pooling, with no window or output_size, drops axes");
  }
  if (pk_argument(layer, "pad")->form == PK_WORD && (rounds || states_size)) {
    return PK_REFUSE_ARGUMENT(error, layer, rounds ? "rounding" : "output_size",
                              "pad=%s already sets the output's size",
                              pk_argument_text(layer, "pad").text);
  }
  return POOLKIT_OK;
}

static poolkit_status check_numbers(const pk_layer *layer, poolkit_error *error) {
  if (pk_argument(layer, "pad_value")->reals[0] != 0) {
    return PK_REFUSE_ARGUMENT(error, layer, "pad_value", "it must be None or 0");
  }
  const pk_value *range = pk_argument(layer, "clamp");
  const bool ordered = range->reals[0] == range->reals[1]
                           ? range->remainders[0] <= range->remainders[1]
                           : range->reals[0] < range->reals[1];
  if (!ordered) {
    return PK_REFUSE_ARGUMENT(error, layer, "clamp", "it must be two numbers, the lower first");
  }
  const pk_value *fixed = pk_argument(layer, "divisor");
  if (fixed->form == PK_REAL && (fixed->reals[0] == 0 || !isfinite(fixed->reals[0]))) {
    return PK_REFUSE_ARGUMENT(error, layer, "divisor", "it must be finite and not 0");
  }
  if (layer->type->reduction != POOLKIT_LP) return POOLKIT_OK;
  const double p = pk_argument(layer, "p")->reals[0];
  if (p == 0 || isnan(p)) {
    return PK_REFUSE_ARGUMENT(error, layer, "p", "it must be a number other than 0");
  }
  const bool scales = pk_integer(layer, "times_window");
  if (!pk_integer(layer, "mean") && (scales || !pk_is_word(layer, "divisor", "real"))) {
    return PK_REFUSE_ARGUMENT(error, layer, scales ? "times_window" : "divisor",
                              "it needs mean=True");
  }
  return POOLKIT_OK;
}

static poolkit_status settle(pk_layer *layer, const pk_spelling *spelling, poolkit_error *error) {
  (void)spelling;
  settle_pad(layer);
  PK_TRY(check_sizing(layer, error));
  PK_TRY(check_numbers(layer, error));
  PK_TRY(settle_lengths(layer, error));
  int64_t rule = pk_integer(layer, "nan");
  if (!is_given(layer, "nan") && is_given(layer, "nodata")) rule = POOLKIT_NAN_GAP;
  if (rule == POOLKIT_NAN_SKIP && layer->type->parameters != extreme) rule = POOLKIT_NAN_GAP;
  pk_set_argument(layer, "nan", pk_scalar(PK_WORD, rule));
  return settle_axes(layer, error);
}

// The last two axes of height x width x RGB or RGBA are seldom the ones that the caller means.
static poolkit_status check_not_picture(const poolkit_tensor *input, poolkit_error *error) {
  if (input->rank < 3) return POOLKIT_OK;
  const int64_t *sizes = input->shape + input->rank - 3;
  if (sizes[0] <= 4 || sizes[1] <= 4 || sizes[2] < 3 || sizes[2] > 4) return POOLKIT_OK;
  return PK_REFUSE(error,
                   "the input of shape %s may be a picture with its %" PRId64
                   " channels last; give axes=(-3, -2) to pool its height and width, or "
                   "axes=(-2, -1) to pool the last two axes",
                   pk_shape_text(input).text, sizes[2]);
}

// Says which axes are pooled, and where each of the lists' items belongs among them.
static poolkit_status place_axes(const pk_layer *layer, const poolkit_tensor *input,
                                 poolkit_pooling *pooling, int64_t places[POOLKIT_MAX_AXES],
                                 poolkit_error *error) {
  const pk_value *given = pk_argument(layer, "axes");
  if (given->form == PK_NONE) {
    if (pooling->axis_count < 0) pooling->axis_count = input->rank < 2 ? 1 : 2;
    pooling->trailing_axes = 0;
    if (pooling->axis_count == 2) PK_TRY(check_not_picture(input, error));
    if (pooling->axis_count <= input->rank) return POOLKIT_OK;
    return PK_REFUSE(error, "the input has shape %s, of rank %d; the layer needs rank %d or more",
                     pk_shape_text(input).text, input->rank, pooling->axis_count);
  }
  for (int a = 0; a < given->count; a++) {
    if (given->items[a] < -input->rank || given->items[a] >= input->rank) {
      return PK_REFUSE_ARGUMENT(error, layer, "axes", "the input of shape %s has no axis %" PRId64,
                                pk_shape_text(input).text, given->items[a]);
    }
  }
  const int64_t first = number_axes(given, input->rank, places);
  if (first < 0) return refuse_scattered_axes(layer, error);
  for (int a = 0; a < given->count; a++) places[a] -= first;
  pooling->trailing_axes = input->rank - (int)first - given->count;
  return POOLKIT_OK;
}

static poolkit_axis describe_axis(const pk_layer *layer, int a, int64_t input) {
  const bool states_size = is_given(layer, "output_size");
  const int64_t output = states_size ? pk_item(layer, "output_size", a) : PK_NO_ITEM;
  if (!is_given(layer, "window")) {
    if (states_size) {
      return (poolkit_axis){.sizing = POOLKIT_SIZE_ADAPTIVE,
                            .output = output == PK_NO_ITEM ? input : output};
    }
    return (poolkit_axis){.sizing = pk_integer(layer, "keepdims") ? POOLKIT_SIZE_WHOLE
                                                                  : POOLKIT_SIZE_WHOLE_DROPPED};
  }
  poolkit_axis axis = {.window = pk_item(layer, "window", a),
                       .stride = pk_item(layer, "stride", a),
                       .dilation = pk_item(layer, "dilation", a),
                       .sizing = (poolkit_sizing)pk_integer(layer, "rounding")};
  const pk_form form = pk_argument(layer, "pad")->form;
  if (form == PK_WORD) {
    axis.sizing = pk_is_word(layer, "pad", "same") ? POOLKIT_SIZE_SAME : POOLKIT_SIZE_SAME_LOWER;
  } else {
    axis.pad_before = pk_item(layer, "pad", form == PK_PAIRS ? 2 * a : a);
    axis.pad_after = pk_item(layer, "pad", form == PK_PAIRS ? 2 * a + 1 : a);
  }
  if (output != PK_NO_ITEM) pk_state_size(&axis, output);
  return axis;
}

static void describe_rules(const pk_layer *layer, poolkit_pooling *pooling) {
  pooling->zero_padding = is_given(layer, "pad_value");
  pooling->empty = (poolkit_empty)pk_integer(layer, "empty");
  pooling->divisor = pk_argument(layer, "divisor")->form == PK_REAL
                         ? POOLKIT_DIVISOR_FIXED
                         : (poolkit_divisor)pk_integer(layer, "divisor");
  pooling->fixed_divisor = pk_argument(layer, "divisor")->reals[0];
  pooling->times_window = pk_integer(layer, "times_window");
  pooling->integer_average = (poolkit_integer_average)pk_integer(layer, "integer");
  pooling->lp_order = pk_argument(layer, "p")->reals[0];
  pooling->lp_signed = pk_integer(layer, "signed");
  pooling->lp_mean = pk_integer(layer, "mean");
  pooling->nan = (poolkit_nan)pk_integer(layer, "nan");
  pooling->has_nodata = is_given(layer, "nodata");
  pooling->nodata = pk_argument(layer, "nodata")->reals[0];
  pooling->nodata_int64 = pk_argument(layer, "nodata")->remainders[0];
  pooling->ties = (poolkit_ties)pk_integer(layer, "ties");
  pooling->infinity_never_wins = pk_is_extreme(pooling) && !pk_integer(layer, "infinity_wins");
  pooling->index_scope = (poolkit_index_scope)pk_integer(layer, "index_scope");
  pooling->index_column_major = pk_is_word(layer, "index_order", "column");
  pooling->clamp = is_given(layer, "clamp");
  pooling->clamp_min = pk_argument(layer, "clamp")->reals[0];
  pooling->clamp_max = pk_argument(layer, "clamp")->reals[1];
  pooling->clamp_min_int64 = pk_argument(layer, "clamp")->remainders[0];
  pooling->clamp_max_int64 = pk_argument(layer, "clamp")->remainders[1];
}

static poolkit_status describe(const pk_layer *layer, const poolkit_tensor *input,
                               poolkit_pooling *pooling, poolkit_error *error) {
  int64_t places[POOLKIT_MAX_AXES] = {0, 1, 2};
  PK_TRY(place_axes(layer, input, pooling, places, error));
  for (int a = 0; a < pooling->axis_count && a < POOLKIT_MAX_AXES; a++) {
    const int place = (int)places[a];
    pooling->axes[place] = describe_axis(layer, a, pk_axis_size(pooling, input, place));
  }
  describe_rules(layer, pooling);
  return POOLKIT_OK;
}

const pk_dialect pk_neutral = {
    .name = "poolkit",
    .types = types,
    .type_count = PK_COUNT(types),
    .trailing_axes = AXES_NOT_GIVEN,
    .notation = &pk_python_notation,
    .input_names = PK_WORDS("x"),
    .loose_names = true,
    .loose_text = true,
    .settle = settle,
    .describe = describe,
};
