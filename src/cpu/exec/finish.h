// The rarer rules, which work on a tile before and after its kernel: gaps, Lp, true zeros in the
// padding, integer rounding and clamps. Buffers are dense, and hold doubles unless said otherwise.
#pragma once

#include "cpu/exec/worker.h"

// Sets `marks` to 1 for real values and 0 for gaps. Unless `replacement` is NaN, gaps become it.
// `cells` holds doubles, or 64-bit integers if that is the `type`.
void pk_mark_gaps(const poolkit_pooling *rules, poolkit_dtype type, void *cells, double *marks,
                  int64_t count, double replacement);

// Turns 64-bit integers into the nearest doubles, in place.
void pk_round_longs(poolkit_dtype type, void *cells, int64_t count);

// Raises cells to the Lp order, if there is one. False if a power, or else a cell, lies outside
// band 0 (see core/scaled.h).
bool pk_raise(const poolkit_pooling *rules, double *cells, int64_t count);

// Multiplies each gradient by the derivative of what staging did to its cell of x. `bands` is NULL
// if all are 0.
void pk_unstage_gradient(const poolkit_pooling *rules, const double *x, double *dx,
                         const double *bands, int64_t count);

typedef struct {
  void *results;         // 64-bit integers for their extremes, pk_int128 for sums in limbs
  double *bands;         // of the results; NULL if all are 0
  const double *counts;  // of the cells that are not gaps; NULL if none can be
  double *slopes;        // NULL, or gets what each result's dy is to be multiplied by
  pk_array offsets;
} pk_unfinished;

// Leaves the final values in `results`, as pk_finished_type says.
void pk_finish(pk_worker *worker, const pk_placed_tile *placed, const pk_unfinished *tile);

// How many true zeros the padding holds in a window, given its number in one plane and channel.
double pk_padding_zeros_at(const poolkit_pooling *rules, const pk_placed_tile *placed,
                           int64_t pixel);

poolkit_dtype pk_finished_type(const pk_cpu_plan *plan, const pk_job *job);
