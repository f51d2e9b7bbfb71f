// Many planes whose rows would leave lanes idle. A group of planes is turned so that they lie
// side by side, as channels do, and a kernel with vectors along the channels takes it from there.
// Large planes come in bands.
#pragma once

#include "cpu/array.h"
#include "cpu/kernels/blocks.h"
#include "cpu/kernels/pixels.h"
#include "cpu/kernels/rolling_rows.h"
#include "cpu/kernels/scatter.h"
#include "cpu/kernels/separable.h"
#include "cpu/kernels/slides.h"

enum { PLANES_SCRATCH_BYTES = 160 << 10 };  // unless one vector of planes needs more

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

// Takes any tile, turned or not.
static const pk_kernel *planes_general_kernel(const pk_tile *tile) {
  return IS_FLOAT && tile->op == PK_ROUTE ? &SCATTER : &SEPARABLE;
}

static bool planes_have_offsets(const pk_tile *tile) {
  return IS_FLOAT && (tile->op == PK_WINNER || tile->op == PK_ROUTE);
}

// Places in scratch for a turned group, whose source comes first.
typedef struct {
  size_t target, offsets, inner;
} planes_layout;

static planes_layout planes_lay_out(const pk_tile *tile, int64_t sources, int64_t group) {
  planes_layout at = {.target = whole_vectors(group * sources)};
  at.inner = at.offsets = at.target + whole_vectors(group * planes_cells(tile, false));
  if (planes_have_offsets(tile))
    at.inner += (size_t)pk_round_up(group * planes_cells(tile, tile->backward), PK_WIDEST_VECTOR);
  return at;
}

static pk_tile planes_turned_shape(const pk_tile *tile, int64_t group) {
  pk_tile turned = *tile;
  turned.planes = 1;
  turned.channels = group;
  turned.repeats = turned.continues = turned.outgrows_cache = false;
  turned.flat = true;
  turned.readable_begin = turned.readable_end = NULL;
  return turned;
}

// It grows with the tile, so that scratch for the greatest serves all.
static size_t planes_scratch_bytes(const pk_tile *tile) {
  const pk_kernel *general = planes_general_kernel(tile);
  const pk_tile turned = planes_turned_shape(tile, LANES);
  const size_t least =
      planes_lay_out(tile, planes_source_room(tile), LANES).inner + general->scratch_bytes(&turned);
  pk_tile unturned = *tile;
  unturned.planes = pk_min(tile->planes, LANES);
  return (size_t)pk_max(pk_max((int64_t)least, PLANES_SCRATCH_BYTES),
                        (int64_t)general->scratch_bytes(&unturned));
}

