// Shares a run's tiles among threads.
#pragma once

#include "cpu/route.h"

// Forward if `dx` is NULL. Arrays that the run does not use are NULL.
typedef struct {
  const void *x, *dy;
  void *y, *saved, *dx;
  int64_t *indices;
} pk_arrays;

// What a caller must supply for each thread.
size_t pk_cpu_scratch_bytes(const pk_cpu_plan *plan);

poolkit_status pk_cpu_run(const pk_cpu_plan *plan, const pk_arrays *arrays,
                          const poolkit_context *context, poolkit_error *error);
