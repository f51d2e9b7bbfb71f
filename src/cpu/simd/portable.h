// The vector operations in plain C, at any width. This is also their specification.
#pragma once

#ifndef VECTOR_BYTES
#define VECTOR_BYTES 16
#endif
#include "cpu/simd/types.h"

// Each lane of `mask` is all ones or all zeros, and at least four bytes wide.
INLINE i32v blend(i32v mask, i32v yes, i32v no) { return (mask & yes) | (~mask & no); }

// a > b ? a : b, so b comes back on a tie or a NaN.
INLINE f32v max_f32(f32v a, f32v b) { return (f32v)blend(a > b, (i32v)a, (i32v)b); }
INLINE f64v max_f64(f64v a, f64v b) { return (f64v)blend((i32v)(a > b), (i32v)a, (i32v)b); }
INLINE i32v max_i32(i32v a, i32v b) { return blend(a > b, a, b); }
INLINE u8v max_u8(u8v a, u8v b) { return b ^ ((a ^ b) & (u8v)(a > b)); }

// All ones where either is NaN.
INLINE i32v unordered_f32(f32v a, f32v b) { return ~((a >= b) | (a < b)); }
INLINE i64v unordered_f64(f64v a, f64v b) { return (i64v) ~((a >= b) | (a < b)); }

INLINE bool any_set(i32v mask) {
  int32_t all = 0;
  for (int i = 0; i < F32_LANES; i++) all |= mask[i];
  return all != 0;
}

typedef uint8_t u8_per_f32 __attribute__((vector_size(F32_LANES)));
typedef uint16_t u16_per_f32 __attribute__((vector_size(2 * F32_LANES)));

// Narrow loads extend with zeros; narrow stores keep the low bits.
INLINE i32v load_u8(const uint8_t *from) {
  u8_per_f32 narrow;
  memcpy(&narrow, from, sizeof narrow);
  return __builtin_convertvector(narrow, i32v);
}

INLINE i32v load_u16(const uint16_t *from) {
  u16_per_f32 narrow;
  memcpy(&narrow, from, sizeof narrow);
  return __builtin_convertvector(narrow, i32v);
}

INLINE void store_u8(uint8_t *to, i32v values) {
  const u8_per_f32 narrow = __builtin_convertvector(values, u8_per_f32);
  memcpy(to, &narrow, sizeof narrow);
}

INLINE void store_u16(uint16_t *to, i32v values) {
  const u16_per_f32 narrow = __builtin_convertvector(values, u16_per_f32);
  memcpy(to, &narrow, sizeof narrow);
}

// The lower (0) or upper (1) half of the lanes, as doubles, and back.
INLINE f64v widen_half(f32v values, int half) {
  f64v wide = {0};
  for (int i = 0; i < F32_LANES / 2; i++) wide[i] = values[half * F32_LANES / 2 + i];
  return wide;
}

INLINE f32v narrow_halves(f64v lower, f64v upper) {
  f32v narrow = {0};
  for (int i = 0; i < F32_LANES / 2; i++) {
    narrow[i] = (float)lower[i];
    narrow[F32_LANES / 2 + i] = (float)upper[i];
  }
  return narrow;
}

// A vector whose blocks lie `pitch` bytes apart in memory.
INLINE i32v load_blocks(const char *from, int64_t pitch) {
  i32v values;
  for (int b = 0; b < BLOCKS; b++) {
    memcpy((char *)&values + b * BLOCK_BYTES, from + b * pitch, BLOCK_BYTES);
  }
  return values;
}

INLINE void store_blocks(char *to, int64_t pitch, i32v values) {
  for (int b = 0; b < BLOCKS; b++) {
    memcpy(to + b * pitch, (const char *)&values + b * BLOCK_BYTES, BLOCK_BYTES);
  }
}

#include "cpu/simd/soft_float16.h"
