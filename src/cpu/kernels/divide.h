// Divides each cell by its own divisor: the first step of an average's gradient, where windows
// differ in what they divide by. The target does not overlap the source.
#pragma once

#include "cpu/array.h"
#include "cpu/kernels/lines.h"

enum { DIVIDE_MOST_TABLED = 4096 };

// `divisors` has one for each cell, unless it is NULL.
INLINE void divide_cells(const lane *from, lane *to, int64_t run, const lane *divisors,
                         lane factor) {
  if (run < LANES) {
    store_part(to, load_part(from, run) / (load_lanes(divisors) * factor), run);
    return;
  }
  for (int64_t at = 0;; at = pk_min(at + LANES, run - LANES)) {
    __builtin_prefetch((const char *)(from + at) + 2048);
    store(to + at,
          load(from + at) / (divisors ? load_lanes(divisors + at) * factor : splat(factor)));
    if (at == run - LANES) break;
  }
}

static int64_t divide_plane_cells(const pk_tile *tile) {
  return tile->axes[0].target * tile->axes[1].target * tile->axes[2].target * tile->channels;
}

// Small planes are each one run, over a table of all their divisors.
static void divide_planes(const pk_tile *tile, const lane *row, lane *table) {
  const int64_t run = tile->axes[2].target * tile->channels;
  lane *next = table;
  for (line_place line = {0}; line.plane == 0; line_advance(tile, &line), next += run) {
    for (int64_t at = 0; at < run; at += LANES)
      store_lanes(next + at, load_lanes(row + at) * line_divisor(tile, line));
  }
  const int64_t cells = divide_plane_cells(tile);
  for (int64_t plane = 0; plane < tile->planes; plane++)
    divide_cells(pk_view_at(&tile->source, LANE_BYTES, plane, 0, 0),
                 (lane *)tile->target.data + plane * cells, cells, table, 1);
}

static size_t divide_row_bytes(const pk_tile *tile) {
  return whole_vectors(tile->axes[2].target * pk_min(tile->channels, LANES) + LANES);
}

static bool divide_run(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t plane_size[PK_DIMS] = {1, tile->axes[0].target, tile->axes[1].target, width->target,
                                       tile->channels};
  const lane *row = tile->channels < LANES ? row_divisors(tile, (lane *)tile->scratch) : NULL;
  if (row && tile->planes > 2 && divide_plane_cells(tile) <= DIVIDE_MOST_TABLED &&
      tile->target_dense && pk_view_is_dense(&tile->source, plane_size)) {
    divide_planes(tile, row, (lane *)(tile->scratch + divide_row_bytes(tile)));
    return true;
  }
  for (line_place line = {0}; line.plane < tile->planes; line_advance(tile, &line)) {
    const lane *from = line_in(&tile->source, LANE_BYTES, line);
    lane *to = line_in(&tile->target, LANE_BYTES, line);
    const lane factor = line_divisor(tile, line);
    if (row) divide_cells(from, to, width->target * tile->channels, row, factor);
    for (int64_t w = 0; !row && w < width->target; w++) {
      divide_cells(from + w * tile->source.pitch[PK_WIDTH], to + w * tile->target.pitch[PK_WIDTH],
                   pk_max(tile->channels, LANES), NULL, factor * divisors_of(width)[w]);
    }
  }
  return true;
}

static bool divide_suits(const pk_tile *tile) { return tile->op == PK_DIVIDE; }

static size_t divide_scratch_bytes(const pk_tile *tile) {
  return divide_row_bytes(tile) +
         whole_vectors(pk_min(divide_plane_cells(tile), DIVIDE_MOST_TABLED) + LANES);
}

static const pk_kernel DIVIDE = {"divide",   divide_suits, divide_scratch_bytes,
                                 divide_run, PK_STREAMING, PK_ALONG_ANYTHING};
