// The inner loops of rows_square.
//
// A strip is one vector of adjacent outputs, followed down the plane. Each input row is reduced
// across once, and the last few such rows stay in registers, so a 3x3 window costs three loads.
// The taps that fall outside a row are the same all the way down, so their masks stay in registers
// too, and a narrow plane costs no more for each vector than a wide one.
#pragma once

#include "cpu/kernels/common/fold.h"

enum { STRIP_MOST_TAPS = 5, STRIP_MOST_UNROLL = 2 };

typedef struct {
  int taps, stride;
  bool deep;      // has a depth axis, whose taps are counted at run time
  bool adjacent;  // at stride 1, each tap is the cell after the one before
  bool edge;      // has taps outside the row
  fold_op op;
} strip_form;

// Some planes, one output depth and some output rows, all small enough to stay in L1.
typedef struct {
  const pk_tile *tile;
  pk_view source, target, offsets;  // at the band's first plane, depth tap and row
  int64_t planes, depth_taps, source_rows, target_rows;
  int64_t first_row;  // where the first window starts, among the source rows
  const lane *row_divisors, *column_divisors;
  lane depth_divisor;
  const char *source_ahead, *target_ahead;  // the next band, fetched during this one
  // Not 0 if rows are shorter than a vector, and the planes are done in two halves.
  int64_t split;
} strip_band;

// Such rows run into the next, so the second half is stored this much further on.
static inline int64_t strip_gap(const strip_band *band) {
  return band->split ? band->target.pitch[PK_PLANE] + LANES : 0;
}

// Strips that are reduced side by side: each starts at its own element of the target's rows, and
// the second lies `plane_step` planes on. The loop is repeated in each plane, or along the row.
typedef struct {
  int64_t columns[STRIP_MOST_UNROLL], plane_step, repeats;
  bool along_row, is_inside;
  const ivec (*real_lanes)[STRIP_MOST_TAPS];  // for each tap, those inside the row
} strip_pair;

typedef struct {
  ivec masks[STRIP_MOST_TAPS];    // of the lanes whose tap lies inside the row; see strip_masked
  ivec patches[STRIP_MOST_TAPS];  // flips those lanes, and transposes the others from 0 to the
                                  // lowest
  ivec skipped_taps, outputs;
  vec divisors;
  int64_t output_count;
  int64_t source, target;  // from those of the first strip
} strip;

typedef struct {
  fold_state state;
  strip strips[STRIP_MOST_UNROLL];
  int64_t tap_pitch, depth_pitch, depth_taps;
  ivec depth_weight;
} strip_state;

INLINE bool strip_is_bare_max(strip_form form) {
  return form.op == FOLD_MAX || form.op == FOLD_FLIPPED;
}

// Light loops would be bound by their own bookkeeping, so they take two strips at once.
INLINE int strip_unroll(strip_form form) {
  const bool light =
      form.op != FOLD_MAX_NAN && form.op != FOLD_ARGMAX && form.taps + form.stride <= 4;
  return light ? STRIP_MOST_UNROLL : 1;
}

// At stride 1 the middle tap is always real, and the middle taps cover the row but for its ends.
INLINE int strip_middle(strip_form form) { return (form.taps - 1) / 2; }

// A bare max passes over a NaN that comes first, so setting a lane's bits hides it.
INLINE bool strip_hides_as_nan(strip_form form) {
  return IS_FLOAT && strip_is_bare_max(form) && form.stride == 1;
}

// Whether taps are flipped as they are masked, and not as they are loaded. That saves a step, and
// takes a register for each tap.
INLINE bool strip_flips_late(strip_form form) {
  return IS_RICH && (form.stride == 2 || form.op == FOLD_ARGMAX);
}

INLINE vec strip_load(strip_form form, const strip_state *w, const element *from) {
  return strip_flips_late(form) ? load_once(from) : fold_load(form.op, &w->state, from);
}

