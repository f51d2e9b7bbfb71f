// How fused_lines stores a line: it divides, rounds, takes roots, clamps, narrows and writes gaps.
#pragma once

#include "cpu/kernels/fused/load.h"

// What quotients are computed in.
#ifdef PK_ELEMENT_float64
typedef double rlane;
typedef f64v rvec;
typedef i64v rmask;
#else
typedef float rlane;
typedef f32v rvec;
typedef i32v rmask;
#endif
enum { REALS = VECTOR_BYTES / sizeof(rlane) };

// Below this, a float32 quotient of a sum rounds to the same integer as the exact one.
#define FUSED_SHORT_SUM 0x1p21

// Values that the output's type holds. A result that equals `nodata` becomes `replacement`.
typedef struct {
  double low, high, gap, nodata, replacement;
} result_values;

// What stays the same throughout a tile.
typedef struct {
  int bytes;  // of the output's type
  poolkit_integer_average rounding;
  bool counts_cells;  // gaps leave the divisor
  bool clamps, has_long_sums;
  int64_t flip, bias, gap_cell;  // loading applied the first two to integers, and summed the third
  result_values values;
  double order;
  split_order root;
} store_rule;

// Results of windows that have the same number of cells, and the same divisor but for their gaps.
typedef struct {
  const lane *values, *gaps;
  char *to;
  int64_t run, cells;  // the run is at least a vector
  double divisor;
} fused_results;

INLINE rvec rselect(rmask mask, rvec yes, rvec no) {
  return (rvec)blend((i32v)mask, (i32v)yes, (i32v)no);
}
INLINE rvec rsplat(double value) { return (rlane)value - (rvec){0}; }

INLINE rmask load_whole_numbers(const lane *from) {
  return LANE_BYTES == 2 ? (rmask)load_u16((const uint16_t *)from) : (rmask)load_lanes(from);
}

INLINE rvec small_to_real(rmask numbers) {
  if (sizeof(rlane) == 4) return (rvec) __builtin_convertvector((i32v)numbers, f32v);
  return (rvec)((f64v)((i64v)numbers | (i64v)((f64v){0} + 0x1p52)) - 0x1p52);
}

// Rounds a quotient to an integer. Of a long sum, an even part of the quotient is split off
// exactly.
INLINE rvec rounded_quotient(bool is_long, rvec half, rvec even, rmask sum, rvec divisor) {
  i32v whole = {0};
  if (is_long) {
    whole =
        2 * __builtin_convertvector((f32v)(small_to_real(sum) / divisor) * (0.5F - 0x1p-21F), i32v);
    sum -= (rmask)(whole * __builtin_convertvector((f32v)divisor, i32v));
  }
  const rvec quotient = small_to_real(sum) / divisor;
  const rvec away = (rvec)((rmask)half | ((rmask)quotient & (rmask)rsplat(-0.0)));
  return small_to_real(
      (rmask)(whole + __builtin_convertvector((f32v)(quotient + away + even - even), i32v)));
}

// Any result but a max or an int64 sum of integers. `bytes` is that of the output's type.
INLINE void store_reals(fused_op op, bool rounds, int bytes, const store_rule *rule,
                        fused_results r) {
  const rvec low = rsplat(rule->values.low), high = rsplat(rule->values.high),
             gap = rsplat(rule->values.gap);
  const rvec nodata = rsplat(rule->values.nodata), replacement = rsplat(rule->values.replacement);
  const rvec whole = rsplat(r.divisor), weight = rsplat(rule->counts_cells),
             sign = rsplat(rule->flip ? -1 : 1);
  const rvec half = rsplat(rule->rounding == POOLKIT_INTEGER_HALF_AWAY ? 0.5 : 0);
  const rvec even = rsplat(rule->rounding == POOLKIT_INTEGER_HALF_EVEN ? 0x1.8p23 : 0);
  const int32_t cells = (int32_t)r.cells, bias = (int32_t)(rule->bias * cells),
                gap_cell = (int32_t)rule->gap_cell;
  const bool is_long = rule->has_long_sums, clamps = rule->clamps;
  for (int64_t next = 0; next < r.run; next += REALS) {
    const int64_t at = pk_min(next, r.run - REALS);
    const rmask gaps = fused_counts(op) ? load_whole_numbers(r.gaps + at) : (rmask){0};
    const rmask is_gap = (rmask)(gaps == (op == FUSED_GAP_MAX ? -1 : cells));
    const rvec counted = whole - weight * small_to_real(gaps);
    const rvec divisor = op == FUSED_GAP_SUM
                             ? (rvec)((rmask)counted | ((rmask)(counted == 0) & (rmask)rsplat(1)))
                             : whole;
    const rmask sum = load_whole_numbers(r.values + at) - (bias + gaps * gap_cell) * (int)!IS_FLOAT;
    rvec y = rounds                ? rounded_quotient(is_long, half, even, sum, divisor)
             : op == FUSED_GAP_MAX ? (rvec)(sum | (rmask)(gaps == 0)) * sign
                                   : (IS_FLOAT ? (rvec)sum : small_to_real(sum)) / divisor;
    if (bytes == 4 && sizeof(rlane) == 8) y = (rvec)widen_half(narrow_halves((f64v)y, (f64v)y), 0);
    if (clamps) y = rselect((rmask)(y < low), low, rselect((rmask)(y > high), high, y));
    if (fused_counts(op)) y = rselect(is_gap, gap, rselect((rmask)(y == nodata), replacement, y));
    char *to = r.to + at * bytes;
    __builtin_prefetch(to + NEAR_PREFETCH_BYTES, 1);
    if (rounds) {
      const i32v integers = __builtin_convertvector((f32v)y, i32v);
      bytes == 1 ? store_u8((uint8_t *)to, integers) : store_u16((uint16_t *)to, integers);
    } else {
      if (bytes < (int)sizeof(rlane)) y = (rvec)narrow_halves((f64v)y, (f64v)y);
      memcpy(to, &y, (size_t)REALS * bytes);
    }
  }
}

