#include "porting/unknown.h"

#include "layer/layer.h"
#include "porting/compare.h"

enum { FEWEST_SIZES = 12, MOST_SIZES = 160, OTHER_AXES_SIZES = 4 };

// Primes, which no stride or number of bins is likely to divide.
static const int64_t stand_ins[] = {61, 1021, 16381, 262139, 4194301};

unsigned pk_unknown_axes(const pk_view *view) {
  unsigned axes = 0;
  for (int a = 0; a < view->settled.rules.axis_count; a++) {
    axes |= (view->unknown >> view->settled.axis_numbers[a] & 1) << a;
  }
  return axes;
}

static poolkit_tensor with_size(poolkit_tensor input, unsigned axes, int64_t size) {
  for (int i = 0; i < POOLKIT_MAX_RANK; i++) {
    if (axes >> i & 1) input.shape[i] = size;
  }
  return input;
}

// Whether some windows lie clear of both edges, and so show the layer's own sizes.
static bool has_room(const pk_view *view) {
  bool room = pk_has_output(&view->settled);
  for (int a = 0; a < view->pooling.axis_count; a++) {
    const pk_axis *axis = &view->settled.axes[a];
    if (!(pk_unknown_axes(view) >> a & 1)) continue;
    room &= view->pooling.axes[a].window == 0
                ? axis->output <= axis->input
                : axis->output > 2 && pk_extent(axis) < axis->input / 2;
  }
  return room;
}

poolkit_status pk_open_view_of_any_size(const poolkit_layer *layer, const poolkit_tensor *input,
                                        pk_view *view, poolkit_error *error) {
  unsigned unknown = 0;
  for (int i = 0; input && i < pk_min(input->rank, POOLKIT_MAX_RANK); i++) {
    unknown |= (unsigned)(input->shape[i] == POOLKIT_UNKNOWN_SIZE) << i;
  }
  if (!unknown) return pk_open_view(layer, input, view, error);
  poolkit_tensor chosen = with_size(*input, unknown, 1);
  unsigned pooled = 0;
  for (int i = 0; i < PK_COUNT(stand_ins); i++) {
    const poolkit_tensor tried = with_size(*input, unknown, stand_ins[i]);
    if (pk_open_view(layer, &tried, view, NULL) != POOLKIT_OK) continue;
    view->unknown = unknown;
    pooled = pk_pooled_axes(&view->settled);
    chosen = with_size(tried, unknown & ~pooled, 1);
    if (has_room(view)) break;
  }
  if (!pooled && unknown > 1) chosen = with_size(chosen, unknown & ~1U, stand_ins[0]);
  const poolkit_status status = pk_open_view(layer, &chosen, view, error);
  if (status != POOLKIT_OK && error && unknown > 1) {
    return PK_FAIL(status, error, "%s (tried with numbers for the unknown sizes)", error->message);
  }
  PK_TRY(status);
  // As in the other reports, an unknown batch alone is a batch of 1.
  view->unknown = unknown == 1 && !(pooled & 1) ? 0 : unknown;
  if (!pk_unknown_axes(view) || !pk_is_word(view->layer, "ceil_mode", "unknown")) return POOLKIT_OK;
  return pk_blame_layer(view->layer, pk_refuse_unknown_rounding(view->layer, error), error);
}

static bool view_at(const pk_view *known, const int64_t *sizes, pk_view *view) {
  poolkit_tensor input = {.dtype = known->settled.input.dtype, .rank = known->settled.input.rank};
  for (int i = 0; i < input.rank; i++) {
    const int a = pk_place_of_axis(&known->settled, i);
    input.shape[i] = a >= 0 ? sizes[a] : 1;
  }
  return (known->layer ? pk_view_of(known->layer, &input, view, NULL)
                       : pk_resolve(&known->pooling, &input, &view->settled, NULL)) == POOLKIT_OK;
}

