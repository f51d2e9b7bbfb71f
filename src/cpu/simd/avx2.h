// The operations of portable.h for AVX2 with F16C.
#pragma once

#if !defined(__AVX2__) || !defined(__F16C__)
#error "compile with -mavx2 -mf16c"
#endif
#include <immintrin.h>

#define VECTOR_BYTES 32
#define VECTOR_REGISTER "x"
#include "cpu/simd/types.h"

INLINE i32v blend(i32v mask, i32v yes, i32v no) {
  return (i32v)_mm256_blendv_ps((__m256)no, (__m256)yes, (__m256)mask);
}

INLINE f32v max_f32(f32v a, f32v b) { return _mm256_max_ps(a, b); }
INLINE f64v max_f64(f64v a, f64v b) { return _mm256_max_pd(a, b); }
INLINE i32v max_i32(i32v a, i32v b) { return (i32v)_mm256_max_epi32((__m256i)a, (__m256i)b); }
INLINE u8v max_u8(u8v a, u8v b) { return (u8v)_mm256_max_epu8((__m256i)a, (__m256i)b); }
INLINE u16v max_u16(u16v a, u16v b) { return (u16v)_mm256_max_epu16((__m256i)a, (__m256i)b); }
INLINE u32v max_u32(u32v a, u32v b) { return (u32v)_mm256_max_epu32((__m256i)a, (__m256i)b); }
INLINE f32v sqrt_f32(f32v values) { return _mm256_sqrt_ps(values); }
INLINE i32v unordered_f32(f32v a, f32v b) { return (i32v)_mm256_cmp_ps(a, b, _CMP_UNORD_Q); }
INLINE i64v unordered_f64(f64v a, f64v b) { return (i64v)_mm256_cmp_pd(a, b, _CMP_UNORD_Q); }
INLINE bool any_set(i32v mask) { return _mm256_movemask_epi8((__m256i)mask) != 0; }

INLINE i32v load_u8(const uint8_t *from) {
  return (i32v)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
}

INLINE i32v load_u16(const uint16_t *from) {
  return (i32v)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)from));
}

INLINE u16v multiply_high_u16(u16v a, u16v b) {
  return (u16v)_mm256_mulhi_epu16((__m256i)a, (__m256i)b);
}
INLINE void store_u16_as_u8(uint8_t *to, u16v values) {
  _mm_storeu_si128((void *)to, _mm_packus_epi16(_mm256_castsi256_si128((__m256i)values),
                                                _mm256_extracti128_si256((__m256i)values, 1)));
}

INLINE u16v load_u8_as_u16(const uint8_t *from) {
  return (u16v)_mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)from));
}
INLINE f64v load_f32_as_f64(const float *from) { return _mm256_cvtps_pd(_mm_loadu_ps(from)); }
INLINE f64v load_i32_as_f64(const int32_t *from) {
  return _mm256_cvtepi32_pd(_mm_loadu_si128((const void *)from));
}

INLINE void store_u8(uint8_t *to, i32v values) {
  const __m256i low_bytes = _mm256_shuffle_epi8((__m256i)values, _mm256_set1_epi32(0x0c080400));
  _mm_storel_epi64((void *)to, _mm_unpacklo_epi32(_mm256_castsi256_si128(low_bytes),
                                                  _mm256_extracti128_si256(low_bytes, 1)));
}

INLINE void store_u16(uint16_t *to, i32v values) {
  const __m256i low_halves = (__m256i)(values & 0xffff);
  _mm_storeu_si128((void *)to, _mm_packus_epi32(_mm256_castsi256_si128(low_halves),
                                                _mm256_extracti128_si256(low_halves, 1)));
}

#define HAS_UPPER_HALVES

INLINE f32v load_bf16(const uint16_t *from) {
  const __m256i to_upper_halves = _mm256_setr_epi32(0x01008080, 0x03028080, 0x05048080, 0x07068080,
                                                    0x09088080, 0x0b0a8080, 0x0d0c8080, 0x0f0e8080);
  return (f32v)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)from)),
                                   to_upper_halves);
}

INLINE void store_exact_bf16(uint16_t *to, f32v values) {
  const __m256i halves =
      _mm256_shuffle_epi8((__m256i)values, _mm256_set1_epi64x(0x0f0e0b0a07060302));
  _mm_storeu_si128((void *)to, _mm256_castsi256_si128(_mm256_permute4x64_epi64(halves, 0x08)));
}

INLINE f32v load_f16(const uint16_t *from) {
  return _mm256_cvtph_ps(_mm_loadu_si128((const void *)from));
}

INLINE void store_f16(uint16_t *to, f32v values) {
  _mm_storeu_si128((void *)to, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

INLINE f64v widen_half(f32v values, int half) {
  return _mm256_cvtps_pd(half ? _mm256_extractf128_ps(values, 1) : _mm256_castps256_ps128(values));
}

INLINE f32v narrow_halves(f64v lower, f64v upper) {
  return _mm256_set_m128(_mm256_cvtpd_ps(upper), _mm256_cvtpd_ps(lower));
}

enum { CAN_SHUFFLE_BYTES = true };

INLINE u8v shuffle_in_blocks(u8v bytes, u8v picks) {
  return (u8v)_mm256_shuffle_epi8((__m256i)bytes, (__m256i)picks);
}

INLINE i32v load_blocks(const char *from, int64_t pitch) {
  return (i32v)_mm256_loadu2_m128i((const void *)(from + pitch), (const void *)from);
}

INLINE void store_blocks(char *to, int64_t pitch, i32v values) {
  _mm256_storeu2_m128i((void *)(to + pitch), (void *)to, (__m256i)values);
}

#define HAS_NON_TEMPORAL_STORES

INLINE void store_non_temporal(void *to, i32v values) { _mm256_stream_si256(to, (__m256i)values); }
INLINE void finish_non_temporal(void) { _mm_sfence(); }
