// The element type that this unit's kernels are compiled for, and the vectors that hold it.
// An `element` is what memory holds; a `lane` is what it is computed in.
#pragma once

#include <math.h>

#include "cpu/kernel.h"
#include "cpu/simd/bfloat16.h"
#include "cpu/simd/fused.h"
#include "cpu/tuning.h"

#if defined(PK_ELEMENT_bytes)
typedef uint8_t element, lane;
typedef int8_t ilane;
typedef uint8_t ulane;
#define LOWEST 0
#elif defined(PK_ELEMENT_words)
typedef uint16_t element, lane, ulane;
typedef int16_t ilane;
#define LOWEST 0
#elif defined(PK_ELEMENT_int32)
typedef uint32_t element, lane, ulane;
typedef int32_t ilane;
#define LOWEST 0
#elif defined(PK_ELEMENT_int64)
typedef int64_t element, lane, ilane;
typedef uint64_t ulane;
#define LOWEST INT64_MIN
#elif defined(PK_ELEMENT_float64)
typedef double element, lane;
typedef int64_t ilane;
typedef uint64_t ulane;
#define LOWEST (-INFINITY)
#elif defined(PK_ELEMENT_float32)
typedef float element, lane;
typedef int32_t ilane;
typedef uint32_t ulane;
#define LOWEST (-INFINITY)
#else
typedef uint16_t element;
typedef float lane;
typedef int32_t ilane;
typedef uint32_t ulane;
#define LOWEST (-INFINITY)
#endif

typedef lane vec __attribute__((vector_size(VECTOR_BYTES)));
typedef ulane uvec __attribute__((vector_size(VECTOR_BYTES)));
typedef ilane ivec __attribute__((vector_size(VECTOR_BYTES)));

enum {
  LANE_BYTES = sizeof(lane),
  ELEMENT_BYTES = sizeof(element),
  LANES = VECTOR_BYTES / LANE_BYTES,
  BLOCK_LANES = BLOCK_BYTES / LANE_BYTES,
  IS_FLOAT = _Generic((lane)0, float : 1, double : 1, default : 0),
  IS_UNSIGNED = !IS_FLOAT && LANE_BYTES < 8,  // signed cells have their top bit flipped
  IS_SINGLE = IS_FLOAT && LANE_BYTES == 4,
  // The commonest types, which earn code for rarer shapes too.
  IS_COMMON_TYPE = ELEMENT_BYTES == LANE_BYTES && (IS_SINGLE || LANE_BYTES < 4),
  GROUP = PK_GROUP
};

#ifdef HAS_RICH_VECTORS
enum { IS_RICH = !IS_UNSIGNED };
#else
enum { IS_RICH = false };
#endif

INLINE vec splat(lane value) { return value - (vec){0}; }
INLINE ivec isplat(int64_t value) { return (ilane)value + (ivec){0}; }

INLINE vec load_lanes(const lane *from) {
  vec values;
  memcpy(&values, from, sizeof values);
  return values;
}

// Stores through a typed pointer, so that the compiler need not reload sizes and pointers after.
typedef vec unaligned_vec __attribute__((aligned(LANE_BYTES)));
INLINE void store_lanes(lane *to, vec values) { *(unaligned_vec *)to = values; }

// store is for what arithmetic made of elements, and store_exact for elements as they were loaded.
#if defined(PK_ELEMENT_float16)
#define load load_f16
#define store store_f16
#define store_exact store_f16
#define store_any store_f16
#elif defined(PK_ELEMENT_bfloat16)
#define load load_bf16
#define store store_computed_bf16
#define store_exact store_exact_bf16
#define store_any store_bf16
#else
#define load load_lanes
#define store store_lanes
#define store_exact store_lanes
#define store_any store_lanes
#endif

// Makes the compiler finish a value here, and not redo or move the work.
INLINE void keep_in_register(vec *values) {
#ifdef VECTOR_REGISTER
  __asm__ volatile("" : "+" VECTOR_REGISTER(*values));
#else
  (void)values;
#endif
}

// Moves a pointer with one addition. Compilers otherwise work out every row's address ahead of the
// loop, run out of registers, and spend several instructions to fetch each one back.
INLINE char *stepped(const char *pointer, int64_t bytes) {
  char *moved = (char *)pointer + bytes;
  __asm__("" : "+r"(moved));
  return moved;
}

// Loads once. On x86, compilers otherwise repeat a load in each instruction that uses its value,
// and loads that cross a cache line are the scarcest resource of the small-window kernels.
INLINE vec load_once(const element *from) {
  vec values = load(from);
#ifdef VECTOR_REGISTER
  __asm__("" : "+" VECTOR_REGISTER(values));
#endif
  return values;
}

// Fetches the next `count` elements of a stream into the cache. It may point anywhere.
INLINE void prefetch_next(const char **stream, int count) {
  UNROLLED
  for (int b = 0; b < count * ELEMENT_BYTES; b += 64) __builtin_prefetch(*stream + b);
  *stream += count * ELEMENT_BYTES;
}

// The same, as far as L2, which can wait for more lines from memory at once than L1 can.
INLINE void prefetch_far(const char **stream, int count) {
  UNROLLED
  for (int b = 0; b < count * ELEMENT_BYTES; b += 64) __builtin_prefetch(*stream + b, 0, 2);
  *stream += count * ELEMENT_BYTES;
}

INLINE ivec iselect(ivec mask, ivec yes, ivec no) {
  return LANE_BYTES < 4 ? (mask & yes) | (~mask & no)
                        : (ivec)blend((i32v)mask, (i32v)yes, (i32v)no);
}

