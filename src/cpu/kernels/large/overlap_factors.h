// How large_overlap builds a window along a line. It is a few copies of a shorter window, and
// so on down, so the work grows only with its logarithm. A max lets the copies overlap; a sum may
// take one more tap from the line itself.
#pragma once

#include "cpu/kernels/common/element.h"

enum {
  OVERLAP_MOST_UNROLLED = 7,
  OVERLAP_MOST_ADJACENT = 2 * BLOCK_LANES + 1,
  OVERLAP_MOST_TAPS = 16,
  OVERLAP_MOST_PASSES = 8,
  OVERLAP_MOST_STEPS = 8,
  OVERLAP_MOST_ACROSS = 10  // additions in a row
};

// The window of pass i is `copies[i]` of that of the pass before, which for the first is 1.
typedef struct {
  int count, chain;
  int64_t cost;
  uint8_t windows[OVERLAP_MOST_PASSES], copies[OVERLAP_MOST_PASSES];
  bool doubles;  // the first pass does
} overlap_factors;

static bool overlap_is_adjacent(int64_t tap_pitch, int64_t taps) {
  return IS_SINGLE && tap_pitch == 1 && taps >= BLOCK_LANES && taps <= OVERLAP_MOST_ADJACENT;
}

// How many joins double a window up from one tap. An odd sum takes its last tap in a further one.
static int overlap_steps(int64_t window, bool is_sum) {
  if (window == 1) return 0;
  return 1 + overlap_steps(is_sum && window % 2 ? window - 1 : pk_ceil_div(window, 2), is_sum);
}

// Whether a first pass is made by doubling, in registers.
static bool overlap_doubles(int64_t tap_pitch, int64_t taps) {
  return IS_SINGLE && IS_RICH && taps > OVERLAP_MOST_UNROLLED &&
         !overlap_is_adjacent(tap_pitch, taps) && taps / 2 * tap_pitch <= LANES;
}

// In quarters of a load. A tap that straddles vectors often straddles cache lines too.
static int64_t overlap_pass_cost(int64_t tap_pitch, int64_t taps) {
  const int64_t each = overlap_is_adjacent(tap_pitch, taps) ? 2 : tap_pitch % LANES == 0 ? 4 : 6;
  return taps * each + 12;
}

static bool overlap_is_one_pass(int64_t window, int64_t tap_pitch, int64_t stride) {
  return window <= OVERLAP_MOST_UNROLLED || overlap_is_adjacent(tap_pitch, window) ||
         window <= pk_min(OVERLAP_MOST_TAPS, 4 * stride);
}

// The cheapest way to a window. The last pass is done once for `stride` of the others.
static overlap_factors overlap_factorise(int64_t window, bool is_sum, int64_t tap_pitch,
                                         int64_t stride, bool may_double) {
  overlap_factors one = {1,
                         overlap_steps(window, false),
                         overlap_pass_cost(tap_pitch, window),
                         {(uint8_t)window},
                         {(uint8_t)window},
                         false};
  if (may_double && stride == 1 && overlap_doubles(tap_pitch, window)) {
    one.chain = overlap_steps(window, is_sum);
    one.cost = 3 * one.chain + 18;
    one.doubles = true;
    return one;
  }
  if (overlap_is_one_pass(window, tap_pitch, stride)) return one;
  overlap_factors best = {.cost = INT64_MAX};
  for (int64_t copies = 2; copies < OVERLAP_MOST_UNROLLED; copies++) {
    const int64_t extra = is_sum ? window % copies : 0;
    const int64_t copied = is_sum ? window / copies : pk_ceil_div(window, copies);
    if (extra > 1) continue;
    overlap_factors factors = overlap_factorise(copied, is_sum, tap_pitch, 1, may_double);
    if (factors.count == 0) continue;
    factors.cost = factors.cost * stride + overlap_pass_cost(copied * tap_pitch, copies + extra);
    factors.windows[factors.count] = (uint8_t)window;
    factors.copies[factors.count++] = (uint8_t)copies;
    factors.chain += overlap_steps(copies + extra, false);
    if (factors.doubles && is_sum && factors.chain > OVERLAP_MOST_ACROSS) continue;
    if (factors.cost < best.cost) best = factors;
  }
  return best;
}
