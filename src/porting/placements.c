#include "porting/placements.h"

#include "porting/compare.h"

// Besides the sizes that the goal suggests, every size up to these is tried.
enum { SMALL_WINDOW = 12, SMALL_STEP = 8, SMALL_DILATION = 4, SMALL_CROP = 3, SMALL_END_PAD = 4 };

#define LARGEST_SIZE (INT64_C(1) << 60)

typedef struct {
  int64_t items[24];
  int count;
} sizes;

static void add(sizes *set, int64_t size, int64_t least) {
  if (size < least || size > LARGEST_SIZE || size < -LARGEST_SIZE) return;
  for (int i = 0; i < set->count; i++) {
    if (set->items[i] == size) return;
  }
  set->items[set->count++] = size;
}

static void add_range(sizes *set, int64_t first, int64_t last) {
  for (int64_t size = first; size <= last; size++) add(set, size, first);
}

static int64_t stride_of(const pk_view *goal, int a) {
  return goal->pooling.axes[a].stride ? goal->pooling.axes[a].stride : goal->settled.axes[a].stride;
}

static bool holds_same_cells(const pk_axis *goal, const pk_axis *tried) {
  for (int64_t o = 0; o < goal->output; o = pk_next_sample(goal, tried, o, PK_DECIDING_MARGIN)) {
    if (!pk_same_cells(goal, tried, o)) return false;
  }
  return true;
}

static void try_strides(const pk_view *goal, int a, pk_axis tried, const sizes *strides,
                        pk_placements *found) {
  const pk_axis *own = &goal->settled.axes[a];
  const bool too_long = (pk_int128)tried.window * tried.dilation > LARGEST_SIZE;
  if (too_long || (tried.window == 1 && tried.dilation > 1) || !pk_same_cells(own, &tried, 0)) {
    return;
  }
  for (int i = 0; i < strides->count && found->count < PK_MOST_PLACEMENTS; i++) {
    tried.stride = strides->items[i];
    if ((pk_int128)tried.stride * (tried.output - 1) > LARGEST_SIZE) continue;
    if (!holds_same_cells(own, &tried)) continue;
    found->items[found->count++] = (pk_placement){
        .axis = {tried.window, tried.stride, tried.dilation, .pad_before = tried.pad_before},
        .changes = (tried.window != own->window) + (tried.stride != stride_of(goal, a)) +
                   (tried.dilation != own->dilation) + (tried.pad_before != own->pad_before)};
  }
}

// The other axes' sizes are tried too, since some frameworks take one number for all axes.
void pk_find_placements(const pk_view *goal, int a, bool dilated, pk_placements *found) {
  const int count = goal->settled.rules.axis_count;
  const pk_axis *own = &goal->settled.axes[a];
  const pk_span first = pk_window_span(own, 0);
  sizes windows = {0}, strides = {0}, dilations = {0}, befores = {0};
  for (int i = 0; i < count; i++) {
    const pk_axis *axis = &goal->settled.axes[(a + i) % count];
    add(&windows, axis->window, 1);
    add(&strides, stride_of(goal, (a + i) % count), 1);
    add(&befores, axis->pad_before, INT64_MIN);
  }
  if (dilated) add(&dilations, own->dilation, 1);
  add(&strides, own->input, 1);
  add(&strides, own->input + 2, 1);
  add(&befores, -first.first, INT64_MIN);
  add_range(&windows, 1, SMALL_WINDOW);
  add_range(&strides, 1, SMALL_STEP);
  add_range(&dilations, 1, dilated ? SMALL_DILATION : 1);
  add_range(&befores, 0, SMALL_STEP);
  add_range(&befores, -SMALL_CROP, -1);

  found->count = 0;
  const int64_t last = first.first + (first.count - 1) * own->dilation;
  for (int i = 0; i < dilations.count * befores.count; i++) {
    pk_axis tried = {.input = own->input,
                     .output = own->output,
                     .stride = 1,
                     .dilation = dilations.items[i / befores.count],
                     .pad_before = befores.items[i % befores.count],
                     .pad_after = pk_min(own->pad_after, 0)};
    sizes lengths = windows;
    add(&lengths, (last + tried.pad_before) / tried.dilation + 1, 1);
    add(&lengths, own->input + 2 * tried.pad_before, 1);
    for (int w = 0; w < lengths.count; w++) {
      tried.window = lengths.items[w];
      try_strides(goal, a, tried, &strides, found);
    }
  }
}

