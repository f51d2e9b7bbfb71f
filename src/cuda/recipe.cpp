#include "cuda/recipe.h"

#include <algorithm>

#include "cuda/tiling.h"

namespace pk {
namespace {

using Size = int64_t[PK_DIMS];

Array dense_array(const pk_problem &problem, Home home, poolkit_dtype dtype, const Size size) {
  Array array = {home, dtype, static_cast<int>(poolkit_dtype_size(dtype)), {}, 1, 0, 0};
  for (int d = PK_DIMS - 1; d >= 0; d--) {
    array.pitch[d] = array.outer_pitch;
    array.outer_pitch *= pk_max(1, size[d]);
  }
  array.dense_bytes = array.outer_pitch * problem.outer_count * array.bytes;
  return array;
}

pk_axis even_windows(int64_t input, int64_t window) {
  return {input, window ? pk_ceil_div(input, window) : 0, window, window, 1, 0, 0, false, 1, 0};
}

class Chain {
  const pk_problem &problem;
  Recipe &recipe;
  const Fold fold;
  const Ends &ends;
  const bool transposed = fold >= Fold::SPREAD;
  const bool numbers_cells = ends.arrays[TARGET_TAGS].home == Home::INDICES;
  const Step *previous = nullptr;

  // A step that changes nothing, on the result of the last.
  Step next_step() const {
    Step step = {};
    step.fold = fold;
    step.transposed = transposed;
    step.first = !previous;
    step.weighs = ends.weighs;
    step.along = PK_AXES - 1;
    pk_side_sizes(&problem, !transposed, step.source_size);
    if (previous) std::copy_n(previous->target_size, PK_DIMS, step.source_size);
    std::copy_n(step.source_size, PK_DIMS, step.target_size);
    for (int a = 0; a < PK_AXES; a++) {
      step.axes[a] = even_windows(step.source_size[PK_DEPTH + a], 1);
      step.owns[a] = step.first && pk_axis_is_identity(&problem.axes[a]);
    }
    step.arrays[SOURCE] = previous ? previous->arrays[TARGET] : ends.arrays[SOURCE];
    step.arrays[SOURCE_TAGS] = previous ? previous->arrays[TARGET_TAGS] : ends.arrays[SOURCE_TAGS];
    return step;
  }

  void fold_axis(Step &step, int a, const pk_axis &axis) const {
    step.axes[a] = axis;
    step.along = a;
    step.target_size[PK_DEPTH + a] = transposed ? axis.input : axis.output;
  }

  // Teams break ties by the tags, which must then rise along the window.
  bool tags_rise(const Step &step) const {
    if (fold == Fold::EXTREME || !(numbers_cells || pk_has_one_winner(&problem.rules))) return true;
    if (fold == Fold::WINNER && numbers_cells)
      return step.first || !problem.rules.index_column_major;
    const pk_axis &axis = problem.axes[step.along];
    return pk_most_taps(&axis) == axis.input;
  }

  void give_targets(Step &step) {
    if (step.last) {
      std::copy(ends.arrays + KEYS, ends.arrays + SLOTS, step.arrays + KEYS);
      return;
    }
    const poolkit_dtype input = problem.input.dtype;
    const poolkit_dtype sums =
        is_general(fold) || input == POOLKIT_FLOAT64 ? POOLKIT_FLOAT64 : POOLKIT_FLOAT32;
    const bool selects = fold == Fold::EXTREME || fold == Fold::WINNER;
    step.arrays[TARGET] = scratch_array(problem, recipe, selects ? input : sums, step.target_size);
    const bool has_codes =
        fold == Fold::WINNER || (transposed && pk_has_one_winner(&problem.rules));
    const int tag_bytes = fold == Fold::GENERAL || problem.rules.reduction == POOLKIT_LP ? 8
                          : !has_codes                                                   ? 0
                          : numbers_cells                                                ? 4
                                          : problem.offsets.bytes;
    if (tag_bytes)
      step.arrays[TARGET_TAGS] =
          scratch_array(problem, recipe, pk_offset_dtype(tag_bytes), step.target_size);
  }

  bool append(Step step, bool last) {
    step.last = last;
    if (cells_in(step.target_size) * static_cast<double>(problem.outer_count) > 0x1p48)
      return false;
    give_targets(step);
    const int64_t outer = problem.outer_count;
    const bool is_empty = cells_in(step.target_size) == 0 || cells_in(step.source_size) == 0;
    const bool has_kernel =
        (!is_empty && tags_rise(step) && choose_teams(step, outer, outer == 1)) ||
        (is_general(fold) ? choose_cellwise(step, outer) : choose_tiles(step, outer));
    if (!has_kernel) return false;
    previous = &(recipe.steps[recipe.step_count++] = step);
    return true;
  }

