// The operations of portable.h for SSE2, which every x86-64 processor has.
#pragma once

#include <emmintrin.h>

#define VECTOR_BYTES 16
#include "cpu/simd/types.h"

INLINE i32v blend(i32v mask, i32v yes, i32v no) { return (mask & yes) | (~mask & no); }

INLINE f32v max_f32(f32v a, f32v b) { return _mm_max_ps(a, b); }
INLINE f64v max_f64(f64v a, f64v b) { return _mm_max_pd(a, b); }
INLINE i32v max_i32(i32v a, i32v b) { return blend(a > b, a, b); }
INLINE u8v max_u8(u8v a, u8v b) { return (u8v)_mm_max_epu8((__m128i)a, (__m128i)b); }
INLINE u16v max_u16(u16v a, u16v b) { return b + (u16v)_mm_subs_epu16((__m128i)a, (__m128i)b); }
INLINE u32v max_u32(u32v a, u32v b) { return (u32v)blend(a > b, (i32v)a, (i32v)b); }
INLINE f32v sqrt_f32(f32v values) { return _mm_sqrt_ps(values); }
INLINE i32v unordered_f32(f32v a, f32v b) { return (i32v)_mm_cmpunord_ps(a, b); }
INLINE i64v unordered_f64(f64v a, f64v b) { return (i64v)_mm_cmpunord_pd(a, b); }
INLINE bool any_set(i32v mask) { return _mm_movemask_epi8((__m128i)mask) != 0; }

INLINE i32v load_u8(const uint8_t *from) {
  int32_t bytes;
  memcpy(&bytes, from, sizeof bytes);
  const __m128i zero = _mm_setzero_si128();
  return (i32v)_mm_unpacklo_epi16(_mm_unpacklo_epi8(_mm_cvtsi32_si128(bytes), zero), zero);
}

INLINE i32v load_u16(const uint16_t *from) {
  return (i32v)_mm_unpacklo_epi16(_mm_loadl_epi64((const void *)from), _mm_setzero_si128());
}

INLINE u16v multiply_high_u16(u16v a, u16v b) {
  return (u16v)_mm_mulhi_epu16((__m128i)a, (__m128i)b);
}
INLINE void store_u16_as_u8(uint8_t *to, u16v values) {
  _mm_storel_epi64((void *)to, _mm_packus_epi16((__m128i)values, _mm_setzero_si128()));
}

INLINE u16v load_u8_as_u16(const uint8_t *from) {
  return (u16v)_mm_unpacklo_epi8(_mm_loadl_epi64((const void *)from), _mm_setzero_si128());
}
INLINE f64v load_f32_as_f64(const float *from) {
  return _mm_cvtps_pd((__m128)_mm_loadl_epi64((const void *)from));
}
INLINE f64v load_i32_as_f64(const int32_t *from) {
  return _mm_cvtepi32_pd(_mm_loadl_epi64((const void *)from));
}

INLINE void store_u8(uint8_t *to, i32v values) {
  const __m128i words = _mm_packs_epi32((__m128i)(values & 0xff), _mm_setzero_si128());
  const int32_t bytes = _mm_cvtsi128_si32(_mm_packus_epi16(words, words));
  memcpy(to, &bytes, sizeof bytes);
}

INLINE void store_u16(uint16_t *to, i32v values) {
  // The only pack saturates as signed, so the low halves are sign-extended first.
  const __m128i extended = _mm_srai_epi32(_mm_slli_epi32((__m128i)values, 16), 16);
  _mm_storel_epi64((void *)to, _mm_packs_epi32(extended, extended));
}

INLINE f64v widen_half(f32v values, int half) {
  return _mm_cvtps_pd(half ? _mm_movehl_ps(values, values) : (__m128)values);
}

INLINE f32v narrow_halves(f64v lower, f64v upper) {
  return _mm_movelh_ps(_mm_cvtpd_ps(lower), _mm_cvtpd_ps(upper));
}

enum { CAN_SHUFFLE_BYTES = false };

INLINE u8v shuffle_in_blocks(u8v bytes, u8v picks) {
  return __builtin_unreachable(), bytes | picks;
}

#include "cpu/simd/one_block.h"
#include "cpu/simd/soft_float16.h"

#define HAS_NON_TEMPORAL_STORES

INLINE void store_non_temporal(void *to, i32v values) { _mm_stream_si128(to, (__m128i)values); }
INLINE void finish_non_temporal(void) { _mm_sfence(); }
