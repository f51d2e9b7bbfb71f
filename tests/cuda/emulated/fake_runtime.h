// A stand-in for the CUDA runtime, whose device memory is the host's heap. Not for several threads.
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

// Tests set the first group, and read the second.
typedef struct {
  int device_count;
  int architecture;  // 0 for sm_90
  int is_capturing;
  const char *failing_call;  // such as "cudaSetDevice" or "cudaLaunchKernel"
  int calls_before_failure;
  cudaError_t failure;

  int has_context;         // whether the thread has one, which is then that of `device`
  unsigned contexts_made;  // a bit for each device
  int device, launches, launch_device, allocations, waits;
  cudaStream_t launch_stream;
} fake_state;

extern fake_state fake_cuda;

// ---- For the emulated launch.h ----

// Applies CUDA's limits.
cudaError_t fake_launch(unsigned blocks, size_t shared_bytes, cudaStream_t stream);

// Steps that reach each of `count` places once, modulo `count`.
typedef struct {
  unsigned first, step;
} fake_order;
fake_order fake_next_order(unsigned count);

// These abort on what would be a fault, a hang or a race on a GPU.
void fake_begin_phase(void);
void fake_end_phase(void);
void fake_start_copy(void *to, const void *from);
void fake_finish_copies(void);

#ifdef __cplusplus
}
#endif
