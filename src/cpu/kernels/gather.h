// Sums, for each target, those of its sources that claim it, with vectors along the channels.
// A source claims a target by naming it as its winner, or by holding the same key. Each target is
// written once, and in a fixed order of additions.
#pragma once

#include "cpu/kernels/lines.h"

// Beyond this many readers a cell, scattering the gradient is less work.
enum { GATHER_MOST_READERS = 9 };

// Which tap of the window of `source` the target is, along one axis.
INLINE int64_t gather_tap(const pk_tile_axis *axis, int64_t source, int64_t target) {
  return pk_floor_div(target - axis->window_shift - axis->windows[source].first, axis->dilation);
}

// One row of sources that a line of targets draws on.
typedef struct {
  int64_t source;
  const uint8_t *offsets;
  ilane offset;  // the part that depth and height add to the offset of a winner in the line
} gather_row;

typedef struct {
  const pk_tile *tile;
  const gather_row *rows;
  int64_t row_count, target;
} gather_line;

// The columns all have the same number of readers.
INLINE void gather_block(int op, void *given_line, vector_block block) {
  const gather_line *line = given_line;
  const pk_tile *tile = line->tile;
  const pk_tile_axis *width = &tile->axes[2];
  vec totals[GROUP], keys[GROUP];
  int64_t targets[GROUP];
  UNROLLED
  for (int v = 0; v < block.vectors; v++) {
    targets[v] = line->target + block_column(block, v) * tile->target.pitch[PK_WIDTH] +
                 block_channel(block, v);
    totals[v] = splat(0);
    if (op == PK_MATCH) keys[v] = load((const element *)tile->target_keys + targets[v]);
  }
  for (int64_t t = 0; t < width->spans[block.column].count; t++) {
    int64_t in_source[GROUP], in_offsets[GROUP];
    ivec wanted[GROUP];
    UNROLLED
    for (int v = 0; v < block.vectors; v++) {
      const int64_t column = block_column(block, v),
                    w = width->spans[column].first + t * width->step;
      in_source[v] = w * tile->source.pitch[PK_WIDTH] + block_channel(block, v);
      in_offsets[v] = w * tile->offsets.pitch[PK_WIDTH] + block_channel(block, v);
      wanted[v] = isplat(op == PK_ROUTE ? gather_tap(width, w, column) : 0);
    }
    for (const gather_row *row = line->rows; row < line->rows + line->row_count; row++) {
      const element *sources = (const element *)tile->source.data + row->source;
      UNROLLED
      for (int v = 0; v < block.vectors; v++) {
        const ivec claims = op == PK_MATCH
                                ? (ivec)(load((const element *)tile->source_keys + row->source +
                                              in_source[v]) == keys[v])
                                : (ivec)(load_byte_offsets(row->offsets + in_offsets[v]) ==
                                         wanted[v] + row->offset);
        totals[v] += keep(claims, load(sources + in_source[v]));
      }
    }
  }
  UNROLLED
  for (int v = 0; v < block.vectors; v++)
    store((element *)tile->target.data + targets[v], totals[v]);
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
      rows[count].offset = (ilane)(gather_tap(depth, from.depth, line.depth) * depth->weight +
                                   gather_tap(height, from.row, line.row) * height->weight);
    }
  }
  return count;
}

INLINE void gather_lines(pk_op op, const pk_tile *given) {
  const pk_tile copy = *given, *tile = &copy;  // which the compiler knows that no store can change
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t *pitch = tile->target.pitch;
  gather_row *rows = (gather_row *)tile->scratch;
  line_place place = {0};
  for (int64_t i = 0; i < line_count(tile); i++, line_advance(tile, &place)) {
    gather_line line = {tile, rows, gather_list_rows(op, tile, place, rows),
                        place.plane * pitch[PK_PLANE] + place.depth * pitch[PK_DEPTH] +
                            place.row * pitch[PK_HEIGHT]};
    for (int64_t phase = 0; phase < width->cycle; phase++) {
      for (int64_t w = phase, end; w < width->target; w = end) {
        end = line_stretch_end(width, w);
        line_visit_blocks(gather_block, op, &line, tile->channels, w, pk_min(end, width->target),
                          width->cycle);
      }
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
