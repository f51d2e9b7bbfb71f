// Stores that bypass the cache, and so spare reading each line before it is overwritten. An
// instruction set that has them says so with HAS_STREAMING_STORES.
#pragma once

#include "cpu/kernels/element.h"

#ifndef HAS_STREAMING_STORES
INLINE void store_streaming(void *to, i32v values) { memcpy(to, &values, sizeof values); }
INLINE void finish_streaming(void) {}
#endif

// They pay only if each line of the cache is written whole, at once, and just once.
static inline bool target_streams(const pk_tile *tile) {
  uint64_t places = (uintptr_t)tile->target.data | (uint64_t)(tile->channels * ELEMENT_BYTES);
  for (int d = 0; d < PK_CHANNEL; d++) places |= (uint64_t)(tile->target.pitch[d] * ELEMENT_BYTES);
  return tile->outgrows_cache && ELEMENT_BYTES == LANE_BYTES && places % PK_WIDEST_VECTOR == 0;
}
