// Sums, for each target, those of its sources that claim it, with vectors along the channels.
// A source claims a target by naming it as its winner, or by holding the same key. Each target is
// written once, and in a fixed order of additions.
#pragma once

#include "cpu/kernels/lines.h"

// Beyond this many readers a cell, scattering the gradient is less work.
enum { GATHER_MOST_READERS = 9 };

// The part of a winner's offset that says, along one axis, that `source` chose `target`.
INLINE int64_t gather_offset(const pk_tile_axis *axis, int64_t source, int64_t target) {
  return pk_floor_div(target - axis->window_shift - axis->windows[source].first, axis->dilation) *
         axis->weight;
}

// One row of sources that a line of targets draws on.
typedef struct {
  int64_t source;
  const uint8_t *offsets;
  int64_t offset;
} gather_row;

typedef struct {
  const gather_row *rows;
  int64_t row_count, column, target;
} gather_pixel;

INLINE void gather_block(pk_op op, int vectors, const pk_tile *tile, const gather_pixel *pixel,
                         int64_t channel) {
  const pk_tile_axis *width = &tile->axes[2];
  const pk_span span = width->spans[pixel->column];
  const int64_t target = pixel->target + channel;
  vec totals[GROUP], keys[GROUP];
  UNROLLED
  for (int v = 0; v < vectors; v++) {
    totals[v] = splat(0);
    if (op == PK_MATCH) keys[v] = load((const element *)tile->target_keys + target + v * LANES);
  }
  for (int64_t t = 0, w = span.first; t < span.count; t++, w += width->step) {
    const int64_t offset = op == PK_ROUTE ? gather_offset(width, w, pixel->column) : 0;
    const int64_t in_source = w * tile->source.pitch[PK_WIDTH] + channel;
    const int64_t in_offsets = w * tile->offsets.pitch[PK_WIDTH] + channel;
    for (int64_t r = 0; r < pixel->row_count; r++) {
      const gather_row *row = &pixel->rows[r];
      UNROLLED
      for (int v = 0; v < vectors; v++) {
        const int64_t at = row->source + in_source + v * LANES;
        const ivec claims = op == PK_MATCH
                                ? (ivec)(load((const element *)tile->source_keys + at) == keys[v])
                                : (ivec)(load_byte_offsets(row->offsets + in_offsets + v * LANES) ==
                                         isplat(row->offset + offset));
        totals[v] += keep(claims, load((const element *)tile->source.data + at));
      }
    }
  }
  UNROLLED
  for (int v = 0; v < vectors; v++)
    store((element *)tile->target.data + target + v * LANES, totals[v]);
}

INLINE int64_t gather_list_rows(pk_op op, const pk_tile *tile, line_place line, gather_row *rows) {
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1];
  const line_place first = line_source(tile, line);
  const int64_t *pitch = tile->source.pitch;
  int64_t count = 0;
  for (int64_t i = 0; i < depth->spans[line.depth].count; i++) {
    for (int64_t j = 0; j < height->spans[line.row].count; j++, count++) {
      const line_place from = {line.plane, first.depth + i * depth->step,
                               first.row + j * height->step};
      rows[count].source =
          from.plane * pitch[PK_PLANE] + from.depth * pitch[PK_DEPTH] + from.row * pitch[PK_HEIGHT];
      if (op == PK_MATCH) continue;
      rows[count].offsets = line_in(&tile->offsets, 1, from);
      rows[count].offset =
          gather_offset(depth, from.depth, line.depth) + gather_offset(height, from.row, line.row);
    }
  }
  return count;
}

INLINE void gather_lines(pk_op op, const pk_tile *given) {
  const pk_tile copy = *given, *tile = &copy;  // which the compiler knows that no store can change
  const int64_t channels = tile->channels, *pitch = tile->target.pitch;
  gather_row *rows = (gather_row *)tile->scratch;
  line_place line = {0};
  for (int64_t i = 0; i < line_count(tile); i++, line_advance(tile, &line)) {
    gather_pixel pixel = {
        rows, gather_list_rows(op, tile, line, rows), 0,
        line.plane * pitch[PK_PLANE] + line.depth * pitch[PK_DEPTH] + line.row * pitch[PK_HEIGHT]};
    for (; pixel.column < tile->axes[2].target; pixel.column++, pixel.target += pitch[PK_WIDTH]) {
      int64_t c = 0;
      for (; c + GROUP * LANES <= channels; c += GROUP * LANES)
        gather_block(op, GROUP, tile, &pixel, c);
      for (; c < channels; c += LANES)
        gather_block(op, 1, tile, &pixel, pk_min(c, channels - LANES));
    }
  }
}

static bool gather_run(const pk_tile *tile) {
  if (tile->op == PK_MATCH && ELEMENT_BYTES == LANE_BYTES) {
    gather_lines(PK_MATCH, tile);
  } else {
    gather_lines(PK_ROUTE, tile);
  }
  return true;
}

static bool gather_suits(const pk_tile *tile) {
  return tile->op == PK_MATCH ||
         (tile->op == PK_ROUTE && tile->channels >= LANES && tile->offset_format.bytes == 1 &&
          pk_tile_taps(tile) <= GATHER_MOST_READERS);
}

static size_t gather_scratch_bytes(const pk_tile *tile) {
  return (size_t)(tile->axes[0].most_taps * tile->axes[1].most_taps) * sizeof(gather_row);
}

static const pk_kernel GATHER = {"gather", gather_suits, gather_scratch_bytes, gather_run,
                                 PK_STREAMING};