// Whether the windows equal the goal's, up to one factor in their divisors.
static bool is_proportional(const pk_view *goal, int a, const poolkit_pooling *rules,
                            const pk_axis *tried, double *ratio) {
  const pk_axis *own = &goal->settled.axes[a];
  const poolkit_pooling *own_rules = &goal->settled.rules;
  if (tried->output != own->output) return false;
  *ratio = 0;
  for (int64_t o = 0; o < own->output; o = pk_next_sample(own, tried, o, PK_DECIDING_MARGIN)) {
    if (!pk_same_cells(own, tried, o)) return false;
    if (pk_window_span(own, o).count == 0) continue;
    if (pk_meets_zeros(own_rules, own, o) != pk_meets_zeros(rules, tried, o)) return false;
    const double here = pk_axis_divisor(own_rules, own, o) / pk_axis_divisor(rules, tried, o);
    if (*ratio != 0 && !pk_nearly_equal(*ratio, here)) return false;
    *ratio = here;
  }
  return true;
}

int64_t pk_pad_for_rounding(const poolkit_axis *given, const pk_axis *own) {
  const int64_t stride = pk_min(given->stride, LARGEST_SIZE);
  switch (given->sizing) {
    case POOLKIT_SIZE_CEIL: return own->pad_after + stride - 1;
    case POOLKIT_SIZE_CEIL_INSIDE: return pk_min(own->pad_after + stride, pk_extent(own)) - 1;
    case POOLKIT_SIZE_ROUND: return own->pad_after + stride / 2;
    case POOLKIT_SIZE_SAME:
    case POOLKIT_SIZE_SAME_LOWER: return pk_extent(own) - 1 - own->pad_before;
    default: return own->pad_after;
  }
}

static sizes trailing_pads(const pk_view *goal, int a, const poolkit_axis *axis, unsigned traits) {
  const pk_axis *own = &goal->settled.axes[a];
  const int64_t least = traits & PK_CROPS ? INT64_MIN : 0;
  sizes pads = {0};
  if (axis->pad_before < least) return pads;
  if (traits & PK_UNEVEN_PADS) {
    const int64_t reach = (own->output - 1) * axis->stride - axis->pad_before +
                          (axis->window - 1) * axis->dilation + 1;
    if (axis->sizing == POOLKIT_SIZE_FLOOR) {
      add(&pads, pk_pad_for_rounding(&goal->pooling.axes[a], own), least);
    }
    add(&pads, own->pad_after, least);
    add(&pads, reach - own->input, least);
    add_range(&pads, 0, SMALL_END_PAD);
  } else if ((traits & PK_EVEN_PADS) || axis->pad_before == 0) {
    add(&pads, axis->pad_before, least);
  }
  return pads;
}

void pk_complete_placements(const pk_view *goal, int a, const pk_placements *partial,
                            const pk_framework *framework, const pk_family *family,
                            const poolkit_pooling *settled_rules, poolkit_sizing sizing,
                            pk_placements *found) {
  const pk_axis *own = &goal->settled.axes[a];
  const bool same = sizing == POOLKIT_SIZE_SAME || sizing == POOLKIT_SIZE_SAME_LOWER;
  found->count = 0;
  for (int i = 0; i < partial->count; i++) {
    pk_placement tried = partial->items[i];
    if (tried.axis.dilation > 1 && !(family->traits & PK_DILATES)) continue;
    if (tried.axis.stride > 1 && (family->traits & PK_UNIT_STRIDE)) continue;
    tried.axis.sizing = sizing;
    if (same) tried.axis.pad_before = 0;
    const sizes pads = trailing_pads(goal, a, &tried.axis, same ? 0 : family->traits);
    for (int p = 0; p < pads.count && found->count < PK_MOST_PLACEMENTS; p++) {
      tried.axis.pad_after = pads.items[p];
      pk_axis settled;
      if (pk_resolve_axis(&tried.axis, own->input, 0, &settled, NULL) != POOLKIT_OK ||
          settled.pad_before != partial->items[i].axis.pad_before ||
          (framework->fits && !framework->fits(&tried.axis, &settled)) ||
          !is_proportional(goal, a, settled_rules, &settled, &tried.ratio)) {
        continue;
      }
      found->items[found->count] = tried;
      found->items[found->count++].changes += settled.pad_after != own->pad_after;
    }
  }
}
