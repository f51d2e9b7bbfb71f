// Chooses the folds of each kind of run: a fast one where the rules allow, and else a general one.
#include <algorithm>
#include <cstdlib>

#include "cuda/device.h"
#include "cuda/recipe.h"

namespace pk {
namespace {

poolkit_status check_rules(const poolkit_pooling &rules, poolkit_error *error) {
  if (rules.where != POOLKIT_WHERE_NONE)
    return PK_REFUSE(error,
                     "CUDA plans take no mask; mark the gaps with nodata or NaN, or use the CPU");
  if (rules.reduction == POOLKIT_MODE)
    return PK_REFUSE(error, "CUDA plans take no mode; use the CPU");
  if (rules.min_count) return PK_REFUSE(error, "CUDA plans take no min_count; use the CPU");
  return POOLKIT_OK;
}

poolkit_status check_ranges(const pk_problem &problem, poolkit_error *error) {
  const poolkit_pooling &rules = problem.rules;
  const poolkit_dtype input = problem.input.dtype, output = problem.output.dtype;
  if (pk_is_long(input))
    return PK_REFUSE(error, "the input is %s, which CUDA plans do not take",
                     poolkit_dtype_name(input));
  if (rules.reduction == POOLKIT_LP && fabs(rules.lp_order) > 1e6) {
    return PK_REFUSE(error, "the Lp order is %s; CUDA plans take finite orders up to a million",
                     pk_number_text(rules.lp_order).text);
  }
  if (rules.clamp && output == POOLKIT_INT64 &&
      (rules.clamp_min >= 0x1p53 || rules.clamp_max <= -0x1p53))
    return PK_REFUSE(error, "the clamp lies past 2^53, beyond which CUDA plans are not exact");
  if (pk_is_float(output) || pk_is_extreme(&rules)) return POOLKIT_OK;
  const double low = pk_window_cells(&problem) * pk_dtype_lowest(input);
  const double high = pk_window_cells(&problem) * pk_dtype_highest(input);
  if (std::max(-low, high) > 0x1p53) {
    return PK_REFUSE(error,
                     "a window's sum of %s could pass 2^53, beyond which CUDA plans are not exact",
                     poolkit_dtype_name(input));
  }
  const double one_end = low / rules.fixed_divisor, other_end = high / rules.fixed_divisor;
  if (rules.divisor == POOLKIT_DIVISOR_FIXED && !rules.clamp &&
      (std::min(one_end, other_end) < pk_dtype_lowest(output) ||
       std::max(one_end, other_end) > pk_dtype_highest(output))) {
    return PK_REFUSE(
        error, "a divisor of %s could overflow %s, which a CUDA run cannot report; add a clamp",
        pk_number_text(rules.fixed_divisor).text, poolkit_dtype_name(output));
  }
  return POOLKIT_OK;
}

// Threads walk down rows. With one pooled axis there are none, so the planes serve as rows.
void stack_planes_as_rows(pk_problem &problem) {
  const pk_dim &height = problem.dims[PK_HEIGHT];
  if (!pk_axis_is_identity(&problem.axes[1]) || height.x_size != 1 ||
      !pk_axis_is_identity(&problem.axes[0]) || problem.dims[PK_DEPTH].x_size != 1) {
    return;
  }
  std::swap(problem.dims[PK_PLANE], problem.dims[PK_HEIGHT]);
  problem.axes[1].input = problem.axes[1].output = height.x_size;
}

class Planner {
  const pk_problem &problem;
  const poolkit_pooling &rules = problem.rules;
  const poolkit_dtype input = problem.input.dtype;
  const bool has_cells = poolkit_tensor_count(&problem.input) > 0 &&
                         poolkit_tensor_count(&problem.output) > 0;
  const bool has_kernels = has_cells && (pk_is_float(input) || poolkit_dtype_size(input) == 1);
  const bool has_plain_cells = has_kernels && !pk_has_gaps(&rules) && !pk_is_norm(&rules);
  const bool has_plain_extremes =
      has_plain_cells && !rules.zero_padding && !problem.has_empty_windows;
  const bool has_short_codes = problem.offsets.bytes <= 4;

