// Divides each cell by its own divisor: the first step of an average's gradient, where windows
// differ in what they divide by. The target does not overlap the source.
#pragma once

#include "cpu/kernels/common/lines.h"

// `divisors` has one for each cell, unless it is NULL.
INLINE void divide_run_of(const lane *from, lane *to, int64_t run, const lane *divisors,
                          lane factor) {
  if (run < LANES) {
    store_part(to, load_part(from, run) / (load_lanes(divisors) * factor), run);
    return;
  }
  for (int64_t next = 0; next < run; next += LANES) {
    const int64_t at = overlapped(next, run);
    __builtin_prefetch((const char *)(from + at) + NEAR_PREFETCH_BYTES);
    store(to + at,
          load(from + at) / (divisors ? load_lanes(divisors + at) * factor : splat(factor)));
  }
}

static int64_t divide_plane_cells(const pk_tile *tile) {
  return tile->axes[0].target * tile->axes[1].target * tile->axes[2].target * tile->channels;
}

// A small plane is one run, over a table of all its divisors.
static bool divide_has_table(const pk_tile *tile) {
  return tile->channels < LANES && divide_plane_cells(tile) <= DIVIDE_MOST_TABLED;
}

static size_t divide_prepared_bytes(const pk_tile *tile) {
  return row_divisors_bytes(tile) +
         whole_vectors(pk_min(divide_plane_cells(tile), DIVIDE_MOST_TABLED) + LANES);
}

static void divide_prepare(const pk_tile *tile, char *prepared) {
  prepare_row_divisors(tile, prepared);
  const int64_t run = tile->axes[2].target * tile->channels;
  lane *next = (lane *)(prepared + row_divisors_bytes(tile));
  for (line_place line = {0}; divide_has_table(tile) && line.plane == 0;
       line_advance(tile, &line), next += run) {
    for (int64_t at = 0; at < run; at += LANES)
      store_lanes(next + at,
                  load_lanes(row_divisors(tile, prepared) + at) * line_divisor(tile, line));
  }
}

static bool divide_run(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t plane_size[PK_DIMS] = {1, tile->axes[0].target, tile->axes[1].target, width->target,
                                       tile->channels};
  if (divide_has_table(tile) && tile->target_dense &&
      pk_is_dense_from(&tile->source, plane_size, PK_PLANE)) {
    for (line_place line = {0}; line.plane < tile->planes; line.plane++) {
      divide_run_of(line_in(&tile->source, LANE_BYTES, line),
                    line_in(&tile->target, LANE_BYTES, line), divide_plane_cells(tile),
                    (const lane *)(tile->prepared + row_divisors_bytes(tile)), 1);
    }
    return true;
  }
  const lane *row = tile->channels < LANES ? row_divisors(tile, tile->prepared) : NULL;
  for (line_place line = {0}; line.plane < tile->planes; line_advance(tile, &line)) {
    const lane *from = line_in(&tile->source, LANE_BYTES, line);
    lane *to = line_in(&tile->target, LANE_BYTES, line);
    const lane factor = line_divisor(tile, line);
    if (row) divide_run_of(from, to, width->target * tile->channels, row, factor);
    for (int64_t w = 0; !row && w < width->target; w++) {
      divide_run_of(from + w * tile->source.pitch[PK_WIDTH], to + w * tile->target.pitch[PK_WIDTH],
                    pk_max(tile->channels, LANES), NULL, factor * divisors_of(width)[w]);
    }
  }
  return true;
}

static bool divide_supports(const pk_tile *tile) { return tile->op == PK_DIVIDE; }

static const pk_kernel DIVIDE_CELLS = {divide_supports, divide_run, .prepare = divide_prepare,
                                       divide_prepared_bytes};
