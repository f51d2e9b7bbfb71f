#include "cpu/exec/parts.h"

static int64_t output_cells(const pk_problem *problem) {
  return problem->dims[PK_PLANE].y_size * problem->dims[PK_CHANNEL].y_size;
}

static pk_array partial_at(const pk_cpu_plan *plan, char *scratch, int64_t number,
                           poolkit_dtype dtype) {
  int64_t size[PK_DIMS];
  pk_side_sizes(plan->problem, false, size);
  double *partials = (double *)(scratch + plan->jobs[PK_VALUES_JOB].partials);
  return pk_dense_array(partials + number * output_cells(plan->problem), dtype, size);
}

void pk_reduce_part(pk_worker *worker, const pk_array *x, const pk_box *box, int64_t outer,
                    int64_t part, char *shared_scratch) {
  pk_placed_tile placed;
  pk_place_tile(worker, PK_VALUES_JOB, box, &placed);
  const pk_job *job = placed.job;
  const int64_t taps = placed.tile.axes[job->parted_axis].spans[0].count;
  const int64_t first = pk_scale(taps, part, 0, job->parts);
  const pk_span span = {0, pk_scale(taps, part + 1, 0, job->parts) - first};
  pk_narrow_window(&placed, job->parted_axis, first, &span);
  const pk_array partial =
      partial_at(worker->plan, shared_scratch, outer * job->parts + part, job->type);
  pk_run_step(PK_MAIN_STEP, &placed, pk_array_from(*x, placed.source.begin),
              pk_array_from(partial, box->begin));
}

void pk_join_parts(const pk_cpu_plan *plan, int64_t outer, char *shared_scratch, pk_array y) {
  const pk_problem *problem = plan->problem;
  const pk_job *job = &plan->jobs[PK_VALUES_JOB];
  const int64_t end = job->parts * problem->outer_count, count = output_cells(problem);
  const pk_array totals = partial_at(plan, shared_scratch, end, POOLKIT_FLOAT64),
                 next = partial_at(plan, shared_scratch, end + 1, POOLKIT_FLOAT64);
  double *total = (double *)totals.view.data;
  int64_t size[PK_DIMS];
  pk_side_sizes(problem, false, size);
  for (int64_t part = 0; part < job->parts; part++) {
    pk_copy(plan->isa, part == 0 ? totals : next,
            partial_at(plan, shared_scratch, outer * job->parts + part, job->type), size);
    if (part > 0) pk_join_pieces(&job->shape, total, (const double *)next.view.data, count);
  }
  double divisor = problem->rules.fixed_divisor;
  for (int a = 0; a < PK_AXES; a++)
    divisor *= pk_axis_divisor(&problem->rules, &problem->axes[a], 0);
  for (int64_t i = 0; job->shape.op == PK_SUM && i < count; i++) total[i] /= divisor;
  pk_copy(plan->isa, y, totals, size);
}
