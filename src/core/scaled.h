// Numbers with a wider exponent than a double's, for the sums and powers that would otherwise
// overflow or underflow on the way to an ordinary result.
#pragma once

#include <math.h>

#include "core/geometry.h"

// value * 2^(PK_BAND_BITS * band). Ordinary numbers are in band 0, and so are zeros, infinities
// and NaN. Values of one band can be added as doubles, with room to spare for any window.
typedef struct {
  double value, band;
} pk_scaled;

enum { PK_BAND_BITS = 896 };

// Whether a magnitude that is not 0 lies in band 0.
PK_SHARED bool pk_is_ordinary(double value) {
  return fabs(value) >= 0x1p-448 && fabs(value) <= 0x1p448;
}

// A number that scaling does not change.
PK_SHARED bool pk_is_scale_free(double value) { return value == 0 || !(fabs(value) < INFINITY); }

PK_SHARED double pk_times_power_of_two(double value, double exponent) {
  return ldexp(value, (int)fmax(-4096.0, fmin(exponent, 4096.0)));
}

PK_SHARED double pk_unscaled(pk_scaled number) {
  return number.band == 0 ? number.value
                          : pk_times_power_of_two(number.value, PK_BAND_BITS * number.band);
}

// value * 2^exponent, for a whole exponent.
PK_SHARED pk_scaled pk_scaled_of(double value, double exponent) {
  pk_scaled number = {value, 0};
  if (pk_is_scale_free(value) || (exponent == 0 && pk_is_ordinary(value))) return number;
  int own;
  const double fraction = frexp(value, &own), whole = exponent + own;
  number.band = rint(whole / PK_BAND_BITS);
  // Past 2^53 the remainder is only rounding error.
  const double rest = fabs(whole) < 0x1p53 ? whole - PK_BAND_BITS * number.band : 0;
  number.value = ldexp(fraction, (int)rest);
  return number;
}

PK_SHARED pk_scaled pk_scaled_sum(pk_scaled a, pk_scaled b) {
  if (a.band == b.band) return (pk_scaled){a.value + b.value, a.band};
  if (a.value == 0 || b.value == 0) return a.value == 0 ? b : a;
  const pk_scaled high = a.band > b.band ? a : b, low = a.band > b.band ? b : a;
  return (pk_scaled){high.value + pk_unscaled((pk_scaled){low.value, low.band - high.band}),
                     high.band};
}

// |base|^order, with the sign of `plain`, which is what pow gave.
PK_SHARED_SELDOM pk_scaled pk_extreme_power(double base, double order, double plain) {
  if (order == 1) return pk_scaled_of(plain, 0);
  int exponent;
  const double fraction = 2 * frexp(fabs(base), &exponent);
  // The power's logarithm in two parts, so that the large one keeps its fraction.
  const double limited = fmax(-0x1p1000, fmin(order, 0x1p1000));
  const double large = limited * (exponent - 1), small = limited * log2(fraction);
  const double error = fabs(large) < 0x1p52 ? fma(limited, exponent - 1.0, -large) : 0;
  const double value = exp2((large - rint(large)) + (small - rint(small)) + error);
  return pk_scaled_of(copysign(value, plain), rint(large) + rint(small));
}

// base^order, given what arithmetic in doubles made of it.
PK_SHARED pk_scaled pk_scaled_power(double base, double order, double plain) {
  if (pk_is_ordinary(plain) || plain != plain || pk_is_scale_free(base))
    return (pk_scaled){plain, 0};
  return pk_extreme_power(base, order, plain);
}

// The root of a number outside band 0.
PK_SHARED_SELDOM double pk_extreme_root(pk_scaled power, double order) {
  if (order == 1) return pk_unscaled(power);
  if (pk_is_scale_free(power.value)) return pow(power.value, 1 / order);
  int own;
  const double fraction = frexp(fabs(power.value), &own);
  const double limited = fmax(-0x1p1000, fmin(order, 0x1p1000));
  const double exponent = PK_BAND_BITS * power.band + own, whole = rint(exponent / limited);
  const double rest = (fma(-whole, limited, exponent) + log2(fraction)) / limited;
  return pk_times_power_of_two(exp2(rest), whole) * pow(copysign(1.0, power.value), 1 / order);
}
