#include "porting/recipe.h"

#include <limits.h>
#include <math.h>

#include "porting/compare.h"
#include "porting/placements.h"
#include "porting/unknown.h"

enum { LONGEST_LIST = 1 << 16, FACTOR_MARGIN = LONGEST_LIST / 8 };

typedef enum { KEEP_WINDOWS, PAD_FIRST, REDUCE, GATHER, GATHER_SQUARES } layout;

// One way to take a pooling apart.
typedef struct {
  layout layout;
  bool with_margin;  // for layers that insist on padding: pad by 1, and crop the extra outputs
  bool own_divisor;
  poolkit_divisor divisor;
} method;

static const method methods[] = {
    {KEEP_WINDOWS, .own_divisor = true},
    {PAD_FIRST, .divisor = POOLKIT_DIVISOR_WINDOW},
    {KEEP_WINDOWS, .divisor = POOLKIT_DIVISOR_REAL},
    {KEEP_WINDOWS, .divisor = POOLKIT_DIVISOR_PADDED},
    {PAD_FIRST, .with_margin = true, .divisor = POOLKIT_DIVISOR_WINDOW},
    {REDUCE, .own_divisor = true},
    {GATHER, .divisor = POOLKIT_DIVISOR_WINDOW},
    {GATHER_SQUARES, .with_margin = true, .divisor = POOLKIT_DIVISOR_WINDOW},
};

// What is left for the layer to do, after the steps so far.
typedef struct {
  pk_recipe *recipe;
  pk_view goal;
  poolkit_tensor input;
} draft;

static pk_step *add_step(draft *plan, pk_step_kind kind, double value) {
  pk_step *step = &plan->recipe->steps[plan->recipe->count++];
  *step = (pk_step){.kind = kind, .value = value};
  return step;
}

static bool settle(draft *plan) {
  return pk_resolve(&plan->goal.pooling, &plan->input, &plan->goal.settled, NULL) == POOLKIT_OK;
}

static int64_t *size_of(draft *plan, int a) {
  return &plan->input.shape[plan->goal.settled.first_axis + a];
}

// Adds a pad or crop step, unless it changes nothing.
static void add_border(draft *plan, const pk_step *step) {
  const int count = plan->goal.pooling.axis_count;
  if (pk_all_zero(step->before, count) && pk_all_zero(step->after, count)) return;
  *add_step(plan, step->kind, 0) = *step;
}

// Makes the input run from position `from` up to `to` on each axis.
static bool reframe(draft *plan, const int64_t *from, const int64_t *to, double filler) {
  pk_step crop = {.kind = PK_CROP}, pad = {.kind = PK_PAD, .value = filler};
  for (int a = 0; a < plan->goal.pooling.axis_count; a++) {
    const pk_axis *axis = &plan->goal.settled.axes[a];
    const int64_t first = pk_max(0, from[a]), end = pk_min(to[a], pk_axis_end(axis));
    if (first >= end || axis->adaptive) return false;
    crop.before[a] = first;
    crop.after[a] = axis->input - end;
    pad.before[a] = first - from[a];
    pad.after[a] = to[a] - end;
    *size_of(plan, a) = to[a] - from[a];
    plan->goal.pooling.axes[a] = (poolkit_axis){axis->window, axis->stride, axis->dilation,
                                                .output = axis->output, POOLKIT_SIZE_STATED};
  }
  add_border(plan, &crop);
  add_border(plan, &pad);
  return true;
}

static bool keeps_its_windows_under_floor(const pk_view *goal, const int64_t *from,
                                          const int64_t *to) {
  pk_view views[2] = {*goal, *goal};
  for (int i = 0; i < 2; i++) {
    poolkit_pooling *cells = &views[i].pooling;
    *cells =
        (poolkit_pooling){POOLKIT_MAX, cells->axis_count, .trailing_axes = cells->trailing_axes};
    for (int a = 0; a < cells->axis_count; a++) {
      const poolkit_axis *own = &goal->pooling.axes[a];
      const int64_t after = to[a] - goal->settled.axes[a].input;
      cells->axes[a] = i == 0 || !(pk_unknown_axes(goal) >> a & 1)
                           ? *own
                           : (poolkit_axis){own->window, own->stride, own->dilation, -from[a],
                                            .pad_after = after};
    }
  }
  return pk_holds_at_unknown_sizes(&views[0], &views[1], &(pk_findings){0});
}

