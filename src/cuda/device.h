// The CUDA runtime's answers and errors, as statuses.
#pragma once

#include "cuda/step.h"

namespace pk {

// `action` completes "CUDA could not".
poolkit_status check_call(cudaError_t result, const char *action, poolkit_error *error);

poolkit_status check_device(int device, poolkit_error *error);

// A pointer that the device cannot follow would end in a fault that ruins the whole context.
poolkit_status check_memory(const void *pointer, const char *name, int device,
                            poolkit_error *error);

}  // namespace pk
