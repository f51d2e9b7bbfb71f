// Loads and stores of fewer lanes than a vector has, which touch no other memory. The other lanes
// load as zero. copy_part takes at least one of the LANES items, of `size` bytes, at `part`.
#pragma once

#include "cpu/kernels/element.h"

#ifdef HAS_RICH_VECTORS

INLINE vec load_part(const element *from, int64_t count) {
  const i32v bytes = load_first_bytes(from, count * ELEMENT_BYTES);
  element part[LANES];
  memcpy(part, &bytes, sizeof part);
  return load(part);
}

INLINE void copy_part(void *to, const void *part, int size, int64_t count) {
  store_first_bytes(to, part, LANES * size, count * size);
}
#else

static __attribute__((noinline)) vec load_part(const element *from, int64_t count) {
  element part[LANES] = {0};
  memcpy(part, from, (size_t)count * sizeof(element));
  return load(part);
}

// Pieces of constant size: AVX2's masked store is several times slower on some processors.
INLINE void copy_part(void *to, const void *part, int size, int64_t count) {
  int at = 0;
  UNROLLED
  for (int piece = LANES / 2; piece > 0; piece /= 2) {
    if (!(count & piece)) continue;
    memcpy((char *)to + at, (const char *)part + at, (size_t)piece * size);
    at += piece * size;
  }
}
#endif

INLINE void store_part(element *to, vec values, int64_t count) {
  element part[LANES];
  store_any(part, values);
  copy_part(to, part, ELEMENT_BYTES, count);
}
