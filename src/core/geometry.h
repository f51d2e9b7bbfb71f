// Where the windows of one axis lie. Every back end takes its geometry from here.
#pragma once

#include "poolkit.h"

// Marks what GPU kernels share with the host. What they seldom run stays out of line.
#ifdef __CUDACC__
#define PK_SHARED static inline __host__ __device__
#define PK_SHARED_SELDOM [[maybe_unused]] static __noinline__ __host__ __device__
#else
#define PK_SHARED static inline
#define PK_SHARED_SELDOM static inline
#endif

__extension__ typedef __int128 pk_int128;

// An axis with every default and sizing rule settled. All positions that it implies fit int64.
typedef struct {
  int64_t input, output;
  int64_t window, stride, dilation, pad_before, pad_after;
  bool adaptive;  // bins of varying size; `window` is then the largest
  // Windows o and o + reader_step share taps. `inverse` undoes the stride modulo that step.
  int64_t reader_step, inverse;
} pk_axis;

// `count` evenly spaced positions from `first`.
typedef struct {
  int64_t first, count;
} pk_span;

PK_SHARED int64_t pk_min(int64_t a, int64_t b) { return a < b ? a : b; }
PK_SHARED int64_t pk_max(int64_t a, int64_t b) { return a > b ? a : b; }

// For b > 0. Most calls have b = 1, and a branch is far cheaper than a division.
PK_SHARED int64_t pk_floor_div(int64_t a, int64_t b) { return b == 1 ? a : a / b - (a % b < 0); }
PK_SHARED int64_t pk_ceil_div(int64_t a, int64_t b) { return b == 1 ? a : a / b + (a % b > 0); }
PK_SHARED int64_t pk_round_up(int64_t a, int64_t b) { return pk_ceil_div(a, b) * b; }

PK_SHARED_SELDOM int64_t pk_wide_scale(int64_t a, int64_t b, int64_t add, int64_t c) {
  return (int64_t)(((pk_int128)a * b + add) / c);
}

PK_SHARED_SELDOM int64_t pk_product_modulo(int64_t a, int64_t b, int64_t modulus) {
  return (int64_t)((pk_int128)a * b % modulus);
}

// (a * b + add) / c for non-negative values, without overflow.
PK_SHARED int64_t pk_scale(int64_t a, int64_t b, int64_t add, int64_t c) {
  if ((a | b | add) <= INT32_MAX) return (a * b + add) / c;
  return pk_wide_scale(a, b, add, c);
}

PK_SHARED int64_t pk_extent(const pk_axis *axis) { return (axis->window - 1) * axis->dilation + 1; }

// One past the last cell that may be read: negative padding crops.
PK_SHARED int64_t pk_axis_end(const pk_axis *axis) {
  return axis->input + pk_min(axis->pad_after, 0);
}

PK_SHARED int64_t pk_window_start(const pk_axis *axis, int64_t output) {
  return output * axis->stride - axis->pad_before;
}

// How many taps of a window lie before `position`.
PK_SHARED int64_t pk_taps_before(const pk_axis *axis, int64_t output, int64_t position) {
  const int64_t taps = pk_ceil_div(position - pk_window_start(axis, output), axis->dilation);
  return pk_max(0, pk_min(taps, axis->window));
}

// The real cells of a window, `dilation` apart.
PK_SHARED pk_span pk_window_span(const pk_axis *axis, int64_t output) {
  pk_span span;
  if (axis->adaptive) {
    span.first = pk_scale(output, axis->input, 0, axis->output);
    span.count = pk_scale(output + 1, axis->input, axis->output - 1, axis->output) - span.first;
    return span;
  }
  const int64_t skipped = pk_taps_before(axis, output, 0);
  span.count = pk_max(0, pk_taps_before(axis, output, pk_axis_end(axis)) - skipped);
  span.first = span.count ? pk_window_start(axis, output) + skipped * axis->dilation : 0;
  return span;
}

