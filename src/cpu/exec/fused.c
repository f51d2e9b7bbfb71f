#include "cpu/exec/fused.h"

#include "core/float_mode.h"
#include "cpu/exec/mode.h"
#include "cpu/plan/tiling.h"

static const pk_array ABSENT;

static bool is_run(const pk_array *array, const int64_t size[PK_DIMS], int slowest) {
  return !array->view.data || pk_is_dense_from(&array->view, size, slowest);
}

static bool is_one_cell(const pk_array *array, const int64_t size[PK_DIMS], int slowest) {
  for (int d = slowest; d < PK_DIMS; d++) {
    if (size[d] > 1 && array->view.pitch[d] != 0) return false;
  }
  return true;
}

static int64_t pitch_of(const pk_array *array, int d) {
  return array->view.pitch[d] * (int64_t)poolkit_dtype_size(array->dtype);
}

// Applies a stage to each contiguous run that the arrays share. False if any raised the alarm.
static bool apply(pk_stage stage, const pk_worker *worker, pk_array to, pk_array from,
                  pk_array mask, const int64_t size[PK_DIMS]) {
  int64_t run = 1, position[PK_DIMS] = {0};
  int outer = PK_DIMS;
  for (; outer > 0 && is_run(&to, size, outer - 1) && is_run(&from, size, outer - 1) &&
         (is_run(&mask, size, outer - 1) || is_one_cell(&mask, size, outer - 1));
       outer--)
    run *= size[outer - 1];
  pk_cell_run cells = {.mask_pitch = !is_one_cell(&mask, size, outer), run, to.dtype, from.dtype};
  // The next dimension has a loop of its own, as runs may be short.
  const int next = outer > 0 ? --outer : 0;
  const int64_t runs = run < pk_cell_count(size) ? size[next] : 1, to_pitch = pitch_of(&to, next),
                from_pitch = pitch_of(&from, next), mask_pitch = pitch_of(&mask, next);
  for (int d = 0; d >= 0;) {
    char *const first_to = pk_array_from(to, position).view.data,
                *const first_from = pk_array_from(from, position).view.data,
                *const first_mask = pk_array_from(mask, position).view.data;
    for (int64_t i = 0; i < runs; i++) {
      cells.to = first_to + i * to_pitch;
      cells.from = first_from ? first_from + i * from_pitch : NULL;
      cells.mask = first_mask ? first_mask + i * mask_pitch : NULL;
      if (!stage(&worker->plan->problem->rules, cells)) return false;
    }
    for (d = outer - 1; d >= 0 && ++position[d] == size[d]; d--) position[d] = 0;
  }
  return true;
}

// A box of an array, or if `copies` a dense copy of it at `place` in scratch.
static pk_array box_of(const pk_worker *worker, pk_array array, const pk_box *box, bool copies,
                       size_t place, poolkit_dtype type) {
  array = pk_array_from(array, box->begin);
  if (!copies) return array;
  const pk_array staged = pk_scratch_array(worker, place, type, box->size);
  pk_copy(worker->plan->isa, staged, array, box->size);
  return staged;
}

static pk_array mask_of(const pk_worker *worker, const pk_job *job, const pk_box *box) {
  return box_of(worker, worker->where, box, job->stages_mask, job->staged_mask, POOLKIT_BOOL);
}

// Slopes go to an array that the kernel can write in place.
static bool run_fused(pk_worker *worker, const pk_array *x, const pk_box *box, pk_array y,
                      bool gives_slopes) {
  pk_placed_tile placed;
  pk_place_tile(worker, PK_FUSED_JOB, box, &placed);
  const pk_job *job = placed.job;
  const bool copies = job->copies_target && !gives_slopes;
  const pk_array target =
      copies ? pk_scratch_array(worker, job->target, job->shape.target_type, box->size) : y;
  placed.tile.gives_slopes = gives_slopes;
  placed.tile.mask = mask_of(worker, job, &placed.source).view;
  const bool is_clean = pk_run_step(
      PK_MAIN_STEP, &placed,
      box_of(worker, *x, &placed.source, job->stages, job->staged, job->shape.source_type), target);
  if (job->shape.op != PK_FUSED) apply(job->isa->clamp, worker, target, ABSENT, ABSENT, box->size);
  if (copies) pk_copy(worker->plan->isa, y, target, box->size);
  return is_clean;
}

void pk_fused_forward(pk_worker *worker, const pk_array *x, const pk_box *box, pk_array y) {
  const bool is_clean = run_fused(worker, x, box, y, false);
  if (!is_clean && worker->plan->problem->rules.reduction == POOLKIT_MODE)
    pk_mode_box(worker, x, box, y);
  if (pk_main_kernel(&worker->plan->jobs[PK_WIDE_VALUES_JOB]) &&
      (pk_take_overflow_flag() || !is_clean))
    pk_mend_overflows(worker, x, box, &(pk_sinks){.y = y});
}

