// poolkit's own dialect: every field of the neutral pooling, by name.
#include <inttypes.h>
#include <math.h>
#include <string.h>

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
static const pk_parameter min_count = {"min_count", PK_INTEGER | PK_NONE, "None",
                                       .sign = PK_NOT_NEGATIVE};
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

static const pk_parameter *const extreme[] = {
    COMMON, &ties, &index_scope, &index_order, &infinity_wins, &min_count, NULL};

static const pk_layer_type types[] = {
    {"max", POOLKIT_MAX, -1, extreme, "max_pool"},
    {"min", POOLKIT_MIN, -1, extreme, "min_pool"},
    {"avg", POOLKIT_AVERAGE, -1,
     PK_PARAMETERS(COMMON, &divisor, &times_window, &integer, &min_count), "avg_pool"},
    {"sum", POOLKIT_SUM, -1, PK_PARAMETERS(COMMON, &min_count), "sum_pool"},
    {"lp", POOLKIT_LP, -1,
     PK_PARAMETERS(COMMON, &order, &is_signed, &mean, &divisor, &times_window, &min_count),
     "lp_pool"},
    {"mode", POOLKIT_MODE, -1, PK_PARAMETERS(COMMON, &min_count), "mode_pool"},
};

static bool is_given(const pk_layer *layer, const char *name) {
  return pk_argument(layer, name)->form != PK_NONE;
}

// The arguments that have an item for each axis, and the item that leaves an axis alone.
static const struct {
  const char *name;
  int64_t unpooled;
} SIZES[] = {
    {"window", 1}, {"output_size", PK_NO_ITEM}, {"stride", 1}, {"dilation", 1}, {"pad", 0}};

// The input's rank if a list has an item for every axis of it, and otherwise 0.
static int stated_rank(const pk_layer *layer) {
  int longest = 0;
  for (int i = 0; i < PK_COUNT(SIZES); i++)
    longest = (int)pk_max(longest, pk_argument(layer, SIZES[i].name)->count);
  const int named = pk_argument(layer, "axes")->count;
  return longest > (named ? named : POOLKIT_MAX_AXES) ? longest : 0;
}

// The first list of this length whose item changes its axis, or NULL.
static const char *list_that_pools(const pk_layer *layer, int length, int item) {
  for (int i = 0; i < PK_COUNT(SIZES); i++) {
    const pk_value *list = pk_argument(layer, SIZES[i].name);
    if (list->count != length || strcmp(SIZES[i].name, "dilation") == 0) continue;
    const int width = list->form == PK_PAIRS ? 2 : 1;
    for (int at = item * width; at < (item + 1) * width; at++) {
      if (list->items[at] != SIZES[i].unpooled) return SIZES[i].name;
    }
  }
  return NULL;
}

// Numbers the axes that `axes` names from the front, or without it takes the last `count`.
static poolkit_status number_axes(const pk_layer *layer, int rank, int count,
                                  int numbers[POOLKIT_MAX_RANK], poolkit_error *error) {
  const pk_value *given = pk_argument(layer, "axes");
  unsigned seen = 0;
  for (int a = 0; a < count; a++) {
    const int64_t item = given->count ? given->items[a] : a - count;
    if (item < -rank || item >= rank) {
      return PK_REFUSE_ARGUMENT(error, layer, "axes", "an input of rank %d has no axis %" PRId64,
                                rank, item);
    }
    numbers[a] = (int)item + (item < 0 ? rank : 0);
    if (seen >> numbers[a] & 1)
      return PK_REFUSE_ARGUMENT(error, layer, "axes", "each must be named only once");
    seen |= 1U << numbers[a];
  }
  return POOLKIT_OK;
}

