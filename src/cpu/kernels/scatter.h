// Adds each gradient to the cell that won its window: constant work, however large the window.
//
// A tile owns its part of dx. It visits every window that reaches into that part, in an order that
// its shape fixes, and winners outside it get nothing, so the sums do not depend on threads.
// Vectors work out the winners' places for a batch of windows. Neighbours often share a winner, and
// adding to one cell twice in a row is slow, so the additions alternate between parts of the batch.
#pragma once

#include "cpu/array.h"
#include "cpu/kernels/lines.h"

enum { SCATTER_BATCH = 1024, SCATTER_PARTS = 8, SCATTER_FEW_CHANNELS = 3 * LANES };

typedef struct {
  lane gradients[SCATTER_BATCH + LANES];
  ilane places[SCATTER_BATCH + LANES];
} scatter_batch;

// How one axis's tap comes out of an offset: (offset * multiplier) >> shift.
typedef struct {
  ilane multiplier, weight, dilation, cells, pitch;
  int shift;
} scatter_axis;

static scatter_axis scatter_axis_of(const pk_tile *tile, int a) {
  const int64_t weight = tile->offset_format.weight[a];
  const bool narrow = tile->offset_format.bytes == 1;
  return (scatter_axis){
      .multiplier = (ilane)(narrow ? pk_ceil_div(1 << 16, weight) : 1),
      .shift = narrow ? 16 : __builtin_ctzll((uint64_t)weight),
      .weight = (ilane)weight,
      .dilation = (ilane)tile->axes[a].dilation,
      .cells = (ilane)tile->axes[a].target,
      .pitch = (ilane)(tile->axes[a].target > 1 ? tile->target.pitch[PK_DEPTH + a] : 0)};
}

// Moves `place` to the winner along one axis, unless that lies outside the tile.
INLINE void scatter_follow(const scatter_axis *axis, ivec taps, ivec first, ivec *place,
                           ivec *lost) {
  const ivec winner = first + (taps & ~*lost) * axis->dilation;
  const ivec outside = (ivec)(winner < 0) | (ivec)(winner >= axis->cells);
  *place += (winner & ~outside) * axis->pitch;
  *lost |= outside;
}

INLINE ivec scatter_split(const scatter_axis *axis, ivec *offsets) {
  const ivec taps = *offsets * axis->multiplier >> axis->shift;
  *offsets -= taps * axis->weight;
  return taps;
}

static __attribute__((noinline)) ivec scatter_load_few(const void *offsets, int bytes,
                                                       int64_t count) {
  ivec loaded = isplat(0);
  for (int i = 0; i < LANES && i < count; i++) loaded[i] = (ilane)pk_load_offset(offsets, bytes, i);
  return loaded;
}

// As pk_load_offset does, gives -1 where no cell won.
INLINE ivec scatter_load_offsets(const char *from, int bytes) {
  if (bytes > 2 || (bytes == 2 && !IS_SINGLE)) return scatter_load_few(from, bytes, LANES);
  const ivec offsets = bytes == 1 ? load_byte_offsets((const uint8_t *)from)
                                  : (ivec)load_u16((const uint16_t *)from);
  return offsets | (ivec)(offsets == (ilane)(bytes == 1 ? 0xff : 0xffff));
}

static void scatter_add(const scatter_batch *batch, int64_t count, lane *target) {
  const int64_t part = count / SCATTER_PARTS;
  for (int64_t i = 0; i < part; i++) {
    UNROLLED
    for (int p = 0; p < SCATTER_PARTS; p++)
      target[batch->places[p * part + i]] += batch->gradients[p * part + i];
  }
  for (int64_t i = SCATTER_PARTS * part; i < count; i++)
    target[batch->places[i]] += batch->gradients[i];
}

static void scatter_clear_plane(const pk_tile *tile, int64_t plane) {
  const pk_tile_axis *axes = tile->axes;
  if (tile->target_dense) {
    const int64_t count = axes[0].target * axes[1].target * axes[2].target * tile->channels;
    memset(pk_view_at(&tile->target, LANE_BYTES, plane, 0, 0), 0, (size_t)count * LANE_BYTES);
    return;
  }
  const int64_t run = tile->flat ? axes[2].target * tile->channels : tile->channels;
  for (line_place line = {plane, 0, 0}; line.plane == plane; line_advance(tile, &line)) {
    lane *to = line_in(&tile->target, LANE_BYTES, line);
    for (int64_t w = 0; w < (tile->flat ? 1 : axes[2].target); w++) {
      memset(to + w * tile->target.pitch[PK_WIDTH], 0, (size_t)run * LANE_BYTES);
    }
  }
}

static int64_t scatter_first_cell(const pk_tile_axis *axis, int64_t source) {
  return axis->windows[source].first + axis->window_shift;
}

// With few channels, a line is one run, and tables give each element's first column and channel.
static int64_t scatter_table_lanes(const pk_tile *tile) {
  return tile->axes[2].source * pk_min(tile->channels, SCATTER_FEW_CHANNELS) + LANES;
}

