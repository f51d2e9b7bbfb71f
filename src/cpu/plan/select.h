// Which kernel does a job, and at which width of vector.
#pragma once

#include "cpu/plan/job.h"

// POOLKIT_KERNEL names kernels that take every job that they support.
poolkit_status pk_read_forced_kernels(uint32_t *forced, poolkit_error *error);

// The kernel that the rules pick from a set, or NULL.
const pk_kernel *pk_fastest_kernel(const pk_kernel_set *set, const pk_tile *shape);

// The plan's instruction set, or its narrower one if the job would leave many lanes idle.
const pk_isa *pk_select_isa(const pk_cpu_plan *plan, poolkit_dtype type, const pk_tile *shape);

// Whether a job in a half type is better converted, because that type lacks float32's kernel.
bool pk_prefers_float32(const pk_cpu_plan *plan, const pk_job *job);

// The job's shape is still the whole job as one tile. The step has no kernel if none supports it.
pk_step pk_select_step(const pk_cpu_plan *plan, const pk_job *job, pk_op op, poolkit_dtype type);

// For a job that has its tiles.
void pk_select_transposition(const pk_cpu_plan *plan, pk_job *job);

// transpose_planes, if that is the fastest way to give the job to the fused_lines of `inner_set`.
pk_step pk_select_fused_transposition(const pk_cpu_plan *plan, const pk_job *job,
                                      const pk_kernel_set *inner_set);
