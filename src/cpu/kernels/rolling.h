// Small square windows with vectors along the channels. Each input row is reduced across once, and
// the results that the next windows need wait in scratch. Rows are read and written from end to
// end, which is what the hardware's prefetch follows best.
//
// There is no code for borders. A tap that does not exist repeats the last one that does, which
// changes neither a max nor its first winner, and a sum masks it out.
#pragma once

#include "cpu/kernels/fold.h"
#include "cpu/kernels/stretches.h"

enum { ROLL_MOST_TAPS = 5, ROLL_MOST_ROWS = 2, ROLL_MOST_SLICES = 3, ROLL_PREFETCH_BYTES = 2048 };

typedef struct {
  int taps, stride;
  bool deep;    // has a depth axis
  bool primes;  // reduces one row into scratch, and gives no output; serves either stride
  fold_op op;
} roll_form;

// A walk over some channels of a stretch of columns.
typedef struct {
  int64_t source, target, offset;  // of its first vector, in a row
  vector_loop outer, inner;
  int64_t places[ROLL_MOST_TAPS];
  ilane tap_masks[ROLL_MOST_TAPS];
  lane divisor;
  int64_t prefetch_bytes;  // of each source row, for each turn of the outer loop
} roll_leg;

// Each border column may be a stretch of its own, and a stretch has two walks.
enum { ROLL_MOST_LEGS = 2 * (2 * ROLL_MOST_TAPS + 1) };

// A sweep takes two new rows, and so gives two rows of outputs at stride 1, and one at stride 2.
typedef struct {
  const pk_tile *tile;
  const roll_leg *legs, *legs_end;

  vec *kept;
  int kept_row;  // the one that priming fills
  int64_t depth_taps;
  const element *sources[ROLL_MOST_ROWS];
  bool real[ROLL_MOST_ROWS];
  element *targets[ROLL_MOST_ROWS];
  uint8_t *offsets[ROLL_MOST_ROWS];

  lane divisors[ROLL_MOST_ROWS];
  ilane skipped[ROLL_MOST_ROWS];  // what the rows above the input would add to an offset
} roll_sweep;

// The columns of one stretch, as a sweep sees them.
typedef struct {
  fold_state state;
  int64_t places[ROLL_MOST_TAPS], slice_places[ROLL_MOST_SLICES];
  ivec slice_masks[ROLL_MOST_SLICES];
  ivec tap_masks[ROLL_MOST_TAPS], row_masks[ROLL_MOST_ROWS];
  ivec depth_weight, row_weight, skipped[ROLL_MOST_ROWS];
  vec divisors[ROLL_MOST_ROWS];
  element *targets[ROLL_MOST_ROWS];
  uint8_t *offsets[ROLL_MOST_ROWS];
} roll_walker;

INLINE int roll_kept_vectors(fold_op op) { return op == FOLD_WINNER || op == FOLD_CAREFUL ? 2 : 1; }

INLINE cell roll_across(roll_form form, roll_walker *w, const element *from) {
  vec taps[ROLL_MOST_TAPS];
  UNROLLED
  for (int t = 0; t < form.taps; t++) {
    const element *tap = t == 0 ? from : from + w->places[t];
    taps[t] = form.op != FOLD_SUM ? fold_load(form.op, &w->state, tap)
              : t == 0            ? load(tap)
                                  : keep(w->tap_masks[t], load(tap));
  }
  fold_watch(form.op, &w->state, taps, form.taps);
  cell total = fold_tap(form.op, taps[0]);
  UNROLLED
  for (int t = 1; t < form.taps; t++) total = fold_add(form.op, total, taps[t], isplat(t));
  return total;
}

INLINE cell roll_row(roll_form form, roll_walker *w, const element *from) {
  cell total = roll_across(form, w, from);
  UNROLLED
  for (int d = 1; d < ROLL_MOST_SLICES; d++) {
    if (!form.deep) break;
    cell slice = roll_across(form, w, from + w->slice_places[d]);
    if (form.op == FOLD_SUM) slice.value = keep(w->slice_masks[d], slice.value);
    total = fold_join(form.op, total, slice, w->depth_weight * (ilane)d);
  }
  return total;
}

