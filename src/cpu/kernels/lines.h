// Walks the lines of a tile's target: every plane, depth and row.
#pragma once

#include "cpu/kernels/element.h"

typedef struct {
  int64_t plane, depth, row;
} line_place;

static inline int64_t line_count(const pk_tile *tile) {
  return tile->planes * tile->axes[0].target * tile->axes[1].target;
}

// Whether each plane is one contiguous row.
static inline bool line_is_whole_plane(const pk_tile *tile) {
  return tile->channels == 1 && !tile->axes[0].active && !tile->axes[1].active;
}

INLINE void line_advance(const pk_tile *tile, line_place *line) {
  if (++line->row < tile->axes[1].target) return;
  line->row = 0;
  if (++line->depth < tile->axes[0].target) return;
  line->depth = 0;
  line->plane++;
}

INLINE void *line_in(const pk_view *view, int64_t element_size, line_place line) {
  return pk_view_at(view, element_size, line.plane, line.depth, line.row);
}

// Where the first taps of a line lie in the source.
INLINE line_place line_source(const pk_tile *tile, line_place line) {
  return (line_place){line.plane, tile->axes[0].spans[line.depth].first,
                      tile->axes[1].spans[line.row].first};
}

INLINE lane line_divisor(const pk_tile *tile, line_place line) {
  return divisors_of(&tile->axes[0])[line.depth] * divisors_of(&tile->axes[1])[line.row];
}

// Where the stretch of columns ends that are a cycle apart, and have as many taps as `column`.
INLINE int64_t line_stretch_end(const pk_tile_axis *width, int64_t column) {
  int64_t end = column + width->cycle;
  while (end < width->target && width->spans[end].count == width->spans[column].count)
    end += width->cycle;
  return end;
}

// Several vectors of a line, each some columns and channels after the last.
typedef struct {
  int vectors;
  int64_t column, column_step, channel, channel_step;
} vector_block;

INLINE int64_t block_column(vector_block block, int v) {
  return block.column + v * block.column_step;
}
INLINE int64_t block_channel(vector_block block, int v) {
  return block.channel + v * block.channel_step;
}

// Covers a stretch of columns with blocks. Channels that are too few for a group of vectors make
// one with those of the next columns. `visit` is constant, so it is inlined for each kind of block.
INLINE void line_visit_blocks(void (*visit)(int op, void *line, vector_block), int op, void *line,
                              int64_t channels, int64_t column, int64_t end, int64_t step) {
  const int64_t grouped = channels - channels % (GROUP * LANES);
  for (; column < end; column += GROUP * step) {
    const int64_t stop = pk_min(end, column + GROUP * step);
    for (int64_t w = column; w < stop && grouped > 0; w += step) {
      for (int64_t c = 0; c < grouped; c += GROUP * LANES)
        visit(op, line, (vector_block){GROUP, w, 0, c, LANES});
    }
    for (int64_t next = grouped; next < channels; next += LANES) {
      const int64_t c = pk_min(next, channels - LANES);
      if (column + (GROUP - 1) * step < end) {
        visit(op, line, (vector_block){GROUP, column, step, c, 0});
      } else {
        for (int64_t w = column; w < end; w += step) visit(op, line, (vector_block){1, w, 0, c, 0});
      }
    }
  }
}
