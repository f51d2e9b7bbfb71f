// What becomes of one cell and of one window under the rarer rules. Every back end applies these.
#pragma once

#include <math.h>

#include "core/problem.h"
#include "core/scaled.h"

// ---- Cells ----

// What a max or min does beyond comparing.
typedef struct {
  bool minimum;
  bool is_signed;  // kernels flip the top bit; 64-bit lanes are signed, so there it marks uint64
  bool nan_propagates;
  bool last_wins, infinity_never_wins;
  bool has_nodata;  // honoured only where winners are wanted
  double nodata;
  int64_t nodata_int64;  // the same, whole
} pk_ordering;

// `type` is that of the cells as kernels see them.
PK_SHARED pk_ordering pk_ordering_of(const poolkit_pooling *rules, poolkit_dtype type) {
  pk_ordering ordering;
  ordering.minimum = rules->reduction == POOLKIT_MIN;
  ordering.is_signed = pk_is_signed_integer(type) != pk_is_long(type);
  ordering.nan_propagates = rules->nan == POOLKIT_NAN_PROPAGATE;
  ordering.last_wins = rules->ties == POOLKIT_TIES_LAST;
  ordering.infinity_never_wins = rules->infinity_never_wins;
  ordering.has_nodata = (rules->has_nodata || rules->where) && !pk_is_norm(rules);
  ordering.nodata = rules->nodata;
  ordering.nodata_int64 = pk_nodata_bits(rules, type);
  return ordering;
}

PK_SHARED bool pk_is_gap_cell(const poolkit_pooling *rules, double x) {
  return x != x ? rules->nan == POOLKIT_NAN_GAP : rules->has_nodata && x == rules->nodata;
}

// What a cell adds to a norm.
PK_SHARED double pk_raised(double x, double order, bool keeps_sign) {
  const double base = keeps_sign ? x : fabs(x);
  if (order == 2) return base * base;
  if (order == 3) return base * (base * base);
  return order == 1 || fabs(order) == INFINITY ? base : pow(base, order);
}

// What a cell adds to a sum, an average or a norm of finite order.
PK_SHARED pk_scaled pk_term(const poolkit_pooling *rules, double x) {
  if (rules->reduction != POOLKIT_LP) return pk_scaled_power(x, 1, x);
  return pk_scaled_power(x, rules->lp_order, pk_raised(x, rules->lp_order, rules->lp_signed));
}

// The derivative of a norm y by a cell x is this of x over this of y, over the window's divisor.
PK_SHARED pk_scaled pk_norm_slope(const poolkit_pooling *rules, double value, bool keeps_sign) {
  const double order = rules->lp_order, sign = keeps_sign ? 1 : (value > 0) - (value < 0);
  if (fabs(order) == INFINITY || order == 1 || sign == 0) return (pk_scaled){sign, 0};
  return pk_scaled_power(value, order - 1, sign * pk_raised(value, order - 1, keeps_sign));
}

// A window's part of the gradient of a norm of finite order: `weight` over the slope of its y.
PK_SHARED pk_scaled pk_norm_weight(const poolkit_pooling *rules, double weight, double y) {
  if (weight == 0 || y == 0) return (pk_scaled){0, 0};
  if (!(fabs(y) < INFINITY)) return (pk_scaled){NAN, 0};
  const pk_scaled slope = pk_norm_slope(rules, y, true), given = pk_scaled_of(weight, 0);
  return pk_scaled_of(given.value / slope.value, PK_BAND_BITS * (given.band - slope.band));
}

// A cell's gradient under a norm, from the sum of its windows' weights.
PK_SHARED double pk_norm_gradient(const poolkit_pooling *rules, pk_scaled weights, double x) {
  if (weights.value == 0) return 0;
  const pk_scaled slope = pk_norm_slope(rules, x, rules->lp_signed);
  return pk_unscaled((pk_scaled){weights.value * slope.value, weights.band + slope.band});
}

// ---- Windows ----

// Numbers of taps, along one axis or in a whole window.
typedef struct {
  double real, padded, counted, multiplier;
} pk_tap_counts;

PK_SHARED pk_tap_counts pk_axis_tap_counts(const poolkit_pooling *rules, const pk_axis *axis,
                                           int64_t output) {
  const pk_tap_counts taps = {
      (double)pk_window_span(axis, output).count, (double)pk_padded_taps(axis, output),
      (double)pk_counted_taps(rules, axis, output), pk_axis_multiplier(rules, axis, output)};
  return taps;
}

PK_SHARED pk_tap_counts pk_joined_tap_counts(pk_tap_counts a, pk_tap_counts b) {
  const pk_tap_counts taps = {a.real * b.real, a.padded * b.padded, a.counted * b.counted,
                              a.multiplier * b.multiplier};
  return taps;
}