// Where a marker won, the window is a gap and has no winner. `from` has the offsets.
static bool unmark_gaps(const poolkit_pooling *rules, pk_cell_run cells) {
  const double marker = pk_gap_marker(rules, cells.to_type), gap = pk_gap_result(rules);
  const int bytes = (int)poolkit_dtype_size(cells.from_type);
  const bool is_single = cells.to_type == POOLKIT_FLOAT32;
  float *singles = cells.to;
  double *doubles = cells.to;
  for (int64_t i = 0; i < cells.count; i++) {
    if (is_single ? singles[i] != (float)marker : doubles[i] != marker) continue;
    is_single ? (singles[i] = (float)gap) : (doubles[i] = gap);
    pk_store_offset((void *)cells.from, bytes, i, -1);
  }
  return true;
}

bool pk_argmax_of_gaps(pk_worker *worker, pk_placed_tile *placed, const pk_array *x,
                       const pk_sinks *sinks) {
  const pk_job *job = placed->job;
  const pk_box *box = &placed->source;
  const int64_t *size = placed->target.size;
  const pk_array marked = pk_scratch_array(worker, job->staged, job->type, box->size),
                 y = pk_scratch_array(worker, job->target, job->type, size);
  const pk_array cells =
      box_of(worker, *x, box, !pk_kernel_accepts(job, x, box->size), job->staged, job->type);
  placed->tile.repeats = placed->tile.continues = false;
  if (!apply(job->isa->sets[job->type]->mark_gaps, worker, marked, cells, mask_of(worker, job, box),
             box->size) ||
      !pk_run_step(PK_MAIN_STEP, placed, marked, y))
    return false;
  apply(unmark_gaps, worker, y, sinks->offsets, ABSENT, size);
  pk_copy(worker->plan->isa, sinks->y, y, size);
  return true;
}

// Of some windows: their norms, or else their slopes.
static pk_array redo_forward(pk_worker *worker, const pk_job *job, const pk_array *x,
                             const pk_box *windows) {
  const pk_array y = pk_scratch_array(worker, job->results, job->type, windows->size);
  const pk_tiling tiling = pk_tile_box(&worker->plan->jobs[PK_FUSED_JOB], windows);
  for (int64_t number = 0; number < tiling.count; number++) {
    const pk_box tile = pk_tiling_at(&tiling, number);
    if (pk_is_norm(&worker->plan->problem->rules)) {
      pk_fused_forward(worker, x, &tile, pk_array_within(y, windows, &tile));
    } else {
      run_fused(worker, x, &tile, pk_array_within(y, windows, &tile), true);
    }
  }
  pk_take_overflow_flag();
  return y;
}

// Under a norm, dx is the slope of x, times the sum over its windows of dy over the slope of y.
// With gaps, it is the sum of dy over each window's own divisor, and 0 at a gap.
static bool gradient(pk_worker *worker, const pk_gradients *arrays, const pk_box *box) {
  const poolkit_pooling *rules = &worker->plan->problem->rules;
  pk_placed_tile placed;
  pk_place_tile(worker, PK_FUSED_BACKWARD_JOB, box, &placed);
  const pk_job *job = placed.job;
  const pk_kernel_set *set = job->isa->sets[job->type];
  const pk_box *windows = &placed.source;
  if (pk_cell_count(windows->size) == 0) return false;
  const bool is_norm = pk_is_norm(rules), copies = job->copies_target;
  const pk_array y = redo_forward(worker, job, &arrays->x, windows),
                 weights = box_of(worker, arrays->dy, windows, true, job->staged, job->type),
                 dx = pk_array_from(arrays->dx, box->begin),
                 target = copies ? pk_scratch_array(worker, job->target, job->type, box->size) : dx;
  if (!apply(is_norm ? set->divide_by_slopes : set->weigh, worker, weights, y, ABSENT,
             windows->size))
    return false;
  // The last stage reads the target again.
  placed.tile.repeats = placed.tile.continues = placed.tile.bypasses_cache = false;
  pk_run_step(PK_MAIN_STEP, &placed, weights, target);
  if (!is_norm && pk_take_overflow_flag()) return false;
  const bool reads_x = is_norm || rules->has_nodata || rules->nan == POOLKIT_NAN_GAP;
  const pk_array x =
      reads_x ? box_of(worker, arrays->x, box, copies, job->keys, job->type) : ABSENT;
  if (!apply(is_norm ? set->multiply_by_slopes : set->clear_gaps, worker, target, x,
             mask_of(worker, job, box), box->size))
    return false;
  if (copies) pk_copy(worker->plan->isa, dx, target, box->size);
  return true;
}

void pk_fused_backward(pk_worker *worker, const pk_gradients *arrays, const pk_box *box) {
  if (gradient(worker, arrays, box)) return;
  // The forward jobs share their scratch.
  pk_forget_last_tile(worker, PK_VALUES_JOB);
  const pk_tiling tiling = pk_tile_box(&worker->plan->jobs[PK_BACKWARD_JOB], box);
  for (int64_t number = 0; number < tiling.count; number++) {
    const pk_box tile = pk_tiling_at(&tiling, number);
    pk_backward_tile(worker, arrays, &tile);
  }
  pk_forget_last_tile(worker, PK_FUSED_JOB);
}
