// The operations of portable.h for 64-bit Arm.
#pragma once

#include <arm_neon.h>

#define VECTOR_BYTES 16
#include "cpu/simd/types.h"

INLINE i32v blend(i32v mask, i32v yes, i32v no) {
  return (i32v)vbslq_s32((uint32x4_t)mask, (int32x4_t)yes, (int32x4_t)no);
}

// Neither of NEON's own float maxima gives b on a NaN, as the kernels expect.
INLINE f32v max_f32(f32v a, f32v b) { return (f32v)blend(a > b, (i32v)a, (i32v)b); }
INLINE f64v max_f64(f64v a, f64v b) { return (f64v)blend((i32v)(a > b), (i32v)a, (i32v)b); }
INLINE i32v max_i32(i32v a, i32v b) { return (i32v)vmaxq_s32((int32x4_t)a, (int32x4_t)b); }
INLINE u8v max_u8(u8v a, u8v b) { return (u8v)vmaxq_u8((uint8x16_t)a, (uint8x16_t)b); }
INLINE u16v max_u16(u16v a, u16v b) { return (u16v)vmaxq_u16((uint16x8_t)a, (uint16x8_t)b); }
INLINE u32v max_u32(u32v a, u32v b) { return (u32v)vmaxq_u32((uint32x4_t)a, (uint32x4_t)b); }
INLINE f32v sqrt_f32(f32v values) { return (f32v)vsqrtq_f32((float32x4_t)values); }

INLINE i32v unordered_f32(f32v a, f32v b) {
  const float32x4_t either = vmaxq_f32((float32x4_t)a, (float32x4_t)b);
  return ~(i32v)vceqq_f32(either, either);
}

INLINE i64v unordered_f64(f64v a, f64v b) {
  const float64x2_t either = vmaxq_f64((float64x2_t)a, (float64x2_t)b);
  return ~(i64v)vceqq_f64(either, either);
}

INLINE bool any_set(i32v mask) { return vmaxvq_u32((uint32x4_t)mask) != 0; }

INLINE i32v load_u8(const uint8_t *from) {
  uint32_t bytes;
  memcpy(&bytes, from, sizeof bytes);
  return (i32v)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bytes))));
}

INLINE i32v load_u16(const uint16_t *from) { return (i32v)vmovl_u16(vld1_u16(from)); }

INLINE u16v multiply_high_u16(u16v a, u16v b) {
  const uint32x4_t lower = vmull_u16(vget_low_u16((uint16x8_t)a), vget_low_u16((uint16x8_t)b));
  return (u16v)vuzp2q_u16((uint16x8_t)lower,
                          (uint16x8_t)vmull_high_u16((uint16x8_t)a, (uint16x8_t)b));
}
INLINE void store_u16_as_u8(uint8_t *to, u16v values) {
  vst1_u8(to, vmovn_u16((uint16x8_t)values));
}

INLINE u16v load_u8_as_u16(const uint8_t *from) { return (u16v)vmovl_u8(vld1_u8(from)); }
INLINE f64v load_f32_as_f64(const float *from) { return (f64v)vcvt_f64_f32(vld1_f32(from)); }
INLINE f64v load_i32_as_f64(const int32_t *from) {
  return (f64v)vcvtq_f64_s64(vmovl_s32(vld1_s32(from)));
}

INLINE void store_u8(uint8_t *to, i32v values) {
  const uint16x4_t words = vmovn_u32((uint32x4_t)values);
  const uint32_t bytes =
      vget_lane_u32(vreinterpret_u32_u8(vmovn_u16(vcombine_u16(words, words))), 0);
  memcpy(to, &bytes, sizeof bytes);
}

INLINE void store_u16(uint16_t *to, i32v values) { vst1_u16(to, vmovn_u32((uint32x4_t)values)); }

INLINE f32v load_f16(const uint16_t *from) {
  return (f32v)vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}

INLINE void store_f16(uint16_t *to, f32v values) {
  vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32((float32x4_t)values)));
}

INLINE f64v widen_half(f32v values, int half) {
  const float32x4_t narrow = (float32x4_t)values;
  return (f64v)(half ? vcvt_high_f64_f32(narrow) : vcvt_f64_f32(vget_low_f32(narrow)));
}

INLINE f32v narrow_halves(f64v lower, f64v upper) {
  return (f32v)vcvt_high_f32_f64(vcvt_f32_f64((float64x2_t)lower), (float64x2_t)upper);
}

enum { CAN_SHUFFLE_BYTES = true };

INLINE u8v shuffle_in_blocks(u8v bytes, u8v picks) {
  return (u8v)vqtbl1q_u8((uint8x16_t)bytes, (uint8x16_t)picks);
}

#include "cpu/simd/one_block.h"