  // One axis; in two steps if it has too few windows to keep the GPU busy.
  bool append_axis(int a, bool last) {
    Step step = next_step();
    fold_axis(step, a, problem.axes[a]);
    step.owns[a] = true;
    const int64_t parts = window_parts(step, problem.outer_count);
    if (parts == 1 || !tags_rise(step)) return append(step, last);
    const pk_span window = pk_window_span(&problem.axes[a], 0);
    pk_axis cut = even_windows(window.count, pk_round_up(pk_ceil_div(window.count, parts), 8));
    cut.input = problem.axes[a].input;
    cut.pad_before = -window.first;
    cut.pad_after = window.first + window.count - cut.input;
    fold_axis(step, a, cut);
    if (!append(step, false)) return false;
    step = next_step();
    fold_axis(step, a, even_windows(cut.output, cut.output));
    return append(step, last);
  }

 public:
  Chain(const pk_problem &whole, Recipe &steps, Fold kind, const Ends &arrays)
      : problem(whole), recipe(steps), fold(kind), ends(arrays) {}

  Step whole_step() const {
    Step step = next_step();
    for (int a = 0; a < PK_AXES; a++) {
      if (!pk_axis_is_identity(&problem.axes[a])) fold_axis(step, a, problem.axes[a]);
      step.owns[a] = true;
    }
    return step;
  }

  bool in_one_step() { return append(whole_step(), true); }

  // The fastest axis comes first, which keeps ties in order; the gradient goes back the other way.
  bool axis_by_axis() {
    int order[PK_AXES], count = 0;
    for (int i = 0; i < PK_AXES; i++) {
      const int a = transposed ? i : PK_AXES - 1 - i;
      if (!pk_axis_is_identity(&problem.axes[a])) order[count++] = a;
    }
    for (int i = 0; i < count; i++) {
      if (!append_axis(order[i], i == count - 1)) return false;
    }
    return count > 0;
  }
};

// Whether the taps cost less than a trip through memory between steps would.
bool has_few_taps(const Step &whole) {
  double taps = 1;
  for (int a = 0; a < PK_AXES; a++) taps *= static_cast<double>(most_taps(whole, a));
  const double targets = cells_in(whole.target_size);
  const bool is_line = taps == static_cast<double>(most_taps(whole, whole.along));
  return !(is_line && taps > 16) && taps <= 256 &&
         taps * targets <= 16 * (targets + cells_in(whole.source_size));
}

}  // namespace

Array caller_array(const pk_problem &problem, Home home) {
  if (home == Home::SAVED) {
    Size size;
    pk_side_sizes(&problem, false, size);
    return dense_array(problem, home, pk_offset_dtype(problem.offsets.bytes), size);
  }
  const bool like_x = home == Home::X || home == Home::DX;
  const poolkit_dtype dtype = like_x                  ? problem.input.dtype
                              : home == Home::INDICES ? POOLKIT_INT64
                                                      : problem.output.dtype;
  Array array = {home, dtype, static_cast<int>(poolkit_dtype_size(dtype)), {}, 0, 0, 0};
  if (like_x ? problem.x_dense : problem.y_dense)
    array.dense_bytes =
        poolkit_tensor_count(like_x ? &problem.input : &problem.output) * array.bytes;
  for (int d = 0; d < PK_DIMS; d++)
    array.pitch[d] = like_x ? problem.dims[d].x_pitch : problem.dims[d].y_pitch;
  return array;
}

Array scratch_array(const pk_problem &problem, Recipe &recipe, poolkit_dtype dtype,
                    const int64_t *size) {
  Size output;
  pk_side_sizes(&problem, false, output);
  Array array = dense_array(problem, Home::SCRATCH, dtype, size ? size : output);
  array.scratch_place = recipe.scratch_bytes;
  recipe.scratch_bytes += pk_round_up(array.dense_bytes, SCRATCH_ALIGNMENT);
  return array;
}

bool add_fold(const pk_problem &problem, Recipe &recipe, Fold fold, const Ends &ends) {
  const int step_count = recipe.step_count;
  const size_t scratch_bytes = recipe.scratch_bytes;
  const auto attempt = [&](bool (Chain::*way)()) {
    Chain chain(problem, recipe, fold, ends);
    if ((chain.*way)()) return true;
    recipe.step_count = step_count;
    recipe.scratch_bytes = scratch_bytes;
    return false;
  };
  const bool is_empty =
      poolkit_tensor_count(&problem.input) == 0 || poolkit_tensor_count(&problem.output) == 0;
  const bool matches =
      fold >= Fold::SPREAD && pk_is_extreme(&problem.rules) && !pk_has_one_winner(&problem.rules);
  const bool sums_bytes = fold == Fold::SUM && !pk_is_float(problem.input.dtype);
  if (is_empty || matches || sums_bytes) return attempt(&Chain::in_one_step);
  if (has_few_taps(Chain(problem, recipe, fold, ends).whole_step()) && attempt(&Chain::in_one_step))
    return true;
  return attempt(&Chain::axis_by_axis);
}

}  // namespace pk
