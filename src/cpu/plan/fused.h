// Plans the jobs that apply the rarer rules in vectors; see exec/fused.h.
#pragma once

#include "cpu/plan/job.h"

// Each leaves its job without a kernel if none is faster than the general path.
void pk_plan_fused(pk_cpu_plan *plan);
void pk_plan_fused_backward(pk_cpu_plan *plan);

// Whether an argmax can keep its float type, with pk_gap_marker for each gap.
bool pk_may_mark_gaps(const pk_cpu_plan *plan);

// Whether the mask has runs of the same cells as x, or with `by_pixel` one byte for a long run.
bool pk_mask_has_runs(const pk_problem *problem, bool by_pixel);

void pk_describe_fused(const pk_cpu_plan *plan, const pk_job *job, pk_text *text);
