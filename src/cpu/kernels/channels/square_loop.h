// The inner loop of channels_square. Each input row is reduced across once, and
// the results that the next windows need wait in scratch. Rows are read and written from end to
// end, which is what the hardware's prefetch follows best.
//
// There is no code for borders. A tap that does not exist repeats the last one that does, which
// changes neither a max nor its argmax, and a sum masks it out.
#pragma once

#include "cpu/kernels/common/columns.h"
#include "cpu/kernels/common/fold.h"

enum { SQUARE_MOST_TAPS = 5, SQUARE_MOST_ROWS = 2, SQUARE_MOST_SLICES = 3 };

typedef struct {
  int taps, stride;
  bool deep;    // has a depth axis
  bool primes;  // reduces one row into scratch, and gives no output; serves either stride
  fold_op op;
} square_form;

// A loop nest over some channels of a group of columns of columns.
typedef struct {
  int64_t source, target, offset;  // of its first vector, in a row
  vector_loop outer, inner;
  int64_t places[SQUARE_MOST_TAPS];
  ilane tap_masks[SQUARE_MOST_TAPS];
  lane divisor;
  int64_t prefetch_bytes;  // of each source row, for each turn of the outer loop
} square_loop;

// Each border column may be a group of columns of its own, and a group of columns has two loop
// nests.
enum { SQUARE_MOST_LOOPS = 2 * (2 * SQUARE_MOST_TAPS + 1) };

// A step takes two new rows, and so gives two rows of outputs at stride 1, and one at stride 2.
typedef struct {
  const pk_tile *tile;
  const square_loop *loops, *loops_end;

  vec *kept;
  int kept_row;  // the one that priming fills
  int64_t depth_taps;
  const element *sources[SQUARE_MOST_ROWS];
  bool real[SQUARE_MOST_ROWS];
  element *targets[SQUARE_MOST_ROWS];
  uint8_t *offsets[SQUARE_MOST_ROWS];

  lane divisors[SQUARE_MOST_ROWS];
  ilane skipped[SQUARE_MOST_ROWS];  // what the rows above the input would add to an offset
} square_step;

// The columns of one group of columns, as a step sees them.
typedef struct {
  fold_state state;
  int64_t places[SQUARE_MOST_TAPS], slice_places[SQUARE_MOST_SLICES];
  ivec slice_masks[SQUARE_MOST_SLICES];
  ivec tap_masks[SQUARE_MOST_TAPS], row_masks[SQUARE_MOST_ROWS];
  ivec depth_weight, row_weight, skipped[SQUARE_MOST_ROWS];
  vec divisors[SQUARE_MOST_ROWS];
  element *targets[SQUARE_MOST_ROWS];
  uint8_t *offsets[SQUARE_MOST_ROWS];
} square_state;

INLINE int square_kept_vectors(fold_op op) {
  return op == FOLD_ARGMAX || op == FOLD_MAX_NAN ? 2 : 1;
}

INLINE partial square_across(square_form form, square_state *w, const element *from) {
  vec taps[SQUARE_MOST_TAPS];
  UNROLLED
  for (int t = 0; t < form.taps; t++) {
    const element *tap = t == 0 ? from : from + w->places[t];
    taps[t] = form.op != FOLD_SUM ? fold_load(form.op, &w->state, tap)
              : t == 0            ? load(tap)
                                  : keep(w->tap_masks[t], load(tap));
  }
  fold_watch(form.op, &w->state, taps, form.taps);
  partial total = fold_tap(form.op, taps[0]);
  UNROLLED
  for (int t = 1; t < form.taps; t++) total = fold_add(form.op, total, taps[t], isplat(t));
  return total;
}

INLINE partial square_row(square_form form, square_state *w, const element *from) {
  partial total = square_across(form, w, from);
  UNROLLED
  for (int d = 1; d < SQUARE_MOST_SLICES; d++) {
    if (!form.deep) break;
    partial slice = square_across(form, w, from + w->slice_places[d]);
    if (form.op == FOLD_SUM) slice.value = keep(w->slice_masks[d], slice.value);
    total = fold_join(form.op, total, slice, w->depth_weight * (ilane)d);
  }
  return total;
}