INLINE vec strip_masked(strip_form form, const strip_state *w, const strip *s, int tap,
                        vec values) {
  const bool flips = strip_flips_late(form) && form.op != FOLD_MAX && form.op != FOLD_SUM;
  if (!form.edge || (form.stride == 1 && tap == strip_middle(form)))
    return flips ? flipped(values, w->state.flip) : values;
  if (strip_hides_as_nan(form)) return (vec)((ivec)values | s->masks[tap]);
  if (form.op == FOLD_SUM || IS_UNSIGNED) return keep(s->masks[tap], values);
  return strip_flips_late(form) ? flipped(keep(s->masks[tap], values), s->patches[tap])
                                : vselect(s->masks[tap], values, splat(LOWEST));
}

// At stride 2, evens and odds are picked within blocks, which is cheap but leaves the outputs in
// this order. One shuffle for each finished vector puts them right.
INLINE ivec strip_lane_order(strip_form form) {
  const ivec lanes = lane_numbers();
  const ilane half = BLOCK_LANES / 2;
  if (form.stride == 1 || IS_RICH) return lanes;
  return lanes % half + lanes / (ilane)BLOCK_LANES * half + lanes / half % 2 * (ilane)(LANES / 2);
}

INLINE vec strip_in_order(strip_form form, vec values) {
  const ivec lanes = lane_numbers();
  const ilane half = BLOCK_LANES / 2, middle = LANES / 2;
  if (form.stride == 1 || IS_RICH) return values;
  return shuffle(values, values,
                 lanes % half + lanes % middle / half * (ilane)BLOCK_LANES + lanes / middle * half);
}

// The evens moved down a lane, with the last lane of `beyond` after them.
INLINE vec strip_next_evens(vec evens, vec beyond) {
  const ivec next = lane_numbers() + 1;
  return shuffle(evens, beyond, next + ((ivec)(next == (ilane)LANES) & (ilane)(LANES - 1)));
}

INLINE vec strip_deinterleave(strip_form form, vec lower, vec upper, int odd) {
  const ivec evens = strip_lane_order(form) * 2;
  if (IS_RICH) return shuffle(lower, upper, evens + (ilane)odd);
  const ivec block_start = lane_numbers() / (ilane)BLOCK_LANES * (ilane)BLOCK_LANES;
  return shuffle(
      lower, upper,
      block_start + evens % (ilane)BLOCK_LANES + evens / (ilane)LANES * (ilane)LANES + (ilane)odd);
}

// Reduces one row of a strip. `middle` gets what the caller must still watch for NaN: one vector,
// or two for a strip that is taken alone.
INLINE partial strip_across(strip_form form, strip_state *w, const strip *s, const element *row,
                            vec *middle) {
  const fold_op op = form.op;
  vec taps[STRIP_MOST_TAPS];
  if (IS_SINGLE && form.adjacent && op != FOLD_ARGMAX) {
    const vec lower = fold_load(op, &w->state, row),
              upper = fold_load(op, &w->state, row + BLOCK_LANES);
    UNROLLED
    for (int t = 0; t < form.taps; t++) taps[t] = between_blocks(lower, upper, t);
    *middle = taps[strip_middle(form)];
  } else if (form.stride == 1) {
    UNROLLED
    for (int t = 0; t < form.taps; t++) {
      const element *from = row + t * w->tap_pitch;
      taps[t] = op == FOLD_SUM || (op == FOLD_MAX && t != strip_middle(form))
                    ? load(from)
                    : strip_load(form, w, from);
    }
    *middle = taps[strip_middle(form)];
  } else {
    const vec lower = strip_load(form, w, row), upper = strip_load(form, w, row + LANES);
    taps[0] = strip_deinterleave(form, lower, upper, 0);
    taps[1] = strip_deinterleave(form, lower, upper, 1);
    // The odd lanes of one cell on, so that nothing past the last tap is read.
    middle[0] = lower + upper;
    if (form.taps > 2) {
      middle[1] = strip_load(form, w, row + 1 + LANES);
      taps[2] = IS_RICH ? strip_next_evens(taps[0], middle[1])
                        : strip_deinterleave(form, strip_load(form, w, row + 1), middle[1], 1);
    }
  }
  const int first = form.stride == 1 && op != FOLD_ARGMAX ? strip_middle(form) : 0;
  partial total = fold_tap(op, strip_masked(form, w, s, first, taps[first]));
  UNROLLED
  for (int t = 0; t < form.taps; t++) {
    if (t != first) total = fold_add(op, total, strip_masked(form, w, s, t, taps[t]), isplat(t));
  }
  return total;
}

