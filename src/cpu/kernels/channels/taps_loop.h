// The inner loops of channels_taps: a group of vectors each reduce the same list of taps.
#pragma once

#include "cpu/kernels/common/columns.h"
#include "cpu/kernels/common/fold.h"
#include "cpu/kernels/common/non_temporal.h"

enum { PIXEL_MOST_TAPS = 128 };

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

// A distance in each array.
typedef struct {
  int64_t source, target, offset;
} pixel_step;

INLINE pixel_step pixel_moved(pixel_step from, pixel_step by, int64_t times) {
  return (pixel_step){from.source + by.source * times, from.target + by.target * times,
                      from.offset + by.offset * times};
}

typedef struct {
  int64_t count;
  pixel_step step;
} pixel_loop;

// Outputs that have the same taps and divisor.
typedef struct {
  const tap_list *taps;
  const element *source;
  element *target;
  uint8_t *offsets;
  pixel_loop outer, inner;
  lane divisor;
  bool non_temporal;
  int64_t source_lead;       // how many bytes ahead to fetch the source, or 0
  const char *target_ahead;  // fetched meanwhile, unless it is NULL
} pixel_block;

INLINE void pixel_add_tap(fold_op op, fold_state *state, const tap_list *list, int64_t t,
                          const element *from, const int64_t *apart, partial *totals) {
  const element *tap = (const element *)stepped((const char *)(from + list->places[t]), 0);
  vec taps[GROUP];
  UNROLLED
  for (int v = 0; v < GROUP; v++) {
    taps[v] = op == FOLD_SUM ? load(tap + apart[v]) : fold_load(op, state, tap + apart[v]);
    totals[v] = fold_add(op, totals[v], taps[v], isplat(list->offsets[t]));
  }
  fold_watch(op, state, taps, GROUP);
}

// `count` is that of the list, if it is constant, and else 0.
INLINE void pixel_reduce(fold_op op, int count, fold_state *state, const tap_list *list,
                         const element *from, const int64_t *apart, partial *totals) {
  vec taps[GROUP];
  if (!count && __builtin_expect(list->count == 0, 0)) {
    UNROLLED
    for (int v = 0; v < GROUP; v++)
      totals[v] = (partial){fold_identity(op).value, isplat(op == FOLD_ARGMAX ? -1 : 0)};
    return;
  }
  UNROLLED
  for (int v = 0; v < GROUP; v++) {
    taps[v] = fold_load(op, state, from + apart[v]);
    totals[v] = fold_tap(op, taps[v]);
  }
  fold_watch(op, state, taps, GROUP);
  UNROLLED
  for (int t = 1; t < count; t++) pixel_add_tap(op, state, list, t, from, apart, totals);
  for (int64_t t = 1; !count && t < list->count; t++)
    pixel_add_tap(op, state, list, t, from, apart, totals);
}

// One pass of a block's inner loop.
typedef struct {
  fold_state state;
  const pixel_block *block;
  const tap_list *taps;
  const element *source;
  element *target;
  uint8_t *offsets;
  pixel_step step;
  vec divisor;
  bool multiplies;  // `divisor` is the reciprocal of a power of two
  bool non_temporal;
  int prefetching_kind;  // of the groups that come to each column first, or -1
  const char *target_ahead;
} pixel_state;

INLINE void pixel_store(fold_op op, pixel_state *w, vector_group group, element *to,
                        const vec *results) {
  if (op == FOLD_SUM && w->target_ahead) prefetch_next(&w->target_ahead, GROUP * LANES);
  if (group.kind == GROUP_OF_CHANNELS && w->non_temporal) {
    UNROLLED
    for (int v = 0; v < GROUP; v++) store_non_temporal(to + v * LANES, (i32v)results[v]);
    return;
  }
  UNROLLED
  for (int v = 0; v < GROUP; v++)
    fold_store(op, to + group_apart(group, v, w->step.target), results[v]);
}