// The kernel for a turned group, and the greatest group for which both fit in scratch. Four
// vectors of planes are the most efficient.
static const pk_kernel *planes_inner_kernel(const pk_tile *tile, int64_t sources, int64_t *group) {
  const pk_kernel *const kernels[] = {&ROLLING,
                                      &PIXELS,
                                      &SLIDES,
                                      IS_FLOAT ? &BLOCKS_OF_CELLS : &SEPARABLE,
                                      IS_FLOAT ? &GATHER : &SEPARABLE,
                                      planes_general_kernel(tile)};
  const size_t room = planes_scratch_bytes(tile);
  for (*group = pk_min(GROUP, tile->planes / LANES) * LANES; *group > 0; *group -= LANES) {
    const pk_tile turned = planes_turned_shape(tile, *group);
    const pk_kernel *const *kernel = kernels;
    while (!(*kernel)->suits(&turned)) kernel++;
    const size_t bytes = (*kernel)->scratch_bytes ? (*kernel)->scratch_bytes(&turned) : 0;
    if (planes_lay_out(tile, sources, *group).inner + bytes <= room) return *kernel;
  }
  *group = LANES;
  return planes_general_kernel(tile);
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

static pk_view planes_turned_view(const pk_view *view, void *cells, int64_t group) {
  const int64_t *pitch = view->pitch;
  return (pk_view){cells, {0, pitch[PK_DEPTH] * group, pitch[PK_HEIGHT] * group, group, 1}};
}

// Between a group of planes, from `first` on, and their `count` cells side by side.
static void planes_turn(bool to_columns, const pk_view *view, int64_t first, int64_t group,
                        lane *columns, int64_t count) {
  const int64_t pitch = view->pitch[PK_PLANE];
  lane *lines = (lane *)view->data + first * pitch;
  if (count >= BLOCK_LANES) {
    to_columns ? transpose(true, lines, pitch, group, columns, count)
               : transpose(false, lines, pitch, group, columns, count);
    return;
  }
  for (int64_t i = 0; i < count; i++) {
    for (int64_t p = 0; p < group; p++) {
      lane *in_line = lines + p * pitch + i, *in_column = columns + i * group + p;
      *(to_columns ? in_column : in_line) = *(to_columns ? in_line : in_column);
    }
  }
}

static void planes_turn_offsets(bool to_columns, const pk_view *view, int64_t first, int64_t group,
                                uint8_t *columns, int64_t count) {
  const int64_t pitch = view->pitch[PK_PLANE];
  uint8_t *lines = (uint8_t *)view->data + first * pitch;
  if (count >= BLOCK_BYTES) {
    to_columns ? transpose_offsets(true, lines, pitch, group, columns, count)
               : transpose_offsets(false, lines, pitch, group, columns, count);
    return;
  }
  for (int64_t i = 0; i < count; i++) {
    for (int64_t p = 0; p < group; p++) {
      uint8_t *in_line = lines + p * pitch + i, *in_column = columns + i * group + p;
      *(to_columns ? in_column : in_line) = *(to_columns ? in_line : in_column);
    }
  }
}

// Whether a view's planes have no gaps, and so can be written as runs.
static bool planes_are_solid(const pk_tile *tile, const pk_view *view, bool of_source) {
  return planes_span(tile, view, of_source) == planes_cells(tile, of_source);
}

// When the backward pass finds the winners again, it has no use for their values.
static bool planes_discard_target(const pk_tile *tile) {
  return tile->op == PK_WINNER && tile->target.pitch[PK_PLANE] == 0;
}

static bool planes_can_turn(const pk_tile *tile) {
  const int64_t sources = planes_span(tile, &tile->source, true);
  return tile->planes >= LANES && sources > 0 && sources <= planes_source_room(tile) &&
         (tile->readable_end || planes_are_solid(tile, &tile->source, true)) &&
         (planes_discard_target(tile) || planes_are_solid(tile, &tile->target, false)) &&
         (!planes_have_offsets(tile) ||
          planes_are_solid(tile, &tile->offsets, tile->op == PK_ROUTE));
}

// A vector of planes at a time, which bounds the general kernel's scratch.
static bool planes_run_unturned(const pk_tile *tile) {
  pk_tile part = *tile;
  part.repeats = false;
  for (int64_t first = 0; first < tile->planes; first += LANES) {
    part.planes = pk_min(LANES, tile->planes - first);
    part.source.data = pk_view_at(&tile->source, LANE_BYTES, first, 0, 0);
    part.target.data = pk_view_at(&tile->target, LANE_BYTES, first, 0, 0);
    if (planes_have_offsets(tile)) part.offsets.data = pk_view_at(&tile->offsets, 1, first, 0, 0);
    if (!planes_general_kernel(tile)->run(&part)) return false;
  }
  return true;
}

static bool planes_run(const pk_tile *tile) {
  if (!planes_can_turn(tile)) return planes_run_unturned(tile);
  const int64_t sources = planes_span(tile, &tile->source, true),
                targets = planes_cells(tile, false);
  const bool finds = IS_FLOAT && tile->op == PK_WINNER, routes = IS_FLOAT && tile->op == PK_ROUTE;
  int64_t most;
  const pk_kernel *inner = planes_inner_kernel(tile, sources, &most);
  const planes_layout at = planes_lay_out(tile, sources, most);
  lane *from = (lane *)tile->scratch, *to = (lane *)(tile->scratch + at.target);
  uint8_t *offsets = (uint8_t *)tile->scratch + at.offsets;
  pk_tile turned = planes_turned_shape(tile, 0);
  turned.scratch += at.inner;
  for (int64_t done = 0; done < tile->planes; done += turned.channels) {
    // The last group overlaps the one before.
    const int64_t group = pk_min(most, pk_round_up(tile->planes - done, LANES));
    const int64_t first = pk_min(done, tile->planes - group);
    turned.repeats = turned.channels == group;
    turned.channels = group;
    turned.source = planes_turned_view(&tile->source, from, group);
    turned.target =
        planes_turned_view(planes_discard_target(tile) ? &tile->offsets : &tile->target, to, group);
    turned.offsets = planes_turned_view(&tile->offsets, offsets, group);
    const int64_t size[PK_DIMS] = {1, tile->axes[0].target, tile->axes[1].target,
                                   tile->axes[2].target, group};
    turned.target_dense = pk_view_is_dense(&turned.target, size) &&
                          (!finds || pk_view_is_dense(&turned.offsets, size));

    planes_turn(true, &tile->source, first, group, from, sources);
    if (routes)
      planes_turn_offsets(true, &tile->offsets, first, group, offsets, planes_cells(tile, true));
    if (!inner->run(&turned)) return false;
    if (!planes_discard_target(tile)) planes_turn(false, &tile->target, first, group, to, targets);
    if (finds) planes_turn_offsets(false, &tile->offsets, first, group, offsets, targets);
  }
  return true;
}
