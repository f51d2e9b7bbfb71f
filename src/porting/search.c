#include "porting/search.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "layer/layer.h"
#include "porting/compare.h"
#include "porting/placements.h"
#include "porting/unknown.h"

// For each family and sizing. They bound the time that any goal can take.
enum { MOST_STEPS = 400000, MOST_ATTEMPTS = 48, MOST_MATCHES = 2 };

// Of several equal layers, the one with the lowest cost is proposed.
enum { COST_OF_DEFECT = 1000, COST_OF_ONE_SIZE = 100, COST_OF_OTHER_KIND = 2 };

typedef struct {
  const pk_view *goal;
  const pk_framework *framework;
  const poolkit_tensor *input;
  pk_equivalent *best;
  int best_cost;
  bool out_of_memory;

  const pk_family *family;
  poolkit_pooling candidate;
  int steps, attempts, matches;
  pk_placements partial[POOLKIT_MAX_AXES], complete[POOLKIT_MAX_AXES];
} search;

static void judge(search *state, const char *call, const pk_layer *layer, int cost) {
  pk_view view;
  if (pk_view_of(layer, state->input, &view, NULL) != POOLKIT_OK ||
      pk_compare(&state->goal->settled, &view.settled) != PK_EQUAL) {
    return;
  }
  pk_findings findings = {.defects = pk_defects_of(&view)};
  const bool holds = pk_holds_at_unknown_sizes(state->goal, &view, &findings);
  const pk_defects defects = findings.defects;
  if (pk_blocking_defect(&defects)) {
    if (!state->best->obstacle) state->best->obstacle = pk_blocking_defect(&defects);
    return;
  }
  if (!holds) return;
  state->matches++;
  cost += COST_OF_DEFECT * pk_defect_weight(&defects);
  if (cost >= state->best_cost) return;
  const bool any_size = pk_holds_for_any_size(state->goal, &view);
  if (state->goal->layer && !any_size) cost += COST_OF_ONE_SIZE;
  if (cost >= state->best_cost) return;
  state->best_cost = cost;
  *state->best =
      (pk_equivalent){true, any_size, "", *layer, view.pooling, view.settled, defects, NULL};
  memcpy(state->best->call, call, strlen(call) + 1);
}

static void attempt(search *state, int cost) {
  char spelled[PK_LONGEST_CALL];
  pk_text text = pk_text_over(spelled, sizeof spelled);
  pk_append(&text, "%s.", state->framework->dialect->name);
  const char *call = spelled + text.length;
  state->framework->spell(&text, state->family, &state->candidate);
  state->attempts++;
  poolkit_layer *parsed;
  state->out_of_memory |= poolkit_layer_parse(spelled, &parsed, NULL) == POOLKIT_OUT_OF_MEMORY;
  if (parsed) judge(state, call, &parsed->bound, cost);
  poolkit_layer_free(parsed);
}

static bool agrees(const poolkit_axis *axis, const poolkit_axis *first, unsigned traits) {
  return (!(traits & PK_ONE_PAD) || axis->pad_before == first->pad_before) &&
         (!(traits & PK_SQUARE) ||
          (axis->window == first->window && axis->stride == first->stride));
}

// `ratio` is what the axes so far leave of the goal's divisor. 0 means that any will do.
static void combine(search *state, int a, double ratio, int cost) {
  poolkit_pooling *candidate = &state->candidate;
  if (a == candidate->axis_count || a == POOLKIT_MAX_AXES) {
    if (candidate->divisor == POOLKIT_DIVISOR_FIXED) {
      candidate->fixed_divisor = ratio == 0 ? 1 : round(ratio);
    }
    const double left = candidate->divisor == POOLKIT_DIVISOR_FIXED ? candidate->fixed_divisor : 1;
    if (ratio == 0 || pk_nearly_equal(ratio, left)) attempt(state, cost);
    return;
  }
  for (int i = 0; i < state->complete[a].count; i++) {
    if (++state->steps > MOST_STEPS || state->attempts == MOST_ATTEMPTS ||
        state->matches == MOST_MATCHES) {
      return;
    }
    const pk_placement *next = &state->complete[a].items[i];
    if (cost + next->changes >= state->best_cost) continue;
    candidate->axes[a] = next->axis;
    if (!agrees(&next->axis, &candidate->axes[0], state->family->traits)) continue;
    combine(state, a + 1, ratio * next->ratio, cost + next->changes);
  }
}

