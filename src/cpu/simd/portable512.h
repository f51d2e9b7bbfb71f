// portable.h at the width of AVX-512, with the further operations of such a set. It lets any
// machine test the kernels in that form, and is their specification.
#pragma once

#define VECTOR_BYTES 64
#include "cpu/simd/portable.h"

// There are 32 registers, any shuffle of two vectors is one step, and so is loading or storing part
// of one.
#define HAS_RICH_VECTORS

// Lanes of a followed by b.
INLINE f32v permute_f32(f32v a, f32v b, i32v picks) {
  f32v picked = a;
  for (int i = 0; i < F32_LANES; i++)
    picked[i] = picks[i] < F32_LANES ? a[picks[i]] : b[picks[i] - F32_LANES];
  return picked;
}

// Less than a vector. The other bytes are zero.
INLINE i32v load_first_bytes(const void *from, int64_t count) {
  i32v values = {0};
  memcpy(&values, from, (size_t)count);
  return values;
}

// At least one of the `size` bytes at `from`. The size is a constant power of two, from 8 to 64.
INLINE void store_first_bytes(void *to, const void *from, int size, int64_t count) {
  (void)size;
  memcpy(to, from, (size_t)count);
}