INLINE cell roll_join(roll_form form, const roll_walker *w, cell upper, cell lower,
                      int rows_apart) {
  const ivec offset = w->row_weight * (ilane)rows_apart;
  return form.deep ? fold_interleave(form.op, upper, lower, offset)
                   : fold_join(form.op, upper, lower, offset);
}

INLINE void roll_keep(fold_op op, vec *kept, int row, cell total) {
  kept[row * roll_kept_vectors(op)] = total.value;
  if (roll_kept_vectors(op) > 1) kept[2 * row + 1] = (vec)total.tag;
}

// One vector of each of the sweep's rows of outputs.
INLINE void roll_vector(roll_form form, roll_walker *w, const element *const *sources, vec *kept,
                        cell *outputs) {
  const int kept_rows = form.taps - form.stride;
  cell rows[ROLL_MOST_TAPS + 1];
  UNROLLED
  for (int r = 0; r < kept_rows; r++) {
    const bool tagged = roll_kept_vectors(form.op) > 1;
    rows[r] = (cell){kept[tagged ? 2 * r : r], tagged ? (ivec)kept[2 * r + 1] : isplat(0)};
  }
  UNROLLED
  for (int r = 0; r < ROLL_MOST_ROWS; r++) {
    cell *row = &rows[kept_rows + r];
    *row = roll_row(form, w, sources[r]);
    if (form.op == FOLD_SUM) row->value = keep(w->row_masks[r], row->value);
  }
  UNROLLED
  for (int r = 0; r < kept_rows; r++) roll_keep(form.op, kept, r, rows[r + ROLL_MOST_ROWS]);
  cell shared = rows[1];
  UNROLLED
  for (int r = 2; r < form.taps; r++) shared = roll_join(form, w, shared, rows[r], r - 1);
  outputs[0] = roll_join(form, w, rows[0], shared, 1);
  if (form.stride == 1) outputs[1] = roll_join(form, w, shared, rows[form.taps], form.taps - 1);
}

// At stride 2 a row is read two pixels at a time, to and fro, which the hardware does not foresee.
INLINE void roll_prefetch(const element *const *sources, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += 64) {
    UNROLLED
    for (int r = 0; r < ROLL_MOST_ROWS; r++)
      __builtin_prefetch((const char *)sources[r] + ROLL_PREFETCH_BYTES + at);
  }
}

INLINE void roll_walk(roll_form form, const roll_sweep *sweep, roll_walker *w, const roll_leg *leg,
                      vec **next_kept) {
  const int64_t stride = form.primes ? sweep->tile->axes[1].stride : form.stride;
  const int outputs = form.primes ? 0 : ROLL_MOST_ROWS / (int)stride;
  const vector_loop outer = leg->outer, inner = leg->inner;
  UNROLLED
  for (int t = 1; t < form.taps; t++) {
    w->places[t] = leg->places[t];
    w->tap_masks[t] = isplat(leg->tap_masks[t]);
  }
  UNROLLED
  for (int r = 0; r < ROLL_MOST_ROWS; r++)
    w->divisors[r] = splat(sweep->divisors[r] * leg->divisor);
  vec *kept = *next_kept;
  for (int64_t repeat = 0; repeat < outer.count; repeat++) {
    const int64_t first = leg->source + repeat * outer.source;
    const element *sources[ROLL_MOST_ROWS] = {sweep->sources[0] + first, sweep->sources[1] + first};
    int64_t to = leg->target + repeat * outer.target,
            to_offset = leg->offset + repeat * outer.offset;
    if (form.stride == 2 && !form.deep && leg->prefetch_bytes)
      roll_prefetch(sources, leg->prefetch_bytes);
    int64_t left = inner.count;
    do {
      cell totals[ROLL_MOST_ROWS];
      if (form.primes) {
        roll_keep(form.op, kept, sweep->kept_row,
                  sweep->real[0] ? roll_row(form, w, sources[0]) : fold_identity(form.op));
      } else {
        roll_vector(form, w, sources, kept, totals);
      }
      UNROLLED
      for (int r = outputs - 1; r >= 0; r--) {
        // Intel's processors fetch ahead poorly for a stream that is only written.
        __builtin_prefetch((const char *)(w->targets[r] + to) + ROLL_PREFETCH_BYTES, 0, 2);
        fold_store(form.op, w->targets[r] + to,
                   fold_result(form.op, &w->state, totals[r], w->divisors[r]));
        if (form.op != FOLD_WINNER) continue;
        totals[r].tag -= w->skipped[r];
        fold_store_winner(&w->state, w->offsets[r] + to_offset, totals[r], isplat(-1));
      }
      kept += (form.taps - stride) * roll_kept_vectors(form.op);
      sources[0] += inner.source, sources[1] += inner.source;
      to += inner.target, to_offset += inner.offset;
    } while (--left);
  }
  *next_kept = kept;
}

