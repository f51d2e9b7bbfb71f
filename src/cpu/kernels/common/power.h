// Powers of vectors, for Lp norms.
#pragma once

#include "cpu/kernels/common/element.h"

// The reals that powers and quotients are computed in.
#ifdef PK_ELEMENT_float64
typedef double rlane;
typedef int64_t rwhole;
typedef f64v rvec;
typedef i64v rmask;
typedef uvec rbits;
enum { FRACTION_BITS = 52, EXPONENT_BIAS = 1023 };
#else
typedef float rlane;
typedef int32_t rwhole;
typedef f32v rvec;
typedef i32v rmask;
typedef u32v rbits;
enum { FRACTION_BITS = 23, EXPONENT_BIAS = 127 };
#endif
enum { REALS = VECTOR_BYTES / sizeof(rlane) };

INLINE rvec rselect(rmask mask, rvec yes, rvec no) {
  return (rvec)blend((i32v)mask, (i32v)yes, (i32v)no);
}
INLINE rvec rsplat(double value) { return (rlane)value - (rvec){0}; }

// 2^exponent in float32. The exponents of float64 go eight times as far.
INLINE rlane range_limit(int exponent) {
  return (rlane)ldexp(1, sizeof(rlane) == 4 ? exponent : 8 * exponent);
}

INLINE rvec square_root(rvec values) {
  if (sizeof(rlane) == 4) return (rvec)sqrt_f32((f32v)values);
  rlane cells[REALS];
  memcpy(cells, &values, sizeof cells);
  VECTORISED
  for (int i = 0; i < REALS; i++) cells[i] = (rlane)sqrt(cells[i]);
  memcpy(&values, cells, sizeof cells);
  return values;
}

// An order in two parts. The first is short enough that its product with an exponent is exact.
typedef struct {
  rlane high, low;
} split_order;

static inline split_order split_order_of(double order) {
  const rlane high = (rlane)(rint(order * 0x1p10) * 0x1p-10);
  return (split_order){high, (rlane)(order - high)};
}

// Takes the terms in pairs, which halves the chain of products.
INLINE rvec series(rvec x, const double *coefficients, int terms) {
  rvec total = rsplat(coefficients[terms - 1]);
  if (terms % 2 == 0) total = total * x + (rlane)coefficients[terms - 2];
  UNROLLED
  for (int i = (terms - 1) / 2 * 2 - 2; i >= 0; i -= 2)
    total = total * (x * x) + (x * (rlane)coefficients[i + 1] + (rlane)coefficients[i]);
  return total;
}

// base^order, for a normal, positive base and 0 < order <= PK_MOST_VECTOR_ORDER. The relative error
// is below 2e-7 * (1 + order), or if `is_precise`, which needs float64, 1e-15 * (1 + order).
// Results above the normal range are infinite, and none may be below it.
INLINE rvec vector_power(bool is_precise, rvec base, split_order order) {
  // 2 / ((2n + 1) ln 2) and (ln 2)^n / n!, the series of 2 atanh(s) / ln 2 and of 2^f.
  static const double LOGARITHM[] = {2.8853900817779268,  0.9617966939259757,  0.5770780163555853,
                                     0.41219858311113244, 0.3205988979753252,  0.2623081892525388,
                                     0.2219530832136867,  0.19235933878519512, 0.16972882833987804,
                                     0.15186263588304877};
  static const double POWER[] = {1.0,
                                 0.6931471805599453,
                                 0.2402265069591007,
                                 0.055504108664821576,
                                 0.009618129107628477,
                                 0.0013333558146428441,
                                 0.00015403530393381606,
                                 1.5252733804059838e-05,
                                 1.3215486790144305e-06,
                                 1.0178086009239696e-07,
                                 7.054911620801121e-09,
                                 4.44553827187081e-10,
                                 2.5678435993488196e-11};
  // base = mantissa * 2^exponent, with the mantissa within a factor of sqrt(2) of 1.
  const rbits one = (rbits)rsplat(1),
              biased = ((rbits)base + (one - (rbits)rsplat(0.70710678118654752))) >> FRACTION_BITS;
  const rvec mantissa = (rvec)((rbits)base + one - (biased << FRACTION_BITS));
  // Adding this rounds to an integer, and leaves it in the low bits.
  const rvec shifter = rsplat(ldexp(1.5, FRACTION_BITS));
  const rvec exponent = (rvec)((rbits)shifter + biased) - (shifter + (rlane)EXPONENT_BIAS);
  const rvec s = (mantissa - 1) / (mantissa + 1);
  const rvec logarithm = s * series(s * s, LOGARITHM, is_precise ? 10 : 5);
  const rvec large = exponent * order.high,
             small = exponent * order.low + logarithm * (order.high + order.low);
  const rvec shifted = large + small + shifter, rounded = shifted - shifter;
  const rvec power = series(large - rounded + small, POWER, is_precise ? 13 : 8);
  return rselect((rmask)(rounded > (rlane)EXPONENT_BIAS), rsplat(INFINITY),
                 (rvec)((rbits)power + ((rbits)shifted << FRACTION_BITS)));
}

