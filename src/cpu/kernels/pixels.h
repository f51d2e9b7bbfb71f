// Small windows of any shape with vectors along the channels: each output reduces a list of taps.
#pragma once

#include "cpu/kernels/fold.h"
#include "cpu/kernels/streaming.h"
#include "cpu/kernels/stretches.h"

enum {
  PIXEL_MOST_TAPS = 128,
  PIXEL_MOST_SUMMED = 30,      // one after another in float32, within the error bound
  PIXEL_MOST_OVERLAPPED = 12,  // beyond this, sharing work between windows is faster
  PIXEL_LISTS = 4              // are kept, for windows at borders and between them
};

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
INLINE void pixel_reduce(fold_op op, fold_state *state, const tap_list *list, int64_t count,
                         const element *const *from, cell *totals) {
  vec taps[GROUP];
  if (__builtin_expect(count == 0, 0)) {
    UNROLLED
    for (int v = 0; v < GROUP; v++) totals[v] = fold_identity(op);
    return;
  }
  UNROLLED
  for (int v = 0; v < GROUP; v++) {
    taps[v] = fold_load(op, state, from[v]);
    totals[v] = fold_tap(op, taps[v]);
  }
  fold_watch(op, state, taps, GROUP);

  for (int64_t t = 1; t < count; t++) {
    UNROLLED
    for (int v = 0; v < GROUP; v++) {
      taps[v] = fold_load(op, state, from[v] + list->places[t]);
      totals[v] = fold_add(op, totals[v], taps[v], isplat(list->offsets[t]));
    }
    fold_watch(op, state, taps, GROUP);
  }
}

// One stretch of a line of outputs.
typedef struct {
  fold_state state;
  const tap_list *list;
  const element *source;
  element *target;
  uint8_t *offsets;
  int64_t source_pitch, target_pitch, offset_pitch;
  vec divisor;
  bool multiplies;  // `divisor` is the reciprocal of a power of two, which is exact and far cheaper
  bool streams;
  const char *target_ahead;  // the next line, if this one is written in phases; else NULL
} pixel_stretch;

INLINE void pixel_group(int given_op, void *given_stretch, vector_group group) {
  const fold_op op = (fold_op)given_op;
  pixel_stretch *s = given_stretch;
  const int64_t count = s->list->count;
  const element *from[GROUP];
  cell totals[GROUP];
  UNROLLED
  for (int v = 0; v < GROUP; v++) from[v] = s->source + group_place(group, v, s->source_pitch);
  pixel_reduce(op, &s->state, s->list, count, from, totals);
  if (op == FOLD_SUM && s->target_ahead) prefetch_next(&s->target_ahead, GROUP * LANES);
  vec results[GROUP];
  if (op == FOLD_SUM && s->multiplies) {
    UNROLLED
    for (int v = 0; v < GROUP; v++) results[v] = totals[v].value * s->divisor;
  } else {
    UNROLLED
    for (int v = 0; v < GROUP; v++) results[v] = fold_result(op, &s->state, totals[v], s->divisor);
  }
  if (group.kind == GROUP_OF_CHANNELS && s->streams) {
    UNROLLED
    for (int v = 0; v < GROUP; v++)
      store_streaming(s->target + group_place(group, v, s->target_pitch), (i32v)results[v]);
  } else {
    UNROLLED
    for (int v = 0; v < GROUP; v++)
      fold_store(op, s->target + group_place(group, v, s->target_pitch), results[v]);
  }
  UNROLLED
  for (int v = 0; v < GROUP; v++) {
    if (op != FOLD_WINNER) continue;
    uint8_t *offsets = s->offsets + group_place(group, v, s->offset_pitch);
    if (__builtin_expect(count == 0, 0)) {
      store_offsets(offsets, 1, isplat(-1), LANES);
    } else {
      fold_store_winner(&s->state, offsets, totals[v], isplat(-1));
    }
  }
}

// With fewer channels than lanes, vectors run on into the next columns. This is for a column where
// that would leave the arrays. False if it raised the alarm.
static __attribute__((noinline)) bool pixel_at_end(fold_op op, const pk_tile *tile,
                                                   const tap_list *list, const element *source,
                                                   element *target, uint8_t *offsets,
                                                   lane divisor) {
  fold_state state = fold_start(tile);
  cell total = fold_identity(op);
  for (int64_t t = 0; t < list->count; t++) {
    vec tap = load_part(source + list->places[t], tile->channels);
    if (op != FOLD_SUM) tap = flipped(tap, state.flip);
    fold_watch(op, &state, &tap, 1);
    total = fold_add(op, total, tap, isplat(list->offsets[t]));
  }
  store_part(target, fold_result(op == FOLD_MAX ? FOLD_FLIPPED : op, &state, total, splat(divisor)),
             tile->channels);
  if (op == FOLD_WINNER) {
    state.alarm |= (ivec)(total.value == splat(LOWEST));
    store_offsets(offsets, 1, total.tag, tile->channels);
  }
  return !any(state.alarm);
}

// How many columns of a stretch have a vector's room after them, in both their rows.
static int64_t pixel_roomy_columns(const pk_tile *tile, const stretch *s) {
  const pk_tile_axis *width = &tile->axes[2];
  const pk_span span = width->spans[s->column];
  const int64_t room = pk_ceil_div(LANES, tile->channels),
                last_tap = span.first + (span.count - 1) * width->step;
  int64_t count = pk_max(0, pk_min(s->count, width->target - room - s->column + 1));
  while (count > 0 && last_tap + (count - 1) * s->source_step + room > width->source) count--;
  return count;
}

