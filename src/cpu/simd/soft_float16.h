// float16 conversion for instruction sets that lack it. Needs their blend, load_u16 and store_u16.
#pragma once

#define HAS_SOFT_FLOAT16

enum { FLOAT16_REBIAS = (127 - 15) << 23, FLOAT16_LEAST_NORMAL = FLOAT16_REBIAS + (1 << 23) };

INLINE f32v load_f16(const uint16_t *from) {
  const i32v bits = load_u16(from), magnitude = bits & 0x7fff;
  const i32v normal = (magnitude << 13) + FLOAT16_REBIAS;
  const i32v subnormal = (i32v)(__builtin_convertvector(magnitude, f32v) * 0x1p-24F);
  const i32v value =
      blend(magnitude < 0x400, subnormal, normal) | ((magnitude >= 0x7c00) & 0x7f800000);
  return (f32v)((u32v)value | (u32v)(bits & 0x8000) << 16);
}

// Rounds to nearest, ties to even.
INLINE void store_f16(uint16_t *to, f32v values) {
  const i32v magnitude = (i32v)values & INT32_MAX;
  const i32v normal = (magnitude - FLOAT16_REBIAS + 0xfff + (magnitude >> 13 & 1)) >> 13;
  // One half has a last place of 2^-24, so adding it rounds just as a subnormal float16 does.
  const i32v subnormal = (i32v)((f32v)magnitude + 0.5F) - 0x3f000000;
  const i32v special = ((magnitude > 0x7f800000) & 0x200) | 0x7c00;
  const i32v finite = blend(magnitude < FLOAT16_LEAST_NORMAL, subnormal, normal);
  store_u16(to, blend(normal >= 0x7c00, special, finite) | ((i32v)values >> 16 & 0x8000));
}