INLINE partial square_join(square_form form, const square_state *w, partial upper, partial lower,
                           int rows_apart) {
  const ivec offset = w->row_weight * (ilane)rows_apart;
  return form.deep ? fold_interleave(form.op, upper, lower, offset)
                   : fold_join(form.op, upper, lower, offset);
}

INLINE void square_keep(fold_op op, vec *kept, int row, partial total) {
  kept[row * square_kept_vectors(op)] = total.value;
  if (square_kept_vectors(op) > 1) kept[2 * row + 1] = (vec)total.tag;
}

// One vector of each of the step's rows of outputs.
INLINE void square_vector(square_form form, square_state *w, const element *const *sources,
                          vec *kept, partial *outputs) {
  const int kept_rows = form.taps - form.stride;
  partial rows[SQUARE_MOST_TAPS + 1];
  UNROLLED
  for (int r = 0; r < kept_rows; r++) {
    const bool tagged = square_kept_vectors(form.op) > 1;
    rows[r] = (partial){kept[tagged ? 2 * r : r], tagged ? (ivec)kept[2 * r + 1] : isplat(0)};
  }
  UNROLLED
  for (int r = 0; r < SQUARE_MOST_ROWS; r++) {
    partial *row = &rows[kept_rows + r];
    *row = square_row(form, w, sources[r]);
    if (form.op == FOLD_SUM) row->value = keep(w->row_masks[r], row->value);
  }
  UNROLLED
  for (int r = 0; r < kept_rows; r++) square_keep(form.op, kept, r, rows[r + SQUARE_MOST_ROWS]);
  partial shared = rows[1];
  UNROLLED
  for (int r = 2; r < form.taps; r++) shared = square_join(form, w, shared, rows[r], r - 1);
  outputs[0] = square_join(form, w, rows[0], shared, 1);
  if (form.stride == 1) outputs[1] = square_join(form, w, shared, rows[form.taps], form.taps - 1);
}

// At stride 2 loads alternate between two pixels, which defeats the hardware prefetcher.
INLINE void square_prefetch(const element *const *sources, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += 64) {
    UNROLLED
    for (int r = 0; r < SQUARE_MOST_ROWS; r++)
      __builtin_prefetch((const char *)sources[r] + NEAR_PREFETCH_BYTES + at);
  }
}

INLINE void square_run_loop(square_form form, const square_step *step, square_state *w,
                            const square_loop *loop, vec **next_kept) {
  const int64_t stride = form.primes ? step->tile->axes[1].stride : form.stride;
  const int outputs = form.primes ? 0 : SQUARE_MOST_ROWS / (int)stride;
  const vector_loop outer = loop->outer, inner = loop->inner;
  UNROLLED
  for (int t = 1; t < form.taps; t++) {
    w->places[t] = loop->places[t];
    w->tap_masks[t] = isplat(loop->tap_masks[t]);
  }
  UNROLLED
  for (int r = 0; r < SQUARE_MOST_ROWS; r++)
    w->divisors[r] = splat(step->divisors[r] * loop->divisor);
  vec *kept = *next_kept;
  for (int64_t repeat = 0; repeat < outer.count; repeat++) {
    const int64_t first = loop->source + repeat * outer.source;
    const element *sources[SQUARE_MOST_ROWS] = {step->sources[0] + first, step->sources[1] + first};
    int64_t to = loop->target + repeat * outer.target,
            to_offset = loop->offset + repeat * outer.offset;
    if (form.stride == 2 && !form.deep && loop->prefetch_bytes)
      square_prefetch(sources, loop->prefetch_bytes);
    int64_t left = inner.count;
    do {
      partial totals[SQUARE_MOST_ROWS];
      if (form.primes) {
        square_keep(form.op, kept, step->kept_row,
                    step->real[0] ? square_row(form, w, sources[0]) : fold_identity(form.op));
      } else {
        square_vector(form, w, sources, kept, totals);
      }
      UNROLLED
      for (int r = outputs - 1; r >= 0; r--) {
        // Intel's processors fetch ahead poorly for a stream that is only written.
        __builtin_prefetch((const char *)(w->targets[r] + to) + NEAR_PREFETCH_BYTES, 0, 2);
        fold_store(form.op, w->targets[r] + to,
                   fold_result(form.op, &w->state, totals[r], w->divisors[r]));
        if (form.op != FOLD_ARGMAX) continue;
        totals[r].tag -= w->skipped[r];
        fold_store_argmax(&w->state, w->offsets[r] + to_offset, totals[r], isplat(-1));
      }
      kept += (form.taps - stride) * square_kept_vectors(form.op);
      sources[0] += inner.source, sources[1] += inner.source;
      to += inner.target, to_offset += inner.offset;
    } while (--left);
  }
  *next_kept = kept;
}

