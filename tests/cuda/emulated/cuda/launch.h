// Takes the place of src/cuda/launch.h, and runs each kernel on the host over its whole grid.
#pragma once

#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <type_traits>

#include "fake_runtime.h"

#define PK_DEVICE inline
#define PK_UNROLLED
#define PK_ROLLED

namespace pk {

// Visits 0 to count - 1 in an order that differs from one call to the next, so that a race shows.
template <class Visit>
void in_any_order(unsigned count, Visit visit) {
  const fake_order order = fake_next_order(count);
  for (unsigned i = 0, at = order.first; i < count; i++) {
    visit(at);
    at += order.step;
    if (at >= count) at -= count;
  }
}

struct Block {
  unsigned index;
  char *shared;
  unsigned emulated_threads;

  template <class Phase>
  void each_thread(Phase phase) const {
    fake_begin_phase();
    in_any_order(emulated_threads, [&](unsigned thread) { phase(static_cast<int>(thread)); });
    fake_end_phase();
  }
};

inline void start_copy(void *to, const void *from) { fake_start_copy(to, from); }
inline void finish_copies() { fake_finish_copies(); }

inline unsigned multiply_high(unsigned a, unsigned b) {
  return static_cast<unsigned>(static_cast<uint64_t>(a) * b >> 32);
}

inline float max_or_nan(float a, float b) {
  if (std::isnan(a) || std::isnan(b)) return NAN;
  return a > b || (a == b && std::signbit(b)) ? a : b;
}

template <class Kernel, class Job>
cudaError_t launch(const Job &job, unsigned blocks, size_t shared_bytes, cudaStream_t stream) {
  static_assert(Kernel::THREADS >= 1 && Kernel::THREADS <= 1024, "CUDA's limit on a block");
  static_assert(sizeof job <= 4096, "CUDA's limit on a kernel's arguments");
  static_assert(std::is_trivially_copyable_v<Job>, "a job reaches the GPU as bytes");
  const cudaError_t status = fake_launch(blocks, shared_bytes, stream);
  if (status != cudaSuccess) return status;
  void *shared = nullptr;
  if (posix_memalign(&shared, 16, shared_bytes) != 0) return cudaErrorMemoryAllocation;
  in_any_order(blocks, [&](unsigned index) {
    if (shared_bytes > 0) memset(shared, 0xff, shared_bytes);
    Kernel::run(job, Block{index, static_cast<char *>(shared), Kernel::THREADS});
  });
  free(shared);
  return cudaSuccess;
}

}  // namespace pk
