// Small windows of any shape with vectors along the channels: each output reduces a list of taps.
#pragma once

#include "cpu/kernels/fold.h"
#include "cpu/kernels/lines.h"

// A float32 sum of this many taps, one after another, still meets the error bound.
enum { PIXEL_MOST_TAPS = 30 };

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
  list->count = list->places[0] = 0;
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

// Reduces `count` taps from each of several places.
INLINE void pixel_reduce(fold_op op, int vectors, fold_state *state, const tap_list *list,
                         int64_t count, const element *const *from, cell *totals) {
  vec taps[GROUP];
  if (__builtin_expect(count == 0, 0)) {
    UNROLLED
    for (int v = 0; v < vectors; v++) totals[v] = fold_identity(op);
    return;
  }
  UNROLLED
  for (int v = 0; v < vectors; v++) {
    taps[v] = fold_load(op, state, from[v]);
    totals[v] = fold_tap(op, taps[v]);
  }
  fold_watch(op, state, taps, vectors);
  for (int64_t t = 1; t < count; t++) {
    UNROLLED
    for (int v = 0; v < vectors; v++) {
      taps[v] = fold_load(op, state, from[v] + list->places[t]);
      totals[v] = fold_add(op, totals[v], taps[v], isplat(list->offsets[t]));
    }
    fold_watch(op, state, taps, vectors);
  }
}

// One line of outputs.
typedef struct {
  fold_state state;
  const tap_list *list;
  const element *source;
  element *target;
  uint8_t *offsets;
  int64_t source_pitch, target_pitch, offset_pitch;
  const pk_span *spans;
  const lane *divisors;
  lane divisor;
} pixel_line;

// The columns all have the list's taps.
INLINE void pixel_block(int given_op, void *given_line, vector_block block) {
  const fold_op op = (fold_op)given_op;
  pixel_line *line = given_line;
  const element *from[GROUP];
  cell totals[GROUP];
  UNROLLED
  for (int v = 0; v < block.vectors; v++) {
    from[v] = line->source + line->spans[block_column(block, v)].first * line->source_pitch +
              block_channel(block, v);
  }
  pixel_reduce(op, block.vectors, &line->state, line->list, line->list->count, from, totals);
  UNROLLED
  for (int v = 0; v < block.vectors; v++) {
    const int64_t w = block_column(block, v), c = block_channel(block, v);
    fold_store(op, line->target + w * line->target_pitch + c,
               fold_result(op, &line->state, totals[v], splat(line->divisor * line->divisors[w])));
    if (op == FOLD_WINNER) {
      fold_store_winner(&line->state, line->offsets + w * line->offset_pitch + c, totals[v],
                        isplat(-1));
    }
  }
}

INLINE bool pixels_fold(fold_op op, const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t lines = line_count(tile), columns = width->target, cycle = width->cycle,
                channels = tile->channels;
  tap_list list;
  list_taps(tile, &list, 0, 0, 0);
  pixel_line line = {.state = fold_start(tile),
                     .list = &list,
                     .source_pitch = tile->source.pitch[PK_WIDTH],
                     .target_pitch = tile->target.pitch[PK_WIDTH],
                     .offset_pitch = tile->offsets.pitch[PK_WIDTH],
                     .spans = width->spans,
                     .divisors = divisors_of(width)};
  line_place place = {0};
  for (int64_t i = 0; i < lines && !any(line.state.alarm); i++, line_advance(tile, &place)) {
    line.source = line_in(&tile->source, ELEMENT_BYTES, line_source(tile, place));
    line.target = line_in(&tile->target, ELEMENT_BYTES, place);
    if (op == FOLD_WINNER) line.offsets = line_in(&tile->offsets, 1, place);
    line.divisor = line_divisor(tile, place);
    for (int64_t phase = 0; phase < cycle; phase++) {
      for (int64_t w = phase, end; w < columns; w = end) {
        end = line_stretch_end(width, w);
        update_taps(tile, &list, tile->axes[0].spans[place.depth].count,
                    tile->axes[1].spans[place.row].count, line.spans[w].count);
        line_visit_blocks(pixel_block, op, &line, channels, w, pk_min(end, columns), cycle);
      }
    }
  }
  return !any(line.state.alarm);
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
