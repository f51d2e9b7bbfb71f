// The gradient of any max: adds each dy to its argmax, at constant work however large the window.
//
// A tile owns its part of dx. It visits every window that reaches into that part, in an order that
// its shape fixes, and drops those whose argmax lies outside, so the sums do not depend on threads.
// Vectors work out the places for a batch of windows. Neighbours often share one, and adding to a
// cell twice in a row is slow, so the additions alternate between parts of the batch.
#pragma once

#include "cpu/kernels/common/lines.h"
#include "cpu/kernels/common/offsets.h"

enum { SCATTER_PARTS = 8, SCATTER_FEW_CHANNELS = SCATTER_BY_LINE_VECTORS * LANES };

typedef struct {
  lane gradients[SCATTER_BATCH + LANES];
  ilane places[SCATTER_BATCH + LANES];
} scatter_batch;

typedef struct {
  offset_decoder decoder;
  ilane dilation, cells, pitch;
} scatter_axis;

static scatter_axis scatter_axis_of(const pk_tile *tile, int a) {
  return (scatter_axis){offset_decoder_for(tile, a), (ilane)tile->axes[a].dilation,
                        (ilane)tile->axes[a].target,
                        (ilane)(tile->axes[a].target > 1 ? tile->target.pitch[PK_DEPTH + a] : 0)};
}

// Moves `place` to the argmax along one axis, unless that lies outside the tile.
INLINE void scatter_follow(const scatter_axis *axis, ivec taps, ivec first, ivec *place,
                           ivec *lost) {
  const ivec cell = first + (taps & ~*lost) * axis->dilation;
  const ivec outside = (ivec)(cell < 0) | (ivec)(cell >= axis->cells);
  *place += (cell & ~outside) * axis->pitch;
  *lost |= outside;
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

// With few channels, a line is one run, and tables give each element's first column and channel.
static int64_t scatter_table_lanes(const pk_tile *tile) {
  return tile->axes[2].source * pk_min(tile->channels, SCATTER_FEW_CHANNELS) + LANES;
}

static size_t scatter_prepared_bytes(const pk_tile *tile) {
  return whole_vectors(1 + 2 * scatter_table_lanes(tile));
}

// The tables follow the number of channels that they are for.
static void scatter_prepare(const pk_tile *tile, char *prepared) {
  ilane *columns = (ilane *)prepared, *lanes = columns + 1 + scatter_table_lanes(tile);
  *columns++ = (ilane)(tile->channels < SCATTER_FEW_CHANNELS ? tile->channels : 0);
  for (int64_t w = 0; tile->channels < SCATTER_FEW_CHANNELS && w < tile->axes[2].source; w++) {
    for (int64_t c = 0; c < tile->channels; c++) {
      *columns++ = (ilane)tile->axes[2].first_cells[w];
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
  const int64_t channels = tile->channels;
  const ilane *columns = (const ilane *)tile->prepared + 1,
              *lanes = columns + scatter_table_lanes(tile);
  const bool by_line = channels == columns[-1] && (channels < LANES || tile->flat) &&
                       tile->offsets.pitch[PK_WIDTH] == channels;
  const int64_t run = by_line ? axes[2].source * channels : channels,
                runs = by_line ? 1 : axes[2].source;
  scatter_batch *batch = (scatter_batch *)tile->scratch;
  int64_t count = 0;
  for (line_place line = {0}; line.plane < tile->planes; line.plane++) {
    scatter_clear_plane(tile, line.plane);
    const ivec plane = isplat(line.plane * tile->target.pitch[PK_PLANE]);
    for (int64_t number = 0; number < axes[0].source * axes[1].source; number++) {
      const ivec first_slice = isplat(axes[0].first_cells[line.depth]);
      const ivec first_row = isplat(axes[1].first_cells[line.row]);
      for (int64_t r = 0; r < runs; r++) {
        const lane *from = (const lane *)line_in(&tile->source, LANE_BYTES, line) +
                           r * tile->source.pitch[PK_WIDTH];
        const char *saved = (const char *)line_in(&tile->offsets, bytes, line) +
                            r * tile->offsets.pitch[PK_WIDTH] * bytes;
        const ivec first_column = isplat(axes[2].first_cells[r]);
        for (int64_t at = 0; at < run; at += LANES) {
          ivec offsets = load_offsets(&tile->offsets, saved + at * bytes, bytes, run - at);
          const vec gradients = load_tail(tile->source.end, from + at, run - at);
          ivec place =
              plane + (by_line ? (ivec)load_lanes((lane *)lanes + at) : lane_numbers() + (ilane)at);
          ivec lost = (ivec)(offsets < 0);
          if (deep)
            scatter_follow(&depth, take_taps(&depth.decoder, &offsets), first_slice, &place, &lost);
          if (!deep) place += first_slice * depth.pitch;
          scatter_follow(&height, take_taps(&height.decoder, &offsets), first_row, &place, &lost);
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

static bool scatter_supports(const pk_tile *tile) {
  return tile->op == PK_ARGMAX_GRAD && gradients_add_plainly(tile) &&
         !(IS_SINGLE && tile->needs_int64);
}

static size_t scatter_scratch_bytes(const pk_tile *tile) {
  (void)tile;
  return sizeof(scatter_batch);
}

static const pk_kernel GRAD_SCATTER = {scatter_supports,
                                       scatter_run,
                                       PK_ALONG_ROW,
                                       PK_IGNORES_SPANS,
                                       .scratch_bytes = scatter_scratch_bytes,
                                       scatter_prepare,
                                       scatter_prepared_bytes};