// The windows that hold a cell, `reader_step` apart.
PK_SHARED pk_span pk_reader_span(const pk_axis *axis, int64_t cell) {
  pk_span span = {0, 0};
  if (axis->adaptive) {
    span.first = pk_scale(cell, axis->output, 0, axis->input);
    span.count = pk_scale(cell + 1, axis->output, axis->input - 1, axis->input) - span.first;
    return span;
  }
  const int64_t position = cell + axis->pad_before;
  if (position < 0 || cell >= pk_axis_end(axis)) return span;
  int64_t first = pk_max(0, pk_ceil_div(position - pk_extent(axis) + 1, axis->stride));
  const int64_t last = pk_min(axis->output - 1, pk_floor_div(position, axis->stride));
  if (axis->dilation > 1) {
    // Solves output * stride = position (mod dilation).
    const int64_t step = axis->reader_step, common = axis->dilation / step;
    if (position % common != 0) return span;
    const int64_t residue = pk_product_modulo(position / common, axis->inverse, step);
    first += ((residue - first) % step + step) % step;
  }
  if (first > last) return span;
  span.first = first;
  span.count = pk_floor_div(last - first, axis->reader_step) + 1;
  return span;
}

// The taps of a window that lie in the input or its padding.
PK_SHARED int64_t pk_padded_taps(const pk_axis *axis, int64_t output) {
  if (axis->adaptive) return pk_window_span(axis, output).count;
  return pk_taps_before(axis, output, axis->input + axis->pad_after);
}

// Upper bounds on the counts of the two kinds of span.
PK_SHARED int64_t pk_most_taps(const pk_axis *axis) {
  return pk_max(1, pk_min(axis->window, pk_ceil_div(axis->input, axis->dilation)));
}

PK_SHARED int64_t pk_most_readers(const pk_axis *axis) {
  const int64_t readers =
      axis->adaptive ? pk_ceil_div(axis->output, axis->input) + 1
                     : pk_ceil_div(pk_ceil_div(pk_extent(axis), axis->stride), axis->reader_step);
  return pk_max(1, pk_min(readers, pk_ceil_div(axis->output, axis->reader_step)));
}

// The taps that the divisor rule counts along one axis; the axes' counts multiply.
PK_SHARED int64_t pk_counted_taps(const poolkit_pooling *rules, const pk_axis *axis,
                                  int64_t output) {
  if (rules->divisor == POOLKIT_DIVISOR_FIXED) return 1;
  if (axis->adaptive) return pk_window_span(axis, output).count;
  if (rules->divisor == POOLKIT_DIVISOR_WINDOW) return axis->window;
  const bool padded = rules->divisor == POOLKIT_DIVISOR_PADDED;
  const int64_t taps = padded ? pk_padded_taps(axis, output) : pk_window_span(axis, output).count;
  if (taps > 0 || rules->empty == POOLKIT_EMPTY_NATURAL) return taps;
  if (rules->empty != POOLKIT_EMPTY_SIGNED) return 1;
  const int64_t start = pk_window_start(axis, output);
  const int64_t end = axis->input + (padded ? axis->pad_after : pk_min(axis->pad_after, 0));
  return start == end || start + pk_extent(axis) == 0 ? 0 : -1;
}

// What `times_window` multiplies by along one axis.
PK_SHARED double pk_axis_multiplier(const poolkit_pooling *rules, const pk_axis *axis,
                                    int64_t output) {
  if (!rules->times_window) return 1;
  return (double)(axis->adaptive ? pk_window_span(axis, output).count : axis->window);
}

// One axis's factor of what a window's sum is divided by. `fixed_divisor` is a further factor.
PK_SHARED double pk_axis_divisor(const poolkit_pooling *rules, const pk_axis *axis,
                                 int64_t output) {
  const double taps = (double)pk_counted_taps(rules, axis, output);
  return rules->times_window ? taps / pk_axis_multiplier(rules, axis, output) : taps;
}

PK_SHARED bool pk_axis_is_identity(const pk_axis *axis) {
  return !axis->adaptive && axis->window == 1 && axis->stride == 1 && axis->pad_before == 0 &&
         axis->pad_after >= 0 && axis->output == axis->input;
}
