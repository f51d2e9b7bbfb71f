// The operations of portable.h for AVX-512 F, BW, DQ and VL.
#pragma once

#if !defined(__AVX512F__) || !defined(__AVX512BW__) || !defined(__AVX512DQ__)
#error "compile with -mavx512f -mavx512bw -mavx512dq -mavx512vl"
#endif
#include <immintrin.h>

#define VECTOR_BYTES 64
#define VECTOR_REGISTER "v"
#include "cpu/simd/types.h"

// The compiler makes one ternary logic instruction of this.
INLINE i32v blend(i32v mask, i32v yes, i32v no) { return no ^ ((yes ^ no) & mask); }

INLINE f32v max_f32(f32v a, f32v b) { return _mm512_max_ps(a, b); }
INLINE f64v max_f64(f64v a, f64v b) { return _mm512_max_pd(a, b); }
INLINE i32v max_i32(i32v a, i32v b) { return (i32v)_mm512_max_epi32((__m512i)a, (__m512i)b); }
INLINE u8v max_u8(u8v a, u8v b) { return (u8v)_mm512_max_epu8((__m512i)a, (__m512i)b); }

INLINE i32v unordered_f32(f32v a, f32v b) {
  return (i32v)_mm512_movm_epi32(_mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q));
}

INLINE i64v unordered_f64(f64v a, f64v b) {
  return (i64v)_mm512_movm_epi64(_mm512_cmp_pd_mask(a, b, _CMP_UNORD_Q));
}

INLINE bool any_set(i32v mask) { return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0; }

INLINE i32v load_u8(const uint8_t *from) {
  return (i32v)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
}

INLINE i32v load_u16(const uint16_t *from) {
  return (i32v)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)from));
}

INLINE void store_u8(uint8_t *to, i32v values) {
  _mm_storeu_si128((void *)to, _mm512_cvtepi32_epi8((__m512i)values));
}

INLINE void store_u16(uint16_t *to, i32v values) {
  _mm256_storeu_si256((void *)to, _mm512_cvtepi32_epi16((__m512i)values));
}

INLINE f32v load_f16(const uint16_t *from) {
  return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)from));
}

INLINE void store_f16(uint16_t *to, f32v values) {
  _mm256_storeu_si256((void *)to, _mm512_maskz_cvtps_ph(0xffff, values, _MM_FROUND_TO_NEAREST_INT));
}

INLINE f64v widen_half(f32v values, int half) {
  return _mm512_cvtps_pd(half ? _mm512_extractf32x8_ps(values, 1) : _mm512_castps512_ps256(values));
}

INLINE f32v narrow_halves(f64v lower, f64v upper) {
  return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(lower)), _mm512_cvtpd_ps(upper),
                            1);
}

INLINE i32v load_blocks(const char *from, int64_t pitch) {
  __m512i values = _mm512_castsi128_si512(_mm_loadu_si128((const void *)from));
  values = _mm512_inserti32x4(values, _mm_loadu_si128((const void *)(from + pitch)), 1);
  values = _mm512_inserti32x4(values, _mm_loadu_si128((const void *)(from + 2 * pitch)), 2);
  return (i32v)_mm512_inserti32x4(values, _mm_loadu_si128((const void *)(from + 3 * pitch)), 3);
}

INLINE void store_blocks(char *to, int64_t pitch, i32v values) {
  _mm_storeu_si128((void *)to, _mm512_castsi512_si128((__m512i)values));
  _mm_storeu_si128((void *)(to + pitch), _mm512_extracti32x4_epi32((__m512i)values, 1));
  _mm_storeu_si128((void *)(to + 2 * pitch), _mm512_extracti32x4_epi32((__m512i)values, 2));
  _mm_storeu_si128((void *)(to + 3 * pitch), _mm512_extracti32x4_epi32((__m512i)values, 3));
}

#define HAS_STREAMING_STORES

INLINE void store_streaming(void *to, i32v values) { _mm512_stream_si512(to, (__m512i)values); }
INLINE void finish_streaming(void) { _mm_sfence(); }