  Array array(Home home) const { return caller_array(problem, home); }

  bool has_plain_sums() const {
    if (!has_plain_cells) return false;
    if (pk_is_float(input)) return pk_greatest_divisor(&problem) <= 0x1p60;
    return problem.output.dtype != POOLKIT_INT64 && pk_greatest_sum(&problem) <= 0x1p24;
  }

  bool has_short_indices() const {
    int64_t greatest = 0;
    for (const pk_dim &dim : problem.dims) greatest += (dim.x_size - 1) * dim.index_pitch;
    for (const pk_dim &dim : problem.outer) greatest += (dim.x_size - 1) * dim.index_pitch;
    return greatest <= INT32_MAX;
  }

  bool add(Recipe &recipe, bool suits, Fold fold, const Ends &ends) const {
    return suits && add_fold(problem, recipe, fold, ends);
  }

  bool forward(Recipe &recipe, Home values, Home tags) const {
    Ends ends = {{array(Home::X)}, false};
    if (values != Home::NOWHERE) ends.arrays[TARGET] = array(values);
    if (tags != Home::NOWHERE) ends.arrays[TARGET_TAGS] = array(tags);
    const bool tags_fit = tags == Home::INDICES ? has_short_indices() : has_short_codes;
    const bool is_fast = !pk_is_extreme(&rules) ? add(recipe, has_plain_sums(), Fold::SUM, ends)
                         : tags == Home::NOWHERE
                             ? add(recipe, has_plain_extremes, Fold::EXTREME, ends)
                             : add(recipe, has_plain_extremes && tags_fit, Fold::WINNER, ends);
    return is_fast || add(recipe, true, Fold::GENERAL, ends);
  }

  bool route(Recipe &recipe) const {
    Ends ends = {{array(Home::DY), array(Home::SAVED), {}, array(Home::DX)}, false};
    if (pk_is_norm(&rules)) ends.arrays[KEYS] = array(Home::X);
    return add(recipe, has_kernels && has_short_codes && !pk_is_norm(&rules), Fold::ROUTE, ends) ||
           add(recipe, true, Fold::GENERAL_GRADIENT, ends);
  }

  bool match(Recipe &recipe) const {
    if (!has_plain_extremes || rules.clamp || rules.ties != POOLKIT_TIES_ALL) return false;
    const Array x = array(Home::X), y = scratch_array(problem, recipe, input);
    if (add(recipe, true, Fold::EXTREME, {{x, {}, {}, y}, false}) &&
        add(recipe, true, Fold::MATCH, {{array(Home::DY), y, x, array(Home::DX)}, false})) {
      return true;
    }
    recipe.step_count = 0;
    recipe.scratch_bytes = 0;
    return false;
  }

  bool gradient(Recipe &recipe) const {
    if (pk_has_one_winner(&rules)) return route(recipe);
    const Array x = array(Home::X), dy = array(Home::DY), dx = array(Home::DX);
    if (pk_is_extreme(&rules) ? match(recipe)
                              : add(recipe, has_plain_sums() && !rules.clamp, Fold::SPREAD,
                                    {{dy, {}, {}, dx}, false})) {
      return true;
    }
    const Array weights = scratch_array(problem, recipe, POOLKIT_FLOAT64);
    // The results that ties are compared with, or the bands of a norm's weights.
    const Array y = pk_is_extreme(&rules) ? scratch_array(problem, recipe, POOLKIT_FLOAT64)
                    : pk_is_norm(&rules)  ? scratch_array(problem, recipe, POOLKIT_INT64)
                                          : Array{};
    return add(recipe, true, Fold::GENERAL, {{x, {}, dy, weights, y}, true}) &&
           add(recipe, true, Fold::GENERAL_GRADIENT, {{weights, y, x, dx}, false});
  }

 public:
  explicit Planner(const pk_problem &whole) : problem(whole) {}

