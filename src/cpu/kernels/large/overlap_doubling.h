// A first pass of large_overlap that keeps a line in registers. Each step joins the windows so
// far with the same a few lanes earlier, which it takes from this vector and the one before. So a
// lane ends as the total of the window that ends there, and no other cell has a part in it.
#pragma once

#include "cpu/kernels/large/overlap_pass.h"

INLINE void overlap_pass_doubling(fold_op op, bool is_last, const overlap_pass *s) {
  const int steps = overlap_steps(s->count, op == FOLD_SUM);
  ivec picks[OVERLAP_MOST_STEPS] = {{0}};
  uint32_t adds_a_tap = 0;
  int64_t window = s->count;
  UNROLLED
  for (int i = OVERLAP_MOST_STEPS - 1; i >= 0; i--) {
    if (i >= steps) continue;
    const bool is_odd_sum = op == FOLD_SUM && window % 2;
    const int64_t shift = is_odd_sum ? 1 : window / 2;
    picks[i] = lane_numbers() + (ilane)(LANES - shift * s->doubled_pitch);
    adds_a_tap |= (uint32_t)is_odd_sum << i;
    window -= shift;
  }
  const int64_t reach = (s->count - 1) * s->doubled_pitch, run = s->run;
  vec earlier[OVERLAP_MOST_STEPS] = {{0}};
  for (int64_t r = 0; r < s->runs; r++) {
    const lane *ends = s->taps[0] + r * s->source_pitch + reach;
    const int64_t target = r * s->target_pitch;
    const char *ahead = s->ahead + r * s->ahead_pitch;
    const char *target_ahead =
        (const char *)s->to + (target + s->runs * s->target_pitch) * ELEMENT_BYTES;
    const vec divisor = splat(is_last && op == FOLD_SUM ? s->run_divisors[r] * s->divisor : 1);
    for (int64_t first = -pk_round_up(reach, LANES); first < run; first += GROUP * LANES) {
      vec taps[GROUP], totals[GROUP];
      UNROLLED
      for (int v = 0; v < GROUP; v++) totals[v] = taps[v] = load_lanes(ends + first + v * LANES);
      UNROLLED
      for (int i = 0; i < OVERLAP_MOST_STEPS; i++) {
        if (i >= steps) break;
        vec shifted[GROUP];
        UNROLLED
        for (int v = 0; v < GROUP; v++)
          shifted[v] = permute(v ? totals[v - 1] : earlier[i], totals[v], picks[i]);
        earlier[i] = totals[GROUP - 1];
        if (op == FOLD_SUM && adds_a_tap >> i & 1) memcpy(totals, taps, sizeof totals);
        UNROLLED
        for (int v = 0; v < GROUP; v++) totals[v] = untagged_join(op, totals[v], shifted[v]);
      }
      prefetch_far(&ahead, GROUP * LANES);
      if (is_last) prefetch_far(&target_ahead, GROUP * LANES);
      if (is_last && first >= 0 && first + GROUP * LANES <= run) {
        UNROLLED
        for (int v = 0; v < GROUP; v++)
          overlap_store_result(op, s, target, first + v * LANES, totals[v], divisor);
        continue;
      }
      UNROLLED
      for (int v = 0; v < GROUP; v++) {
        const int64_t at = first + v * LANES;
        if ((uint64_t)at >= (uint64_t)run) continue;
        if (!is_last) {
          store_lanes((lane *)s->to + target + at, totals[v]);
        } else if (at + LANES <= run) {
          overlap_store_result(op, s, target, at, totals[v], divisor);
        } else {
          store_part((element *)s->to + target + at, overlap_result(op, s, at, totals[v], divisor),
                     run - at);
        }
      }
    }
  }
}
