// Makes a CPU plan.
#pragma once

#include "cpu/plan/job.h"

// Whatever the status, the plan must be freed.
poolkit_status pk_cpu_plan_init(pk_cpu_plan *plan, const pk_problem *problem, poolkit_error *error);
void pk_cpu_plan_free(pk_cpu_plan *plan);

// Makes the job for the values of a mode.
void pk_plan_mode(pk_cpu_plan *plan);

// Describes the whole job as one tile, for the selector to judge.
void pk_describe_whole(const pk_cpu_plan *plan, pk_job *job, pk_op op, poolkit_dtype type);

bool pk_has_uniform_divisors(const pk_problem *problem);

static inline poolkit_dtype pk_widened(poolkit_dtype type) {
  return type == POOLKIT_FLOAT16 || type == POOLKIT_BFLOAT16 ? POOLKIT_FLOAT32 : type;
}

// What a job runs, in order, such as "avx2 float32 convert + rows_square + finish".
void pk_describe_job(const pk_cpu_plan *plan, pk_job_id id, bool with_indices, pk_text *text);

// Whether the backward job calls on the job for values.
static inline bool pk_redoes_values(const pk_cpu_plan *plan) {
  const pk_job *backward = &plan->jobs[PK_BACKWARD_JOB];
  return !backward->scans && (backward->finishes || backward->shape.op == PK_TIES_GRAD);
}

// Lays out every job's buffers, and may be called again. Absurd sizes come out as SIZE_MAX.
void pk_reserve_scratch(pk_cpu_plan *plan);