static bool pad_as_same(draft *plan, double filler) {
  poolkit_pooling *pooling = &plan->goal.pooling;
  const poolkit_sizing sizing = pooling->axes[0].sizing;
  if (sizing != POOLKIT_SIZE_SAME && sizing != POOLKIT_SIZE_SAME_LOWER) return false;
  add_step(plan, PK_PAD_SAME, filler)->odd_before = sizing == POOLKIT_SIZE_SAME_LOWER;
  for (int a = 0; a < pooling->axis_count; a++) {
    const pk_axis *axis = &plan->goal.settled.axes[a];
    if (pooling->axes[a].sizing != sizing) return false;
    *size_of(plan, a) += axis->pad_before + axis->pad_after;
    pooling->axes[a].sizing = POOLKIT_SIZE_FLOOR;
  }
  return true;
}

// Pads so that a floor counts the windows at every size. What a last window has beyond the layer's
// own padding is padded too, or else left to the pooling.
static bool pad_for_any_size(draft *plan, double filler, bool with_overhang) {
  poolkit_pooling *pooling = &plan->goal.pooling;
  int64_t from[POOLKIT_MAX_AXES] = {0}, to[POOLKIT_MAX_AXES] = {0}, left[POOLKIT_MAX_AXES] = {0};
  for (int a = 0; a < pooling->axis_count; a++) {
    const pk_axis *axis = &plan->goal.settled.axes[a];
    const poolkit_axis *given = &pooling->axes[a];
    if (given->sizing >= POOLKIT_SIZE_ADAPTIVE) return false;
    from[a] = -axis->pad_before;
    to[a] = pk_unknown_axes(&plan->goal) >> a & 1 ? axis->input + pk_pad_for_rounding(given, axis)
                                                  : pk_reach(axis);
    const bool same =
        given->sizing == POOLKIT_SIZE_SAME || given->sizing == POOLKIT_SIZE_SAME_LOWER;
    if (!with_overhang && !same) left[a] = pk_max(0, to[a] - axis->input - axis->pad_after);
  }
  if (!keeps_its_windows_under_floor(&plan->goal, from, to)) {
    return pad_as_same(plan, filler) && settle(plan);
  }
  for (int a = 0; a < pooling->axis_count; a++) to[a] -= left[a];
  if (!reframe(plan, from, to, filler)) return false;
  for (int a = 0; a < pooling->axis_count; a++) {
    poolkit_axis *axis = &pooling->axes[a];
    *axis = (poolkit_axis){axis->window, axis->stride, axis->dilation, .pad_after = left[a]};
  }
  if (pooling->divisor == POOLKIT_DIVISOR_PADDED) pooling->divisor = POOLKIT_DIVISOR_REAL;
  return settle(plan);
}

static bool pad_with_zeros(draft *plan) {
  int64_t from[POOLKIT_MAX_AXES] = {0}, to[POOLKIT_MAX_AXES] = {0};
  plan->goal.pooling.zero_padding = false;
  if (plan->goal.pooling.axes[0].sizing >= POOLKIT_SIZE_ADAPTIVE) return settle(plan);
  if (plan->goal.unknown) return pad_for_any_size(plan, 0, false);
  for (int a = 0; a < plan->goal.pooling.axis_count; a++) {
    const pk_axis *axis = &plan->goal.settled.axes[a];
    from[a] = -axis->pad_before;
    to[a] = axis->input + axis->pad_after;
  }
  return reframe(plan, from, to, 0) && settle(plan);
}

