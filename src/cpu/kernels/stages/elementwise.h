// The stages that work on each cell alone, in place: clamps, and the slopes of an Lp norm.
#pragma once

#include "cpu/kernels/common/power.h"
#include "cpu/kernels/common/tail.h"

#define CLAMP(type)                                                                  \
  for (int64_t i = 0; i < count; i++) {                                              \
    const type cell = ((type *)to)[i], raised = cell < (type)low ? (type)low : cell; \
    ((type *)to)[i] = raised > (type)high ? (type)high : raised;                     \
  }                                                                                  \
  break

static inline bool clamp_cells(const poolkit_pooling *rules, poolkit_dtype type, void *to,
                               const void *from, int64_t count) {
  (void)from;
  const double low = rules->clamp_min, high = rules->clamp_max;
  switch (type) {
    case POOLKIT_FLOAT32: CLAMP(float);
    case POOLKIT_FLOAT64: CLAMP(double);
    case POOLKIT_INT8: CLAMP(int8_t);
    case POOLKIT_INT16: CLAMP(int16_t);
    case POOLKIT_UINT16: CLAMP(uint16_t);
    case POOLKIT_INT32: CLAMP(int32_t);
    case POOLKIT_UINT32: CLAMP(uint32_t);
    default: CLAMP(uint8_t);
  }
  return true;
}

// The slope of a cell is its sign times its magnitude to the order less 1. False if a result left
// the range in which float32 is safe.
INLINE bool apply_slopes(bool divides, const poolkit_pooling *rules, lane *to, const lane *from,
                         int64_t count) {
  const power_rule rule = power_rule_of(rules->lp_order - 1);
  const bool signs = rules->lp_signed, is_flat = rules->lp_order == 1,
             is_steep = rules->lp_order < 2;
  ivec alarm = isplat(0);
  for (int64_t at = 0; at < count; at += LANES) {
    const int64_t left = count - at;
    const vec cells = load_tail(NULL, from + at, left), weights = load_tail(NULL, to + at, left);
    const ivec is_zero = (ivec)(cells == 0);
    vec slope = is_flat ? (signs ? splat(1) : keep(~is_zero, splat(1))) : cells;
    if (!is_flat) raise_to_power(&rule, signs, &slope, 1);
    if (!signs) slope = flipped(slope, (ivec)cells & sign_bit());
    // A norm of 0 has no gradient.
    const vec result = divides ? keep(~is_zero, weights / slope) : weights * slope;
    const vec magnitude = keep(~sign_bit(), result);
    alarm |= (ivec)(magnitude > 0x1p90F) | (ivec)(keep(~sign_bit(), slope) > 0x1p120F) |
             (ivec)(keep(~sign_bit(), cells) == INFINITY);
    // A cell in no window has no gradient, whatever it holds.
    if (!divides || is_flat) alarm |= unordered(cells, slope);
    // Below an order of 2, even the slope of a tiny cell counts.
    if (is_steep) alarm |= (ivec)(keep(~sign_bit(), cells) < rule.least) & ~is_zero;
    if (divides) alarm |= (ivec)(magnitude < 0x1p-90F) & (ivec)(weights != 0) & ~is_zero;
    if (divides) alarm |= (ivec)(keep(~sign_bit(), slope) < 0x1p-70F) & ~is_zero;
    store_tail(NULL, to + at, result, left);
  }
  return !any(alarm);
}

static inline bool divide_by_slopes(const poolkit_pooling *rules, poolkit_dtype type, void *to,
                                    const void *from, int64_t count) {
  (void)type;
  return apply_slopes(true, rules, to, from, count);
}

static inline bool multiply_by_slopes(const poolkit_pooling *rules, poolkit_dtype type, void *to,
                                      const void *from, int64_t count) {
  (void)type;
  return apply_slopes(false, rules, to, from, count);
}
