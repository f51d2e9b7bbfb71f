// Many small planes whose rows would leave lanes idle. A group of planes is turned so that they lie
// side by side, as channels do, and a kernel with vectors along the channels takes it from there.
#pragma once

#include "cpu/array.h"
#include "cpu/kernels/pixels.h"
#include "cpu/kernels/rolling_rows.h"
#include "cpu/kernels/separable.h"
#include "cpu/kernels/slides.h"

enum { PLANES_MOST_CELLS = 4096, PLANES_LEAST_INNER_BYTES = 80 << 10 };

static int64_t planes_cells(const pk_tile *tile, bool of_source) {
  int64_t cells = 1;
  for (int a = 0; a < PK_AXES; a++)
    cells *= of_source ? tile->axes[a].source : tile->axes[a].target;
  return cells;
}

// The cells of a source plane that may be turned, with those at the ends of rows that no window
// reads.
static int64_t planes_source_room(const pk_tile *tile) {
  return 2 * planes_cells(tile, true) + BLOCK_LANES;
}

// Four vectors of planes are the most efficient, while they stay in the cache.
static int64_t planes_greatest_group(const pk_tile *tile) {
  return planes_cells(tile, true) + planes_cells(tile, false) <= PLANES_MOST_CELLS / 2
             ? GROUP * LANES
             : LANES;
}

// The scratch of the kernel that takes the turned planes. It grows with the tile, and always
// suffices for the general kernel.
static size_t planes_inner_bytes(const pk_tile *tile) {
  pk_tile turned = *tile;
  turned.planes = 1;
  turned.channels = GROUP * LANES;
  const size_t general = SEPARABLE.scratch_bytes(&turned);
  return general > PLANES_LEAST_INNER_BYTES ? general : PLANES_LEAST_INNER_BYTES;
}

static const pk_kernel *planes_inner_kernel(const pk_tile *turned) {
  const pk_kernel *const kernels[] = {&ROLLING, &PIXELS, &SLIDES};
  for (int i = 0; i < PK_COUNT(kernels); i++) {
    if (kernels[i]->suits(turned) &&
        kernels[i]->scratch_bytes(turned) <= planes_inner_bytes(turned))
      return kernels[i];
  }
  return &SEPARABLE;
}

// Of both turned groups. It grows with the tile, so that scratch for the greatest serves all.
static size_t planes_buffer_bytes(const pk_tile *tile) {
  const int64_t cells = planes_source_room(tile) + planes_cells(tile, false) + BLOCK_LANES;
  return whole_vectors(
      pk_max(LANES * cells, GROUP * LANES * pk_min(cells, PLANES_MOST_CELLS + 2 * BLOCK_LANES)));
}

static size_t planes_scratch_bytes(const pk_tile *tile) {
  const size_t most = planes_buffer_bytes(tile) + planes_inner_bytes(tile);
  return most > SEPARABLE.scratch_bytes(tile) ? most : SEPARABLE.scratch_bytes(tile);
}

// How far a plane of a view stretches, or -1 if its axes do not run forwards.
static int64_t planes_span(const pk_tile *tile, const pk_view *view, bool of_source) {
  int64_t span = 1;
  for (int a = 0; a < PK_AXES; a++) {
    const int64_t steps = (of_source ? tile->axes[a].source : tile->axes[a].target) - 1;
    if (steps < 0 || (steps > 0 && view->pitch[PK_DEPTH + a] < 1)) return -1;
    span += steps * view->pitch[PK_DEPTH + a];
  }
  return span;
}

static pk_view planes_turned_view(const pk_view *view, lane *cells, int64_t group) {
  const int64_t *pitch = view->pitch;
  return (pk_view){(char *)cells, {0, pitch[PK_DEPTH] * group, pitch[PK_HEIGHT] * group, group, 1}};
}

static bool planes_run(const pk_tile *tile) {
  const int64_t sources = planes_span(tile, &tile->source, true),
                targets = planes_span(tile, &tile->target, false);
  const bool is_readable = tile->readable_end || sources == planes_cells(tile, true);
  if (tile->planes < LANES || !is_readable || sources < BLOCK_LANES ||
      sources > planes_source_room(tile) || targets != planes_cells(tile, false)) {
    return SEPARABLE.run(tile);
  }
  pk_tile turned = *tile;
  turned.planes = 1;
  turned.repeats = turned.continues = turned.outgrows_cache = false;
  turned.flat = true;

  turned.readable_begin = turned.readable_end = NULL;
  turned.scratch += planes_buffer_bytes(tile);
  lane *from = (lane *)tile->scratch,
       *to = from + planes_greatest_group(tile) * planes_source_room(tile);
  const int64_t source_pitch = tile->source.pitch[PK_PLANE],
                target_pitch = tile->target.pitch[PK_PLANE];
  const pk_kernel *inner = NULL;
  for (int64_t done = 0; done < tile->planes; done += turned.channels) {
    // The last group overlaps the one before.
    const int64_t group = pk_min(pk_min(planes_greatest_group(tile), tile->planes / LANES * LANES),
                                 pk_round_up(tile->planes - done, LANES));
    const int64_t first = pk_min(done, tile->planes - group);
    turned.repeats = turned.channels == group;
    turned.channels = group;
    turned.source = planes_turned_view(&tile->source, from, group);
    turned.target = planes_turned_view(&tile->target, to, group);
    const int64_t size[PK_DIMS] = {1, tile->axes[0].target, tile->axes[1].target,
                                   tile->axes[2].target, group};
    turned.target_dense = pk_view_is_dense(&turned.target, size);
    if (!inner) inner = planes_inner_kernel(&turned);
    transpose(true, (lane *)tile->source.data + first * source_pitch, source_pitch, group, from,
              sources);
    inner->run(&turned);
    lane *target = (lane *)tile->target.data + first * target_pitch;
    if (targets >= BLOCK_LANES) transpose(false, target, target_pitch, group, to, targets);
    for (int64_t i = 0; targets < BLOCK_LANES && i < targets; i++) {
      for (int64_t p = 0; p < group; p++) target[p * target_pitch + i] = to[i * group + p];
    }
  }
  return true;
}

static bool planes_suit(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  double cells = 1;
  for (int a = 0; a < PK_AXES; a++)
    cells *= (double)pk_max(tile->axes[a].source, tile->axes[a].target);
  if (tile->op > PK_SUM || tile->op == PK_WINNER || tile->channels > 1 || tile->planes < LANES ||
      cells > PLANES_MOST_CELLS)
    return false;
  const int64_t row = pk_max(width->source, width->target);
  if (line_is_whole_plane(tile))
    return row <= (width->stride > 1 || width->step > 1 ? 16 : 4) * LANES;
  // Wider rows fill their own vectors well, if most of the work is to shrink the height.
  const bool shrinks = tile->axes[1].source >= 4 * tile->axes[1].target;
  const bool leaves_lanes_idle = 10 * tile->planes < 7 * pk_round_up(tile->planes, LANES);
  return row <= (shrinks || leaves_lanes_idle ? 5 * LANES / 2 : 6 * LANES);
}

static const pk_kernel PLANES = {"planes", planes_suit, planes_scratch_bytes, planes_run,
                                 PK_ACROSS_PLANES};
