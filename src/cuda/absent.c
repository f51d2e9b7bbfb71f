// Stands in for the back end in a build without CUDA.
#include "cuda/backend.h"

static poolkit_status refuse(poolkit_error *error) {
  return PK_REFUSE(error, "this build of poolkit has no CUDA; build it with -DPOOLKIT_CUDA=ON");
}

poolkit_status poolkit_cuda_device_count(int *count, poolkit_error *error) {
  if (count) *count = 0;
  return refuse(error);
}

poolkit_status pk_cuda_plan_create(const pk_problem *problem, pk_cuda_plan **plan,
                                   poolkit_plan_info *info, poolkit_error *error) {
  (void)problem, (void)plan, (void)info;
  return refuse(error);
}

poolkit_status pk_cuda_run(const pk_cuda_plan *plan, const pk_arrays *arrays,
                           const poolkit_context *context, poolkit_error *error) {
  (void)plan, (void)arrays, (void)context;
  return refuse(error);
}
