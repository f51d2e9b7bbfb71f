// Stores that bypass the cache, and so spare reading each line before it is overwritten. An
// instruction set that has them says so with HAS_NON_TEMPORAL_STORES.
#pragma once

#include "cpu/kernels/common/element.h"

#ifndef HAS_NON_TEMPORAL_STORES
INLINE void store_non_temporal(void *to, i32v values) { memcpy(to, &values, sizeof values); }
INLINE void finish_non_temporal(void) {}
#endif

// They pay only if each line of the cache is written whole, at once, and just once. So every run
// of the target must be whole lines.
static inline bool wants_non_temporal(const pk_tile *tile) {
  const int run_dimension = tile->channels > 1 ? PK_CHANNEL : PK_WIDTH;
  const int64_t run = tile->channels > 1 ? tile->channels : tile->axes[2].target;
  uint64_t places = (uintptr_t)tile->target.data | (uint64_t)(run * ELEMENT_BYTES);
  for (int d = 0; d < run_dimension; d++)
    places |= (uint64_t)(tile->target.pitch[d] * ELEMENT_BYTES);
  return tile->bypasses_cache && ELEMENT_BYTES == LANE_BYTES && places % PK_WIDEST_VECTOR == 0;
}

// For kernels that store one vector at a time, which must then be a whole line itself.
enum { VECTORS_FILL_LINES = LANES * ELEMENT_BYTES == PK_WIDEST_VECTOR };

static inline bool vectors_non_temporal(const pk_tile *tile) {
  return VECTORS_FILL_LINES && wants_non_temporal(tile);
}

INLINE void store_maybe_non_temporal(bool non_temporal, element *to, vec values) {
  if (VECTORS_FILL_LINES && non_temporal) {
    store_non_temporal(to, (i32v)values);
  } else {
    store(to, values);
  }
}