INLINE vec vselect(ivec mask, vec yes, vec no) { return (vec)iselect(mask, (ivec)yes, (ivec)no); }
INLINE vec keep(ivec mask, vec values) { return (vec)(mask & (ivec)values); }
INLINE bool any(ivec mask) { return any_set((i32v)mask); }

// a > b ? a : b, so a NaN in `a` is passed over.
INLINE vec vmax(vec a, vec b) {
  if (LANE_BYTES == 1) return (vec)max_u8((u8v)a, (u8v)b);
  if (LANE_BYTES == 2) return (vec)max_u16((u16v)a, (u16v)b);
  if (IS_UNSIGNED) return (vec)max_u32((u32v)a, (u32v)b);
  if (!IS_FLOAT) return vselect((ivec)(a > b), a, b);
  return IS_SINGLE ? (vec)max_f32((f32v)a, (f32v)b) : (vec)max_f64((f64v)a, (f64v)b);
}

INLINE ivec unordered(vec a, vec b) {
  if (!IS_FLOAT) return isplat(0);
  return IS_SINGLE ? (ivec)unordered_f32((f32v)a, (f32v)b) : (ivec)unordered_f64((f64v)a, (f64v)b);
}

INLINE vec add_where_equal(vec total, vec values, ivec a, ivec b) {
  return IS_SINGLE ? (vec)add_where_equal_f32((f32v)total, (f32v)values, (i32v)a, (i32v)b)
                   : total + keep((ivec)(a == b), values);
}

// `raised` where a > b, and else `tags`, which are less and not negative.
INLINE ivec raise_where_greater(ivec tags, ivec raised, vec a, vec b) {
  return IS_SINGLE ? (ivec)raise_where_greater_f32((i32v)tags, (i32v)raised, (f32v)a, (f32v)b)
                   : (ivec)max_i32((i32v)tags, (i32v)((ivec)(a > b) & raised));
}

INLINE ivec set_where_unordered(ivec flags, vec a, vec b) {
  return IS_SINGLE ? (ivec)set_where_unordered_f32((i32v)flags, (f32v)a, (f32v)b)
                   : flags | unordered(a, b);
}

INLINE ivec sign_bit(void) { return isplat(INT64_MIN >> (64 - 8 * LANE_BYTES)); }

// Kernels only know max. Flipping these bits on the way in and out makes it min, or signed.
INLINE ivec order_flip(const pk_ordering *ordering) {
  if (IS_FLOAT) return ordering->minimum ? sign_bit() : isplat(0);
  return isplat(-ordering->minimum) ^ (ordering->is_signed ? sign_bit() : isplat(0));
}

INLINE vec flipped(vec values, ivec flip) { return (vec)((ivec)values ^ flip); }

// 0, 1, 2, ...
INLINE ivec lane_numbers(void) {
  static const ilane NUMBERS[PK_WIDEST_VECTOR] = {
      0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
      22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43,
      44, 45, 46, 47, 48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63};
  ivec numbers;
  memcpy(&numbers, NUMBERS, sizeof numbers);
  return numbers;
}

// Lanes of a followed by b, picked by constant numbers.
INLINE vec shuffle(vec a, vec b, ivec picks) {
#ifdef __clang__
  vec result = a;
  UNROLLED
  for (int i = 0; i < LANES; i++) result[i] = picks[i] < LANES ? a[picks[i]] : b[picks[i] - LANES];
  return result;
#else
  return __builtin_shuffle(a, b, picks);
#endif
}

// shuffle, by numbers that need not be constant. It is fast if IS_RICH && IS_SINGLE.
INLINE vec permute(vec a, vec b, ivec picks) {
#ifdef HAS_RICH_VECTORS
  if (IS_SINGLE) return (vec)permute_f32((f32v)a, (f32v)b, (i32v)picks);
#endif
  return shuffle(a, b, picks);
}

// Given vectors loaded one block apart, the one that lies `shift` lanes after the lower. Loads are
// scarcer than such shuffles, which stay within blocks.
INLINE vec between_blocks(vec lower, vec upper, int shift) {
  const ivec lanes = lane_numbers();
  const ivec wraps = (ivec)(lanes % (ilane)BLOCK_LANES + (ilane)shift >= (ilane)BLOCK_LANES);
  return shuffle(lower, upper, lanes + (ilane)shift + (wraps & (ilane)(LANES - BLOCK_LANES)));
}

INLINE const lane *divisors_of(const pk_tile_axis *axis) {
  return IS_SINGLE ? (const void *)axis->float_divisors : (const void *)axis->divisors;
}

// If so, multiplying by the reciprocal is exact, and far cheaper than dividing.
INLINE bool is_power_of_two(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return value >= 1 && bits << 12 == 0;
}

static inline size_t whole_vectors(int64_t lanes) {
  return (size_t)pk_round_up(lanes * LANE_BYTES, PK_WIDEST_VECTOR);
}

// With less than a vector of channels, kernels prepare the divisor of each element of a target row.
static inline size_t row_divisors_bytes(const pk_tile *tile) {
  const bool needs_them = tile->channels > 1 && tile->channels < LANES;
  return needs_them ? whole_vectors(tile->axes[2].target * tile->channels + LANES) : 0;
}

static inline void prepare_row_divisors(const pk_tile *tile, char *prepared) {
  for (int64_t w = 0; row_divisors_bytes(tile) && w < tile->axes[2].target; w++)
    store_lanes((lane *)prepared + w * tile->channels, splat(divisors_of(&tile->axes[2])[w]));
}

static inline const lane *row_divisors(const pk_tile *tile, const char *prepared) {
  return tile->channels == 1 ? divisors_of(&tile->axes[2]) : (const lane *)prepared;
}
