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
INLINE u16v max_u16(u16v a, u16v b) { return b ^ ((a ^ b) & (u16v)(a > b)); }
INLINE u32v max_u32(u32v a, u32v b) { return b ^ ((a ^ b) & (u32v)(a > b)); }

INLINE f32v sqrt_f32(f32v values) {
  for (int i = 0; i < F32_LANES; i++) values[i] = __builtin_sqrtf(values[i]);
  return values;
}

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

typedef uint8_t u8_per_u16 __attribute__((vector_size(VECTOR_BYTES / 2), aligned(1)));
typedef float f32_per_f64 __attribute__((vector_size(VECTOR_BYTES / 2), aligned(4)));
typedef int32_t i32_per_f64 __attribute__((vector_size(VECTOR_BYTES / 2), aligned(4)));

INLINE u16v multiply_high_u16(u16v a, u16v b) {
  for (int i = 0; i < VECTOR_BYTES / 2; i++) a[i] = (uint16_t)((uint32_t)a[i] * b[i] >> 16);
  return a;
}

// The values must fit.
INLINE void store_u16_as_u8(uint8_t *to, u16v values) {
  *(u8_per_u16 *)to = __builtin_convertvector(values, u8_per_u16);
}

INLINE u16v load_u8_as_u16(const uint8_t *from) {
  return __builtin_convertvector(*(const u8_per_u16 *)from, u16v);
}
INLINE f64v load_f32_as_f64(const float *from) {
  return __builtin_convertvector(*(const f32_per_f64 *)from, f64v);
}
INLINE f64v load_i32_as_f64(const int32_t *from) {
  return __builtin_convertvector(*(const i32_per_f64 *)from, f64v);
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

// Picks bytes within each block. A pick of 0x80 gives 0. A set that cannot do it quickly says so.
enum { CAN_SHUFFLE_BYTES = true };

INLINE u8v shuffle_in_blocks(u8v bytes, u8v picks) {
  for (int i = 0; i < VECTOR_BYTES; i++)
    picks[i] = picks[i] & 0x80 ? 0 : bytes[i - i % BLOCK_BYTES + picks[i]];
  return picks;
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
