// Where a vector is a single block, its blocks have no pitch.
#pragma once

INLINE i32v load_blocks(const char *from, int64_t pitch) {
  (void)pitch;
  i32v values;
  memcpy(&values, from, BLOCK_BYTES);
  return values;
}

INLINE void store_blocks(char *to, int64_t pitch, i32v values) {
  (void)pitch;
  memcpy(to, &values, BLOCK_BYTES);
}
