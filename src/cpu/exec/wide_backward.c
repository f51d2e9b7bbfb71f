// Kernels add up dy before they divide, and so can overflow where the gradient does not. Such a
// tile is scanned again in float64, dividing first.
#include <math.h>

#include "core/float_mode.h"
#include "cpu/exec/backward.h"
#include "cpu/exec/overflow.h"
#include "cpu/exec/scan.h"

typedef struct {
  const pk_isa *isa;
  pk_array dy;
  double divisor;  // of every window
  double *cells;   // a batch
} weights;

static void load_weights(void *data, const pk_box *row, int64_t step, pk_pair *pairs) {
  const weights *w = data;
  pk_array from = pk_array_from(w->dy, row->begin);
  from.view.pitch[PK_WIDTH] *= step;
  pk_copy(w->isa, pk_dense_array(w->cells, POOLKIT_FLOAT64, row->size), from, row->size);
  for (int64_t i = 0; i < pk_cell_count(row->size); i++)
    pairs[i] = (pk_pair){{w->cells[i] / w->divisor}, {0}};
}

// Finite gradients stay as they were, so that a huge dy affects only its own cells. A transfer need
// not be able to read them back.
static void store_sums(const weights *w, const pk_pair *sums, const pk_box *box, pk_array dx) {
  const pk_tiling batches = pk_batches_of(box);
  for (int64_t number = 0; number < batches.count; number++) {
    const pk_box batch = pk_tiling_at(&batches, number);
    const pk_array to = pk_array_from(dx, batch.begin),
                   cells = pk_dense_array(w->cells, POOLKIT_FLOAT64, batch.size);
    if (!dx.transfer) pk_copy(w->isa, cells, to, batch.size);
    for (int64_t i = 0; i < pk_cell_count(batch.size); i++, sums++) {
      if (dx.transfer || !isfinite(w->cells[i])) w->cells[i] = sums->first.real;
    }
    pk_copy(w->isa, to, cells, batch.size);
  }
}

void pk_mend_gradient(pk_worker *worker, const pk_gradients *arrays, const pk_box *box) {
  const pk_problem *problem = worker->plan->problem;
  const pk_job *job = &worker->plan->jobs[PK_WIDE_BACKWARD_JOB];
  if (!job->scans || !pk_take_overflow_flag() ||
      !pk_may_hold_overflow(&problem->rules,
                            &(pk_sinks){.y = pk_array_from(arrays->dx, box->begin)}, box->size))
    return;
  weights w = {job->isa, arrays->dy, problem->rules.fixed_divisor, pk_batch_of(worker, job)->marks};
  for (int a = 0; a < PK_AXES; a++)
    w.divisor *= pk_axis_divisor(&problem->rules, &problem->axes[a], 0);
  pk_scan_source source = {.join = PK_JOIN_SUMS, .load = load_weights, .data = &w};
  pk_side_sizes(problem, false, source.bounds.size);
  const pk_tiling tiling = pk_tile_box(job, box);
  for (int64_t number = 0; number < tiling.count; number++) {
    const pk_box tile = pk_tiling_at(&tiling, number);
    store_sums(&w, pk_scan(worker, job, &source, &tile), &tile, arrays->dx);
  }
  pk_forget_last_tile(worker, PK_BACKWARD_JOB);  // the two share their scratch
  pk_take_overflow_flag();
}
