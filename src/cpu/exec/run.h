// Shares a run's tiles among threads.
#pragma once

#include "cpu/plan/job.h"

// What a caller must supply for each thread.
size_t pk_cpu_scratch_bytes(const pk_cpu_plan *plan);

poolkit_status pk_cpu_run(const pk_cpu_plan *plan, const pk_arrays *arrays,
                          const poolkit_context *context, poolkit_error *error);
