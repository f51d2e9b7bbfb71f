// Makes a device current for a while. The Python extension uses this too.
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  void *context;  // the driver's, or NULL if the thread had none
  int has_switched;
} pk_cuda_caller;

cudaError_t pk_cuda_switch_to(int device, pk_cuda_caller *caller);

// Restores the thread's context itself: cudaSetDevice would create one on a device that had none.
cudaError_t pk_cuda_switch_back(const pk_cuda_caller *caller);

#ifdef __cplusplus
}
#endif