static void scatter_fill_tables(const pk_tile *tile, ilane *columns, ilane *lanes) {
  for (int64_t w = 0; w < tile->axes[2].source; w++) {
    for (int64_t c = 0; c < tile->channels; c++) {
      *columns++ = (ilane)scatter_first_cell(&tile->axes[2], w);
      *lanes++ = (ilane)c;
    }
  }
  memset(columns, 0, VECTOR_BYTES);
  memset(lanes, 0, VECTOR_BYTES);
}

INLINE void scatter_planes(bool deep, const pk_tile *tile) {
  const pk_tile_axis *axes = tile->axes;
  const scatter_axis depth = scatter_axis_of(tile, 0), height = scatter_axis_of(tile, 1),
                     width = scatter_axis_of(tile, 2);
  const int bytes = tile->offset_format.bytes;
  const int64_t channels = tile->channels,
                size[PK_DIMS] = {tile->planes, axes[0].source, axes[1].source, axes[2].source,
                                 channels};
  const bool by_line = channels < SCATTER_FEW_CHANNELS && (channels < LANES || tile->flat) &&
                       tile->offsets.pitch[PK_WIDTH] == channels;
  const int64_t run = by_line ? axes[2].source * channels : channels,
                runs = by_line ? 1 : axes[2].source;
  scatter_batch *batch = (scatter_batch *)tile->scratch;
  ilane *columns = (ilane *)(batch + 1), *lanes = columns + scatter_table_lanes(tile);
  // Tiles may differ in their channels, unless there are too few to cut.
  if (by_line && !(tile->repeats && channels < LANES)) scatter_fill_tables(tile, columns, lanes);
  // Vectors may run past a line's end only into later lines of the tile.
  const bool dense =
      pk_view_is_dense(&tile->source, size) && pk_view_is_dense(&tile->offsets, size);
  int64_t cells_left = dense ? pk_cell_count(size) : 0, count = 0;
  for (line_place line = {0}; line.plane < tile->planes; line.plane++) {
    scatter_clear_plane(tile, line.plane);
    const ivec plane = isplat(line.plane * tile->target.pitch[PK_PLANE]);
    for (int64_t number = 0; number < axes[0].source * axes[1].source; number++) {
      const ivec first_slice = isplat(scatter_first_cell(&axes[0], line.depth));
      const ivec first_row = isplat(scatter_first_cell(&axes[1], line.row));
      for (int64_t r = 0; r < runs; r++, cells_left -= run) {
        const lane *from = (const lane *)line_in(&tile->source, LANE_BYTES, line) +
                           r * tile->source.pitch[PK_WIDTH];
        const char *saved = (const char *)line_in(&tile->offsets, bytes, line) +
                            r * tile->offsets.pitch[PK_WIDTH] * bytes;
        const ivec first_column = isplat(scatter_first_cell(&axes[2], r));
        for (int64_t at = 0; at < run; at += LANES) {
          const bool whole = at + LANES <= pk_max(run, cells_left);
          ivec offsets = whole ? scatter_load_offsets(saved + at * bytes, bytes)
                               : scatter_load_few(saved + at * bytes, bytes, run - at);
          const vec gradients = whole ? load(from + at) : load_part(from + at, run - at);
          ivec place =
              plane + (by_line ? (ivec)load_lanes((lane *)lanes + at) : lane_numbers() + (ilane)at);
          ivec lost = (ivec)(offsets < 0);
          if (deep)
            scatter_follow(&depth, scatter_split(&depth, &offsets), first_slice, &place, &lost);
          if (!deep) place += first_slice * depth.pitch;
          scatter_follow(&height, scatter_split(&height, &offsets), first_row, &place, &lost);
          scatter_follow(&width, offsets,
                         by_line ? (ivec)load_lanes((lane *)columns + at) : first_column, &place,
                         &lost);
          store_lanes(batch->gradients + count, keep(~lost, gradients));
          memcpy(batch->places + count, &place, sizeof place);
          if ((count += pk_min(LANES, run - at)) < SCATTER_BATCH) continue;
          scatter_add(batch, count, (lane *)tile->target.data);
          count = 0;
        }
      }
      if (++line.row < axes[1].source) continue;
      line.row = 0;
      line.depth = line.depth + 1 < axes[0].source ? line.depth + 1 : 0;
    }
  }
  scatter_add(batch, count, (lane *)tile->target.data);
}

static bool scatter_run(const pk_tile *tile) {
  tile->axes[0].active ? scatter_planes(true, tile) : scatter_planes(false, tile);
  return true;
}

static bool scatter_suits(const pk_tile *tile) {
  return tile->op == PK_ROUTE && !(IS_SINGLE && tile->vast);
}

static size_t scatter_scratch_bytes(const pk_tile *tile) {
  return sizeof(scatter_batch) + whole_vectors(2 * scatter_table_lanes(tile));
}

static const pk_kernel SCATTER = {"scatter",   scatter_suits, scatter_scratch_bytes,
                                  scatter_run, PK_SPANLESS,   PK_ALONG_ROW};
