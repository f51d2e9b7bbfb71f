// A tile of dx gathers from the windows that read it. Whatever it needs of the forward pass and
// was not saved, it computes again for just those windows.
#include "cpu/exec/backward.h"

#include <math.h>
#include <string.h>

#include "cpu/exec/bands.h"
#include "cpu/exec/finish.h"
#include "cpu/exec/mask.h"

typedef struct {
  pk_worker *worker;
  const pk_isa *isa;
  const poolkit_pooling *rules;
  const pk_job *job, *readers;
  const pk_gradients *arrays;
  double *bands;          // of the weights; NULL if all are 0
  pk_placed_tile placed;  // its target is the box of dx, and its source that of dy
} backward;

static pk_array dense(const backward *b, size_t place, const pk_box *box) {
  return pk_scratch_array(b->worker, place, b->job->type, box->size);
}

// dy in the working type, times the slopes if the rarer rules apply. These also leave y in results.
static pk_array load_weights(backward *b) {
  const pk_box *box = &b->placed.source;
  const pk_array dy = pk_array_from(b->arrays->dy, box->begin);
  if (!b->job->stages) return dy;
  const pk_array staged = dense(b, b->job->staged, box);
  pk_copy(b->isa, staged, dy, box->size);
  if (!b->job->finishes) return staged;
  const pk_sinks sinks = {.y = dense(b, b->job->results, box),
                          .slopes = dense(b, b->job->slopes, box)};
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

static pk_array divide_weights(backward *b, pk_array weights) {
  const pk_box *box = &b->placed.source;
  pk_placed_tile readers;
  pk_place_tile(b->worker, PK_READERS_JOB, box, &readers);
  readers.source = *box;
  const pk_array divided = dense(b, b->readers->target, box);
  pk_run_step(PK_MAIN_STEP, &readers, weights, divided);
  return divided;
}

static pk_view load_offsets(backward *b) {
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

static void gradient(backward *b, pk_array dx) {
  const pk_box *box = &b->placed.target;
  pk_array weights = load_weights(b);
  if (b->readers->divides) weights = divide_weights(b, weights);
  if (b->placed.tile.op == PK_ARGMAX_GRAD) b->placed.tile.offsets = load_offsets(b);
  const bool unstages = pk_is_norm(b->rules) || pk_has_gaps(b->rules);
  const bool in_place = !unstages && pk_kernel_accepts(b->job, &dx, box->size);
  const pk_array target = in_place ? dx : dense(b, b->job->target, box);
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
    const pk_array x = dense(b, b->job->keys, box);
    pk_copy(b->isa, x, pk_array_from(b->arrays->x, box->begin), box->size);
    pk_unstage_gradient(b->rules, (double *)x.view.data, totals.values, totals.bands, count);
    pk_fill_masked(b->worker, target, box, 0);
  }
  if (!in_place) pk_copy(b->isa, dx, target, box->size);
}

// ---- Gradients that go to every tied cell ----

// Planes and channels side by side, so that they fill the lanes whatever the layout.
typedef struct {
  pk_array array;
  int64_t lanes, count;
} interleaved;

static interleaved interleave(const backward *b, size_t place, const pk_box *box) {
  const int64_t *size = box->size, used = size[PK_PLANE] * size[PK_CHANNEL];
  const int64_t lanes = pk_max(used, pk_job_lanes(b->job));
  const int64_t shape[PK_DIMS] = {1, size[PK_DEPTH], size[PK_HEIGHT], size[PK_WIDTH], lanes};
  interleaved result = {pk_scratch_array(b->worker, place, b->job->type, shape), lanes,
                        pk_cell_count(shape)};
  result.array.view.pitch[PK_PLANE] = size[PK_CHANNEL];
  if (used < lanes)
    memset(result.array.view.data, 0, (size_t)result.count * poolkit_dtype_size(b->job->type));
  return result;
}

static interleaved interleave_copy(const backward *b, size_t place, const pk_box *box,
                                   pk_array from) {
  const interleaved result = interleave(b, place, box);
  pk_copy(b->isa, result.array, from, box->size);
  return result;
}

static double cell_at(const interleaved *cells, int64_t at) {
  const char *data = cells->array.view.data;
  return cells->array.dtype == POOLKIT_FLOAT32 ? ((const float *)data)[at]
                                               : ((const double *)data)[at];
}

static void set_cell(const interleaved *cells, int64_t at, double value) {
  if (cells->array.dtype == POOLKIT_FLOAT32) {
    ((float *)cells->array.view.data)[at] = (float)value;
  } else {
    ((double *)cells->array.view.data)[at] = value;
  }
}

static void sum_matches(pk_placed_tile *placed, const interleaved *weights,
                        const interleaved *source_keys, const interleaved *target_keys,
                        const interleaved *target) {
  placed->tile.planes = 1;
  placed->tile.channels = target->lanes;
  placed->tile.source_keys = source_keys->array.view.data;
  placed->tile.target_keys = target_keys->array.view.data;
  pk_run_step(PK_MAIN_STEP, placed, weights->array, target->array);
}

// Divides each weight by the number of cells, true zeros included, that equal its window's result.
static void share_weights(backward *b, const interleaved *y, const interleaved *weights) {
  pk_placed_tile readers;
  pk_place_tile(b->worker, PK_READERS_JOB, &b->placed.source, &readers);
  const interleaved x = interleave_copy(b, b->readers->staged, &readers.source,
                                        pk_array_from(b->arrays->x, readers.source.begin));
  pk_fill_masked(b->worker, x.array, &readers.source, NAN);
  const interleaved ones = interleave(b, b->readers->staged_marks, &readers.source);
  for (int64_t i = 0; i < ones.count; i++) set_cell(&ones, i, 1);
  const interleaved ties = interleave(b, b->readers->target, &readers.target);
  sum_matches(&readers, &ones, &x, y, &ties);

  const int64_t *size = readers.target.size;
  for (int64_t pixel = 0, at = 0; at < ties.count; pixel++) {
    double zeros = 0;
    if (b->rules->zero_padding) {
      const int64_t line = pixel / size[PK_WIDTH];
      const pk_tap_counts window =
          pk_joined_tap_counts(pk_joined_tap_counts(readers.tap_counts[0][line / size[PK_HEIGHT]],
                                                    readers.tap_counts[1][line % size[PK_HEIGHT]]),
                               readers.tap_counts[2][pixel % size[PK_WIDTH]]);
      zeros = pk_padding_zeros(b->rules, &window);
    }
    for (const int64_t end = at + ties.lanes; at < end; at++) {
      set_cell(weights, at,
               cell_at(weights, at) / (cell_at(&ties, at) + (cell_at(y, at) == 0 ? zeros : 0)));
    }
  }
}

static void gradient_of_ties(backward *b, pk_array dx) {
  const pk_box *windows = &b->placed.source, *box = &b->placed.target;
  const pk_job *job = b->job;
  interleaved y, weights;
  if (job->finishes) {
    const pk_array loaded = load_weights(b);
    y = interleave_copy(b, job->staged_marks, windows, dense(b, job->results, windows));
    weights = interleave_copy(b, job->results, windows, loaded);
  } else {
    const pk_sinks sinks = {.y = dense(b, job->results, windows)};
    pk_forward_box(b->worker, PK_VALUES_JOB, &b->arrays->x, windows, &sinks);
    y = interleave_copy(b, job->staged_marks, windows, sinks.y);
    weights =
        interleave_copy(b, job->staged, windows, pk_array_from(b->arrays->dy, windows->begin));
  }
  const double never_wins = b->rules->reduction == POOLKIT_MIN ? INFINITY : -INFINITY;
  for (int64_t i = 0; b->rules->infinity_never_wins && i < y.count; i++) {
    if (cell_at(&y, i) == never_wins) set_cell(&weights, i, 0);
  }
  if (b->rules->ties == POOLKIT_TIES_SHARED) share_weights(b, &y, &weights);
  const interleaved x = interleave_copy(b, job->keys, box, pk_array_from(b->arrays->x, box->begin));
  pk_fill_masked(b->worker, x.array, box, NAN);
  const interleaved target = interleave(b, job->target, box);
  sum_matches(&b->placed, &weights, &y, &x, &target);
  // A true zero in the padding may equal nodata, and win.
  if (b->rules->has_nodata) {
    pk_unstage_gradient(b->rules, (double *)x.array.view.data, (double *)target.array.view.data,
                        NULL, x.count);
  }
  pk_copy(b->isa, dx, target.array, box->size);
}

void pk_backward_tile(pk_worker *worker, const pk_gradients *arrays, const pk_box *box) {
  const pk_cpu_plan *plan = worker->plan;
  backward b = {.worker = worker,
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
    gradient_of_ties(&b, dx);
  } else {
    gradient(&b, dx);
  }
}