// Raises vectors by products, to a whole order from 1 to PK_MOST_VECTOR_ORDER.
INLINE void raise_to_whole_power(int order, vec *values, int vectors) {
  if (__builtin_expect(order == 3, 1)) {
    UNROLLED
    for (int v = 0; v < vectors; v++) values[v] *= values[v] * values[v];
    return;
  }
  vec bases[GROUP];
  UNROLLED
  for (int v = 0; v < vectors; v++) {
    bases[v] = values[v];
    keep_in_register(&bases[v]);  // else the cubes pay for these copies too
  }
  for (int bit = 1 << (31 - __builtin_clz((unsigned)order)) >> 1; bit; bit >>= 1) {
    UNROLLED
    for (int v = 0; v < vectors; v++) values[v] *= values[v];
    if (!(order & bit)) continue;
    UNROLLED
    for (int v = 0; v < vectors; v++) values[v] *= bases[v];
  }
}

// Powers of magnitudes, within the range of the lanes.
typedef struct {
  int whole;  // the order, or 0 if it is not whole
  split_order order;
  vec least;  // smaller magnitudes give powers below range_limit(-110)
} power_rule;

static inline power_rule power_rule_of(double order) {
  return (power_rule){order == trunc(order) ? (int)order : 0, split_order_of(order),
                      splat((lane)range_limit((int)ceil(-110 / fmax(order, 1))))};
}

// Tiny cells count as `least`, which keeps their powers normal, tells them from zeros, and keeps
// them from cancelling. Cells that were widened are never so small, and have whole orders. Under
// `signs`, a negative cell gives a negative power if the order is odd, and NaN if it is not whole.
INLINE void raise_to_power(const power_rule *rule, bool signs, bool are_widened, vec *cells,
                           int vectors) {
  if (!are_widened && __builtin_expect(rule->whole == 2, 1)) {
    UNROLLED
    for (int v = 0; v < vectors; v++) {
      const vec magnitude = keep(~sign_bit(), cells[v]), base = vmax(rule->least, magnitude);
      cells[v] = keep((ivec)(magnitude != 0), base * base);
    }
    return;
  }
  if (rule->whole || are_widened) {
    const ivec kept = signs ? isplat(-1) : ~sign_bit();
    UNROLLED
    for (int v = 0; v < vectors; v++) {
      const ivec is_tiny =
          (ivec)(keep(~sign_bit(), cells[v]) < rule->least) & (ivec)(cells[v] != 0);
      cells[v] = keep(kept, are_widened ? cells[v] : vselect(is_tiny, rule->least, cells[v]));
    }
    raise_to_whole_power(rule->whole, cells, vectors);
    return;
  }
  UNROLLED
  for (int v = 0; v < vectors; v++) {
    const rvec base = (rvec)vmax(rule->least, keep(~sign_bit(), cells[v]));
    const ivec is_nan =
        unordered(cells[v], cells[v]) | (signs ? (ivec)((rvec)cells[v] < 0) : isplat(0));
    cells[v] =
        (vec)(((ivec)vector_power(!IS_SINGLE, base, rule->order) & (ivec)(cells[v] != 0)) | is_nan);
  }
}