static bool pad_first(draft *plan, bool with_margin, double filler) {
  int64_t from[POOLKIT_MAX_AXES] = {0}, to[POOLKIT_MAX_AXES] = {0};
  for (int a = 0; a < plan->goal.pooling.axis_count; a++) {
    const pk_axis *axis = &plan->goal.settled.axes[a];
    from[a] = -axis->pad_before;
    to[a] = pk_reach(axis);
    // With the layer's own pad, these cells shift the windows by exactly one.
    if (with_margin) from[a] -= axis->stride - 1;
  }
  return reframe(plan, from, to, filler);
}

static bool gather(draft *plan, const method *way, double filler) {
  const pk_resolved *settled = &plan->goal.settled;
  int64_t side = 2;
  for (int a = 0; a < settled->rules.axis_count; a++) {
    side = pk_max(side, pk_most_taps(&settled->axes[a]));
  }
  for (int a = 0; a < settled->rules.axis_count; a++) {
    const pk_axis *axis = &settled->axes[a];
    const int64_t window = way->layout == GATHER_SQUARES ? side : pk_most_taps(axis);
    if (axis->output > LONGEST_LIST / window) return false;
    plan->goal.pooling.axes[a] =
        (poolkit_axis){window, window, 1, .output = axis->output, POOLKIT_SIZE_STATED};
    if (window == 1 && pk_axis_is_identity(axis)) continue;
    pk_step *step = add_step(plan, PK_GATHER, filler);
    step->axis = a;
    step->window = window;
    step->lead = way->with_margin ? window - 1 : 0;
    *size_of(plan, a) = step->lead + axis->output * window;
  }
  return true;
}

static bool add_margin(draft *plan) {
  for (int a = 0; a < plan->goal.pooling.axis_count; a++) {
    poolkit_axis *axis = &plan->goal.pooling.axes[a];
    *axis = (poolkit_axis){axis->window, axis->stride, axis->dilation, 1, .pad_after = 1};
  }
  return settle(plan);
}

static void crop_margin(draft *plan) {
  pk_step crop = {.kind = PK_CROP};
  for (int a = 0; a < plan->goal.pooling.axis_count; a++) {
    crop.before[a] = 1;
    crop.after[a] = plan->goal.settled.axes[a].output - 1 - plan->recipe->wanted.axes[a].output;
  }
  add_border(plan, &crop);
}

int64_t pk_gathered_count(const pk_recipe *recipe, const pk_step *step) {
  return step->lead + recipe->wanted.axes[step->axis].output * step->window;
}

int64_t pk_gathered_cell(const pk_recipe *recipe, const pk_step *step, int64_t number) {
  if (number < step->lead) return -1;
  const pk_axis *axis = &recipe->wanted.axes[step->axis];
  const pk_span span = pk_window_span(axis, (number - step->lead) / step->window);
  const int64_t tap = (number - step->lead) % step->window;
  return tap < span.count ? span.first + tap * axis->dilation : -1;
}

double pk_recipe_factor(const pk_recipe *recipe, int a, int64_t output) {
  return pk_axis_divisor(&recipe->pooled.rules, &recipe->pooled.axes[a], output) /
         pk_axis_divisor(&recipe->wanted.rules, &recipe->wanted.axes[a], output);
}

int64_t pk_end_of_factor(const pk_recipe *recipe, int a, int64_t output) {
  const pk_axis *axis = &recipe->wanted.axes[a];
  const double factor = pk_recipe_factor(recipe, a, output);
  do {
    output = pk_next_sample(axis, axis, output, FACTOR_MARGIN);
  } while (output < axis->output && pk_recipe_factor(recipe, a, output) == factor);
  return output;
}

static bool restore_divisors(draft *plan) {
  const pk_recipe *recipe = plan->recipe;
  double constant = recipe->pooled.rules.fixed_divisor / recipe->wanted.rules.fixed_divisor;
  for (int a = 0; a < plan->goal.pooling.axis_count; a++) {
    const pk_axis *axis = &recipe->wanted.axes[a];
    const double first = pk_recipe_factor(recipe, a, 0);
    const bool varies = pk_end_of_factor(recipe, a, 0) < axis->output;
    const bool irregular = axis->adaptive || pk_extent(axis) > FACTOR_MARGIN;
    if (varies && irregular && axis->output > LONGEST_LIST) return false;
    if (varies) add_step(plan, PK_MULTIPLY_ALONG, 0)->axis = a;
    if (!varies) constant *= first;
  }
  if (!pk_nearly_equal(constant, 1)) add_step(plan, PK_MULTIPLY, constant);
  return true;
}

