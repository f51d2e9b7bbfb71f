// One stage of the slides kernel's way along lines, and how the last stage stores its results.
#pragma once

#include "cpu/kernels/slide_stages.h"
#include "cpu/kernels/untagged.h"

// Joins taps along `runs` runs. The last stage gives elements, and the others lanes.
typedef struct {
  int64_t count;
  const lane *taps[SLIDE_MOST_TAPS];
  bool is_adjacent;
  int64_t doubled_pitch;  // if not 0, the distance between the taps, which are then not listed
  int64_t shared_taps;    // if not 0, the first tap stands for this many, each a vector further on
  void *to;
  int64_t runs, run, source_pitch, target_pitch;
  // A cell's divisor is that of its run, times that of its place in the run or else of the sweep.
  const lane *run_divisors, *cell_divisors;
  lane divisor;
  ivec flip;
  const char *ahead;  // fetched meanwhile, with this many bytes from run to run
  int64_t ahead_pitch;
} slide_sweep;

INLINE vec slide_result(fold_op op, const slide_sweep *s, int64_t at, vec value, vec divisor) {
  if (op == FOLD_SUM && s->cell_divisors) divisor *= load_lanes(s->cell_divisors + at);
  return op == FOLD_SUM ? value / divisor : flipped(value, s->flip);
}

INLINE void slide_emit(fold_op op, const slide_sweep *s, int64_t target, int64_t at, vec value,
                       vec divisor) {
  fold_store(op, (element *)s->to + target + at, slide_result(op, s, at, value, divisor));
}
