// The slides kernel's scratch: a few lines, and the rings of totals.
#pragma once

#include "cpu/kernels/slide_down.h"

// Lines are reduced across in groups that stay in L1.
enum { SLIDE_GROUP_BYTES = 4096, SLIDE_MOST_LINES = 16 };
// A float32 sum of this many additions in a row still meets the error bound.
enum { SLIDE_MOST_CHAIN = 31 };

static bool slide_is_dense(const pk_tile_axis *axis) {
  return axis->stride == 1 && axis->step == 1;
}

// At stride 1, taps that lie in the padding for every target are dropped.
static int64_t slide_most_window(const pk_tile_axis *axis) {
  return slide_is_dense(axis)
             ? pk_min(axis->window, pk_max(SLIDE_BLOCK, axis->source + axis->target - 1))
             : axis->window;
}

static bool slide_has_blocks(const pk_tile_axis *axis) {
  return slide_is_dense(axis) && axis->window >= SLIDE_BLOCK;
}

static bool slide_has_one_axis(const pk_tile *tile) {
  return !tile->axes[0].active && !tile->axes[1].active;
}

// The most additions in a row that make a line.
static int64_t slide_line_chain(const pk_tile *tile) {
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1];
  return !depth->active && slide_has_blocks(height) ? slide_descent_chain(height->window)
                                                    : depth->most_taps * height->most_taps - 1;
}

// Whether the width is reduced as the height is. Otherwise lines are padded and go across, which
// takes at most ten additions in a row.
static bool slide_width_descends(const pk_tile *tile) {
  if (tile->channels < 2 * LANES || !slide_has_blocks(&tile->axes[2])) return false;
  return !IS_SINGLE || tile->op != PK_SUM ||
         slide_line_chain(tile) + slide_descent_chain(tile->axes[2].window) <= SLIDE_MOST_CHAIN;
}

// Places in scratch, in lanes.
typedef struct {
  bool width_descends;
  bool is_direct;  // the width is the only axis and descends, so no lines are needed
  int64_t pitch, lines, group_lines, width_pitch;
  int64_t partial, picked, divisors, height_ring, width_ring, end;
} slide_layout;

// For one way across the width, every size grows with the tile's.
static slide_layout slide_lay_out(const pk_tile *tile) {
  const pk_tile_axis *height = &tile->axes[1], *width = &tile->axes[2];
  const bool descends = slide_width_descends(tile),
             is_direct = descends && slide_has_one_axis(tile);
  const int64_t padded =
      (width->target - 1) * width->stride + (slide_most_window(width) - 1) * width->step + 1;
  const int64_t cells = is_direct ? 0 : descends ? width->source : padded;
  // An odd number of cache lines, so that the lines of a block do not share sets.
  const int64_t cache_line = PK_WIDEST_VECTOR / LANE_BYTES;
  const int64_t pitch =
      (pk_ceil_div(cells * tile->channels + (IS_RICH ? 2 + GROUP : 3) * LANES, cache_line) | 1) *
      cache_line;
  const int64_t group = pk_max(pitch, SLIDE_GROUP_BYTES / LANE_BYTES);
  const bool has_blocks = !tile->axes[0].active && slide_has_blocks(height);
  slide_layout at = {.width_descends = descends,
                     .is_direct = is_direct,
                     .pitch = pitch,
                     .group_lines = pk_min(group / pitch, SLIDE_MOST_LINES),
                     .partial = has_blocks ? SLIDE_BLOCK * pitch : group};
  if (has_blocks) at.group_lines = pk_min(at.group_lines, SLIDE_BLOCK);
  at.lines = has_blocks ? SLIDE_BLOCK : at.group_lines;
  at.picked = at.partial + (descends ? 0 : group);
  at.divisors = at.picked + (tile->channels < LANES ? group : 0);
  at.height_ring = at.divisors + (tile->op == PK_SUM && !descends ? pitch : 0);
  at.width_ring =
      at.height_ring + (has_blocks ? slide_ring_slots(slide_most_window(height)) * pitch : 0);
  // A slot holds one pixel of each line.
  at.width_pitch =
      is_direct ? tile->channels
                : pk_max(SLIDE_BLOCK * tile->channels,
                         pk_min(SLIDE_MOST_LINES * tile->channels, SLIDE_GROUP_BYTES / LANE_BYTES));
  at.end =
      at.width_ring + (descends ? slide_ring_slots(slide_most_window(width)) * at.width_pitch : 0);
  return at;
}

static size_t slides_scratch_bytes(const pk_tile *tile) {
  pk_tile narrow = *tile;  // the last tile may have too few channels to descend
  narrow.channels = pk_min(tile->channels, 2 * LANES - 1);
  return whole_vectors(pk_max(slide_lay_out(tile).end, slide_lay_out(&narrow).end));
}
