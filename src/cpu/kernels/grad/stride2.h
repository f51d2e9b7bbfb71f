// The gradient of a max over square windows of 2 or 3 at stride 2, with channels. Vectors run along
// the channels. A block of 2x2 cells loads each window that reaches it once, and rows are written
// from end to end.
//
// There is no code for borders. A window that does not exist repeats one that does, and is compared
// with an offset that none has.
#pragma once

#include "cpu/kernels/common/non_temporal.h"
#include "cpu/kernels/common/offsets.h"

enum {
  BLOCK_SIDE = 2,
  BLOCK_CELLS = 4,
  BLOCK_MOST_WINDOWS = 2,
  BLOCK_MOST_SLICES = 3,
  NO_OFFSET = -0x1000
};

typedef struct {
  int taps;
  bool deep;  // a cell's windows lie in several slices
} block_form;

// How many windows start before a block, along one axis, and still reach it.
INLINE int block_lead(block_form form) { return (form.taps - 1) / BLOCK_SIDE; }

// The windows around a block along one axis, of which the first is window `first`.
typedef struct {
  int64_t sources[BLOCK_MOST_WINDOWS];
  ilane shifts[BLOCK_MOST_WINDOWS];  // what to add to a tap's number to get its part of an offset
} block_windows;

INLINE block_windows block_windows_from(const pk_tile_axis *axis, int64_t first, int count) {
  block_windows found = {{0}, {0}};
  UNROLLED
  for (int i = 0; i < count; i++) {
    const int64_t source = found.sources[i] = pk_max(0, pk_min(first + i, axis->source - 1));
    const int64_t skipped = axis->first_cells[source] - axis->first_window - source * axis->stride;
    found.shifts[i] = (ilane)(source == first + i ? -skipped : NO_OFFSET);
  }
  return found;
}

// A row of blocks.
typedef struct {
  const pk_tile *tile;
  int64_t slices, slice_pitch, slice_offset_pitch;
  ilane slice_offsets[BLOCK_MOST_SLICES];
  const element *sources[BLOCK_MOST_WINDOWS];
  const uint8_t *offsets[BLOCK_MOST_WINDOWS];
  ilane row_shifts[BLOCK_MOST_WINDOWS];
  bool non_temporal;
  element *targets[BLOCK_SIDE];  // NULL outside the tile
} block_line;

INLINE int block_tap(block_form form, int window, int position) {
  return position - (window - block_lead(form)) * BLOCK_SIDE;
}

INLINE bool block_holds(block_form form, int window, int position) {
  return block_tap(form, window, position) >= 0 && block_tap(form, window, position) < form.taps;
}

// `count` blocks from the one where window `window` starts, which have their windows alike.
INLINE void block_loop(block_form form, const block_line *given, int64_t window, int64_t count) {
  const block_line line = *given;
  const pk_tile *tile = line.tile;
  const pk_tile_axis *width = &tile->axes[2];
  const int rows = block_lead(form) + 1, columns = block_lead(form) + 1;

  const block_windows around = block_windows_from(width, window - block_lead(form), columns);
  const int64_t pixel = tile->source.pitch[PK_WIDTH], target_pixel = tile->target.pitch[PK_WIDTH];
  const int64_t offset_pixel = tile->offsets.pitch[PK_WIDTH], last = tile->channels - LANES;

  ivec wanted[BLOCK_MOST_WINDOWS * BLOCK_MOST_WINDOWS][BLOCK_CELLS];
  UNROLLED
  for (int n = 0; n < rows * columns; n++) {
    UNROLLED
    for (int c = 0; c < BLOCK_CELLS; c++) {
      const int j = n / columns, i = n % columns, row = c / BLOCK_SIDE, column = c % BLOCK_SIDE;
      if (!block_holds(form, j, row) || !block_holds(form, i, column)) continue;
      wanted[n][c] = isplat((block_tap(form, j, row) + line.row_shifts[j]) * tile->axes[1].weight +
                            block_tap(form, i, column) + around.shifts[i] +
                            (form.deep ? 0 : line.slice_offsets[0]));
    }
  }
  element *targets[BLOCK_CELLS];
  UNROLLED
  for (int c = 0; c < BLOCK_CELLS; c++) {
    const int64_t column = width->first_window + window * BLOCK_SIDE + c % BLOCK_SIDE;
    element *row = line.targets[c / BLOCK_SIDE];
    targets[c] = row && column >= 0 && column < width->target ? row + column * target_pixel : NULL;
  }
  for (int64_t block = 0; block < count; block++) {
    for (int64_t channel = 0;; channel = pk_min(channel + LANES, last)) {
      vec totals[BLOCK_CELLS] = {{0}};
      int64_t source = block * pixel + channel, offset = block * offset_pixel + channel;
      for (int64_t d = 0; d < (form.deep ? line.slices : 1); d++) {
        UNROLLED
        for (int n = rows * columns - 1; n >= 0; n--) {  // the last window holds every cell
          const int j = n / columns, i = n % columns;
          const vec gradient = load_once(line.sources[j] + source + around.sources[i] * pixel);
          ivec argmax =
              load_byte_offsets(line.offsets[j] + offset + around.sources[i] * offset_pixel);
          if (form.deep) argmax -= line.slice_offsets[d];
          UNROLLED
          for (int c = 0; c < BLOCK_CELLS; c++) {
            if (!block_holds(form, j, c / BLOCK_SIDE) || !block_holds(form, i, c % BLOCK_SIDE))
              continue;
            totals[c] = form.deep || n < rows * columns - 1
                            ? add_where_equal(totals[c], gradient, argmax, wanted[n][c])
                            : keep((ivec)(argmax == wanted[n][c]), gradient);
          }
        }
        source += line.slice_pitch, offset += line.slice_offset_pitch;
      }
      const int64_t target = block * BLOCK_SIDE * target_pixel + channel;
      UNROLLED
      for (int c = 0; c < BLOCK_CELLS; c++) {
        keep_in_register(&totals[c]);
        if (targets[c]) store_maybe_non_temporal(line.non_temporal, targets[c] + target, totals[c]);
      }
      if (channel == last) break;
    }
  }
}

