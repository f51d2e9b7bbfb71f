// large_overlap's scratch: a few lines, and the rings of totals.
#pragma once

#include "cpu/kernels/large/overlap_vertical.h"

enum { OVERLAP_MOST_LINES = 16 };  // that are reduced horizontally at once

static bool overlap_is_dense(const pk_tile_axis *axis) {
  return axis->stride == 1 && axis->step == 1;
}

// At stride 1, taps that lie in the padding for every target are dropped.
static int64_t overlap_most_window(const pk_tile_axis *axis) {
  return overlap_is_dense(axis)
             ? pk_min(axis->window, pk_max(OVERLAP_BLOCK, axis->source + axis->target - 1))
             : axis->window;
}

static bool overlap_has_blocks(const pk_tile_axis *axis) {
  return overlap_is_dense(axis) && axis->window >= OVERLAP_BLOCK;
}

static bool overlap_has_one_axis(const pk_tile *tile) {
  return !tile->axes[0].active && !tile->axes[1].active;
}

// The most additions in a row that make a line.
static int64_t overlap_line_chain(const pk_tile *tile) {
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1];
  return !depth->active && overlap_has_blocks(height) ? overlap_vertical_chain(height->window)
                                                      : depth->most_taps * height->most_taps - 1;
}

// Whether the width is reduced as the height is. Otherwise lines are padded and go across, which
// takes at most ten additions in a row.
static bool overlap_width_is_vertical(const pk_tile *tile) {
  if (tile->channels < 2 * LANES || !overlap_has_blocks(&tile->axes[2])) return false;
  return !IS_SINGLE || tile->op != PK_SUM ||
         overlap_line_chain(tile) + overlap_vertical_chain(tile->axes[2].window) <=
             PK_FLOAT32_CHAIN;
}

// Places in scratch, in lanes.
typedef struct {
  bool width_is_vertical;
  bool is_direct;  // the width is the only axis and descends, so no lines are needed
  int64_t pitch, lines, group_lines, width_pitch;
  int64_t shorter, picked, height_ring, width_ring, end;
} overlap_layout;

// For one way across the width, every size grows with the tile's.
static overlap_layout overlap_lay_out(const pk_tile *tile) {
  const pk_tile_axis *height = &tile->axes[1], *width = &tile->axes[2];
  const bool is_vertical = overlap_width_is_vertical(tile),
             is_direct = is_vertical && overlap_has_one_axis(tile);
  const int64_t padded =
      (width->target - 1) * width->stride + (overlap_most_window(width) - 1) * width->step + 1;
  const int64_t cells = is_direct ? 0 : is_vertical ? width->source : padded;
  // An odd number of cache lines, so that the lines of a block do not share sets.
  const int64_t cache_line = PK_WIDEST_VECTOR / LANE_BYTES;
  const int64_t pitch =
      (pk_ceil_div(cells * tile->channels + (IS_RICH ? 2 + GROUP : 3) * LANES, cache_line) | 1) *
      cache_line;
  const int64_t group = pk_max(pitch, OVERLAP_GROUP_BYTES / LANE_BYTES);
  const bool has_blocks = !tile->axes[0].active && overlap_has_blocks(height);
  overlap_layout at = {.width_is_vertical = is_vertical,
                       .is_direct = is_direct,
                       .pitch = pitch,
                       .group_lines = pk_min(group / pitch, OVERLAP_MOST_LINES),
                       .shorter = has_blocks ? OVERLAP_BLOCK * pitch : group};
  if (has_blocks) at.group_lines = pk_min(at.group_lines, OVERLAP_BLOCK);
  at.lines = has_blocks ? OVERLAP_BLOCK : at.group_lines;
  at.picked = at.shorter + (is_vertical ? 0 : group);
  at.height_ring = at.picked + (tile->channels < LANES ? group : 0);
  at.width_ring =
      at.height_ring + (has_blocks ? overlap_ring_slots(overlap_most_window(height)) * pitch : 0);
  // A slot holds one pixel of each line.
  at.width_pitch =
      is_direct ? tile->channels
                : pk_max(OVERLAP_BLOCK * tile->channels, pk_min(OVERLAP_MOST_LINES * tile->channels,
                                                                OVERLAP_GROUP_BYTES / LANE_BYTES));
  at.end = at.width_ring +
           (is_vertical ? overlap_ring_slots(overlap_most_window(width)) * at.width_pitch : 0);
  return at;
}

static size_t overlap_scratch_bytes(const pk_tile *tile) {
  pk_tile narrow = *tile;  // the last tile may have too few channels for the vertical loop
  narrow.channels = pk_min(tile->channels, 2 * LANES - 1);
  return whole_vectors(pk_max(overlap_lay_out(tile).end, overlap_lay_out(&narrow).end));
}
