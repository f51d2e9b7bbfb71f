// Gradients that go to every tied cell. Each cell is compared with each of its windows, so where
// those are many the job scans instead.
#include <math.h>
#include <string.h>

#include "cpu/exec/backward.h"
#include "cpu/exec/mask.h"

// Planes and channels side by side, so that they fill the lanes whatever the layout.
typedef struct {
  pk_array array;
  int64_t lanes, count;
} interleaved;

static interleaved interleave(const pk_backward_state *b, size_t place, const pk_box *box) {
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

static interleaved interleave_copy(const pk_backward_state *b, size_t place, const pk_box *box,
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
static void share_weights(pk_backward_state *b, const interleaved *y, const interleaved *weights) {
  pk_placed_tile readers;
  pk_place_tile(b->worker, PK_READERS_JOB, &b->placed.source, &readers);
  const interleaved x = interleave_copy(b, b->readers->staged, &readers.source,
                                        pk_array_from(b->arrays->x, readers.source.begin));
  pk_fill_masked(b->worker, x.array, &readers.source, NAN);
  const interleaved ones = interleave(b, b->readers->staged_marks, &readers.source);
  for (int64_t i = 0; i < ones.count; i++) set_cell(&ones, i, 1);
  const interleaved ties = interleave(b, b->readers->target, &readers.target);
  sum_matches(&readers, &ones, &x, y, &ties);

  for (int64_t pixel = 0, at = 0; at < ties.count; pixel++) {
    const double zeros =
        b->rules->zero_padding ? pk_padding_zeros_at(b->rules, &readers, pixel) : 0;
    for (const int64_t end = at + ties.lanes; at < end; at++) {
      set_cell(weights, at,
               cell_at(weights, at) / (cell_at(&ties, at) + (cell_at(y, at) == 0 ? zeros : 0)));
    }
  }
}

void pk_gradient_of_ties(pk_backward_state *b, pk_array dx) {
  const pk_box *windows = &b->placed.source, *box = &b->placed.target;
  const pk_job *job = b->job;
  interleaved y, weights;
  if (job->finishes) {
    const pk_array loaded = pk_load_weights(b);
    y = interleave_copy(b, job->staged_marks, windows, pk_working_array(b, job->results, windows));
    weights = interleave_copy(b, job->results, windows, loaded);
  } else {
    const pk_sinks sinks = {.y = pk_working_array(b, job->results, windows)};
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
