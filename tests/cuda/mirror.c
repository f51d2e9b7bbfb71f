#include "mirror.h"

#include <sanitizer/asan_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MARGIN = 256, PATTERN = 0xff };

// After a fault in a kernel, CUDA fails every call, so there is no going on.
static void require(cudaError_t status) {
  if (status == cudaSuccess) return;
  fprintf(stderr, "CUDA failed: %s\n", cudaGetErrorString(status));
  abort();
}

cudaStream_t mirror_stream(void) {
  static cudaStream_t stream;
  static void *anchor;  // keeps the driver from releasing its pool after every run
  if (!stream) {
    require(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    require(cudaMalloc(&anchor, 1));
  }
  return stream;
}

mirror mirror_create(const void *host, size_t bytes, size_t shift) {
  if (bytes == 0) return (mirror){0};
  // compute-sanitizer sees a stray read only if it leaves the allocation.
  const size_t margin = getenv("POOLKIT_NO_MARGINS") ? 0 : MARGIN;
  mirror m = {.before = margin + shift, .bytes = bytes, .total = shift + bytes + 2 * margin};
  m.image = malloc(m.total);
  if (!m.image) abort();
  memset(m.image, PATTERN, m.total);
  if (host) memcpy(m.image + m.before, host, bytes);
  require(cudaMalloc((void **)&m.allocation, m.total));
  require(cudaMemcpyAsync(m.allocation, m.image, m.total, cudaMemcpyHostToDevice, mirror_stream()));
  m.data = m.allocation + m.before;
  ASAN_POISON_MEMORY_REGION(m.allocation, m.before);
  ASAN_POISON_MEMORY_REGION(m.data + bytes, margin);
  return m;
}

bool mirror_finish(mirror *m, void *host, bool read_only) {
  if (!m->data) return true;
  char *now = malloc(m->total);
  if (!now) abort();
  ASAN_UNPOISON_MEMORY_REGION(m->allocation, m->total);
  require(cudaMemcpyAsync(now, m->allocation, m->total, cudaMemcpyDeviceToHost, mirror_stream()));
  require(cudaStreamSynchronize(mirror_stream()));
  require(cudaFree(m->allocation));
  if (host) memcpy(host, now + m->before, m->bytes);
  if (!read_only) memcpy(m->image + m->before, now + m->before, m->bytes);
  const bool intact = memcmp(now, m->image, m->total) == 0;
  free(now);
  free(m->image);
  return intact;
}
