// Queues the steps of one run on the caller's stream.
#include <algorithm>

#include "cuda/context.h"
#include "cuda/device.h"
#include "cuda/plan.h"
#include "cuda/tiling.h"

namespace pk {
namespace {

cudaError_t launch_job(const Job &job, cudaStream_t stream) {
  if (is_general(job.step.fold)) return launch_step<Family::general>(job, stream);
  switch (job.step.arrays[SOURCE].dtype) {
    case POOLKIT_FLOAT32: return launch_step<Family::float32>(job, stream);
    case POOLKIT_FLOAT64: return launch_step<Family::float64>(job, stream);
    case POOLKIT_FLOAT16: return launch_step<Family::float16>(job, stream);
    case POOLKIT_BFLOAT16: return launch_step<Family::bfloat16>(job, stream);
    default: return launch_step<Family::bytes>(job, stream);
  }
}

char *address_of(const Array &array, const pk_arrays &arrays, char *scratch) {
  const void *const homes[] = {nullptr,   arrays.x,     arrays.y,      arrays.dy,
                               arrays.dx, arrays.saved, arrays.indices};
  if (array.home == Home::SCRATCH) return scratch + array.scratch_place;
  return static_cast<char *>(const_cast<void *>(homes[static_cast<int>(array.home)]));
}

bool finishes_plainly(const Job &job) {
  const Array &values = job.step.arrays[TARGET], &tags = job.step.arrays[TARGET_TAGS];
  const bool may_lack_winner =
      tags.bytes ? !job.ordering.nan_propagates || job.ordering.infinity_never_wins
                 : !job.ordering.nan_propagates && values.bytes == 8;
  return values.bytes && tags.bytes <= 1 &&
         !(job.step.last && (may_lack_winner || job.problem.rules.clamp));
}

poolkit_status queue(const pk_cuda_plan &plan, Purpose purpose, const pk_arrays &arrays,
                     char *scratch, cudaStream_t stream, poolkit_error *error) {
  const pk_problem &problem = plan.problem;
  const Recipe &recipe = plan.recipes[purpose];
  Job job;
  job.problem = problem;
  job.ordering = pk_ordering_of(&problem.rules, problem.input.dtype);
  job.numbers_cells = purpose == INDICES;
  job.no_winner = job.ordering.minimum ? pk_dtype_highest(problem.output.dtype)
                                       : pk_dtype_lowest(problem.output.dtype);
  job.sign = job.ordering.minimum ? -1 : 1;
  job.least_cell = job.ordering.nan_propagates ? NAN : -INFINITY;
  job.flipped_bits = (job.ordering.minimum ? 0xff : 0) ^ (job.ordering.is_signed ? 0x80 : 0);
  job.sum_scale = pk_is_float(problem.input.dtype)
                      ? ldexpf(1, -static_cast<int>(ceil(log2(pk_window_cells(&problem)))))
                      : 1;
  // Indices name one winner under every tie rule.
  if (job.numbers_cells && !job.ordering.last_wins) job.problem.rules.ties = POOLKIT_TIES_FIRST;
  for (int i = 0; i < recipe.step_count; i++) {
    job.step = recipe.steps[i];
    if (job.step.blocks == 0) continue;
    job.finishes_plainly = finishes_plainly(job);
    for (int slot = 0; slot < SLOTS; slot++)
      job.data[slot] = address_of(job.step.arrays[slot], arrays, scratch);
    if (job.step.walk == Walk::REDUCE &&
        reinterpret_cast<uintptr_t>(job.data[SOURCE]) % CHUNK_BYTES != 0)
      choose_teams(job.step, problem.outer_count, false);
    PK_TRY(check_call(launch_job(job, stream), "launch a kernel", error));
  }
  return POOLKIT_OK;
}

poolkit_status check_arrays(const pk_cuda_plan &plan, Purpose purpose, const pk_arrays &arrays,
                            bool finds_winners, poolkit_error *error) {
  const bool has_x = poolkit_tensor_count(&plan.problem.input) > 0;
  const bool has_y = poolkit_tensor_count(&plan.problem.output) > 0;
  const bool reads_x = purpose != GRADIENT || finds_winners || plan.backward_reads_x;
  const struct {
    const void *data;
    const char *name;
    bool is_used;
  } listed[] = {{arrays.x, "x", has_x && reads_x}, {arrays.y, "y", has_y},
                {arrays.dy, "dy", has_y},          {arrays.dx, "dx", has_x},
                {arrays.saved, "saved", has_y},    {arrays.indices, "indices", has_y}};
  for (const auto &array : listed) {
    if (array.data && array.is_used)
      PK_TRY(check_memory(array.data, array.name, plan.problem.input.device_index, error));
  }
  return POOLKIT_OK;
}

poolkit_status run_on_current_device(const pk_cuda_plan &plan, pk_arrays arrays,
                                     const poolkit_context &context, poolkit_error *error) {
  const Purpose purpose = arrays.dx        ? GRADIENT
                          : arrays.indices ? INDICES
                          : arrays.saved   ? SAVING
                                           : VALUES;
  const bool has_y = poolkit_tensor_count(&plan.problem.output) > 0;
  if (purpose != GRADIENT && !has_y) return POOLKIT_OK;
  const bool finds_winners =
      purpose == GRADIENT && !arrays.saved && has_y && plan.recipes[WINNERS].step_count > 0;
  auto *const stream = static_cast<cudaStream_t>(context.stream);
  cudaStreamCaptureStatus capture;
  PK_TRY(check_call(cudaStreamIsCapturing(stream, &capture), "query the stream", error));
  // What cudaMallocAsync gives during a capture is not mapped until the graph is launched.
  const bool checks_memory = capture == cudaStreamCaptureStatusNone;
  if (checks_memory) PK_TRY(check_arrays(plan, purpose, arrays, finds_winners, error));

  char *scratch = static_cast<char *>(context.scratch);
  const bool also_saves = purpose == INDICES && arrays.saved;
  if (const size_t needed = std::max(scratch_needed(plan, purpose, finds_winners),
                                     also_saves ? scratch_needed(plan, SAVING, false) : 0)) {
    if (!scratch || context.scratch_bytes < needed) {
      return PK_REFUSE(error, "this run needs %zu bytes of scratch on the CUDA device, and has %zu",
                       needed, scratch ? context.scratch_bytes : 0);
    }
    if (checks_memory)
      PK_TRY(check_memory(scratch, "scratch", plan.problem.input.device_index, error));
    scratch += -reinterpret_cast<uintptr_t>(scratch) % SCRATCH_ALIGNMENT;
  }
  if (finds_winners) {
    arrays.saved = scratch;
    scratch += saved_room(plan);
    PK_TRY(queue(plan, WINNERS, arrays, scratch, stream, error));
  }
  if (also_saves) PK_TRY(queue(plan, SAVING, arrays, scratch, stream, error));
  return queue(plan, purpose, arrays, scratch, stream, error);
}

}  // namespace
}  // namespace pk

poolkit_status pk_cuda_run(const pk_cuda_plan *plan, const pk_arrays *arrays,
                           const poolkit_context *context, poolkit_error *error) {
  pk_cuda_caller caller;
  PK_TRY(pk::check_call(pk_cuda_switch_to(plan->problem.input.device_index, &caller),
                        "switch to the plan's device", error));
  const poolkit_status status = pk::run_on_current_device(*plan, *arrays, *context, error);
  const poolkit_status restored =
      pk::check_call(pk_cuda_switch_back(&caller), "switch back to the caller's device",
                     status == POOLKIT_OK ? error : nullptr);
  return status == POOLKIT_OK ? restored : status;
}