// Reduces one row, through the depth, of each strip of a pair.
INLINE void strip_row(strip_form form, strip_state *w, const element *row, bool real,
                      partial *totals) {
  const int unroll = strip_unroll(form);
  if (__builtin_expect(!real, 0)) {
    UNROLLED
    for (int i = 0; i < unroll; i++) totals[i] = fold_identity(form.op);
    return;
  }
  const int watched = form.stride == 2 && form.taps > 2 ? 2 : unroll;
  vec middles[STRIP_MOST_UNROLL];
  UNROLLED
  for (int i = 0; i < unroll; i++)
    totals[i] = strip_across(form, w, &w->strips[i], row + w->strips[i].source, &middles[i]);
  fold_watch(form.op, &w->state, middles, watched);
  ivec offset = w->depth_weight;
  for (int64_t d = 1; form.deep && d < w->depth_taps; d++, offset += w->depth_weight) {
    row += w->depth_pitch;
    UNROLLED
    for (int i = 0; i < unroll; i++) {
      const partial next =
          strip_across(form, w, &w->strips[i], row + w->strips[i].source, &middles[i]);
      totals[i] = fold_join(form.op, totals[i], next, offset);
    }
    fold_watch(form.op, &w->state, middles, watched);
  }
}

INLINE strip strip_prepare(strip_form form, const strip_band *band, const strip_pair *pair, int i) {
  const pk_tile *tile = band->tile;
  const int64_t moved = pair->columns[i] - pair->columns[0];
  strip s = {
      .source = moved * form.stride + i * pair->plane_step * band->source.pitch[PK_PLANE],
      .target = moved + i * (pair->plane_step * band->target.pitch[PK_PLANE] + strip_gap(band))};
  ivec none_yet = isplat(form.edge ? -1 : 0);
  UNROLLED
  for (int t = 0; t < form.taps; t++) {
    if (!form.edge) break;
    const ivec real = pair->real_lanes[i][t];
    s.masks[t] = strip_hides_as_nan(form) ? ~real : real;
    s.patches[t] = iselect(real, order_flip(&tile->ordering), (ivec)splat(LOWEST));
    none_yet &= ~real;
    s.skipped_taps -= none_yet;
  }
  s.output_count = pk_min(tile->axes[2].target * tile->channels, LANES);
  s.outputs = (ivec)(lane_numbers() < isplat(s.output_count));
  if (form.op == FOLD_SUM)
    s.divisors = load_lanes(band->column_divisors + pair->columns[i]) * band->depth_divisor;
  return s;
}

