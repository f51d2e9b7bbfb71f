// Sums of scaled numbers (see core/scaled.h), by one run of an ordinary kernel for each band.
#pragma once

#include "cpu/exec/worker.h"

// Dense arrays of doubles.
typedef struct {
  double *values, *bands;
} pk_scaled_array;

// Adds the sum of each span of `terms` to `totals`. Uses the job's marks and `sums` as scratch.
void pk_sum_bands(pk_worker *worker, pk_placed_tile *placed, pk_scaled_array terms, double *sums,
                  pk_scaled_array totals);