// How many true zeros the window's padding holds.
PK_SHARED double pk_padding_zeros(const poolkit_pooling *rules, const pk_tap_counts *window) {
  return rules->zero_padding ? window->padded - window->real : 0;
}

// Whether a window gives a gap if none of its cells is real.
PK_SHARED bool pk_gaps_fill(const poolkit_pooling *rules, const pk_tap_counts *window) {
  return pk_has_gaps(rules) && pk_padding_zeros(rules, window) == 0 &&
         (window->real > 0 || rules->empty != POOLKIT_EMPTY_ZERO);
}

// A window gives a gap if fewer of its cells than this are real.
PK_SHARED double pk_least_cells(const poolkit_pooling *rules, const pk_tap_counts *window) {
  if (rules->min_count == 0) return pk_gaps_fill(rules, window) ? 1 : 0;
  return (double)rules->min_count - pk_padding_zeros(rules, window);
}

PK_SHARED double pk_gap_result(const poolkit_pooling *rules) {
  return rules->has_nodata ? rules->nodata : NAN;
}

// How many of a window's gaps leave its divisor, if `cells` real ones are no gaps.
PK_SHARED double pk_uncounted_gaps(const poolkit_pooling *rules, const pk_tap_counts *window,
                                   double cells) {
  return rules->divisor == POOLKIT_DIVISOR_FIXED ? 0 : window->real - cells;
}

// Whether a zero in the padding comes before the winner, in the order that breaks ties.
// `taps` counts from the window's first real cell to the winner.
PK_SHARED bool pk_padding_wins_tie(const pk_problem *problem, const int64_t output[PK_AXES],
                                   const int64_t taps[PK_AXES]) {
  const bool last = problem->rules.ties == POOLKIT_TIES_LAST;
  bool passed_a_line = false;
  for (int a = 0; a < PK_AXES; a++) {
    const pk_axis *axis = &problem->axes[a];
    const int64_t before = axis->adaptive ? 0 : pk_taps_before(axis, output[a], 0);
    const int64_t real = pk_window_span(axis, output[a]).count;
    const bool leads = before > 0, trails = pk_padded_taps(axis, output[a]) > before + real;
    if ((last ? trails : leads) || (passed_a_line && (leads || trails))) return true;
    passed_a_line |= last ? taps[a] < real - 1 : taps[a] > 0;
  }
  return false;
}

// ---- Results ----

PK_SHARED double pk_root(pk_scaled power, double order) {
  if (power.band != 0) return pk_extreme_root(power, order);
  return order == 2 ? sqrt(power.value) : order == 1 ? power.value : pow(power.value, 1 / order);
}

// The result of a window that has a real cell, moved off nodata if it would be stored as that.
PK_SHARED double pk_off_nodata(const pk_nodata_move *move, double result) {
  if (!move->applies || !(result >= move->below && result <= move->above)) return result;
  const double stored = move->format.digits ? pk_round_to_format(result, move->format) : result;
  return stored == move->nodata ? move->replacement : stored;
}

PK_SHARED bool pk_is_clamped(double result, double low, double high) {
  return result < low || result > high;
}

PK_SHARED double pk_clamped(double result, double low, double high) {
  const double raised = result < low ? low : result;
  return raised > high ? high : raised;
}

// An average of integers whose sum is small enough that no rounding can reach a half.
PK_SHARED double pk_rounded_average(double average, poolkit_integer_average rule) {
  // Adding and removing this rounds to the nearest integer, halves to even.
  const double shifter = 0x1.8p52;
  const double value = average != average ? 0 : average;  // an empty window's 0 / 0
  const double magnitude = fabs(value) + (rule == POOLKIT_INTEGER_HALF_AWAY ? 0.5 : 0);
  const double nearest = magnitude + shifter - shifter;
  const double below = nearest > magnitude ? nearest - 1 : nearest;
  return copysign(rule == POOLKIT_INTEGER_HALF_EVEN ? nearest : below, value);
}

// An average of any integers.
PK_SHARED pk_int128 pk_rounded_quotient(pk_int128 sum, pk_int128 divisor,
                                        poolkit_integer_average rule) {
  if (divisor == 0) return 0;
  const pk_int128 magnitude = sum < 0 ? -sum : sum, by = divisor < 0 ? -divisor : divisor;
  pk_int128 quotient = magnitude / by;
  const pk_int128 over_half = 2 * (magnitude % by) - by;
  if (rule == POOLKIT_INTEGER_HALF_AWAY) quotient += over_half >= 0;
  if (rule == POOLKIT_INTEGER_HALF_EVEN)
    quotient += over_half > 0 || (over_half == 0 && quotient % 2);
  return (sum < 0) != (divisor < 0) ? -quotient : quotient;
}