// Blocks at the borders go one by one, and all those between them in one loop.
INLINE void block_row(block_form form, const block_line *line) {
  const pk_tile_axis *width = &line->tile->axes[2];
  const int64_t end = pk_ceil_div(width->target - width->first_window, BLOCK_SIDE);
  const int64_t whole =
      pk_min(width->source, pk_floor_div(width->target - width->first_window, BLOCK_SIDE));
  for (int64_t window = pk_floor_div(-width->first_window, BLOCK_SIDE), count; window < end;
       window += count) {
    const int64_t earliest = window - block_lead(form);
    const bool is_inner = earliest >= 0 && window < whole &&
                          width->first_window + window * BLOCK_SIDE >= 0 &&
                          block_windows_from(width, earliest, 1).shifts[0] == 0;
    count = is_inner ? whole - window : 1;
    block_loop(form, line, window, count);
  }
}

typedef void (*block_function)(const block_line *line);
static void block_2_by_2(const block_line *line) { block_row((block_form){2, false}, line); }
static void block_3_by_2(const block_line *line) { block_row((block_form){3, false}, line); }
static void block_deep_3_by_2(const block_line *line) { block_row((block_form){3, true}, line); }

static block_function block_function_for(const pk_tile *tile) {
  const bool deep = tile->axes[0].most_taps > 1;
  if (tile->axes[2].window == 3) return deep ? block_deep_3_by_2 : block_3_by_2;
  return tile->axes[2].window == 2 && !deep ? block_2_by_2 : NULL;
}

static bool block_run(const pk_tile *tile) {
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1];
  const block_function function = block_function_for(tile);
  const int64_t stride = height->stride, lead = (height->window - 1) / stride;
  block_line line = {.tile = tile,
                     .non_temporal = vectors_non_temporal(tile),
                     .slice_pitch = depth->step * tile->source.pitch[PK_DEPTH],
                     .slice_offset_pitch = depth->step * tile->offsets.pitch[PK_DEPTH]};
  for (int64_t plane = 0; plane < tile->planes; plane++) {
    for (int64_t d = 0; d < depth->target; d++) {
      const pk_span slices = depth->spans[d];
      line.slices = slices.count;
      line.slice_offsets[0] = (ilane)NO_OFFSET;
      for (int64_t i = 0; i < slices.count; i++)
        line.slice_offsets[i] =
            (ilane)(tap_number(depth, slices.first + i * depth->step, d) * depth->weight);
      for (int64_t window = pk_floor_div(-height->first_window, stride);
           height->first_window + window * stride < height->target; window++) {
        const block_windows around = block_windows_from(height, window - lead, BLOCK_MOST_WINDOWS);
        for (int j = 0; j < BLOCK_MOST_WINDOWS; j++) {
          line.sources[j] =
              pk_view_at(&tile->source, ELEMENT_BYTES, plane, slices.first, around.sources[j]);
          line.offsets[j] = pk_view_at(&tile->offsets, 1, plane, slices.first, around.sources[j]);
          line.row_shifts[j] = around.shifts[j];
        }
        for (int r = 0; r < BLOCK_SIDE; r++) {
          const int64_t row = height->first_window + window * stride + r;
          line.targets[r] = row >= 0 && row < height->target
                                ? pk_view_at(&tile->target, ELEMENT_BYTES, plane, d, row)
                                : NULL;
        }
        function(&line);
      }
    }
  }
  if (line.non_temporal) finish_non_temporal();
  return true;
}

static bool block_supports(const pk_tile *tile) {
  const pk_tile_axis *height = &tile->axes[1], *width = &tile->axes[2];
  return tile->op == PK_ARGMAX_GRAD && tile->channels >= LANES && tile->offset_format.bytes == 1 &&
         height->is_contiguous && width->is_contiguous && height->window == width->window &&
         height->stride == BLOCK_SIDE && width->stride == BLOCK_SIDE &&
         tile->axes[0].most_taps <= BLOCK_MOST_SLICES && block_function_for(tile);
}

static const pk_kernel GRAD_STRIDE2 = {block_supports, block_run, .direction = PK_ALONG_CHANNELS};