static void try_sizing(search *state, const poolkit_pooling *settled_rules, poolkit_sizing sizing) {
  const pk_view *goal = state->goal;
  const int count = state->candidate.axis_count;
  state->steps = state->attempts = state->matches = 0;
  if (pk_drops_axis(&goal->settled, 0) != (sizing == POOLKIT_SIZE_WHOLE_DROPPED)) return;
  const bool binned = sizing >= POOLKIT_SIZE_ADAPTIVE;
  const bool other_kind = binned != (goal->pooling.axes[0].sizing >= POOLKIT_SIZE_ADAPTIVE);
  for (int a = 0; a < count; a++) {
    const int64_t bins = sizing == POOLKIT_SIZE_ADAPTIVE ? goal->settled.axes[a].output : 0;
    state->candidate.axes[a] = (poolkit_axis){.sizing = sizing, .output = bins};
    if (binned) continue;
    pk_complete_placements(goal, a, &state->partial[a], state->framework, state->family,
                           settled_rules, sizing, &state->complete[a]);
    if (state->complete[a].count == 0) return;
  }
  const int cost = other_kind ? COST_OF_OTHER_KIND : 0;
  if (binned) {
    attempt(state, cost);
  } else {
    combine(state, 0, goal->settled.rules.fixed_divisor, cost);
  }
}

// Any reduction serves where no window has two cells.
static bool has_lone_cells(const pk_resolved *settled) {
  for (int a = 0; a < settled->rules.axis_count; a++) {
    const pk_axis *axis = &settled->axes[a];
    for (int64_t o = 0; o < axis->output; o = pk_next_sample(axis, axis, o, PK_DECIDING_MARGIN)) {
      if (pk_window_span(axis, o).count > 1) return false;
    }
  }
  return true;
}

static void try_family(search *state, const pk_family *family, bool own_reduction) {
  const poolkit_pooling *goal = &state->goal->settled.rules;
  const pk_operation wanted = pk_operation_of(goal);
  const bool clamps = isfinite(wanted.low) || isfinite(wanted.high);
  if ((family->only_axes && family->only_axes != goal->axis_count) ||
      (clamps && !(family->traits & PK_CLAMPS))) {
    return;
  }
  // Of a lone cell, an even norm gives the magnitude, and a signed one of order 1 the cell itself.
  const double order = own_reduction && pk_is_norm(goal) ? goal->lp_order
                       : wanted.magnitudes               ? 2
                                                         : 1;
  state->family = family;
  state->candidate = (poolkit_pooling){.reduction = family->reduction,
                                       .axis_count = goal->axis_count,
                                       .axes = {{.window = 1}, {.window = 1}, {.window = 1}},
                                       .zero_padding = family->traits & PK_PADS_ZEROS,
                                       .divisor = family->divisor,
                                       .fixed_divisor = family->divisor == POOLKIT_DIVISOR_FIXED,
                                       .times_window = family->traits & PK_TIMES_WINDOW,
                                       .lp_order = order,
                                       .lp_signed = family->traits & PK_SIGNED_POWERS,
                                       .lp_mean = family->traits & PK_MEAN_POWERS,
                                       .clamp = clamps,
                                       .clamp_min = goal->clamp_min,
                                       .clamp_max = goal->clamp_max};
  pk_resolved offered;
  if (pk_resolve(&state->candidate, state->input, &offered, NULL) != POOLKIT_OK ||
      pk_same_reduction(wanted, pk_operation_of(&offered.rules)) != own_reduction) {
    return;
  }
  for (int sizing = 0; sizing <= POOLKIT_SIZE_WHOLE_DROPPED && state->best_cost > 0; sizing++) {
    if (family->sizings >> sizing & 1) try_sizing(state, &offered.rules, (poolkit_sizing)sizing);
  }
}

static void try_families(search *state) {
  const pk_framework *framework = state->framework;
  const pk_resolved *goal = &state->goal->settled;
  if (goal->rules.has_nodata || goal->rules.reduction == POOLKIT_MODE) return;
  bool dilated = false;
  for (int i = 0; i < framework->family_count; i++) {
    dilated |= (framework->families[i].traits & PK_DILATES) != 0;
  }
  for (int a = 0; a < goal->rules.axis_count; a++) {
    pk_find_placements(state->goal, a, dilated, &state->partial[a]);
  }
  for (int i = 0; i < framework->family_count; i++) {
    try_family(state, &framework->families[i], true);
  }
  if (state->best->found || !has_lone_cells(goal)) return;
  for (int i = 0; i < framework->family_count; i++) {
    try_family(state, &framework->families[i], false);
  }
}

poolkit_status pk_find_layer(const pk_view *goal, const pk_framework *framework,
                             const poolkit_tensor *input, pk_equivalent *match,
                             poolkit_error *error) {
  *match = (pk_equivalent){0};
  search *state = calloc(1, sizeof *state);
  const bool allocated = state;
  if (allocated) {
    state->goal = goal;
    state->framework = framework;
    state->input = input;
    state->best = match;
    state->best_cost = INT_MAX;
    state->candidate = goal->pooling;
    if (framework->families) {
      try_families(state);
    } else {
      attempt(state, 0);
    }
  }
  const bool failed = !allocated || state->out_of_memory;
  free(state);
  return failed ? PK_FAIL(POOLKIT_OUT_OF_MEMORY, error, "there is no memory for a translation")
                : POOLKIT_OK;
}