// Turns sums of powers into norms, in place. One that left float32's safe range becomes NaN, and
// the result is then false.
static inline bool fused_take_roots(const store_rule *rule, lane *values, int64_t run,
                                    double divisor) {
  if (!IS_FLOAT) return true;
  const lane factor = (lane)(1 / divisor);
  const double order = rule->order;
  const split_order root_order = rule->root;
  ivec alarm = isplat(0);
  for (int64_t at = 0; at < run; at += LANES) {
    const vec sum = load_lanes(values + at), magnitude = keep(~sign_bit(), sum),
              mean = sum * factor;
    const ivec is_ours = (ivec)(lane_numbers() < isplat(pk_min(run - at, LANES)));
    const ivec is_unsafe = (ivec)(sum != 0) & ((ivec)((rvec)magnitude < (rlane)0x1p-70) |
                                               (ivec)((rvec)magnitude > (rlane)0x1p90));
    f32v root = IS_SINGLE ? (f32v)mean : narrow_halves((f64v)mean, (f64v)mean);
    if (order != 1) {
      const f32v power = order == 2 ? sqrt_f32(root) : vector_power(root, root_order);
      root = (f32v)(((i32v)power & (root != 0)) | ~(root >= 0));
    }
    alarm |= is_unsafe & is_ours;
    const ivec norm = IS_SINGLE ? (ivec)root : (ivec)widen_half(root, 0);
    store_lanes(values + at, vselect(is_ours, (vec)(norm | is_unsafe), sum));
  }
  return !any(alarm);
}

// ---- Integers that stay in their lanes ----

// A value of the output's type as an unsigned number, in the same order.
INLINE vec biased(const store_rule *rule, double value) {
  return (vec)isplat((int64_t)value + rule->bias);
}

INLINE vec clamped(vec values, vec low, vec high) {
  return flipped(vmax(flipped(vmax(values, low), isplat(-1)), flipped(high, isplat(-1))),
                 isplat(-1));
}

INLINE void store_integer_max(const store_rule *rule, fused_results r) {
  const vec low = biased(rule, rule->values.low), high = biased(rule, rule->values.high),
            gap = biased(rule, rule->values.gap);
  const vec nodata = biased(rule, rule->values.nodata),
            replacement = biased(rule, rule->values.replacement);
  const ivec bias = isplat(rule->bias), flip = isplat(rule->flip) ^ bias;
  const bool clamps = rule->clamps;
  for (int64_t next = 0; next < r.run; next += LANES) {
    const int64_t at = pk_min(next, r.run - LANES);
    vec y = flipped(load_lanes(r.values + at), flip);
    if (clamps) y = clamped(y, low, high), y = vselect((ivec)(y == nodata), replacement, y);
    __builtin_prefetch(r.to + at * LANE_BYTES + NEAR_PREFETCH_BYTES, 1);
    store_lanes((lane *)r.to + at, flipped(vselect((ivec)load_lanes(r.gaps + at), gap, y), bias));
  }
}

// An average without gaps divides by a shift, after an exact reciprocal in 16-bit lanes.
typedef struct {
  u16v reciprocal;
  ivec zero, added, half, if_negative, bias;
  vec low, high;
  int shift, halving_shift;  // the second is 0 unless ties go to even
  bool clamps;
} average_rule;

INLINE average_rule average_rule_of(const store_rule *rule, const fused_results *r) {
  const uint32_t divisor = (uint32_t)r->divisor;
  const int shift = 31 - __builtin_clz(2 * divisor - 1) - (LANE_BYTES == 2);
  const bool to_even = rule->rounding == POOLKIT_INTEGER_HALF_EVEN && divisor % 2 == 0;
  const int64_t half = rule->rounding == POOLKIT_INTEGER_TRUNCATE ? 0 : divisor / 2 - to_even;
  // Each cell has the bias, and padding gets it here. A negative sum rounds the other way.
  return (average_rule){
      .reciprocal = (uint16_t)(((1U << 16 << (shift & 15)) - 1) / divisor + 1) + (u16v){0},
      .zero = isplat(rule->bias * r->cells),
      .added = isplat(rule->bias * (divisor - r->cells) + half),
      .if_negative = isplat(to_even ? 0 : divisor - 1 - 2 * half),
      .halving_shift = to_even ? __builtin_ctz(divisor) : 0,
      .half = isplat(half),
      .bias = isplat(rule->bias),
      .low = biased(rule, rule->values.low),
      .high = biased(rule, rule->values.high),
      .shift = shift,
      .clamps = rule->clamps};
}

