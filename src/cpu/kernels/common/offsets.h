// The offsets that an argmax saves (see pk_offset_format): loading them, and taking them apart.
#pragma once

#include "cpu/kernels/common/tail.h"

INLINE ivec load_byte_offsets(const uint8_t *from) {
  if (LANE_BYTES == 1) return (ivec)load_lanes((const lane *)from);
  if (LANE_BYTES < 8) return LANE_BYTES == 2 ? (ivec)load_u8_as_u16(from) : (ivec)load_u8(from);
  int64_t bytes = 0;
  memcpy(&bytes, from, LANES < 8 ? LANES : 8);
  return (ivec)((uvec)isplat(bytes) >> (uvec)lane_numbers() * 8) & (ilane)0xff;
}

static __attribute__((noinline, unused)) ivec load_few_offsets(const void *from, int bytes,
                                                               int64_t count) {
  ivec loaded = isplat(0);
  for (int i = 0; i < LANES && i < count; i++) loaded[i] = (ilane)pk_load_offset(from, bytes, i);
  return loaded;
}

// Loads at least `count`, and gives -1 where no cell won.
INLINE ivec load_offsets(const pk_view *view, const void *from, int bytes, int64_t count) {
  if (bytes == LANE_BYTES && IS_FLOAT && count >= LANES) return (ivec)load_lanes(from);
  if (bytes > 2 || (bytes == 2 && !IS_SINGLE) ||
      (count < LANES && !has_room(view, from, LANES * bytes)))
    return load_few_offsets(from, bytes, count);
  const ivec offsets = bytes == 1 ? load_byte_offsets(from) : (ivec)load_u16(from);
  return offsets | (ivec)(offsets == (ilane)(bytes == 1 ? 0xff : 0xffff));
}

INLINE void store_low_bytes(uint8_t *to, i64v values) {
  i32v halves = {0};
  UNROLLED
  for (int i = 0; i < F32_LANES; i++) halves[i] = ((i32v)values)[2 * i % F32_LANES];
  uint8_t bytes[F32_LANES];
  store_u8(bytes, halves);
  memcpy(to, bytes, F32_LANES / 2);
}

INLINE void store_offsets(void *to, int bytes, ivec offsets, int64_t count) {
  if (IS_SINGLE && count == LANES && bytes == 1) {
    store_u8(to, (i32v)offsets);
  } else if (IS_SINGLE && count == LANES && bytes == 2) {
    store_u16(to, (i32v)offsets);
  } else if (LANE_BYTES == 8 && count == LANES && bytes == 1) {
    store_low_bytes(to, (i64v)offsets);
  } else if (count == LANES && bytes == LANE_BYTES) {
    memcpy(to, &offsets, sizeof offsets);
  } else {
    for (int i = 0; i < count; i++) pk_store_offset(to, bytes, i, offsets[i]);
  }
}

// Divides by one axis's weight, as a multiplication and a shift.
typedef struct {
  ilane multiplier, weight;
  int shift;
} offset_decoder;

static inline offset_decoder offset_decoder_for(const pk_tile *tile, int a) {
  const int64_t weight = tile->offset_format.weight[a];
  if (tile->offset_format.bytes == 1)
    return (offset_decoder){(ilane)pk_ceil_div(1 << 16, weight), (ilane)weight, 16};
  return (offset_decoder){1, (ilane)weight, __builtin_ctzll((uint64_t)weight)};
}

// Takes an axis's tap number out of offsets. The axes come slowest first, and the width is left.
INLINE ivec take_taps(const offset_decoder *decoder, ivec *offsets) {
  const ivec taps = *offsets * decoder->multiplier >> decoder->shift;
  *offsets -= taps * decoder->weight;
  return taps;
}

// Whether a cell may add the gradients of all its windows one after another, within the error
// bound.
static inline bool gradients_add_plainly(const pk_tile *tile) {
  return !IS_SINGLE || pk_tile_taps(tile) - 1 <= PK_FLOAT32_CHAIN;
}

// Backward: which tap of window `source` the target is, along one axis.
INLINE int64_t tap_number(const pk_tile_axis *axis, int64_t source, int64_t target) {
  return pk_floor_div(target - axis->first_cells[source], axis->dilation);
}