// Sizes for which the goal gives nothing cannot tell against a match.
static bool holds_at(const pk_view *goal, const pk_view *match, const int64_t *sizes,
                     pk_findings *findings) {
  pk_view one, other;
  if (!view_at(goal, sizes, &one) || !pk_has_output(&one.settled)) return true;
  if (!view_at(match, sizes, &other) || pk_compare(&one.settled, &other.settled)) return false;
  findings->has_empty_windows |= one.settled.has_empty_windows;
  const pk_defects defects = match->layer ? pk_defects_of(&other) : (pk_defects){0};
  for (int i = 0; i < defects.count; i++) {
    pk_add_defect(&findings->defects, true, defects.items[i].kind, defects.items[i].text);
  }
  return !pk_blocking_defect(&defects);
}

// Sizes repeat their behaviour with the stride, so two periods of each axis decide. A stride too
// long for that is sampled, and must also have the same padding and sizing rule on both sides.
static bool holds_from(const pk_view *goal, const pk_view *match, unsigned axes,
                       const int64_t *least, pk_findings *findings) {
  const int count = goal->settled.rules.axis_count;
  for (int a = 0; a < count; a++) {
    if (!(axes >> a & 1)) continue;
    const poolkit_axis *own = &goal->pooling.axes[a], *other = &match->pooling.axes[a];
    const int64_t stride = own->stride ? own->stride : own->window;
    if (stride > MOST_SIZES / 2 && (own->sizing != other->sizing || own->stride != other->stride ||
                                    own->pad_after != other->pad_after)) {
      return false;
    }
    const int64_t span = pk_max(FEWEST_SIZES, 2 * pk_min(stride, MOST_SIZES / 2));
    for (int64_t step = 0; step < span * (OTHER_AXES_SIZES + 1); step++) {
      const int64_t round = step / span;
      int64_t sizes[POOLKIT_MAX_AXES] = {0};
      for (int i = 0; i < count; i++) {
        const bool varies = axes >> i & 1;
        sizes[i] = varies && round < OTHER_AXES_SIZES ? least[i] : goal->settled.axes[i].input;
        if (varies) sizes[i] += i == a ? step % span : round % OTHER_AXES_SIZES;
      }
      if (!holds_at(goal, match, sizes, findings)) return false;
    }
  }
  return true;
}

static bool holds_from_a_window(const pk_view *goal, const pk_view *match, unsigned axes,
                                pk_findings *findings) {
  int64_t least[POOLKIT_MAX_AXES] = {0};
  for (int a = 0; a < goal->settled.rules.axis_count; a++) {
    least[a] = goal->pooling.axes[a].window ? pk_extent(&goal->settled.axes[a]) : 1;
  }
  return holds_from(goal, match, axes, least, findings);
}

bool pk_holds_for_any_size(const pk_view *goal, const pk_view *match) {
  return goal->layer && !pk_is_word(goal->layer, "ceil_mode", "unknown") &&
         holds_from_a_window(goal, match, ~0U, &(pk_findings){0});
}

static int64_t least_size_with_output(const poolkit_axis *given, int64_t with_output) {
  int64_t without = 0;
  while (with_output - without > 1) {
    const int64_t middle = without + (with_output - without) / 2;
    pk_axis axis;
    *(pk_resolve_axis(given, middle, 0, &axis, NULL) ? &without : &with_output) = middle;
  }
  return with_output;
}

bool pk_holds_at_unknown_sizes(const pk_view *goal, const pk_view *match, pk_findings *findings) {
  const unsigned axes = pk_unknown_axes(goal);
  if (!axes) return true;
  int64_t least[POOLKIT_MAX_AXES] = {0};
  for (int a = 0; a < goal->settled.rules.axis_count; a++) {
    least[a] = least_size_with_output(&goal->pooling.axes[a], goal->settled.axes[a].input);
  }
  return holds_from(goal, match, axes, least, findings) &&
         holds_from_a_window(goal, match, axes, findings);
}

bool pk_follows_the_size(const pk_view *view) {
  pk_view described = *view;
  described.layer = NULL;
  return !pk_holds_at_unknown_sizes(view, &described, &(pk_findings){0});
}
