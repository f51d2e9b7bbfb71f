// The operations of portable512.h for AVX-512 F, BW, DQ and VL.
#pragma once

#if !defined(__AVX512F__) || !defined(__AVX512BW__) || !defined(__AVX512DQ__)
#error "compile with -mavx512f -mavx512bw -mavx512dq -mavx512vl"
#endif
#include <immintrin.h>

#define VECTOR_BYTES 64
#define VECTOR_REGISTER "v"
#include "cpu/simd/types.h"

// Where the mask comes from a comparison, or is the same throughout a loop, it stays in a mask
// register.
INLINE i32v blend(i32v mask, i32v yes, i32v no) {
  const i32v chosen = mask != 0;
  return (chosen & yes) | (~chosen & no);
}

INLINE f32v max_f32(f32v a, f32v b) { return _mm512_max_ps(a, b); }
INLINE f64v max_f64(f64v a, f64v b) { return _mm512_max_pd(a, b); }
INLINE i32v max_i32(i32v a, i32v b) { return (i32v)_mm512_max_epi32((__m512i)a, (__m512i)b); }
INLINE u8v max_u8(u8v a, u8v b) { return (u8v)_mm512_max_epu8((__m512i)a, (__m512i)b); }
INLINE u16v max_u16(u16v a, u16v b) { return (u16v)_mm512_max_epu16((__m512i)a, (__m512i)b); }
INLINE u32v max_u32(u32v a, u32v b) { return (u32v)_mm512_max_epu32((__m512i)a, (__m512i)b); }
INLINE f32v sqrt_f32(f32v values) { return _mm512_sqrt_ps(values); }

INLINE i32v unordered_f32(f32v a, f32v b) {
  return (i32v)_mm512_movm_epi32(_mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q));
}

INLINE i64v unordered_f64(f64v a, f64v b) {
  return (i64v)_mm512_movm_epi64(_mm512_cmp_pd_mask(a, b, _CMP_UNORD_Q));
}

#define HAS_MASK_REGISTERS

INLINE f32v add_where_equal_f32(f32v total, f32v values, i32v a, i32v b) {
  return _mm512_mask_add_ps(total, _mm512_cmpeq_epi32_mask((__m512i)a, (__m512i)b), total, values);
}

INLINE i32v raise_where_greater_f32(i32v tags, i32v raised, f32v a, f32v b) {
  return (i32v)_mm512_mask_mov_epi32((__m512i)tags, _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ),
                                     (__m512i)raised);
}

INLINE i32v set_where_unordered_f32(i32v flags, f32v a, f32v b) {
  return (i32v)_mm512_mask_mov_epi32((__m512i)flags, _mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q),
                                     _mm512_set1_epi32(-1));
}

#define HAS_RICH_VECTORS

INLINE f32v permute_f32(f32v a, f32v b, i32v picks) {
  return _mm512_permutex2var_ps(a, (__m512i)picks, b);
}

// Lanes that are masked off are not touched, and cannot fault.
INLINE i32v load_first_bytes(const void *from, int64_t count) {
  return (i32v)_mm512_maskz_loadu_epi8(~(~UINT64_C(0) << count), from);
}

INLINE void store_first_bytes(void *to, const void *from, int size, int64_t count) {
  const uint64_t mask = ~UINT64_C(0) >> (64 - count);
  if (size == 64) {
    _mm512_mask_storeu_epi8(to, mask, _mm512_loadu_si512(from));
  } else if (size == 32) {
    _mm256_mask_storeu_epi8(to, (__mmask32)mask, _mm256_loadu_si256(from));
  } else {
    _mm_mask_storeu_epi8(to, (__mmask16)mask,
                         size == 16 ? _mm_loadu_si128(from) : _mm_loadl_epi64(from));
  }
}

INLINE bool any_set(i32v mask) { return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0; }

INLINE i32v load_u8(const uint8_t *from) {
  return (i32v)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
}

INLINE i32v load_u16(const uint16_t *from) {
  return (i32v)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)from));
}

INLINE u16v multiply_high_u16(u16v a, u16v b) {
  return (u16v)_mm512_mulhi_epu16((__m512i)a, (__m512i)b);
}
INLINE void store_u16_as_u8(uint8_t *to, u16v values) {
  _mm256_storeu_si256((void *)to, _mm512_cvtepi16_epi8((__m512i)values));
}

INLINE u16v load_u8_as_u16(const uint8_t *from) {
  return (u16v)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const void *)from));
}
INLINE f64v load_f32_as_f64(const float *from) { return _mm512_cvtps_pd(_mm256_loadu_ps(from)); }
INLINE f64v load_i32_as_f64(const int32_t *from) {
  return _mm512_cvtepi32_pd(_mm256_loadu_si256((const void *)from));
}

INLINE void store_u8(uint8_t *to, i32v values) {
  _mm_storeu_si128((void *)to, _mm512_cvtepi32_epi8((__m512i)values));
}

INLINE void store_u16(uint16_t *to, i32v values) {
  _mm256_storeu_si256((void *)to, _mm512_cvtepi32_epi16((__m512i)values));
}

#define HAS_UPPER_HALVES

INLINE f32v load_bf16(const uint16_t *from) {
  const i32v to_upper_halves = (i32v){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} << 16;
  return (f32v)_mm512_maskz_permutexvar_epi16(
      0xaaaaaaaa, (__m512i)to_upper_halves,
      _mm512_castsi256_si512(_mm256_loadu_si256((const void *)from)));
}

INLINE void store_exact_bf16(uint16_t *to, f32v values) {
  const __m256i upper_halves =
      _mm256_setr_epi16(1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
  _mm256_storeu_si256((void *)to, _mm512_castsi512_si256(_mm512_permutexvar_epi16(
                                      _mm512_zextsi256_si512(upper_halves), (__m512i)values)));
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

enum { CAN_SHUFFLE_BYTES = true };

INLINE u8v shuffle_in_blocks(u8v bytes, u8v picks) {
  return (u8v)_mm512_shuffle_epi8((__m512i)bytes, (__m512i)picks);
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

#define HAS_NON_TEMPORAL_STORES

INLINE void store_non_temporal(void *to, i32v values) { _mm512_stream_si512(to, (__m512i)values); }
INLINE void finish_non_temporal(void) { _mm_sfence(); }
