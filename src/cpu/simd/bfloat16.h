// bfloat16 is the upper half of a float32, so it needs nothing of an instruction set. One that can
// move those halves faster says so with HAS_UPPER_HALVES.
#pragma once

#include PK_SIMD_HEADER

#ifndef HAS_UPPER_HALVES
INLINE f32v load_bf16(const uint16_t *from) { return (f32v)((u32v)load_u16(from) << 16); }

// For values that bfloat16 already holds.
INLINE void store_exact_bf16(uint16_t *to, f32v values) {
  store_u16(to, (i32v)((u32v)values >> 16));
}

#endif

// To nearest, ties to even, in the upper half.
INLINE i32v rounded_bf16(f32v values) {
  const u32v bits = (u32v)values;
  return (i32v)(bits + 0x7fff + (bits >> 16 & 1));
}

// For what arithmetic made of bfloat16 values. A NaN then has a lower half of zeros, so rounding
// leaves it alone.
INLINE void store_computed_bf16(uint16_t *to, f32v values) {
  store_exact_bf16(to, (f32v)rounded_bf16(values));
}

INLINE void store_bf16(uint16_t *to, f32v values) {
  store_exact_bf16(to, (f32v)(rounded_bf16(values) | unordered_f32(values, values)));
}
