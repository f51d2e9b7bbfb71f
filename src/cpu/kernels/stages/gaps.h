// The stages that let kernels which know nothing of gaps give an argmax or a gradient with them.
#pragma once

#include "cpu/kernels/common/offsets.h"

// Stores `kept`, or `filler` where the cell of `from` is a gap. Without `from`, only the mask
// counts. False if a real cell is no greater than the filler, once both are flipped.
static __attribute__((noinline)) bool fill_gaps(const poolkit_pooling *rules, pk_cell_run run,
                                                const lane *kept, lane filler) {
  const ivec flip = sign_bit() & isplat(-(rules->reduction == POOLKIT_MIN)),
             nan_is_gap = isplat(-(rules->nan == POOLKIT_NAN_GAP));
  const vec nodata = splat(rules->has_nodata ? (lane)rules->nodata : NAN), gap = splat(filler);
  const bool set_is_gap = rules->where == POOLKIT_WHERE_GAP;
  const ivec all_masked = isplat(-(run.mask && !run.mask_pitch && (*run.mask != 0) == set_is_gap));
  const uint8_t *mask = run.mask_pitch ? (const uint8_t *)run.mask : NULL;
  const lane *from = run.from;
  lane *to = run.to;
  if (!from && !mask && !any(all_masked)) return true;
  if (any(all_masked)) kept = to, from = NULL;  // which spares reading x
  ivec is_sound = isplat(-1);
  for (int64_t next = 0; next < run.count; next += LANES) {
    const int64_t at = overlapped(next, run.count), left = run.count - at;
    const vec values = load_tail(NULL, kept + at, left);
    ivec is_gap = all_masked;
    if (mask) {
      const ivec bytes =
          left < LANES ? load_few_offsets(mask + at, 1, left) : load_byte_offsets(mask + at);
      is_gap = (ivec)(bytes == 0) ^ isplat(-set_is_gap);
    }
    if (from) {
      const vec cells = load_tail(NULL, from + at, left);
      is_gap |= (ivec)(cells == nodata) | (unordered(cells, cells) & nan_is_gap);
    }
    is_sound &= is_gap | (ivec)(flipped(values, flip) > flipped(gap, flip));
    store_tail(NULL, to + at, vselect(is_gap, gap, values), left);
  }
  return !any(~is_sound);
}

// Copies x, with pk_gap_marker for its gaps. False if some real cell would not beat that.
static bool mark_gaps(const poolkit_pooling *rules, pk_cell_run cells) {
  return fill_gaps(rules, cells, cells.from, (lane)pk_gap_marker(rules, cells.to_type));
}

// Zeroes the gradients of the gaps in x.
static bool clear_gaps(const poolkit_pooling *rules, pk_cell_run cells) {
  fill_gaps(rules, cells, cells.to, 0);
  return true;
}

// Multiplies dy by the slopes of its windows. A gap has none, even if its dy is NaN.
static bool weigh(const poolkit_pooling *rules, pk_cell_run cells) {
  (void)rules;
  lane *to = cells.to;
  for (int64_t at = 0, left = cells.count; left > 0; at += LANES, left -= LANES) {
    const vec slopes = load_tail(NULL, (const lane *)cells.from + at, left);
    store_tail(NULL, to + at, keep((ivec)(slopes != 0), load_tail(NULL, to + at, left) * slopes),
               left);
  }
  return true;
}
