// Stores that bypass the cache, and so spare reading each line before it is overwritten. An
// instruction set that has them says so with HAS_STREAMING_STORES.
#pragma once

#include "cpu/kernels/element.h"

#ifndef HAS_STREAMING_STORES
INLINE void store_streaming(void *to, i32v values) { memcpy(to, &values, sizeof values); }
INLINE void finish_streaming(void) {}
#endif

// They pay only if each line of the cache is written whole, at once, and just once. So every run
// of the target must be whole lines.
static inline bool target_streams(const pk_tile *tile) {
  const int run_dimension = tile->channels > 1 ? PK_CHANNEL : PK_WIDTH;
  const int64_t run = tile->channels > 1 ? tile->channels : tile->axes[2].target;
  uint64_t places = (uintptr_t)tile->target.data | (uint64_t)(run * ELEMENT_BYTES);
  for (int d = 0; d < run_dimension; d++)
    places |= (uint64_t)(tile->target.pitch[d] * ELEMENT_BYTES);
  return tile->outgrows_cache && ELEMENT_BYTES == LANE_BYTES && places % PK_WIDEST_VECTOR == 0;
}

// For kernels that store one vector at a time, which must then be a whole line itself.
enum { VECTORS_FILL_LINES = LANES * ELEMENT_BYTES == PK_WIDEST_VECTOR };

static inline bool vectors_stream(const pk_tile *tile) {
  return VECTORS_FILL_LINES && target_streams(tile);
}

INLINE void store_or_stream(bool streams, element *to, vec values) {
  if (VECTORS_FILL_LINES && streams) {
    store_streaming(to, (i32v)values);
  } else {
    store(to, values);
  }
}
