// One pass of large_overlap's way along lines, and how the last pass stores its results.
#pragma once

#include "cpu/kernels/common/untagged.h"
#include "cpu/kernels/large/overlap_factors.h"

// Joins taps along `runs` runs. The last pass gives elements, and the others lanes.
typedef struct {
  int64_t count;
  const lane *taps[OVERLAP_MOST_TAPS];
  bool is_adjacent;
  int64_t doubled_pitch;  // if not 0, the distance between the taps, which are then not listed
  void *to;
  int64_t runs, run, source_pitch, target_pitch;
  // A cell's divisor is that of its run, times that of its place in the run or else of the pass.
  const lane *run_divisors, *cell_divisors;
  lane divisor;
  ivec flip;
  const char *ahead;  // fetched meanwhile, with this many bytes from run to run
  int64_t ahead_pitch;
} overlap_pass;

INLINE vec overlap_result(fold_op op, const overlap_pass *s, int64_t at, vec value, vec divisor) {
  if (op == FOLD_SUM && s->cell_divisors) divisor *= load_lanes(s->cell_divisors + at);
  return op == FOLD_SUM ? value / divisor : flipped(value, s->flip);
}

INLINE void overlap_store_result(fold_op op, const overlap_pass *s, int64_t target, int64_t at,
                                 vec value, vec divisor) {
  fold_store(op, (element *)s->to + target + at, overlap_result(op, s, at, value, divisor));
}
