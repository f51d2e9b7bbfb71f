// A tile of dx gathers from the windows that read it. Whatever it needs of the forward pass and
// was not saved, it computes again for just those windows.
#include "cpu/exec/backward.h"

#include <math.h>
#include <string.h>

#include "cpu/exec/bands.h"
#include "cpu/exec/finish.h"
#include "cpu/exec/mask.h"

pk_array pk_load_weights(pk_backward_state *b) {
  const pk_box *box = &b->placed.source;
  const pk_array dy = pk_array_from(b->arrays->dy, box->begin);
  if (!b->job->stages) return dy;
  const pk_array staged = pk_working_array(b, b->job->staged, box);
  pk_copy(b->isa, staged, dy, box->size);
  if (!b->job->finishes) return staged;
  const pk_sinks sinks = {.y = pk_working_array(b, b->job->results, box),
                          .slopes = pk_working_array(b, b->job->slopes, box)};
  pk_forward_box(b->worker, PK_VALUES_JOB, &b->arrays->x, box, &sinks);
  double *weights = (double *)staged.view.data;
  const double *slopes = (const double *)sinks.slopes.view.data;
  const int64_t count = pk_cell_count(box->size);
  for (int64_t i = 0; i < count; i++) weights[i] = slopes[i] == 0 ? 0 : weights[i] * slopes[i];
  if (!b->job->scales) return staged;
  double *bands = (double *)(b->worker->scratch + b->job->source_bands);
  for (int64_t i = 0; i < count; i++) {
    const pk_scaled weight = pk_norm_weight(b->rules, weights[i], ((double *)sinks.y.view.data)[i]);
    weights[i] = weight.value;
    bands[i] = weight.band;
    if (weight.band != 0) b->bands = bands;
  }
  return staged;
}

static pk_array divide_weights(pk_backward_state *b, pk_array weights) {
  const pk_box *box = &b->placed.source;
  pk_placed_tile readers;
  pk_place_tile(b->worker, PK_READERS_JOB, box, &readers);
  readers.source = *box;
  const pk_array divided = pk_working_array(b, b->readers->target, box);
  pk_run_step(PK_MAIN_STEP, &readers, weights, divided);
  return divided;
}

static pk_view load_offsets(pk_backward_state *b) {
  const pk_box *box = &b->placed.source;
  if (b->arrays->saved.view.data) return pk_array_from(b->arrays->saved, box->begin).view;
  const pk_view unused_y = {.data = b->worker->scratch + b->job->unused_y,
                            .pitch = {0, 0, 0, box->size[PK_CHANNEL], 1}};
  const pk_sinks sinks = {
      .y = {.view = unused_y, .dtype = b->worker->plan->problem->output.dtype},
      .offsets = pk_scratch_array(b->worker, b->job->offsets, b->arrays->saved.dtype, box->size)};
  pk_forward_box(b->worker, PK_ARGMAX_JOB, &b->arrays->x, box, &sinks);
  return sinks.offsets.view;
}

static void gradient(pk_backward_state *b, pk_array dx) {
  const pk_box *box = &b->placed.target;
  pk_array weights = pk_load_weights(b);
  if (b->readers->divides) weights = divide_weights(b, weights);
  if (b->placed.tile.op == PK_ARGMAX_GRAD) b->placed.tile.offsets = load_offsets(b);
  const bool unstages = b->job->finishes && (pk_is_norm(b->rules) || pk_has_gaps(b->rules));
  const bool in_place = !unstages && pk_kernel_accepts(b->job, &dx, box->size);
  const pk_array target = in_place ? dx : pk_working_array(b, b->job->target, box);
  const int64_t count = pk_cell_count(box->size);
  pk_scaled_array totals = {(double *)target.view.data, NULL};
  b->placed.tile.continues &= !b->job->scales;
  if (b->bands) {
    memset(totals.values, 0, (size_t)count * sizeof(double));
    totals.bands =
        memset(b->worker->scratch + b->job->target_bands, 0, (size_t)count * sizeof(double));
    pk_sum_bands(b->worker, &b->placed, (pk_scaled_array){(double *)weights.view.data, b->bands},
                 (double *)(b->worker->scratch + b->job->keys), totals);
  } else {
    pk_run_step(PK_MAIN_STEP, &b->placed, weights, target);
  }
  if (unstages) {
    const pk_array x = pk_working_array(b, b->job->keys, box);
    pk_copy(b->isa, x, pk_array_from(b->arrays->x, box->begin), box->size);
    pk_unstage_gradient(b->rules, (double *)x.view.data, totals.values, totals.bands, count);
    pk_fill_masked(b->worker, target, box, 0);
  }
  if (!in_place) pk_copy(b->isa, dx, target, box->size);
}

void pk_backward_tile(pk_worker *worker, const pk_gradients *arrays, const pk_box *box) {
  const pk_cpu_plan *plan = worker->plan;
  pk_backward_state b = {.worker = worker,
                         .isa = plan->isa,
                         .rules = &plan->problem->rules,
                         .job = &plan->jobs[PK_BACKWARD_JOB],
                         .readers = &plan->jobs[PK_READERS_JOB],
                         .arrays = arrays};
  pk_place_tile(worker, PK_BACKWARD_JOB, box, &b.placed);
  const pk_array dx = pk_array_from(arrays->dx, box->begin);
  if (pk_cell_count(b.placed.source.size) == 0) {
    pk_clear(plan->isa, dx, box->size);
  } else if (b.placed.tile.op == PK_TIES_GRAD) {
    pk_gradient_of_ties(&b, dx);
  } else {
    gradient(&b, dx);
  }
}