INLINE bool is_simple_average(const store_rule *rule) {
  return !rule->bias && !rule->clamps && rule->rounding != POOLKIT_INTEGER_HALF_EVEN;
}

INLINE void store_average(bool is_simple, const average_rule *rule, char *to, vec sum) {
  uvec dividend =
      (uvec)((ivec)sum + rule->added +
             (is_simple ? isplat(0) : (ivec)((ivec)sum < rule->zero) & rule->if_negative));
  if (!is_simple && rule->halving_shift)
    dividend += (dividend - (uvec)rule->half) >> rule->halving_shift & 1;
  vec y = (vec)((LANE_BYTES == 2 ? (uvec)multiply_high_u16((u16v)dividend, rule->reciprocal)
                                 : dividend) >>
                rule->shift);
  if (!is_simple && __builtin_expect(rule->clamps, 0)) y = clamped(y, rule->low, rule->high);
  if (!is_simple) y = flipped(y, rule->bias);
  __builtin_prefetch(to + NEAR_PREFETCH_BYTES, 1);
  LANE_BYTES == 2 ? store_u16_as_u8((uint8_t *)to, (u16v)y) : store_u16((uint16_t *)to, (i32v)y);
}

INLINE void store_plain_average(bool is_simple, const store_rule *rule, fused_results r) {
  const average_rule average = average_rule_of(rule, &r);
  for (int64_t next = 0; next < r.run; next += LANES) {
    const int64_t at = pk_min(next, r.run - LANES);
    store_average(is_simple, &average, r.to + at * (LANE_BYTES / 2), load_lanes(r.values + at));
  }
}

INLINE bool fused_is_plain_average(const store_rule *rule, double divisor) {
  const bool has_hard_ties = rule->rounding == POOLKIT_INTEGER_HALF_EVEN &&
                             (int64_t)divisor % 2 == 0 && !is_power_of_two(divisor);
  return !has_hard_ties && rule->bytes == LANE_BYTES / 2 &&
         (LANE_BYTES == 2 ? divisor >= 2 && divisor <= 128
                          : is_power_of_two(divisor) && divisor <= 1 << 15);
}

INLINE void store_int64_sums(fused_op op, const store_rule *rule, fused_results r) {
  const int32_t cells = (int32_t)r.cells, bias = (int32_t)(rule->bias * cells),
                gap_cell = (int32_t)rule->gap_cell;
  const int32_t gap = (int32_t)rule->values.gap, nodata = (int32_t)rule->values.nodata,
                replacement = (int32_t)rule->values.replacement;
  VECTORISED
  for (int64_t i = 0; i < r.run; i++) {
    const int32_t gaps = fused_counts(op) ? (int32_t)r.gaps[i] : 0,
                  sum = (int32_t)r.values[i] - bias - gaps * gap_cell;
    ((int64_t *)r.to)[i] = !fused_counts(op) ? sum
                           : gaps == cells   ? gap
                           : sum == nodata   ? replacement
                                             : sum;
  }
}

INLINE void fused_store_with(fused_op op, const store_rule *rule, fused_results r) {
  if (IS_FLOAT) {
    LANE_BYTES == 8 && rule->bytes == 8 ? store_reals(op, false, 8, rule, r)
                                        : store_reals(op, false, 4, rule, r);
  } else if (op == FUSED_GAP_MAX) {
    store_integer_max(rule, r);
  } else if (op == FUSED_SUM && fused_is_plain_average(rule, r.divisor)) {
    is_simple_average(rule) ? store_plain_average(true, rule, r)
                            : store_plain_average(false, rule, r);
  } else if (rule->bytes == 8) {
    store_int64_sums(op, rule, r);
  } else if (rule->bytes == 4) {
    store_reals(op, false, 4, rule, r);
  } else {
    LANE_BYTES == 4 && rule->bytes == 2 ? store_reals(op, true, 2, rule, r)
                                        : store_reals(op, true, 1, rule, r);
  }
}

// The run may be of any length here.
static __attribute__((noinline)) void fused_store(fused_op op, const store_rule *rule,
                                                  const fused_results *results) {
  int64_t part[LANES];
  fused_results r = *results;
  if (r.run < LANES) r.to = (char *)part, r.run = LANES;
  WITH_CONSTANT_JOIN(op, fused_store_with, rule, r);
  if (results->run < LANES) memcpy(results->to, part, (size_t)(results->run * rule->bytes));
}