static void count_by(poolkit_pooling *pooling, poolkit_divisor divisor) {
  pooling->divisor = divisor;
  pooling->fixed_divisor = 0;
  pooling->times_window = false;
}

// Leaves a max or an average, without a clamp. Returns the value that neither notices.
static double simplify_reduction(draft *plan, pk_operation operation, bool negates) {
  poolkit_pooling *pooling = &plan->goal.pooling;
  const bool is_norm = operation.kind == POOLKIT_LP;
  if (operation.magnitudes && !(is_norm && fmod(operation.order, 2) == 0))
    add_step(plan, PK_ABS, 0);
  if (is_norm && operation.order != 1) add_step(plan, PK_POWER, operation.order);
  if (negates) add_step(plan, PK_NEGATE, 0);
  pooling->reduction = negates ? POOLKIT_MAX : is_norm ? POOLKIT_AVERAGE : operation.kind;
  pooling->clamp = false;
  pooling->divisor = plan->goal.settled.rules.divisor;
  pooling->times_window = plan->goal.settled.rules.times_window;
  pooling->fixed_divisor =
      pooling->divisor == POOLKIT_DIVISOR_FIXED ? plan->goal.settled.rules.fixed_divisor : 0;
  return pooling->reduction == POOLKIT_MAX   ? -INFINITY
         : pooling->reduction == POOLKIT_MIN ? INFINITY
                                             : 0;
}

static bool pool_at_this_size(draft *plan, const method *way, double filler) {
  poolkit_pooling *pooling = &plan->goal.pooling;
  if (!way->own_divisor) count_by(pooling, way->divisor);
  if (way->layout == PAD_FIRST && !pad_first(plan, way->with_margin, filler)) return false;
  if (way->layout >= GATHER && !gather(plan, way, filler)) return false;
  if (way->layout == REDUCE || !settle(plan)) return false;
  plan->recipe->pooled = plan->goal.settled;
  if (way->with_margin && !add_margin(plan)) return false;
  add_step(plan, PK_POOL, 0);
  if (way->with_margin) crop_margin(plan);
  return way->own_divisor || restore_divisors(plan);
}

static bool reduce_whole_axes(draft *plan) {
  const poolkit_pooling *rules = &plan->goal.settled.rules;
  const bool is_fixed = rules->divisor == POOLKIT_DIVISOR_FIXED;
  for (int a = 0; a < rules->axis_count; a++) {
    if (rules->axes[a].sizing < POOLKIT_SIZE_ADAPTIVE || rules->axes[a].output > 1) return false;
  }
  if (rules->reduction == POOLKIT_MIN || (is_fixed && rules->times_window)) return false;
  pk_step *step = add_step(plan, PK_REDUCE, 0);
  step->axes = pk_pooled_axes(&plan->goal.settled);
  step->reduction = pk_is_extreme(rules) ? "max" : is_fixed || rules->times_window ? "sum" : "mean";
  if (rules->fixed_divisor != 1) add_step(plan, PK_MULTIPLY, 1 / rules->fixed_divisor);
  return true;
}

