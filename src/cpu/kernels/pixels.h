// Small windows of any shape with vectors along the channels: the kernels for channels-last data.
//
// "pixels" reduces a list of taps for each output, in memory order. "sliding" serves windows that
// overlap along the row: it reduces each column of taps once, and keeps the last few in registers.
#pragma once

#include "cpu/kernels/fold.h"
#include "cpu/kernels/lines.h"

// A float32 sum of this many taps, one after another, still meets the error bound.
enum { PIXEL_MOST_TAPS = 30, SLIDE_MOST_COLUMNS = 5, SLIDE_STRETCH_BYTES = 16384 };

typedef struct {
  int64_t counts[PK_AXES];
  int64_t count;
  int64_t places[PIXEL_MOST_TAPS];  // from the first tap, in the order of their offsets
  ilane offsets[PIXEL_MOST_TAPS];
} tap_list;

static void list_taps(const pk_tile *tile, tap_list *list, int64_t depths, int64_t rows,
                      int64_t columns) {
  const pk_tile_axis *axes = tile->axes;
  const int64_t *pitch = tile->source.pitch;
  list->counts[0] = depths;
  list->counts[1] = rows;
  list->counts[2] = columns;
  list->count = 0;
  for (int64_t d = 0; d < depths; d++) {
    for (int64_t h = 0; h < rows; h++) {
      for (int64_t w = 0; w < columns; w++) {
        list->places[list->count] = d * axes[0].step * pitch[PK_DEPTH] +
                                    h * axes[1].step * pitch[PK_HEIGHT] +
                                    w * axes[2].step * pitch[PK_WIDTH];
        list->offsets[list->count++] = (ilane)(d * axes[0].weight + h * axes[1].weight + w);
      }
    }
  }
}

// Neighbouring outputs nearly always have the same list.
INLINE void update_taps(const pk_tile *tile, tap_list *list, int64_t depths, int64_t rows,
                        int64_t columns) {
  if (columns != list->counts[2] || rows != list->counts[1] || depths != list->counts[0]) {
    list_taps(tile, list, depths, rows, columns);
  }
}

INLINE void pixel_reduce(fold_op op, int vectors, fold_state *state, const tap_list *list,
                         int64_t count, const element *from, cell *totals) {
  vec taps[GROUP];
  if (__builtin_expect(count == 0, 0)) {
    UNROLLED
    for (int v = 0; v < vectors; v++) totals[v] = fold_identity(op);
    return;
  }
  UNROLLED
  for (int v = 0; v < vectors; v++) {
    taps[v] = fold_load(op, state, from + v * LANES);
    totals[v] = fold_tap(op, taps[v]);
  }
  fold_watch(op, state, taps, vectors);
  for (int64_t t = 1; t < count; t++) {
    const element *tap = from + list->places[t];
    UNROLLED
    for (int v = 0; v < vectors; v++) {
      taps[v] = fold_load(op, state, tap + v * LANES);
      totals[v] = fold_add(op, totals[v], taps[v], isplat(list->offsets[t]));
    }
    fold_watch(op, state, taps, vectors);
  }
}

INLINE void pixel_block(fold_op op, int vectors, fold_state *state, const tap_list *list,
                        const element *from, element *to, uint8_t *offsets, int64_t channel,
                        vec divisor) {
  cell totals[GROUP];
  pixel_reduce(op, vectors, state, list, list->count, from + channel, totals);
  UNROLLED
  for (int v = 0; v < vectors; v++) {
    fold_store(op, to + channel + v * LANES, fold_result(op, state, totals[v], divisor));
    if (op == FOLD_WINNER) {
      fold_store_winner(state, offsets + channel + v * LANES, totals[v], isplat(-1));
    }
  }
}

INLINE bool pixels_fold(fold_op op, const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t channels = tile->channels, lines = line_count(tile);
  fold_state state = fold_start(tile);
  tap_list list;
  list_taps(tile, &list, 0, 0, 0);
  line_place line = {0};
  for (int64_t i = 0; i < lines && !any(state.alarm); i++, line_advance(tile, &line)) {
    const int64_t depths = tile->axes[0].spans[line.depth].count;
    const int64_t rows = tile->axes[1].spans[line.row].count;
    const element *source = line_in(&tile->source, ELEMENT_BYTES, line_source(tile, line));
    element *to = line_in(&tile->target, ELEMENT_BYTES, line);
    uint8_t *offsets = op == FOLD_WINNER ? line_in(&tile->offsets, 1, line) : NULL;
    const lane outer_divisor = line_divisor(tile, line);
    for (int64_t w = 0; w < width->target; w++, to += tile->target.pitch[PK_WIDTH]) {
      update_taps(tile, &list, depths, rows, width->spans[w].count);
      const element *from = source + width->spans[w].first * tile->source.pitch[PK_WIDTH];
      const vec divisor = splat(outer_divisor * divisors_of(width)[w]);
      int64_t c = 0;
      for (; c + GROUP * LANES <= channels; c += GROUP * LANES) {
        pixel_block(op, GROUP, &state, &list, from, to, offsets, c, divisor);
      }
      for (; c < channels; c += LANES) {
        pixel_block(op, 1, &state, &list, from, to, offsets, pk_min(c, channels - LANES), divisor);
      }
      if (op == FOLD_WINNER) offsets += tile->offsets.pitch[PK_WIDTH];
    }
  }
  return !any(state.alarm);
}

static bool pixels_attempt(fold_op op, const pk_tile *tile) {
  return WITH_CONSTANT_FOLD(op, pixels_fold, tile);
}

static bool pixels_run(const pk_tile *tile) { return fold_run(tile, pixels_attempt); }

static bool pixels_suit(const pk_tile *tile) {
  return fold_supports(tile) && tile->channels >= LANES && pk_tile_taps(tile) <= PIXEL_MOST_TAPS &&
         !pk_axis_sweeps(&tile->axes[2]) && !pk_axis_sweeps(&tile->axes[1]);
}

static const pk_kernel PIXELS = {"pixels", pixels_suit, NULL, pixels_run, PK_STREAMING};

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
    pixel_reduce(op, vectors, state, list, (uint64_t)column < source_columns ? count : 0, from,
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
      pixel_reduce(op, vectors, state, list, (uint64_t)column < source_columns ? count : 0, from,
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
