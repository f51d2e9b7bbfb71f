// Windows that slide along the row at stride 1, with vectors along the channels: each column of
// taps is reduced once, and the last few stay in registers.
#pragma once

#include "cpu/kernels/pixels.h"

// Pixels this far apart share cache sets, so that following them along a row no longer pays.
enum { SLIDE_MOST_COLUMNS = 5, SLIDE_ALIASING_BYTES = 4096 };

typedef struct {
  const pk_tile *tile;
  const tap_list *column_taps;
  const element *source;
  element *target;
  lane divisor;
  const char *source_ahead, *target_ahead;  // the next line, fetched during this one
} slide_line;

INLINE void slide_column(fold_op op, int vectors, fold_state *state, const tap_list *list,
                         int64_t count, const element *from, cell *totals) {
  const element *const places[GROUP] = {from, from + LANES, from + 2 * LANES, from + 3 * LANES};
  pixel_reduce(op, vectors, state, list, count, places, totals);
}

INLINE void slide_block(fold_op op, int size, int vectors, fold_state *state, slide_line *line,
                        int64_t channel) {
  const pk_tile *tile = line->tile;
  const pk_tile_axis *width = &tile->axes[2];
  const tap_list *list = line->column_taps;
  const int64_t source_pitch = tile->source.pitch[PK_WIDTH],
                target_pitch = tile->target.pitch[PK_WIDTH];
  const int64_t count = list->count, end = width->start + size - 1 + width->target;
  const uint64_t source_columns = (uint64_t)width->source;
  const lane *divisor = divisors_of(width), outer_divisor = line->divisor;
  int64_t column = width->start;
  const element *from = line->source + column * source_pitch + channel;
  element *to = line->target + channel;
  const char *source_ahead = line->source_ahead, *target_ahead = line->target_ahead;
  cell columns[SLIDE_MOST_COLUMNS][GROUP];
  UNROLLED
  for (int c = 1; c < size; c++, column++, from += source_pitch) {
    slide_column(op, vectors, state, list, (uint64_t)column < source_columns ? count : 0, from,
                 columns[c]);
  }
  for (; column != end; column++, from += source_pitch, to += target_pitch, divisor++) {
    UNROLLED
    for (int i = 0; i < (size - 1) * vectors; i++)
      columns[i / vectors][i % vectors] = columns[i / vectors + 1][i % vectors];
    slide_column(op, vectors, state, list, (uint64_t)column < source_columns ? count : 0, from,
                 columns[size - 1]);
    prefetch_next(&source_ahead, vectors * LANES);
    prefetch_next(&target_ahead, vectors * LANES);
    UNROLLED
    for (int v = 0; v < vectors; v++) {
      cell total = columns[0][v];
      UNROLLED
      for (int c = 1; c < size; c++) total = fold_join(op, total, columns[c][v], isplat(0));
      fold_store(op, to + v * LANES,
                 fold_result(op, state, total, splat(outer_divisor * *divisor)));
    }
  }
  line->source_ahead = source_ahead;
  line->target_ahead = target_ahead;
}

INLINE bool slide_fold(fold_op op, int size, slide_line *line) {
  if (op == FOLD_WINNER) return false;
  const int64_t channels = line->tile->channels;
  // The kept columns must fit the registers.
  const int vectors = size > 3 || op == FOLD_CAREFUL ? GROUP / 2 : GROUP;
  fold_state state = fold_start(line->tile);
  int64_t c = 0;
  for (; c + vectors * LANES <= channels; c += vectors * LANES)
    slide_block(op, size, vectors, &state, line, c);
  for (; c < channels; c += LANES)
    slide_block(op, size, 1, &state, line, pk_min(c, channels - LANES));
  return !any(state.alarm);
}

static __attribute__((noinline)) bool slide_run_line(fold_op op, slide_line *line) {
  return line->tile->axes[2].window == 5 ? WITH_CONSTANT_FOLD(op, slide_fold, 5, line)
                                         : WITH_CONSTANT_FOLD(op, slide_fold, 3, line);
}

static bool sliding_attempt(fold_op op, const pk_tile *tile) {
  tap_list list;
  list_taps(tile, &list, 0, 0, 0);
  slide_line line = {.tile = tile, .column_taps = &list};
  for (line_place place = {0}; place.plane < tile->planes; line_advance(tile, &place)) {
    update_taps(tile, &list, tile->axes[0].spans[place.depth].count,
                tile->axes[1].spans[place.row].count, 1);
    line.source = line_in(&tile->source, ELEMENT_BYTES, line_source(tile, place));
    line.target = line_in(&tile->target, ELEMENT_BYTES, place);
    line.divisor = line_divisor(tile, place);
    line.source_ahead = (const char *)(line.source + list.places[pk_max(0, list.count - 1)] +
                                       tile->source.pitch[PK_HEIGHT]);
    line.target_ahead = (const char *)(line.target + tile->target.pitch[PK_HEIGHT]);
    if (!slide_run_line(op, &line)) return false;
  }
  return true;
}

static bool sliding_run(const pk_tile *tile) { return fold_run(tile, sliding_attempt); }

static bool sliding_suits(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  return fold_supports(tile) && tile->op != PK_WINNER && tile->channels >= LANES &&
         width->regular && width->step == 1 && width->stride == 1 && width->target > 2 &&
         tile->axes[1].active &&
         (width->window == 5 ||
          (width->window == 3 && tile->channels * ELEMENT_BYTES % SLIDE_ALIASING_BYTES != 0)) &&
         tile->axes[0].most_taps * tile->axes[1].most_taps <= 9;
}

static const pk_kernel SLIDING = {"sliding", sliding_suits, NULL, sliding_run, PK_STREAMING};