  bool fill(Recipe recipes[PURPOSES]) const {
    const bool has_gradient = pk_is_float(input), saves = has_gradient && pk_has_one_winner(&rules);
    return forward(recipes[VALUES], Home::Y, Home::NOWHERE) &&
           (!pk_is_extreme(&rules) || forward(recipes[INDICES], Home::Y, Home::INDICES)) &&
           (!saves || forward(recipes[SAVING], Home::Y, Home::SAVED)) &&
           (!saves || forward(recipes[WINNERS], Home::NOWHERE, Home::SAVED)) &&
           (!has_gradient || gradient(recipes[GRADIENT]));
  }
};

const char *name_recipe(Recipe &recipe, poolkit_dtype dtype) {
  static const char *const WALKS[] = {"unrolled", "looped", "sliding", "looped",
                                      "long",     "reduce", "cellwise"};
  pk_text text = pk_text_over(recipe.name, sizeof recipe.name);
  pk_append(&text, "cuda %s", poolkit_dtype_name(dtype));
  for (int i = 0; i < recipe.step_count; i++)
    pk_append(&text, i ? " + %s" : " %s", WALKS[static_cast<int>(recipe.steps[i].walk)]);
  return recipe.name;
}

void describe(pk_cuda_plan &plan, poolkit_plan_info &info) {
  Recipe *recipes = plan.recipes;
  const poolkit_dtype dtype = plan.problem.input.dtype;
  info.kernel = name_recipe(recipes[VALUES], dtype);
  if (pk_is_extreme(&plan.problem.rules)) {
    info.indices_kernel = name_recipe(recipes[INDICES], dtype);
    info.argmax_kernel = pk_is_float(dtype) && pk_has_one_winner(&plan.problem.rules)
                             ? name_recipe(recipes[SAVING], dtype)
                             : info.indices_kernel;
  }
  if (pk_is_float(dtype)) info.backward_kernel = name_recipe(recipes[GRADIENT], dtype);
  for (int i = 0; i < recipes[GRADIENT].step_count; i++) {
    for (const Array &array : recipes[GRADIENT].steps[i].arrays)
      plan.backward_reads_x |= array.home == Home::X;
  }
  info.backward_reads_x = plan.backward_reads_x;
  info.forward_scratch_bytes =
      std::max({scratch_needed(plan, VALUES, false), scratch_needed(plan, INDICES, false),
                scratch_needed(plan, SAVING, false)});
  info.scratch_bytes =
      std::max(info.forward_scratch_bytes, scratch_needed(plan, GRADIENT, info.saved_bytes > 0));
}

}  // namespace

size_t saved_room(const pk_cuda_plan &plan) {
  return pk_round_up(poolkit_tensor_count(&plan.problem.output) * plan.problem.offsets.bytes,
                     SCRATCH_ALIGNMENT);
}

size_t scratch_needed(const pk_cuda_plan &plan, Purpose purpose, bool finds_winners) {
  size_t bytes = plan.recipes[purpose].scratch_bytes;
  if (finds_winners)
    bytes = saved_room(plan) + std::max(bytes, plan.recipes[WINNERS].scratch_bytes);
  return bytes ? bytes + SCRATCH_ALIGNMENT - 1 : 0;
}

}  // namespace pk

poolkit_status pk_cuda_plan_create(const pk_problem *problem, pk_cuda_plan **plan,
                                   poolkit_plan_info *info, poolkit_error *error) {
  PK_TRY(pk::check_rules(problem->rules, error));
  PK_TRY(pk::check_device(problem->input.device_index, error));
  PK_TRY(pk::check_ranges(*problem, error));
  *plan = static_cast<pk_cuda_plan *>(calloc(1, sizeof **plan));
  if (!*plan) return PK_FAIL(POOLKIT_OUT_OF_MEMORY, error, "could not allocate a plan");
  (*plan)->problem = *problem;
  pk::stack_planes_as_rows((*plan)->problem);
  if (!pk::Planner((*plan)->problem).fill((*plan)->recipes)) {
    return PK_REFUSE(error, "pooling %s to %s is too large for a CUDA grid",
                     pk_shape_text(&problem->input).text, pk_shape_text(&problem->output).text);
  }
  pk::describe(**plan, *info);
  return POOLKIT_OK;
}