INLINE bool strip_loop(strip_form form, strip_band *band, const strip_pair *pair) {
  const pk_tile *tile = band->tile;
  const fold_op op = form.op;
  const int kept = form.taps - form.stride, unroll = strip_unroll(form);
  const int64_t source_pitch = band->source.pitch[PK_HEIGHT],
                target_pitch = band->target.pitch[PK_HEIGHT];
  const int64_t first_row = band->first_row,
                end_row = first_row + kept + band->target_rows * form.stride;
  const int64_t row_weight = tile->axes[1].weight, offset_pitch = band->offsets.pitch[PK_HEIGHT];
  const uint64_t source_rows = (uint64_t)band->source_rows;
  strip_state w = {.state = fold_start(tile),
                   .tap_pitch = form.adjacent ? 1 : tile->axes[2].step * tile->channels,
                   .depth_pitch = band->source.pitch[PK_DEPTH] * tile->axes[0].step,
                   .depth_taps = band->depth_taps,
                   .depth_weight = isplat(tile->axes[0].weight)};
  UNROLLED
  for (int i = 0; i < unroll; i++) w.strips[i] = strip_prepare(form, band, pair, i);
  const char *source_ahead = band->source_ahead, *target_ahead = band->target_ahead;
  const element *from = (const element *)band->source.data + first_row * source_pitch +
                        tile->axes[2].start * tile->channels + pair->columns[0] * form.stride;
  element *to = (element *)band->target.data + pair->columns[0];
  uint8_t *offsets = op == FOLD_ARGMAX ? (uint8_t *)band->offsets.data + pair->columns[0] : NULL;
  const int64_t step = unroll * LANES;
  const int64_t source_skip =
      (pair->along_row ? step * form.stride : band->source.pitch[PK_PLANE]) -
      (end_row - first_row) * source_pitch;
  const int64_t target_skip =
      (pair->along_row ? step : band->target.pitch[PK_PLANE]) - band->target_rows * target_pitch;
  const int64_t offset_skip =
      (pair->along_row ? step : band->offsets.pitch[PK_PLANE]) - band->target_rows * offset_pitch;

  for (int64_t left = pair->repeats; left > 0; left--, from += source_skip, to += target_skip) {
    const lane *row_divisor = band->row_divisors;
    int64_t row = first_row;
    partial rows[STRIP_MOST_TAPS][STRIP_MOST_UNROLL];
    UNROLLED
    for (int r = 0; r < kept; r++, row++, from += source_pitch) {
      strip_row(form, &w, from, (uint64_t)row < source_rows, rows[r + form.stride]);
    }
    do {
      UNROLLED
      for (int r = 0; r < kept * unroll; r++)
        rows[r / unroll][r % unroll] = rows[r / unroll + form.stride][r % unroll];
      UNROLLED
      for (int r = kept; r < form.taps; r++, row++, from += source_pitch) {
        strip_row(form, &w, from, (uint64_t)row < source_rows, rows[r]);
      }
      prefetch_next(&source_ahead, form.stride * form.stride * unroll * LANES);
      prefetch_next(&target_ahead, unroll * LANES);
      UNROLLED
      for (int i = 0; i < unroll; i++) {
        const strip *s = &w.strips[i];
        partial total = rows[0][i];
        UNROLLED
        for (int r = 1; r < form.taps; r++) {
          total = form.deep ? fold_interleave(op, total, rows[r][i], isplat(r * row_weight))
                            : fold_join(op, total, rows[r][i], isplat(r * row_weight));
        }
        if (op == FOLD_ARGMAX) {
          total.tag -= s->skipped_taps;
          if (__builtin_expect(row < form.taps, 0))
            total.tag -= isplat((form.taps - row) * row_weight);
        }
        total = (partial){strip_in_order(form, total.value),
                          (ivec)strip_in_order(form, (vec)total.tag)};
        element part[LANES];
        uint8_t offset_part[LANES];
        const bool in_part = IS_RICH && form.edge;
        fold_store(op, in_part ? part : to + s->target,
                   fold_result(op, &w.state, total, s->divisors * *row_divisor));
        if (in_part) copy_part(to + s->target, part, ELEMENT_BYTES, s->output_count);
        if (op != FOLD_ARGMAX) continue;
        fold_store_argmax(&w.state, in_part ? offset_part : offsets, total, s->outputs);
        if (in_part) copy_part(offsets, offset_part, 1, s->output_count);
      }
      to += target_pitch;
      row_divisor++;
      if (op == FOLD_ARGMAX) offsets += offset_pitch;
    } while (row != end_row);
    if (op == FOLD_ARGMAX) offsets += offset_skip;
  }
  band->source_ahead = source_ahead;
  band->target_ahead = target_ahead;
  return !any(w.state.alarm);
}

// Only the commonest loops earn a second copy without masks.
INLINE bool strip_has_interior(fold_op op) {
  return op == (LANE_BYTES == 8 ? FOLD_FLIPPED : FOLD_MAX) || op == FOLD_SUM || IS_UNSIGNED;
}

INLINE bool strip_loop_with(fold_op op, strip_form form, strip_band *band, const strip_pair *pair) {
  form.op = op;
  if (strip_has_interior(op) && pair->is_inside) return strip_loop(form, band, pair);
  form.edge = true;
  return strip_loop(form, band, pair);
}
