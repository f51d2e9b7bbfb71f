// Windows that overlap along the row, with vectors along the channels: each column of taps is
// reduced once, and the last few stay in registers.
#pragma once

#include "cpu/kernels/pixels.h"

enum { SLIDE_MOST_COLUMNS = 5, SLIDE_STRETCH_BYTES = 16384 };

typedef struct {
  int columns, stride;
} slide_form;

// A stretch of one line of outputs.
typedef struct {
  const pk_tile *tile;
  const tap_list *column_taps;
  const element *source;
  element *target;
  int64_t begin, end;
  lane divisor;
} slide_stretch;

INLINE void slide_column(fold_op op, int vectors, fold_state *state, const tap_list *list,
                         int64_t count, const element *from, cell *totals) {
  const element *const places[GROUP] = {from, from + LANES, from + 2 * LANES, from + 3 * LANES};
  pixel_reduce(op, vectors, state, list, count, places, totals);
}

INLINE void slide_block(fold_op op, slide_form form, int vectors, fold_state *state,
                        const slide_stretch *stretch, int64_t channel) {
  const pk_tile *tile = stretch->tile;
  const pk_tile_axis *width = &tile->axes[2];
  const tap_list *list = stretch->column_taps;
  const int kept = form.columns - form.stride;
  const int64_t source_pitch = tile->source.pitch[PK_WIDTH], count = list->count;
  const int64_t target_pitch = tile->target.pitch[PK_WIDTH], end = stretch->end;
  const uint64_t source_columns = (uint64_t)width->source;
  const lane *divisors = divisors_of(width);
  const lane outer_divisor = stretch->divisor;
  int64_t column = width->start + stretch->begin * form.stride;
  const element *from = stretch->source + column * source_pitch + channel;
  element *to = stretch->target + stretch->begin * target_pitch + channel;
  cell columns[SLIDE_MOST_COLUMNS][GROUP];
  UNROLLED
  for (int c = 0; c < kept; c++, column++, from += source_pitch) {
    slide_column(op, vectors, state, list, (uint64_t)column < source_columns ? count : 0, from,
                 columns[c + form.stride]);
  }
  for (int64_t w = stretch->begin; w < end; w++, to += target_pitch) {
    UNROLLED
    for (int c = 0; c < kept; c++) {
      UNROLLED
      for (int v = 0; v < vectors; v++) columns[c][v] = columns[c + form.stride][v];
    }
    UNROLLED
    for (int c = kept; c < form.columns; c++, column++, from += source_pitch) {
      slide_column(op, vectors, state, list, (uint64_t)column < source_columns ? count : 0, from,
                   columns[c]);
    }
    const vec divisor = splat(outer_divisor * divisors[w]);
    UNROLLED
    for (int v = 0; v < vectors; v++) {
      cell total = columns[0][v];
      UNROLLED
      for (int c = 1; c < form.columns; c++) total = fold_join(op, total, columns[c][v], isplat(0));
      fold_store(op, to + v * LANES, fold_result(op, state, total, divisor));
    }
  }
}

INLINE bool slide_fold(fold_op op, slide_form form, const slide_stretch *stretch) {
  if (op == FOLD_WINNER) return false;
  const int64_t channels = stretch->tile->channels;
  // The kept columns must fit the registers.
  const int vectors = form.columns > 3 || op == FOLD_CAREFUL ? GROUP / 2 : GROUP;
  fold_state state = fold_start(stretch->tile);
  int64_t c = 0;
  for (; c + vectors * LANES <= channels; c += vectors * LANES) {
    slide_block(op, form, vectors, &state, stretch, c);
  }
  for (; c < channels; c += LANES) {
    slide_block(op, form, 1, &state, stretch, pk_min(c, channels - LANES));
  }
  return !any(state.alarm);
}

static bool slide_run_stretch(fold_op op, const slide_stretch *stretch) {
  const pk_tile_axis *width = &stretch->tile->axes[2];
  if (width->window == 5) return WITH_CONSTANT_FOLD(op, slide_fold, ((slide_form){5, 1}), stretch);
  if (width->stride == 2) return WITH_CONSTANT_FOLD(op, slide_fold, ((slide_form){3, 2}), stretch);
  return WITH_CONSTANT_FOLD(op, slide_fold, ((slide_form){3, 1}), stretch);
}

static bool sliding_attempt(fold_op op, const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t lines = line_count(tile);
  const int64_t fitting = SLIDE_STRETCH_BYTES / (tile->channels * ELEMENT_BYTES * width->stride);
  const int64_t length = pk_ceil_div(width->target, pk_max(1, width->target / pk_max(fitting, 8)));
  tap_list list;
  list_taps(tile, &list, 0, 0, 0);
  slide_stretch stretch = {.tile = tile, .column_taps = &list};
  line_place line = {0};
  for (int64_t i = 0; i < lines; i++, line_advance(tile, &line)) {
    update_taps(tile, &list, tile->axes[0].spans[line.depth].count,
                tile->axes[1].spans[line.row].count, 1);
    stretch.source = line_in(&tile->source, ELEMENT_BYTES, line_source(tile, line));
    stretch.target = line_in(&tile->target, ELEMENT_BYTES, line);
    stretch.divisor = line_divisor(tile, line);
    for (stretch.begin = 0; stretch.begin < width->target; stretch.begin += length) {
      stretch.end = pk_min(stretch.begin + length, width->target);
      if (!slide_run_stretch(op, &stretch)) return false;
    }
  }
  return true;
}

static bool sliding_run(const pk_tile *tile) { return fold_run(tile, sliding_attempt); }

static bool sliding_suits(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  return fold_supports(tile) && tile->op != PK_WINNER && tile->channels >= LANES &&
         width->regular && width->step == 1 && width->target > 2 &&
         ((width->window == 3 && width->stride <= 2) ||
          (width->window == 5 && width->stride == 1)) &&
         tile->axes[0].most_taps * tile->axes[1].most_taps <= 9;
}

static const pk_kernel SLIDING = {"sliding", sliding_suits, NULL, sliding_run, PK_STREAMING};
