#include "cpu/exec/fused.h"

#include "core/float_mode.h"
#include "cpu/plan/tiling.h"

// Applies a stage to each contiguous run that two arrays share. False if any raised the alarm.
static bool apply(pk_stage stage, const pk_problem *problem, pk_array to, pk_array from,
                  const int64_t size[PK_DIMS]) {
  int64_t run = 1, position[PK_DIMS] = {0};
  int outer = PK_DIMS;
  for (; outer > 0 && pk_is_dense_from(&to.view, size, outer - 1) &&
         pk_is_dense_from(&from.view, size, outer - 1);
       outer--)
    run *= size[outer - 1];
  for (int d = 0; d >= 0;) {
    if (!stage(&problem->rules, to.dtype, pk_array_from(to, position).view.data,
               pk_array_from(from, position).view.data, run))
      return false;
    for (d = outer - 1; d >= 0 && ++position[d] == size[d]; d--) position[d] = 0;
  }
  return true;
}

static pk_array source_of(pk_worker *worker, const pk_job *job, bool copies, pk_array array,
                          const pk_box *box) {
  array = pk_array_from(array, box->begin);
  if (!copies) return array;
  const pk_array staged = pk_scratch_array(worker, job->staged, job->shape.source_type, box->size);
  pk_copy(worker->plan->isa, staged, array, box->size);
  return staged;
}

void pk_fused_forward(pk_worker *worker, const pk_array *x, const pk_box *box, pk_array y) {
  const pk_cpu_plan *plan = worker->plan;
  pk_placed_tile placed;
  pk_place_tile(worker, PK_FUSED_JOB, box, &placed);
  const pk_job *job = placed.job;
  const bool copies = job->copies_target;
  const pk_array target =
      copies ? pk_scratch_array(worker, job->target, job->shape.target_type, box->size) : y;
  const bool is_clean = pk_run_step(
      PK_MAIN_STEP, &placed, source_of(worker, job, job->stages, *x, &placed.source), target);
  if (job->shape.op != PK_FUSED) apply(job->isa->clamp, plan->problem, target, target, box->size);
  if (copies) pk_copy(plan->isa, y, target, box->size);
  if (pk_main_kernel(&plan->jobs[PK_WIDE_VALUES_JOB]) && (pk_take_overflow_flag() || !is_clean))
    pk_mend_overflows(worker, x, box, &(pk_sinks){.y = y});
}

// dx is the slope of x, times the sum over its windows of dy over the slope of y.
static bool norm_gradient(pk_worker *worker, const pk_gradients *arrays, const pk_box *box) {
  const pk_problem *problem = worker->plan->problem;
  pk_placed_tile placed;
  pk_place_tile(worker, PK_FUSED_BACKWARD_JOB, box, &placed);
  const pk_job *job = placed.job;
  const pk_box *windows = &placed.source;
  if (pk_cell_count(windows->size) == 0) return false;
  const pk_array y = pk_scratch_array(worker, job->results, POOLKIT_FLOAT32, windows->size);
  const pk_tiling tiling = pk_tile_box(&worker->plan->jobs[PK_FUSED_JOB], windows);
  for (int64_t number = 0; number < tiling.count; number++) {
    const pk_box tile = pk_tiling_at(&tiling, number);
    pk_fused_forward(worker, &arrays->x, &tile, pk_array_within(y, windows, &tile));
  }
  const pk_array weights = source_of(worker, job, true, arrays->dy, windows),
                 dx = pk_array_from(arrays->dx, box->begin);
  if (!apply(job->isa->divide_by_slopes, problem, weights, y, windows->size)) return false;
  placed.tile.continues = false;
  pk_run_step(PK_MAIN_STEP, &placed, weights, dx);
  return apply(job->isa->multiply_by_slopes, problem, dx, pk_array_from(arrays->x, box->begin),
               box->size);
}

void pk_fused_backward(pk_worker *worker, const pk_gradients *arrays, const pk_box *box) {
  if (norm_gradient(worker, arrays, box)) return;
  // The forward jobs share their scratch.
  pk_forget_last_tile(worker, PK_VALUES_JOB);
  const pk_tiling tiling = pk_tile_box(&worker->plan->jobs[PK_BACKWARD_JOB], box);
  for (int64_t number = 0; number < tiling.count; number++) {
    const pk_box tile = pk_tiling_at(&tiling, number);
    pk_backward_tile(worker, arrays, &tile);
  }
  pk_forget_last_tile(worker, PK_FUSED_JOB);
}