INLINE bool roll_line(fold_op op, roll_form form, const roll_sweep *sweep) {
  const pk_tile *tile = sweep->tile;
  form.op = op;
  roll_walker w = {.state = fold_start(tile),
                   .depth_weight = isplat(tile->axes[0].weight),
                   .row_weight = isplat(tile->axes[1].weight)};
  UNROLLED
  for (int r = 0; r < ROLL_MOST_ROWS; r++) {
    w.row_masks[r] = isplat(-sweep->real[r]);
    w.skipped[r] = isplat(sweep->skipped[r]);
    w.targets[r] = sweep->targets[r];
    w.offsets[r] = sweep->offsets[r];
  }
  UNROLLED
  for (int d = 1; d < ROLL_MOST_SLICES; d++) {
    w.slice_places[d] =
        pk_min(d, sweep->depth_taps - 1) * tile->axes[0].step * tile->source.pitch[PK_DEPTH];
    w.slice_masks[d] = isplat(-(d < sweep->depth_taps));
  }
  vec *kept = sweep->kept;
  for (const roll_leg *leg = sweep->legs; leg < sweep->legs_end; leg++)
    roll_walk(form, sweep, &w, leg, &kept);
  return !any(w.state.alarm);
}

typedef bool (*roll_function)(fold_op op, const roll_sweep *sweep);

#define ROLL_FUNCTION(name, taps, stride, deep, primes)                                          \
  static bool name(fold_op op, const roll_sweep *sweep) {                                        \
    return WITH_FEWER_FOLDS((deep) || (primes) || (taps) == 5 || LANE_BYTES == 8, op, roll_line, \
                            ((roll_form){taps, stride, deep, primes, op}), sweep);               \
  }
ROLL_FUNCTION(roll_2_by_2, 2, 2, false, false)
ROLL_FUNCTION(roll_3_by_2, 3, 2, false, false)
ROLL_FUNCTION(roll_3_by_1, 3, 1, false, false)
ROLL_FUNCTION(roll_5_by_1, 5, 1, false, false)
ROLL_FUNCTION(roll_deep_3_by_2, 3, 2, true, false)
ROLL_FUNCTION(roll_deep_3_by_1, 3, 1, true, false)
ROLL_FUNCTION(roll_prime_3, 3, 0, false, true)
ROLL_FUNCTION(roll_prime_5, 5, 0, false, true)
ROLL_FUNCTION(roll_prime_deep_3, 3, 0, true, true)

static roll_function roll_primer_for(const pk_tile *tile) {
  return tile->axes[0].active        ? roll_prime_deep_3
         : tile->axes[1].window == 5 ? roll_prime_5
                                     : roll_prime_3;
}

static roll_function roll_function_for(const pk_tile *tile) {
  static const roll_function FUNCTIONS[2][2][ROLL_MOST_TAPS + 1] = {
      {{[3] = roll_3_by_1, [5] = roll_5_by_1}, {[2] = roll_2_by_2, [3] = roll_3_by_2}},
      {{[3] = roll_deep_3_by_1}, {[3] = IS_HOT ? roll_deep_3_by_2 : NULL}}};
  const pk_tile_axis *height = &tile->axes[1];
  if (height->window > ROLL_MOST_TAPS || height->stride > 2) return NULL;
  return FUNCTIONS[tile->axes[0].active][height->stride - 1][height->window];
}
