// Backward: the rows of windows that hold a line of dx, and how such rows' phases make a line.
#pragma once

#include "cpu/kernels/common/lines.h"
#include "cpu/kernels/common/offsets.h"

// One row of sources that a line of targets draws on.
typedef struct {
  line_place place;
  int64_t source;
  ilane offset;  // the part that depth and height add to an offset in the line
} reader_row;

static inline int64_t list_reader_rows(const pk_tile *tile, line_place line, reader_row *rows) {
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1];
  const line_place first = line_source(tile, line);
  const int64_t *pitch = tile->source.pitch;
  int64_t count = 0;
  for (int64_t i = 0; i < depth->spans[line.depth].count; i++) {
    for (int64_t j = 0; j < height->spans[line.row].count; j++, count++) {
      const line_place from = {line.plane, first.depth + i * depth->step,
                               first.row + j * height->step};
      rows[count] =
          (reader_row){.place = from,
                       .source = from.plane * pitch[PK_PLANE] + from.depth * pitch[PK_DEPTH] +
                                 from.row * pitch[PK_HEIGHT]};
      if (tile->op != PK_ARGMAX_GRAD) continue;
      rows[count].offset = (ilane)(tap_number(depth, from.depth, line.depth) * depth->weight +
                                   tap_number(height, from.row, line.row) * height->weight);
    }
  }
  return count;
}

enum { PHASE_MOST_STRIDE = 4 };

// From one vector for each phase to the same cells in the row's order.
INLINE void phase_interleave(int stride, vec *phases) {
  const ivec zip = lane_numbers() / 2 + lane_numbers() % 2 * (ilane)LANES;
  UNROLLED
  for (int round = 1; round < stride; round *= 2) {
    vec zipped[PHASE_MOST_STRIDE];
    UNROLLED
    for (int i = 0; i < stride; i++) {
      zipped[i] =
          shuffle(phases[i / 2], phases[i / 2 + stride / 2], zip + (ilane)(i % 2 * LANES / 2));
    }
    UNROLLED
    for (int i = 0; i < stride; i++) phases[i] = zipped[i];
  }
}
