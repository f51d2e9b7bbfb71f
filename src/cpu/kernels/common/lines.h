// Walks the lines of a tile's target: every plane, depth and row.
#pragma once

#include "cpu/kernels/common/tail.h"

typedef struct {
  int64_t plane, depth, row;
} line_place;

static inline int64_t line_count(const pk_tile *tile) {
  return tile->planes * tile->axes[0].target * tile->axes[1].target;
}

INLINE void line_advance_within(int64_t slices, int64_t rows, line_place *line) {
  if (++line->row < rows) return;
  line->row = 0;
  if (++line->depth < slices) return;
  line->depth = 0;
  line->plane++;
}

INLINE void line_advance(const pk_tile *tile, line_place *line) {
  line_advance_within(tile->axes[0].target, tile->axes[1].target, line);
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
  if (!IS_FLOAT) return 1;  // integer lanes never divide, and cannot hold the divisors
  return divisors_of(&tile->axes[0])[line.depth] * divisors_of(&tile->axes[1])[line.row];
}