// Without a size there can be no list of cells or of factors.
static bool pool_at_any_size(draft *plan, const method *way, double filler) {
  pk_recipe *recipe = plan->recipe;
  const poolkit_pooling *rules = &recipe->wanted.rules;
  const bool pads = way->layout == PAD_FIRST && !way->with_margin;
  if (!pads && !way->own_divisor) return false;
  if (pads && recipe->wanted.has_empty_windows && rules->empty != POOLKIT_EMPTY_NATURAL)
    return false;
  if (pads && rules->divisor == POOLKIT_DIVISOR_PADDED && !pad_for_any_size(plan, 0, false))
    return false;
  const int unpadded = recipe->count;
  const bool counts_cells = plan->goal.settled.rules.divisor == POOLKIT_DIVISOR_REAL;
  if (pads) count_by(&plan->goal.pooling, POOLKIT_DIVISOR_WINDOW);
  if (pads && !pad_for_any_size(plan, filler, true)) return false;
  recipe->pooled = plan->goal.settled;
  if (way->layout == REDUCE) return reduce_whole_axes(plan);

  const bool has_padded =
      recipe->count > unpadded && recipe->steps[recipe->count - 1].kind != PK_CROP;
  add_step(plan, PK_POOL, 0);
  if (!pads || pk_is_extreme(rules)) return true;
  if (counts_cells && has_padded) add_step(plan, PK_DIVIDE_BY_ONES, 0);
  double factor = 1 / rules->fixed_divisor;
  for (int a = 0; a < rules->axis_count; a++) {
    const int powers = (rules->divisor == POOLKIT_DIVISOR_FIXED) + rules->times_window;
    factor *= pow((double)rules->axes[a].window, powers);
  }
  if (!pk_nearly_equal(factor, 1)) add_step(plan, PK_MULTIPLY, factor);
  return true;
}

static bool take_apart(draft *plan, const method *way, const pk_framework *framework) {
  pk_recipe *recipe = plan->recipe;
  poolkit_pooling *pooling = &plan->goal.pooling;
  const pk_operation operation = pk_operation_of(&plan->goal.settled.rules);
  const bool extreme = pk_is_extreme(&plan->goal.settled.rules);
  bool negates = operation.kind == POOLKIT_MIN;
  for (int i = 0; i < framework->family_count && way->layout != REDUCE; i++) {
    negates &= framework->families[i].reduction != POOLKIT_MIN;
  }
  if (pooling->zero_padding && !pad_with_zeros(plan)) return false;
  const double filler = simplify_reduction(plan, operation, negates);
  if (!settle(plan)) return false;
  recipe->wanted = plan->goal.settled;
  pk_findings findings = {0};
  pk_holds_at_unknown_sizes(&plan->goal, &plan->goal, &findings);
  recipe->wanted.has_empty_windows |= findings.has_empty_windows;

  if (recipe->wanted.has_empty_windows) {
    const bool gives_zero = pooling->empty == POOLKIT_EMPTY_ZERO;
    if (extreme && (gives_zero || !framework->keeps_infinity)) return false;
    if (!gives_zero && pk_has_gaps(pooling) && way->layout != KEEP_WINDOWS) return false;
    if (gives_zero && operation.order < 0) return false;
    if (way->layout == KEEP_WINDOWS && !way->own_divisor) return false;
  }
  if (extreme && way->layout == KEEP_WINDOWS && !way->own_divisor) return false;
  if (!(plan->goal.unknown ? pool_at_any_size : pool_at_this_size)(plan, way, filler)) return false;
  if (negates) add_step(plan, PK_NEGATE, 0);
  if (operation.order != 1) add_step(plan, PK_POWER, 1 / operation.order);
  if (isfinite(operation.low) || isfinite(operation.high)) add_step(plan, PK_CLAMP, 0);
  recipe->wanted.rules.clamp_min = operation.low;
  recipe->wanted.rules.clamp_max = operation.high;
  return true;
}

static void add_reshape(draft *plan, pk_step_kind kind, unsigned axes,
                        const poolkit_tensor *shape) {
  pk_step *step = add_step(plan, kind, 0);
  step->axes = axes;
  step->shape = *shape;
}