static bool pixel_line_has_room(const pk_tile *tile, line_place line) {
  const pk_tile_axis *axes = tile->axes;
  const char *end = pk_view_at(
      &tile->source, ELEMENT_BYTES, line.plane, axes[0].source - 1,
      axes[1].spans[line.row].first + (axes[1].spans[line.row].count - 1) * axes[1].step);
  const int64_t later_lines =
      ((tile->planes - line.plane) * axes[0].target - line.depth) * axes[1].target - line.row - 1;
  return tile->target_dense && later_lines * axes[2].target * tile->channels >= LANES &&
         tile->readable_end &&
         tile->readable_end - end >= (axes[2].source * tile->channels + LANES) * ELEMENT_BYTES;
}

INLINE bool is_power_of_two(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return value >= 1 && bits << 12 == 0;
}

INLINE bool pixels_fold(fold_op op, const pk_tile *tile, const stretch *stretches,
                        tap_list *lists) {
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t source_pitch = tile->source.pitch[PK_WIDTH],
                target_pitch = tile->target.pitch[PK_WIDTH];
  const int64_t offset_pitch = tile->offsets.pitch[PK_WIDTH];

  pixel_stretch s = {.state = fold_start(tile),
                     .streams = target_streams(tile) && tile->channels % (GROUP * LANES) == 0,
                     .target_pitch = width->cycle * target_pitch,
                     .offset_pitch = width->cycle * offset_pitch};
  bool silent = true;
  for (line_place line = {0}; line.plane < tile->planes && !any(s.state.alarm);
       line_advance(tile, &line)) {
    const element *source = line_in(&tile->source, ELEMENT_BYTES, line_source(tile, line));
    element *target = line_in(&tile->target, ELEMENT_BYTES, line);
    uint8_t *offsets = op == FOLD_WINNER ? line_in(&tile->offsets, 1, line) : NULL;
    const int64_t depths = tile->axes[0].spans[line.depth].count,
                  rows = tile->axes[1].spans[line.row].count;
    const lane divisor = line_divisor(tile, line);
    const bool has_room = tile->channels >= LANES || pixel_line_has_room(tile, line);
    if (width->cycle > 1 && !s.streams)
      s.target_ahead = (const char *)(target + tile->target.pitch[PK_HEIGHT]);
    for (const stretch *next = stretches; next->count > 0; next++) {
      const pk_span span = width->spans[next->column];
      tap_list *list = &lists[(span.count + PIXEL_LISTS / 2 * rows) & (PIXEL_LISTS - 1)];
      update_taps(tile, list, depths, rows, span.count);
      s.list = list;
      s.source = source + span.first * source_pitch;
      s.source_pitch = next->source_step * source_pitch;

      s.target = target + next->column * target_pitch;
      if (op == FOLD_WINNER) s.offsets = offsets + next->column * offset_pitch;
      s.divisor = splat(divisor * divisors_of(width)[next->column]);
      s.multiplies = op == FOLD_SUM && is_power_of_two((double)s.divisor[0]);
      if (s.multiplies) s.divisor = 1 / s.divisor;
      stretch roomy = *next;
      if (!has_room) roomy.count = pixel_roomy_columns(tile, next);
      const stretch_runs runs = runs_of_stretch(tile, &roomy, op == FOLD_WINNER);
      if (roomy.count > 0)
        visit_groups(pixel_group, op, &s, pk_max(runs.length, LANES), runs.count);
      for (int64_t column = roomy.count; column < next->count; column++) {
        silent &= pixel_at_end(op, tile, list, s.source + column * s.source_pitch,
                               s.target + column * s.target_pitch,
                               op == FOLD_WINNER ? s.offsets + column * s.offset_pitch : NULL,
                               divisor * divisors_of(width)[next->column]);
      }
    }
  }
  if (s.streams) finish_streaming();
  return silent && !any(s.state.alarm);
}

static bool pixels_attempt(fold_op op, const pk_tile *tile) {
  tap_list *lists = (tap_list *)(tile->scratch + stretch_list_bytes(tile));
  for (int i = 0; i < PIXEL_LISTS; i++) list_taps(tile, &lists[i], 0, 0, 0);
  return WITH_CONSTANT_FOLD(op, pixels_fold, tile, list_stretches(tile, divide_alike), lists);
}

static bool pixels_run(const pk_tile *tile) { return fold_run(tile, pixels_attempt); }

static size_t pixels_scratch_bytes(const pk_tile *tile) {
  return stretch_list_bytes(tile) + PIXEL_LISTS * sizeof(tap_list);
}

static bool pixels_suit(const pk_tile *tile) {
  const int64_t taps = pk_tile_taps(tile);
  const bool overlaps = pk_axis_sweeps(&tile->axes[2]) || pk_axis_sweeps(&tile->axes[1]);
  // Fewer channels waste lanes, unless columns lie end to end.
  const pk_tile_axis *width = &tile->axes[2];
  const bool is_regular =
      tile->axes[0].regular && tile->axes[1].regular && width->regular && width->target >= GROUP;
  const bool fills_lanes =
      tile->channels >= LANES ||
      (is_regular &&
       (width->stride == 1 ? taps <= 6 && width->target >= 16 * LANES
                           : taps <= 9 && width->step == 1 && 2 * tile->channels > LANES));
  const int64_t most = tile->op == PK_WINNER ? (overlaps ? PIXEL_MOST_SUMMED : PIXEL_MOST_TAPS)
                       : overlaps            ? PIXEL_MOST_OVERLAPPED
                                             : PIXEL_MOST_SUMMED;
  return fold_supports(tile) && fills_lanes && taps <= most;
}

static const pk_kernel PIXELS = {"pixels", pixels_suit, pixels_scratch_bytes, pixels_run,
                                 PK_STREAMING};
