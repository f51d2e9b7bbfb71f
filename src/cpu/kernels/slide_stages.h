// How the slides kernel builds a window along a line. It is a few copies of a shorter window, and
// so on down, so the work grows only with its logarithm. A max lets the copies overlap; a sum may
// take one more tap from the line itself.
#pragma once

#include "cpu/kernels/element.h"

enum {
  SLIDE_MOST_UNROLLED = 7,
  SLIDE_MOST_ADJACENT = 2 * BLOCK_LANES + 1,
  SLIDE_MOST_TAPS = 16,
  SLIDE_MOST_STAGES = 8,
  SLIDE_MOST_STEPS = 8,
  SLIDE_MOST_ACROSS = 10  // additions in a row
};

// The window of stage i is `copies[i]` of that of the stage before, which for the first is 1.
typedef struct {
  int count, chain;
  int64_t cost;
  uint8_t windows[SLIDE_MOST_STAGES], copies[SLIDE_MOST_STAGES];
  bool doubles;  // the first stage does
} slide_stages;

static bool slide_is_adjacent(int64_t tap_pitch, int64_t taps) {
  return IS_SINGLE && tap_pitch == 1 && taps >= BLOCK_LANES && taps <= SLIDE_MOST_ADJACENT;
}

// How many joins double a window up from one tap. An odd sum takes its last tap in a further one.
static int slide_steps(int64_t window, bool is_sum) {
  if (window == 1) return 0;
  return 1 + slide_steps(is_sum && window % 2 ? window - 1 : pk_ceil_div(window, 2), is_sum);
}

// Whether a first stage is made by doubling, in registers.
static bool slide_doubles(int64_t tap_pitch, int64_t taps) {
  return IS_SINGLE && IS_RICH && taps > SLIDE_MOST_UNROLLED &&
         !slide_is_adjacent(tap_pitch, taps) && taps / 2 * tap_pitch <= LANES;
}

// In quarters of a load. A tap that straddles vectors often straddles cache lines too.
static int64_t slide_stage_cost(int64_t tap_pitch, int64_t taps) {
  const int64_t each = slide_is_adjacent(tap_pitch, taps) ? 2 : tap_pitch % LANES == 0 ? 4 : 6;
  return taps * each + 12;
}

static bool slide_is_one_stage(int64_t window, int64_t tap_pitch, int64_t stride) {
  return window <= SLIDE_MOST_UNROLLED || slide_is_adjacent(tap_pitch, window) ||
         window <= pk_min(SLIDE_MOST_TAPS, 4 * stride);
}

// The cheapest way to a window. The last stage is done once for `stride` of the others.
static slide_stages slide_factorise(int64_t window, bool is_sum, int64_t tap_pitch, int64_t stride,
                                    bool may_double) {
  slide_stages one = {1,
                      slide_steps(window, false),
                      slide_stage_cost(tap_pitch, window),
                      {(uint8_t)window},
                      {(uint8_t)window},
                      false};
  if (may_double && stride == 1 && slide_doubles(tap_pitch, window)) {
    one.chain = slide_steps(window, is_sum);
    one.cost = 3 * one.chain + 18;
    one.doubles = true;
    return one;
  }
  if (slide_is_one_stage(window, tap_pitch, stride)) return one;
  slide_stages best = {.cost = INT64_MAX};
  for (int64_t copies = 2; copies < SLIDE_MOST_UNROLLED; copies++) {
    const int64_t extra = is_sum ? window % copies : 0;
    const int64_t copied = is_sum ? window / copies : pk_ceil_div(window, copies);
    if (extra > 1) continue;
    slide_stages stages = slide_factorise(copied, is_sum, tap_pitch, 1, may_double);
    if (stages.count == 0) continue;
    stages.cost = stages.cost * stride + slide_stage_cost(copied * tap_pitch, copies + extra);
    stages.windows[stages.count] = (uint8_t)window;
    stages.copies[stages.count++] = (uint8_t)copies;
    stages.chain += slide_steps(copies + extra, false);
    if (stages.doubles && is_sum && stages.chain > SLIDE_MOST_ACROSS) continue;
    if (stages.cost < best.cost) best = stages;
  }
  return best;
}
