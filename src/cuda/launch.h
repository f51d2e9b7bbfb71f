// All that kernels know of the GPU. The tests have a header of the same name that runs them on the
// host, so nothing else may name a thread index, a barrier or an instruction.
#pragma once

#include <cuda_runtime.h>

#define PK_DEVICE __device__ __forceinline__
#define PK_UNROLLED _Pragma("unroll")
#define PK_ROLLED _Pragma("unroll 1")

namespace pk {

// A kernel is a series of phases. Threads pass nothing from one to the next but shared memory.
struct Block {
  unsigned index;
  char *shared;  // aligned to 16 bytes

  template <class Phase>
  PK_DEVICE void each_thread(Phase phase) const {
    phase(static_cast<int>(threadIdx.x));
    __syncthreads();
  }
};

// Starts to copy 16 aligned bytes from global to shared memory, without using registers.
PK_DEVICE void start_copy(void *to, const void *from) {
#if __CUDA_ARCH__ >= 800
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(to));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from) : "memory");
#else
  *static_cast<uint4 *>(to) = *static_cast<const uint4 *>(from);
#endif
}

// Must end the phase that started them.
PK_DEVICE void finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

PK_DEVICE unsigned multiply_high(unsigned a, unsigned b) { return __umulhi(a, b); }

// NaN if either is.
PK_DEVICE float max_or_nan(float a, float b) {
#if __CUDA_ARCH__ >= 800
  float greater;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(greater) : "f"(a), "f"(b));
  return greater;
#else
  return a > b || a != a ? a : b;
#endif
}

template <class Kernel, class Job>
__global__ __launch_bounds__(Kernel::THREADS,
                             Kernel::RESIDENT_BLOCKS) void enter(const __grid_constant__ Job job) {
  extern __shared__ uint4 shared[];
  Kernel::run(job, Block{blockIdx.x, reinterpret_cast<char *>(shared)});
}

template <class Kernel, class Job>
cudaError_t launch(const Job &job, unsigned blocks, size_t shared_bytes, cudaStream_t stream) {
  void *arguments[] = {const_cast<Job *>(&job)};
  return cudaLaunchKernel(enter<Kernel, Job>, blocks, Kernel::THREADS, arguments, shared_bytes,
                          stream);
}

}  // namespace pk
