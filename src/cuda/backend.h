// What plans ask of the CUDA back end. A build without it has absent.c instead.
#pragma once

#ifdef __cplusplus
#include <math.h>  // has templates, so it must come before C linkage starts
extern "C" {
#endif

#include "core/rules.h"

// Lives in host memory alone, and is released with free().
typedef struct pk_cuda_plan pk_cuda_plan;

// Fills in the kernels' names, the scratch sizes and backward_reads_x.
poolkit_status pk_cuda_plan_create(const pk_problem *problem, pk_cuda_plan **plan,
                                   poolkit_plan_info *info, poolkit_error *error);

poolkit_status pk_cuda_run(const pk_cuda_plan *plan, const pk_arrays *arrays,
                           const poolkit_context *context, poolkit_error *error);

#ifdef __cplusplus
}
#endif
