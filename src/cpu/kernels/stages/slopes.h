// The stages around the sum in the gradient of an Lp norm.
#pragma once

#include "cpu/kernels/common/power.h"
#include "cpu/kernels/common/tail.h"

// The slope of a cell is its sign times its magnitude to the order less 1. False if a result left
// the safe range.
INLINE bool apply_slopes(bool divides, const poolkit_pooling *rules, pk_cell_run run) {
  const power_rule rule = power_rule_of(rules->lp_order - 1);
  const bool signs = rules->lp_signed, is_flat = rules->lp_order == 1,
             is_steep = rules->lp_order < 2;
  const lane *from = run.from;
  lane *to = run.to;
  ivec alarm = isplat(0);
  for (int64_t at = 0; at < run.count; at += LANES) {
    const int64_t left = run.count - at;
    const vec cells = load_tail(NULL, from + at, left), weights = load_tail(NULL, to + at, left);
    const ivec is_zero = (ivec)(cells == 0);
    vec slope = is_flat ? (signs ? splat(1) : keep(~is_zero, splat(1))) : cells;
    if (!is_flat) raise_to_power(&rule, signs, false, &slope, 1);
    if (!signs) slope = flipped(slope, (ivec)cells & sign_bit());
    // A norm of 0 has no gradient.
    const vec result = divides ? keep(~is_zero, weights / slope) : weights * slope;
    const vec magnitude = keep(~sign_bit(), result);
    alarm |= (ivec)(magnitude > range_limit(90)) |
             (ivec)(keep(~sign_bit(), slope) > range_limit(120)) |
             (ivec)(keep(~sign_bit(), cells) == INFINITY);
    // A cell in no window has no gradient, whatever it holds.
    if (!divides || is_flat) alarm |= unordered(cells, slope);
    // Below an order of 2, even the slope of a tiny cell counts.
    if (is_steep) alarm |= (ivec)(keep(~sign_bit(), cells) < rule.least) & ~is_zero;
    if (divides) alarm |= (ivec)(magnitude < range_limit(-90)) & (ivec)(weights != 0) & ~is_zero;
    if (divides) alarm |= (ivec)(keep(~sign_bit(), slope) < range_limit(-70)) & ~is_zero;
    store_tail(NULL, to + at, result, left);
  }
  return !any(alarm);
}

static bool divide_by_slopes(const poolkit_pooling *rules, pk_cell_run cells) {
  return apply_slopes(true, rules, cells);
}

static bool multiply_by_slopes(const poolkit_pooling *rules, pk_cell_run cells) {
  return apply_slopes(false, rules, cells);
}
