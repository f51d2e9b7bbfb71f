// When turning planes is faster than the kernel that would take them as they are. The limits come
// from timing both on random shapes.
#pragma once

#include "cpu/kernels/planes.h"
#include "cpu/kernels/runs.h"
#include "cpu/kernels/strips.h"
#ifndef PK_ELEMENT_bytes
#include "cpu/kernels/plateaus.h"
#include "cpu/kernels/stamps.h"
#include "cpu/kernels/strides.h"
#endif

enum { PLANES_MOST_CELLS = 4096 };

// The cells of each plane in the smallest band that is worth turning.
static double planes_least_cells(const pk_tile *tile) {
  double cells = 1;
  bool is_cut = false;
  for (int a = 0; a < PK_AXES; a++) {
    const pk_tile_axis *axis = &tile->axes[a];
    const double whole = (double)pk_max(axis->source, axis->target);
    cells *= is_cut ? whole : fmin(whole, pk_least_band(axis));
    is_cut |= axis->active;
  }
  return cells;
}

static bool planes_leave_lanes_idle(const pk_tile *tile) {
  return 4 * tile->planes < 3 * pk_round_up(tile->planes, LANES);
}

// Against the slides and separable kernels, whose vectors run along the rows.
static bool planes_have_narrow_rows(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t row = pk_max(width->source, width->target), lanes = pk_min(LANES, 2 * BLOCK_LANES);
  if (line_is_whole_plane(tile))
    return row <= (width->stride > 1 || width->step > 1 ? 16 : 4) * lanes;
  // Wider rows fill their own vectors well, if most of the work is to shrink the height.
  const bool shrinks = tile->axes[1].source >= 4 * tile->axes[1].target;
  return row <= (shrinks || planes_leave_lanes_idle(tile) ? 5 * lanes / 2 : 6 * lanes);
}

#ifdef PK_ELEMENT_bytes
static bool planes_gain(const pk_tile *tile) {
  return !strips_suit(tile) && !pixels_suit(tile) && planes_have_narrow_rows(tile);
}
#else
static int64_t planes_outputs(const pk_tile *tile, int a) {
  return tile->backward ? tile->axes[a].source : tile->axes[a].target;
}

// How many cells of x there are to each of y, along an axis.
static double planes_shrinkage(const pk_tile *tile, int a) {
  return (double)(tile->backward ? tile->axes[a].target : tile->axes[a].source) /
         (double)pk_max(1, planes_outputs(tile, a));
}

static bool planes_gain_in_reducing(const pk_tile *tile) {
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1], *width = &tile->axes[2];
  // Where a tall plane shrinks much, turning all of it is most of the work.
  if (planes_shrinkage(tile, 1) > 4 && height->source > 32 * BLOCK_LANES &&
      width->source > 4 * BLOCK_LANES)
    return false;
  return planes_have_narrow_rows(tile) ||
         (depth->active && depth->step == 1 && !planes_leave_lanes_idle(tile) &&
          planes_shrinkage(tile, 2) <= 3.5);
}

// The separable kernel would turn each line, with its offsets, and turn it back.
static bool planes_gain_in_finding(const pk_tile *tile) {
  const double most_shrinkage = tile->axes[1].active && tile->planes < GROUP * LANES ? 8 : 16;
  if (planes_shrinkage(tile, 2) > most_shrinkage) return false;
  return !planes_leave_lanes_idle(tile) || pk_tile_taps(tile) <= 16 || tile->axes[2].source <= 16;
}

static bool planes_gain_in_routing(const pk_tile *tile) {
  const double shrinkage =
      planes_shrinkage(tile, 0) * planes_shrinkage(tile, 1) * planes_shrinkage(tile, 2);
  const int64_t outputs = planes_outputs(tile, 2), readers = pk_tile_taps(tile);
  if (planes_leave_lanes_idle(tile)) return outputs <= 3;
  if (spread_suits(tile)) return outputs <= (LANES > 2 * BLOCK_LANES ? 20 : 7);
  // The scatter kernel pays for each window and each row, and this one for each cell.
  return (outputs <= 12 && shrinkage * (double)outputs <= 70) ||
         (readers <= 9 && shrinkage <= (readers <= 2 ? 5 : 3));
}

static bool planes_gain_in_sharing_out(const pk_tile *tile) {
  const double shrinkage = planes_shrinkage(tile, 2);
  if (spread_suits(tile)) return false;
  if (!plateaus_suit(tile))
    return planes_have_narrow_rows(tile) || (pk_tile_taps(tile) <= 9 && !slides_suit(tile));
  // The plateaus kernel gains from lines that repeat many times.
  if (planes_leave_lanes_idle(tile) || pk_tile_taps(tile) > 27) return false;
  if (tile->axes[0].active) return shrinkage <= 4.5;
  return shrinkage <= (tile->axes[1].active ? 3.5 : 12) ||
         (tile->axes[2].target <= 8 * BLOCK_LANES && planes_shrinkage(tile, 1) <= 6);
}

static bool planes_gain(const pk_tile *tile) {
  const int64_t outputs = planes_outputs(tile, 2);
  const bool finds = tile->op == PK_WINNER;
  if (strips_suit(tile))
    return outputs <= (finds && tile->axes[2].stride == 1 ? 11 : 5) * BLOCK_LANES / 4;
  if (stamps_suit(tile)) return outputs <= 6 * BLOCK_LANES / 4;
  if (pixels_suit(tile) || strides_suit(tile)) return false;
  if (tile->op == PK_ROUTE) return planes_gain_in_routing(tile);
  if (tile->backward) return planes_gain_in_sharing_out(tile);
  return finds ? planes_gain_in_finding(tile) : planes_gain_in_reducing(tile);
}
#endif

static bool planes_suit(const pk_tile *tile) {
  const bool has_op = planes_have_offsets(tile) ? tile->offset_format.bytes == 1 && !tile->vast
                                                : tile->op == PK_EXTREME || tile->op == PK_SUM;
  return has_op && tile->channels == 1 && tile->planes >= LANES &&
         planes_least_cells(tile) <= PLANES_MOST_CELLS && !runs_suit(tile) && planes_gain(tile);
}

static const pk_kernel PLANES = {"planes",   planes_suit,      planes_scratch_bytes,
                                 planes_run, PK_ACROSS_PLANES, PK_ALONG_PLANES};
