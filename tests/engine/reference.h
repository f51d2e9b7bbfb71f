// Pooling by the book: one loop over every tap of every window. It shares no code with the engine.
#pragma once

#include "poolkit.h"

// At least a float64, and on 64-bit Linux wide enough for every 64-bit integer.
typedef long double real;

// Arrays are dense and row-major. A `scale` is the magnitude that an error is relative to.
typedef struct {
  int64_t shape[POOLKIT_MAX_RANK];  // of the output, with no axis dropped
  int64_t count;
  poolkit_dtype dtype;
  bool refused, overflows;
  real *y, *y_scale, *dx, *dx_scale;
  int64_t *indices;
  bool *is_gap;  // the window has too few real cells
} reference;

// Fills in the shape, count, type and whether the pooling must be refused.
reference reference_plan(const poolkit_pooling *pooling, const poolkit_tensor *input);

// `masked` says which cells the mask makes gaps, and is NULL without one.
void reference_run(reference *result, const poolkit_pooling *pooling, const poolkit_tensor *input,
                   const real *x, const real *dy, const bool *masked);
void reference_free(reference *result);

// Which of the pooled axes an axis of the input is, or -1.
int place_of(const poolkit_pooling *pooling, int rank, int number);

real nodata_of(const poolkit_pooling *pooling);
bool is_float_type(poolkit_dtype dtype);
real lowest_of(poolkit_dtype dtype);
real highest_of(poolkit_dtype dtype);