// Gives every size an item for each axis of the input. Single numbers, and lists of `count` items,
// go to the pooled axes.
static poolkit_status spread_sizes(pk_layer *layer, int rank, int count, poolkit_error *error) {
  int numbers[POOLKIT_MAX_RANK] = {0};
  const char *deciding = is_given(layer, "window") ? "window" : "output_size";
  if (count > 0 || pk_argument(layer, deciding)->count == 0) {
    count = count ? count : 2;
    PK_TRY(number_axes(layer, rank, count, numbers, error));
  } else {
    for (int i = 0; i < rank; i++) {
      if (list_that_pools(layer, rank, i)) numbers[count++] = i;
    }
    for (const bool has_none = count == 0; has_none && count < rank; count++)
      numbers[count] = count;
  }
  unsigned pooled = 0;
  for (int a = 0; a < count; a++) pooled |= 1U << numbers[a];
  for (int i = 0; i < rank; i++) {
    const char *list = list_that_pools(layer, rank, i);
    if (!list || (pooled >> i & 1)) continue;
    const char *other = is_given(layer, "axes") ? "axes" : "a shorter size";
    return PK_REFUSE_ARGUMENT(error, layer, list, "it pools axis %d, which %s leaves out", i,
                              other);
  }
  for (int i = 0; i < PK_COUNT(SIZES); i++) {
    const pk_value *given = pk_argument(layer, SIZES[i].name);
    if (!(given->form & (PK_SIZES | PK_PAIRS)) || given->count == rank) continue;
    const int width = given->form == PK_PAIRS ? 2 : 1;
    pk_value spread = pk_repeated(SIZES[i].unpooled, rank * width);
    for (int at = 0; at < count * width; at++)
      spread.items[numbers[at / width] * width + at % width] = pk_item(layer, SIZES[i].name, at);
    if (width == 2) spread.form = PK_PAIRS, spread.count = rank;
    pk_set_argument(layer, SIZES[i].name, spread);
  }
  return POOLKIT_OK;
}

// Leaves all sizes as lists of one length, unless nothing says how many axes there are.
static poolkit_status settle_lengths(pk_layer *layer, poolkit_error *error) {
  if (pk_argument(layer, "axes")->form == PK_INTEGER) {
    pk_set_argument(layer, "axes", pk_repeated(pk_integer(layer, "axes"), 1));
  }
  const int rank = stated_rank(layer);
  const char *decider = "axes";
  int count = pk_argument(layer, decider)->count;
  for (int i = 0; i < PK_COUNT(SIZES); i++) {
    const int length = pk_argument(layer, SIZES[i].name)->count;
    if (length == 0 || length == rank || length == count) continue;
    if (count > 0) {
      return PK_REFUSE_ARGUMENT(error, layer, SIZES[i].name,
                                "it needs one item for each axis, and %s is %s", decider,
                                pk_argument_text(layer, decider).text);
    }
    if (length > POOLKIT_MAX_AXES) {
      return PK_REFUSE_ARGUMENT(error, layer, SIZES[i].name,
                                "it needs one item for each axis, and another size has %d", rank);
    }
    decider = SIZES[i].name;
    count = length;
  }
  if (rank > 0) return spread_sizes(layer, rank, count, error);
  for (int i = 0; count > 0 && i < PK_COUNT(SIZES); i++) {
    if (pk_argument(layer, SIZES[i].name)->form != PK_INTEGER) continue;
    pk_set_argument(layer, SIZES[i].name, pk_repeated(pk_integer(layer, SIZES[i].name), count));
  }
  return POOLKIT_OK;
}

// How many axes settled arguments speak of, or 0 if they do not say.
static int count_listed(const pk_layer *layer) {
  const int named = pk_argument(layer, "axes")->count;
  return named ? named
               : (int)pk_max(pk_argument(layer, "window")->count,
                             pk_argument(layer, "output_size")->count);
}

// The pooled axes in rising order, and the item of the sizes that each takes.
typedef struct {
  int count, numbers[POOLKIT_MAX_RANK], items[POOLKIT_MAX_RANK];
} pooled_axes;

