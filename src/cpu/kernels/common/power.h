// Powers of float32 vectors, for Lp norms.
#pragma once

#include "cpu/kernels/common/element.h"

// An order in two parts. The first is short enough that its product with an exponent is exact.
typedef struct {
  float high, low;
} split_order;

static inline split_order split_order_of(double order) {
  const float high = (float)(rint(order * 0x1p10) * 0x1p-10);
  return (split_order){high, (float)(order - high)};
}

// base^order, for a normal, positive base and 0 < order <= PK_MOST_VECTOR_ORDER. The relative error
// is below 2e-7 * (1 + order). Results past 2^127 are infinite, and must not be below 2^-126.
INLINE f32v vector_power(f32v base, split_order order) {
  // base = mantissa * 2^exponent, with the mantissa within a factor of sqrt(2) of 1.
  const i32v whole = (i32v)((u32v)base - 0x3f3504f3) >> 23;
  const f32v mantissa = (f32v)((u32v)base - ((u32v)whole << 23));
  const f32v exponent = __builtin_convertvector(whole, f32v);
  // The series of 2 atanh(s) / ln 2.
  const f32v s = (mantissa - 1) / (mantissa + 1), s2 = s * s;
  const f32v logarithm =
      s * (2.88539008F +
           s2 * (0.961796694F + s2 * (0.577078016F + s2 * (0.412198583F + s2 * 0.320598898F))));
  const f32v large = exponent * order.high,
             small = exponent * order.low + logarithm * (order.high + order.low);
  // Adding this rounds to an integer, and leaves it in the low bits.
  const f32v shifted = large + small + 0x1.8p23F, rounded = shifted - 0x1.8p23F;
  // The series of 2^f.
  const f32v f = large - rounded + small, f2 = f * f;
  const f32v power = 1 + f * 0.693147181F +
                     f2 * (0.240226507F + f * 0.0555041087F +
                           f2 * (0.00961812911F + f * 0.00133335581F +
                                 f2 * (0.000154035304F + f * 0.0000152527338F)));
  return (f32v)blend(rounded > 127, (i32v)((f32v){0} + INFINITY),
                     (i32v)((u32v)power + ((u32v)shifted << 23)));
}

// Raises vectors by products, to a whole order from 1 to PK_MOST_VECTOR_ORDER.
INLINE void raise_to_whole_power(int order, vec *values, int vectors) {
  vec bases[GROUP];
  UNROLLED
  for (int v = 0; v < vectors; v++) bases[v] = values[v];
  if (__builtin_expect(order == 3, 1)) {
    UNROLLED
    for (int v = 0; v < vectors; v++) values[v] *= bases[v] * bases[v];
    return;
  }
  for (int bit = 1 << (31 - __builtin_clz((unsigned)order)) >> 1; bit; bit >>= 1) {
    UNROLLED
    for (int v = 0; v < vectors; v++) values[v] *= values[v];
    if (!(order & bit)) continue;
    UNROLLED
    for (int v = 0; v < vectors; v++) values[v] *= bases[v];
  }
}

// Powers of magnitudes, and the roots of their sums, in float32's range.
typedef struct {
  int whole;  // the order, or 0 if it is not whole
  split_order order;
  vec least;  // smaller magnitudes give powers below 2^-110
} power_rule;

static inline power_rule power_rule_of(double order) {
  return (power_rule){order == trunc(order) ? (int)order : 0, split_order_of(order),
                      splat((lane)ldexp(1, (int)ceil(-110 / fmax(order, 1))))};
}

// Tiny magnitudes count as `least`, which keeps their powers normal and tells them from zeros; in
// float64 lanes no power is so small. Under `signs`, a negative cell gives a negative power if the
// order is odd, and NaN if it is not whole.
INLINE void raise_to_power(const power_rule *rule, bool signs, vec *cells, int vectors) {
  if (IS_SINGLE && __builtin_expect(rule->whole == 2, 1)) {
    UNROLLED
    for (int v = 0; v < vectors; v++) {
      const vec magnitude = keep(~sign_bit(), cells[v]), base = vmax(rule->least, magnitude);
      cells[v] = keep((ivec)(magnitude != 0), base * base);
    }
    return;
  }
  if (rule->whole || !IS_SINGLE) {
    const ivec kept_sign = signs ? sign_bit() : isplat(0);
    UNROLLED
    for (int v = 0; v < vectors; v++) {
      const vec base =
          IS_SINGLE ? keep((ivec)(cells[v] != 0), vmax(rule->least, keep(~sign_bit(), cells[v])))
                    : keep(~sign_bit(), cells[v]);
      cells[v] = flipped(base, (ivec)cells[v] & kept_sign);
    }
    raise_to_whole_power(rule->whole, cells, vectors);
    return;
  }
  UNROLLED
  for (int v = 0; v < vectors; v++) {
    const vec magnitude = keep(~sign_bit(), cells[v]);
    const ivec is_nan =
        unordered(cells[v], cells[v]) | (signs ? (ivec)((f32v)cells[v] < 0) : isplat(0));
    cells[v] = (vec)(((ivec)vector_power((f32v)vmax(rule->least, magnitude), rule->order) &
                      (ivec)(cells[v] != 0)) |
                     is_nan);
  }
}
