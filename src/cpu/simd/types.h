// Vector types of VECTOR_BYTES, in the GCC and Clang vector extension. The compiler provides
// arithmetic, comparisons and fixed shuffles; each instruction set's header adds the rest, as
// portable.h spells out.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

// Kernels are written over constant parameters, and these two turn each call into its own loop.
#if defined(PK_UNSPECIALISED) || !defined(__OPTIMIZE__)
#define INLINE static inline
#define UNROLLED
#elif defined(__clang__)
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("unroll")
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#endif

// For a plain loop whose turns are independent.
#define VECTORISED _Pragma("omp simd")

typedef float f32v __attribute__((vector_size(VECTOR_BYTES)));
typedef double f64v __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t u8v __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t u16v __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t i32v __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t u32v __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t i64v __attribute__((vector_size(VECTOR_BYTES)));

// Shuffles are cheapest within blocks of 16 bytes.
enum { BLOCK_BYTES = 16, BLOCKS = VECTOR_BYTES / BLOCK_BYTES, F32_LANES = VECTOR_BYTES / 4 };
