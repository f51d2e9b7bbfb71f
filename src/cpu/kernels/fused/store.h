// How fused_lines stores a line: it divides, rounds, takes roots, clamps, narrows and writes gaps.
#pragma once

#include "cpu/kernels/fused/load.h"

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
  bool clamps, moves, has_long_sums;
  int64_t flip, bias, gap_cell;  // loading applied the first two to integers, and summed the third
  int32_t least_cells;           // with fewer real ones, a window is a gap
  result_values values;
  double order;
  split_order root;
} store_rule;

// One cell's factors of its window's cells and divisor, for the columns that differ in those.
typedef struct {
  const rwhole *taps;
  const rlane *divisors;
} column_table;

// Results of windows that have the same number of cells, and the same divisor but for their gaps,
// unless a table gives a further factor of both.
typedef struct {
  const lane *values, *gaps;
  char *to;
  int64_t run, cells;  // the run is at least a vector
  double divisor;
  column_table table;
} fused_results;

INLINE rmask load_whole_numbers(const lane *from) {
  return LANE_BYTES == 2 ? (rmask)load_u16((const uint16_t *)from) : (rmask)load_lanes(from);
}

INLINE rvec small_to_real(rmask numbers) {
  if (sizeof(rlane) == 4) return (rvec) __builtin_convertvector((i32v)numbers, f32v);
  return (rvec)((f64v)((i64v)numbers | (i64v)((f64v){0} + 0x1p52)) - 0x1p52);
}

// What the results in one vector are divided by, and how many cells their windows have.
typedef struct {
  rvec divisor;
  rmask cells;
} window_sizes;

INLINE window_sizes common_sizes(const fused_results *r) {
  return (window_sizes){rsplat(r->divisor), (int32_t)r->cells + (rmask){0}};
}

INLINE window_sizes tabled_sizes(const fused_results *r, int64_t at) {
  const window_sizes sizes = common_sizes(r);
  return (window_sizes){(rvec)load_whole((const char *)(r->table.divisors + at)) * sizes.divisor,
                        (rmask)load_whole((const char *)(r->table.taps + at)) * sizes.cells};
}

// Rounds a quotient to an integer. Of a long sum, an even part of the quotient is split off
// exactly.
INLINE i32v rounded_quotient(bool is_long, poolkit_integer_average rounding, i32v sum,
                             i32v divisor) {
  const f32v by = __builtin_convertvector(divisor, f32v);
  i32v whole = {0};
  if (__builtin_expect(is_long, 0)) {
    whole = 2 * __builtin_convertvector(__builtin_convertvector(sum, f32v) / by * (0.5F - 0x1p-21F),
                                        i32v);
    sum -= whole * divisor;
  }
  f32v quotient = __builtin_convertvector(sum, f32v) / by;
  if (__builtin_expect(rounding == POOLKIT_INTEGER_HALF_AWAY, 1)) {
    quotient += (f32v)((i32v)(0.5F + (f32v){0}) | (sum & INT32_MIN));
  } else if (rounding == POOLKIT_INTEGER_HALF_EVEN) {
    quotient = quotient + 0x1.8p23F - 0x1.8p23F;
  }
  return whole + __builtin_convertvector(quotient, i32v);
}

// Averages of integers in their own type, which has `bytes`. Their divisors are whole.
INLINE void store_rounded(fused_op op, int bytes, const store_rule *given, fused_results r) {
  const store_rule rule = *given;
  const i32v none = {0}, low = (int32_t)rule.values.low + none,
             high = (int32_t)rule.values.high + none, gap = (int32_t)rule.values.gap + none,
             nodata = (int32_t)rule.values.nodata + none,
             move = (int32_t)rule.values.replacement - nodata;
  window_sizes sizes = common_sizes(&r);
  i32v whole = none, biases = none, most_gaps = none;
  for (int64_t next = 0; next < r.run; next += F32_LANES) {
    const int64_t at = pk_min(next, r.run - F32_LANES);
    if (__builtin_expect(next == 0 || r.table.taps, 0)) {
      if (r.table.taps) sizes = tabled_sizes(&r, at);
      whole = __builtin_convertvector((f32v)sizes.divisor, i32v);
      biases = (i32v)sizes.cells * (int32_t)rule.bias,
      most_gaps = (i32v)sizes.cells - rule.least_cells;
    }
    const i32v gaps = fused_counts(op) ? (i32v)load_whole_numbers(r.gaps + at) : none,
               sum =
                   (i32v)load_whole_numbers(r.values + at) - biases - gaps * (int32_t)rule.gap_cell;
    i32v y = rounded_quotient(rule.has_long_sums, rule.rounding, sum,
                              fused_counts(op) ? max_i32(whole - gaps, none + 1) : whole);
    if (__builtin_expect(rule.clamps, 0)) y = ~max_i32(~max_i32(y, low), ~high);
    if (fused_counts(op)) y = blend(gaps > most_gaps, gap, y + ((y == nodata) & move));
    char *to = r.to + at * bytes;
    __builtin_prefetch(to + NEAR_PREFETCH_BYTES, 1);
    bytes == 1 ? store_u8((uint8_t *)to, y) : store_u16((uint16_t *)to, y);
  }
}