INLINE bool square_line(fold_op op, square_form form, const square_step *step) {
  const pk_tile *tile = step->tile;
  form.op = op;
  square_state w = {.state = fold_start(tile),
                    .depth_weight = isplat(tile->axes[0].weight),
                    .row_weight = isplat(tile->axes[1].weight)};
  UNROLLED
  for (int r = 0; r < SQUARE_MOST_ROWS; r++) {
    w.row_masks[r] = isplat(-step->real[r]);
    w.skipped[r] = isplat(step->skipped[r]);
    w.targets[r] = step->targets[r];
    w.offsets[r] = step->offsets[r];
  }
  UNROLLED
  for (int d = 1; d < SQUARE_MOST_SLICES; d++) {
    w.slice_places[d] =
        pk_min(d, step->depth_taps - 1) * tile->axes[0].step * tile->source.pitch[PK_DEPTH];
    w.slice_masks[d] = isplat(-(d < step->depth_taps));
  }
  vec *kept = step->kept;
  for (const square_loop *loop = step->loops; loop < step->loops_end; loop++)
    square_run_loop(form, step, &w, loop, &kept);
  return !any(w.state.alarm);
}

typedef bool (*square_function)(fold_op op, const square_step *step);

#define SQUARE_FUNCTION(name, taps, stride, deep, primes)                                          \
  static bool name(fold_op op, const square_step *step) {                                          \
    return WITH_FEWER_FOLDS((deep) || (primes) || (taps) == 5 || LANE_BYTES == 8, op, square_line, \
                            ((square_form){taps, stride, deep, primes, op}), step);                \
  }
SQUARE_FUNCTION(square_2_by_2, 2, 2, false, false)
SQUARE_FUNCTION(square_3_by_2, 3, 2, false, false)
SQUARE_FUNCTION(square_3_by_1, 3, 1, false, false)
SQUARE_FUNCTION(square_5_by_1, 5, 1, false, false)
SQUARE_FUNCTION(square_deep_3_by_2, 3, 2, true, false)
SQUARE_FUNCTION(square_deep_3_by_1, 3, 1, true, false)
SQUARE_FUNCTION(square_prime_3, 3, 0, false, true)
SQUARE_FUNCTION(square_prime_5, 5, 0, false, true)
SQUARE_FUNCTION(square_prime_deep_3, 3, 0, true, true)

static square_function square_primer_for(const pk_tile *tile) {
  return tile->axes[0].active        ? square_prime_deep_3
         : tile->axes[1].window == 5 ? square_prime_5
                                     : square_prime_3;
}

static square_function square_function_for(const pk_tile *tile) {
  static const square_function FUNCTIONS[2][2][SQUARE_MOST_TAPS + 1] = {
      {{[3] = square_3_by_1, [5] = square_5_by_1}, {[2] = square_2_by_2, [3] = square_3_by_2}},
      {{[3] = square_deep_3_by_1}, {[3] = IS_COMMON_TYPE ? square_deep_3_by_2 : NULL}}};
  const pk_tile_axis *height = &tile->axes[1];
  if (height->window > SQUARE_MOST_TAPS || height->stride > 2) return NULL;
  return FUNCTIONS[tile->axes[0].active][height->stride - 1][height->window];
}