INLINE void pixel_group_of(fold_op op, int taps, pixel_state *w, vector_group group) {
  const element *from = w->source + group_place(group, 0, w->step.source);
  int64_t apart[GROUP];
  UNROLLED
  for (int v = 0; v < GROUP; v++) apart[v] = group_apart(group, v, w->step.source);
  const bool prefetches =
      group.kind != GROUP_OF_LAST_CHANNELS && w->prefetching_kind == (int)group.kind;
  for (int64_t t = 0; prefetches && t < w->taps->count; t++) {
    const char *ahead = (const char *)(from + w->taps->places[t]) + w->block->source_lead;
    UNROLLED
    for (int v = 0; v < GROUP; v++) {
      if (group.kind == GROUP_OF_COLUMNS || v * LANES * ELEMENT_BYTES % 64 == 0)
        __builtin_prefetch(ahead + apart[v] * ELEMENT_BYTES);
    }
  }
  partial totals[GROUP];
  pixel_reduce(op, taps, &w->state, w->taps, from, apart, totals);
  vec results[GROUP];
  if (op == FOLD_SUM && w->multiplies) {
    UNROLLED
    for (int v = 0; v < GROUP; v++) results[v] = totals[v].value * w->divisor;
  } else {
    UNROLLED
    for (int v = 0; v < GROUP; v++) results[v] = fold_result(op, &w->state, totals[v], w->divisor);
  }
  pixel_store(op, w, group, w->target + group_place(group, 0, w->step.target), results);
  UNROLLED
  for (int v = 0; v < GROUP; v++) {
    if (op != FOLD_ARGMAX) continue;
    fold_store_argmax(&w->state, w->offsets + group_place(group, v, w->step.offset), totals[v],
                      isplat(-(taps || w->taps->count > 0)));
  }
}

INLINE void pixel_group(int op, void *state, vector_group group) {
  pixel_group_of((fold_op)op, 0, state, group);
}

INLINE bool pixel_loops(fold_op op, int taps, const fold_state *state, pixel_block *b,
                        int64_t channels) {
  const bool multiplies = op == FOLD_SUM && is_power_of_two((double)b->divisor);
  pixel_state w = {.state = *state,
                   .block = b,
                   .taps = b->taps,
                   .source = b->source,
                   .target = b->target,
                   .offsets = b->offsets,
                   .step = b->inner.step,
                   .divisor = splat(multiplies ? 1 / b->divisor : b->divisor),
                   .multiplies = multiplies,
                   .non_temporal = b->non_temporal,
                   .prefetching_kind = !b->source_lead             ? -1
                                       : channels >= GROUP * LANES ? GROUP_OF_CHANNELS
                                                                   : GROUP_OF_COLUMNS,
                   .target_ahead = b->target_ahead};
  for (int64_t left = b->outer.count; left > 0; left--) {
    if (!taps) visit_groups(pixel_group, op, &w, pk_max(channels, LANES), b->inner.count);
    for (int64_t column = 0, columns = b->inner.count; taps && column < columns; column++) {
      for (int64_t c = 0; c < channels; c += GROUP * LANES)
        pixel_group_of(op, taps, &w, (vector_group){GROUP_OF_CHANNELS, column, c, 0});
    }
    w.source += b->outer.step.source, w.target += b->outer.step.target;
    if (op == FOLD_ARGMAX) w.offsets += b->outer.step.offset;
  }
  b->target_ahead = w.target_ahead;
  return !any(w.state.alarm);
}

// The commonest windows have forms of their own, for whole groups of channels.
INLINE bool pixel_loops_with_taps(fold_op op, int taps, const fold_state *state, pixel_block *b,
                                  int64_t channels) {
  return op == FOLD_MAX   ? pixel_loops(FOLD_MAX, taps, state, b, channels)
         : op == FOLD_SUM ? pixel_loops(FOLD_SUM, taps, state, b, channels)
                          : pixel_loops(FOLD_ARGMAX, taps, state, b, channels);
}

// With fewer channels than lanes, vectors run on into the next pixel. False if it raised the alarm.
static __attribute__((noinline)) bool pixel_reduce_block(fold_op op, const fold_state *state,
                                                         pixel_block *restrict block,
                                                         int64_t channels) {
  if (IS_COMMON_TYPE && IS_FLOAT && channels % (GROUP * LANES) == 0 && op != FOLD_FLIPPED &&
      op != FOLD_MAX_NAN) {
    switch (block->taps->count) {
      case 2: return pixel_loops_with_taps(op, 2, state, block, channels);
      case 3: return pixel_loops_with_taps(op, 3, state, block, channels);
      case 4: return pixel_loops_with_taps(op, 4, state, block, channels);
      default: break;
    }
  }
  return WITH_CONSTANT_FOLD(op, pixel_loops, 0, state, block, channels);
}
