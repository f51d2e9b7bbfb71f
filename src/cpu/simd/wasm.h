// The operations of portable.h for WebAssembly's 128-bit SIMD.
#pragma once

#include <wasm_simd128.h>

#define VECTOR_BYTES 16
#include "cpu/simd/types.h"

INLINE i32v blend(i32v mask, i32v yes, i32v no) { return wasm_v128_bitselect(yes, no, mask); }

// The plain max takes several machine instructions. This one takes one, and gives its first
// argument on a tie or a NaN.
INLINE f32v max_f32(f32v a, f32v b) { return (f32v)wasm_f32x4_pmax((v128_t)b, (v128_t)a); }
INLINE f64v max_f64(f64v a, f64v b) { return (f64v)wasm_f64x2_pmax((v128_t)b, (v128_t)a); }
INLINE i32v max_i32(i32v a, i32v b) { return wasm_i32x4_max(a, b); }
INLINE u8v max_u8(u8v a, u8v b) { return (u8v)wasm_u8x16_max((v128_t)a, (v128_t)b); }
INLINE u16v max_u16(u16v a, u16v b) { return (u16v)wasm_u16x8_max((v128_t)a, (v128_t)b); }
INLINE u32v max_u32(u32v a, u32v b) { return (u32v)wasm_u32x4_max((v128_t)a, (v128_t)b); }
INLINE f32v sqrt_f32(f32v values) { return (f32v)wasm_f32x4_sqrt((v128_t)values); }

INLINE i32v unordered_f32(f32v a, f32v b) {
  return wasm_f32x4_ne((v128_t)a, (v128_t)a) | wasm_f32x4_ne((v128_t)b, (v128_t)b);
}

INLINE i64v unordered_f64(f64v a, f64v b) {
  return (i64v)(wasm_f64x2_ne((v128_t)a, (v128_t)a) | wasm_f64x2_ne((v128_t)b, (v128_t)b));
}

INLINE bool any_set(i32v mask) { return wasm_v128_any_true(mask); }

INLINE i32v load_u8(const uint8_t *from) {
  return wasm_u32x4_extend_low_u16x8(wasm_u16x8_extend_low_u8x16(wasm_v128_load32_zero(from)));
}

INLINE i32v load_u16(const uint16_t *from) { return wasm_u32x4_load16x4(from); }

INLINE u16v multiply_high_u16(u16v a, u16v b) {
  return (u16v)wasm_i16x8_shuffle(wasm_u32x4_extmul_low_u16x8((v128_t)a, (v128_t)b),
                                  wasm_u32x4_extmul_high_u16x8((v128_t)a, (v128_t)b), 1, 3, 5, 7, 9,
                                  11, 13, 15);
}

INLINE void store_u16_as_u8(uint8_t *to, u16v values) {
  const v128_t low = (v128_t)(values & 0xff);
  wasm_v128_store64_lane(to, wasm_u8x16_narrow_i16x8(low, low), 0);
}

INLINE u16v load_u8_as_u16(const uint8_t *from) { return (u16v)wasm_u16x8_load8x8(from); }
INLINE f64v load_f32_as_f64(const float *from) {
  return (f64v)wasm_f64x2_promote_low_f32x4(wasm_v128_load64_zero(from));
}
INLINE f64v load_i32_as_f64(const int32_t *from) {
  return (f64v)wasm_f64x2_convert_low_i32x4(wasm_v128_load64_zero(from));
}

INLINE void store_u8(uint8_t *to, i32v values) {
  const v128_t bytes =
      wasm_i8x16_shuffle(values, values, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12);
  wasm_v128_store32_lane(to, bytes, 0);
}

INLINE void store_u16(uint16_t *to, i32v values) {
  wasm_v128_store64_lane(to, wasm_i16x8_shuffle(values, values, 0, 2, 4, 6, 0, 2, 4, 6), 0);
}

INLINE f64v widen_half(f32v values, int half) {
  const v128_t bits = (v128_t)values;
  return (f64v)wasm_f64x2_promote_low_f32x4(half ? wasm_i64x2_shuffle(bits, bits, 1, 1) : bits);
}

INLINE f32v narrow_halves(f64v lower, f64v upper) {
  return (f32v)wasm_i64x2_shuffle(wasm_f32x4_demote_f64x2_zero((v128_t)lower),
                                  wasm_f32x4_demote_f64x2_zero((v128_t)upper), 0, 2);
}

enum { CAN_SHUFFLE_BYTES = true };

INLINE u8v shuffle_in_blocks(u8v bytes, u8v picks) {
  return (u8v)wasm_i8x16_swizzle((v128_t)bytes, (v128_t)picks);
}

#include "cpu/simd/one_block.h"
#include "cpu/simd/soft_float16.h"