// Without a method, only the shapes change.
static bool write_draft(draft *plan, const pk_view *source, const pk_framework *framework,
                        const method *way) {
  poolkit_pooling *pooling = &plan->goal.pooling;
  *pooling = source->pooling;
  pooling->trailing_axes = framework->channels_last;
  pooling->skipped_axes[0] = pooling->skipped_axes[1] = 0;
  if (pooling->min_count > 1) pooling->min_count = 1;  // no window lies between the two
  plan->input = pk_arrange(&source->settled, framework->channels_last);
  if (!settle(plan)) return false;
  const poolkit_tensor output = plan->goal.settled.output;
  const bool drops = pk_drops_axis(&source->settled, 0);
  for (int a = 0; drops && a < pooling->axis_count; a++)
    pooling->axes[a].sizing = POOLKIT_SIZE_WHOLE;
  const int first = plan->goal.settled.first_axis;
  const bool lifts =
      pooling->axis_count < framework->fewest_axes && !(way && way->layout == REDUCE);
  const unsigned own = pk_pooled_axes(&plan->goal.settled) << lifts,
                 added = (unsigned)lifts << first;
  plan->goal.unknown = pk_unknown_axes(source) << (first + lifts);
  if (lifts) {
    for (int i = plan->input.rank++; i > first; i--)
      plan->input.shape[i] = plan->input.shape[i - 1];
    plan->input.shape[first] = 1;
    pk_widen(pooling, plan->input.rank, own, own | added);
    // Frameworks take one rule for all axes.
    const poolkit_sizing sizing = pooling->axes[1].sizing;
    if (sizing == POOLKIT_SIZE_SAME || sizing == POOLKIT_SIZE_SAME_LOWER)
      pooling->axes[0].sizing = sizing;
    add_reshape(plan, PK_EXPAND_DIMS, added, &plan->input);
  } else if (!pk_arranges_plainly(&source->settled) && !source->unknown) {
    add_reshape(plan, PK_RESHAPE, 0, &plan->input);
  }
  if (!settle(plan)) return false;
  plan->recipe->pooled = plan->goal.settled;
  if (way && !take_apart(plan, way, framework)) return false;
  if (!way) add_step(plan, PK_POOL, 0);
  if (lifts || drops) add_reshape(plan, PK_SQUEEZE, added | (drops ? own : 0), &output);
  return true;
}

static int cost_of(const pk_recipe *recipe) {
  int cost = 0;
  for (int i = 0; i < recipe->count; i++) {
    const pk_step_kind kind = recipe->steps[i].kind;
    cost += kind == PK_GATHER || kind == PK_REDUCE ? 8 : kind == PK_MULTIPLY_ALONG ? 2 : 1;
  }
  // Any number of further steps is better than a layer that the framework gets wrong.
  return cost + 8 * PK_MOST_STEPS * pk_defect_weight(&recipe->match.defects);
}

bool pk_min_count_matters(const pk_view *view) {
  if (view->pooling.min_count <= 1) return false;
  pk_view any = *view;
  any.layer = NULL;
  any.pooling.min_count = 1;
  return pk_resolve(&any.pooling, &view->settled.input, &any.settled, NULL) != POOLKIT_OK ||
         pk_compare(&view->settled, &any.settled) != PK_EQUAL ||
         !pk_holds_at_unknown_sizes(view, &any, &(pk_findings){0});
}

poolkit_status pk_find_recipe(const pk_view *source, const pk_framework *framework,
                              pk_recipe *recipe, poolkit_error *error) {
  *recipe = (pk_recipe){0};
  const poolkit_pooling *rules = &source->settled.rules;
  if (rules->axis_count > framework->most_axes || rules->has_nodata ||
      rules->reduction == POOLKIT_MODE || pk_min_count_matters(source) ||
      pk_follows_the_size(source)) {
    return POOLKIT_OK;
  }
  int best_cost = INT_MAX;
  for (int i = -1; i < PK_COUNT(methods); i++) {
    const bool reduces = i >= 0 && methods[i].layout == REDUCE;
    if (reduces && !framework->language && !framework->converted_from) continue;
    pk_recipe tried = {.has_unknown_size = source->unknown != 0};
    draft plan = {.recipe = &tried};
    if (!write_draft(&plan, source, framework, i < 0 ? NULL : &methods[i]) ||
        cost_of(&tried) >= best_cost) {
      continue;
    }
    if (!reduces) {
      if (tried.count == 1 && pk_arranges_plainly(&source->settled)) continue;  // already sought
      PK_TRY(pk_find_layer(&plan.goal, framework, &plan.input, &tried.match, error));
      if (!tried.match.found || cost_of(&tried) >= best_cost) continue;
    }
    *recipe = tried;
    best_cost = cost_of(&tried);
  }
  return POOLKIT_OK;
}