// Of more than 3 axes, those that the sizes leave alone are not pooled.
static poolkit_status find_pooled(const pk_layer *layer, int rank, int listed, pooled_axes *found,
                                  poolkit_error *error) {
  int numbers[POOLKIT_MAX_RANK];
  PK_TRY(number_axes(layer, rank, listed, numbers, error));
  const int stated = stated_rank(layer);
  const bool keeps_all =
      listed <= POOLKIT_MAX_AXES || (!is_given(layer, "window") && !is_given(layer, "output_size"));
  *found = (pooled_axes){0};
  for (int number = 0, seen = 0; number < rank; number++) {
    for (int a = 0; a < listed; a++) {
      if (numbers[a] != number) continue;
      const int item = stated ? number : a;
      const bool is_last_chance = ++seen == listed && found->count == 0;
      if (!keeps_all && !is_last_chance && !list_that_pools(layer, stated ? stated : listed, item))
        continue;
      found->numbers[found->count] = number;
      found->items[found->count++] = item;
    }
  }
  if (found->count <= POOLKIT_MAX_AXES) return POOLKIT_OK;
  const char *name = is_given(layer, "axes")     ? "axes"
                     : is_given(layer, "window") ? "window"
                                                 : "output_size";
  return PK_REFUSE_ARGUMENT(error, layer, name,
                            "%d axes would be pooled, and poolkit pools at most 3 axes at once",
                            found->count);
}

static poolkit_status settle_axes(pk_layer *layer, poolkit_error *error) {
  const pk_value *given = pk_argument(layer, "axes");
  int negatives = 0;
  for (int a = 0; a < given->count; a++) {
    if (given->items[a] < -POOLKIT_MAX_RANK || given->items[a] >= POOLKIT_MAX_RANK) {
      return PK_REFUSE_ARGUMENT(error, layer, "axes", "no input has more than %d axes",
                                POOLKIT_MAX_RANK);
    }
    negatives += given->items[a] < 0;
  }
  const int listed = count_listed(layer), stated = stated_rank(layer);
  if (listed == 0) return POOLKIT_OK;
  // At this rank, no axis that counts from the front is one that counts from the back.
  const int rank = stated ? stated : 2 * POOLKIT_MAX_RANK;
  pooled_axes pooled;
  PK_TRY(find_pooled(layer, rank, listed, &pooled, error));
  layer->axis_count = pooled.count;
  if (stated || negatives == listed) {
    layer->trailing_axes = rank - 1 - pooled.numbers[pooled.count - 1];
  } else if (given->count > 0) {
    layer->trailing_axes = AXES_FROM_THE_FRONT;
  }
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
  if (pk_integer(layer, "min_count") == 0)
    pk_set_argument(layer, "min_count", pk_scalar(PK_NONE, 0));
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

static poolkit_status place_axes(const pk_layer *layer, const poolkit_tensor *input,
                                 pooled_axes *pooled, poolkit_error *error) {
  const int stated = stated_rank(layer);
  int listed = count_listed(layer);
  if (listed == 0) listed = input->rank < 2 ? 1 : 2;
  if (stated && stated != input->rank) {
    return PK_REFUSE(error,
                     "the input has shape %s, of rank %d, but the layer has sizes for %d axes",
                     pk_shape_text(input).text, input->rank, stated);
  }
  if (!is_given(layer, "axes")) {
    if (listed == 2) PK_TRY(check_not_picture(input, error));
    if (listed > input->rank) {
      return PK_REFUSE(error, "the input has shape %s, of rank %d; the layer needs rank %d or more",
                       pk_shape_text(input).text, input->rank, listed);
    }
  }
  return find_pooled(layer, input->rank, listed, pooled, error);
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
  pooling->min_count = pk_integer(layer, "min_count");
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
  pooled_axes pooled;
  PK_TRY(place_axes(layer, input, &pooled, error));
  pooling->axis_count = pooled.count;
  for (int a = 0; a < pooled.count; a++) {
    const int number = pooled.numbers[a];
    pooling->axes[a] = describe_axis(layer, pooled.items[a], input->shape[number]);
    if (a > 0) pooling->skipped_axes[a - 1] = number - pooled.numbers[a - 1] - 1;
    pooling->trailing_axes = input->rank - 1 - number;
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
