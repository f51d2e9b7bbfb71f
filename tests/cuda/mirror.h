// Copies of host arrays in device memory, with bytes around them that no kernel may touch.
#pragma once

#include <cuda_runtime_api.h>
#include <stdbool.h>

typedef struct {
  char *data;  // on the device; NULL if there are no bytes
  char *allocation, *image;
  size_t before, bytes, total;
} mirror;

// All copies go by this stream, which does not wait for the default one.
cudaStream_t mirror_stream(void);

// `data` is `shift` bytes past a multiple of 256. With no `host`, the bytes are all ones.
mirror mirror_create(const void *host, size_t bytes, size_t shift);

// Waits for the stream, copies to `host` unless that is NULL, and frees the mirror. Returns false
// if a byte outside it changed, or, for one that is read-only, any byte.
bool mirror_finish(mirror *m, void *host, bool read_only);