// Results that are floats of `bytes`.
INLINE void store_reals(fused_op op, int bytes, const store_rule *rule, fused_results r) {
  const rvec low = rsplat(rule->values.low), high = rsplat(rule->values.high),
             gap = rsplat(rule->values.gap);
  const rvec nodata = rsplat(rule->values.nodata), replacement = rsplat(rule->values.replacement);
  const rvec weight = rsplat(rule->counts_cells), sign = rsplat(rule->flip ? -1 : 1);
  const int32_t gap_cell = (int32_t)rule->gap_cell, bias = (int32_t)rule->bias,
                least = rule->least_cells;
  const bool clamps = rule->clamps, moves = rule->moves;
  window_sizes sizes = common_sizes(&r);
  for (int64_t next = 0; next < r.run; next += REALS) {
    const int64_t at = pk_min(next, r.run - REALS);
    if (__builtin_expect(r.table.taps != NULL, 0)) sizes = tabled_sizes(&r, at);
    const rmask gaps = fused_counts(op) ? load_whole_numbers(r.gaps + at) : (rmask){0};
    const rvec divisor =
        op == FUSED_GAP_SUM ? sizes.divisor - weight * small_to_real(gaps) : sizes.divisor;
    const rmask sum =
        load_whole_numbers(r.values + at) - (sizes.cells * bias + gaps * gap_cell) * (int)!IS_FLOAT;
    rvec y = op == FUSED_GAP_MAX ? (rvec)sum * sign
                                 : (IS_FLOAT ? (rvec)sum : small_to_real(sum)) / divisor;
    if (bytes == 4 && sizeof(rlane) == 8) y = (rvec)widen_half(narrow_halves((f64v)y, (f64v)y), 0);
    if (clamps) y = rselect((rmask)(y < low), low, rselect((rmask)(y > high), high, y));
    if (fused_counts(op) && moves) y = rselect((rmask)(y == nodata), replacement, y);
    if (fused_counts(op)) y = rselect((rmask)(gaps + least > sizes.cells), gap, y);
    char *to = r.to + at * bytes;
    __builtin_prefetch(to + NEAR_PREFETCH_BYTES, 1);
    if (bytes < (int)sizeof(rlane)) y = (rvec)narrow_halves((f64v)y, (f64v)y);
    memcpy(to, &y, (size_t)REALS * bytes);
  }
}

// Turns sums of powers into norms, in place. One that left the safe range becomes NaN, and the
// result is then false.
static inline bool fused_take_roots(const store_rule *rule, lane *values, int64_t run,
                                    double divisor) {
  if (!IS_FLOAT) return true;
  const rlane factor = (rlane)(1 / divisor);
  const double order = rule->order;
  const split_order root_order = rule->root;
  const bool is_precise = !IS_SINGLE && rule->bytes == 8;
  rmask alarm = {0};
  for (int64_t at = 0; at < run; at += LANES) {
    const rvec sum = (rvec)load_lanes(values + at), magnitude = (rvec)keep(~sign_bit(), (vec)sum);
    const rmask is_ours = (rmask)(lane_numbers() < isplat(pk_min(run - at, LANES)));
    const rmask is_unsafe = (rmask)(sum != 0) & ((rmask)(magnitude < range_limit(-70)) |
                                                 (rmask)(magnitude > range_limit(90)));
    rvec root = sum * factor;
    if (order != 1) {
      const rvec power = order == 2   ? square_root(root)
                         : is_precise ? vector_power(true, root, root_order)
                                      : vector_power(false, root, root_order);
      root = (rvec)(((rmask)power & (rmask)(root != 0)) | ~(rmask)(root >= 0));
    }
    alarm |= is_unsafe & is_ours;
    store_lanes(values + at, (vec)rselect(is_ours, (rvec)((rmask)root | is_unsafe), sum));
  }
  return !any((ivec)alarm);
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
                gap_cell = (int32_t)rule->gap_cell, most_gaps = cells - rule->least_cells;
  const int32_t gap = (int32_t)rule->values.gap, nodata = (int32_t)rule->values.nodata,
                replacement = (int32_t)rule->values.replacement;
  VECTORISED
  for (int64_t i = 0; i < r.run; i++) {
    const int32_t gaps = fused_counts(op) ? (int32_t)r.gaps[i] : 0,
                  sum = (int32_t)r.values[i] - bias - gaps * gap_cell;
    ((int64_t *)r.to)[i] = !fused_counts(op)  ? sum
                           : gaps > most_gaps ? gap
                           : sum == nodata    ? replacement
                                              : sum;
  }
}

INLINE void fused_store_with(fused_op op, const store_rule *rule, fused_results r) {
  if (IS_FLOAT) {
    LANE_BYTES == 8 && rule->bytes == 8 ? store_reals(op, 8, rule, r) : store_reals(op, 4, rule, r);
  } else if (op == FUSED_GAP_MAX) {
    store_integer_max(rule, r);
  } else if (op == FUSED_SUM && !r.table.taps && fused_is_plain_average(rule, r.divisor)) {
    is_simple_average(rule) ? store_plain_average(true, rule, r)
                            : store_plain_average(false, rule, r);
  } else if (rule->bytes == 8) {
    store_int64_sums(op, rule, r);
  } else if (rule->bytes == 4) {
    store_reals(op, 4, rule, r);
  } else {
    LANE_BYTES == 4 && rule->bytes == 2 ? store_rounded(op, 2, rule, r)
                                        : store_rounded(op, 1, rule, r);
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
