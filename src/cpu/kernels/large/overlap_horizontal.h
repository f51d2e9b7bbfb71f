// large_overlap's way along lines in scratch, for any channels and any stride: each tap is the
// whole line shifted.
#pragma once

#include "cpu/kernels/large/overlap_doubling.h"

typedef struct {
  fold_op op;
  bool is_last;
  int taps;          // 0 if their number is not a constant
  bool is_adjacent;  // each tap is one lane after the one before
} overlap_pass_form;

// Taps a block apart are joined as loaded, and those between are shuffled out of two such totals.
INLINE void overlap_gather_adjacent(fold_op op, int taps, const lane *first, vec *values) {
  UNROLLED
  for (int shift = 0; shift < BLOCK_LANES; shift++) {
    if (shift >= taps) break;
    vec lower = load_lanes(first), upper = load_lanes(first + BLOCK_LANES);
    UNROLLED
    for (int t = BLOCK_LANES; t + shift < taps; t += BLOCK_LANES) {
      lower = untagged_join(op, lower, load_lanes(first + t));
      upper = untagged_join(op, upper, load_lanes(first + t + BLOCK_LANES));
    }
    values[shift] = between_blocks(lower, upper, shift);
  }
}

// Chains of additions are short, in a tree or in two halves.
INLINE vec overlap_join_taps(overlap_pass_form form, const overlap_pass *s, int64_t at) {
  const fold_op op = form.op;
  const int taps = form.is_adjacent && form.taps > BLOCK_LANES ? BLOCK_LANES : form.taps;
  vec values[OVERLAP_MOST_UNROLLED] = {load_lanes(s->taps[0] + at), fold_identity(op).value};
  if (taps == 0) {
    if (s->count % 2 == 0) values[1] = load_lanes(s->taps[s->count - 1] + at);
    for (int64_t t = 1; t + 1 < s->count; t += 2) {
      values[0] = untagged_join(op, values[0], load_lanes(s->taps[t] + at));
      values[1] = untagged_join(op, values[1], load_lanes(s->taps[t + 1] + at));
    }
    return untagged_join(op, values[0], values[1]);
  }
  if (form.is_adjacent) overlap_gather_adjacent(op, form.taps, s->taps[0] + at, values);
  UNROLLED
  for (int t = 1; t < taps; t++) {
    if (!form.is_adjacent) values[t] = load_lanes(s->taps[t] + at);
  }
  UNROLLED
  for (int round = 0; round < 3; round++) {
    UNROLLED
    for (int t = 0; t < taps; t++) {
      if (t % (2 << round) == 0 && t + (1 << round) < taps)
        values[t] = untagged_join(op, values[t], values[t + (1 << round)]);
    }
  }
  return values[0];
}

INLINE void overlap_pass_vector(overlap_pass_form form, const overlap_pass *s, int64_t source,
                                int64_t target, int64_t at, vec divisor) {
  const vec value = overlap_join_taps(form, s, source + at);
  if (form.is_last) {
    overlap_store_result(form.op, s, target, at, value, divisor);
  } else {
    store_lanes((lane *)s->to + target + at, value);
  }
}

// The runs of the last pass are at least a vector. The others are rounded up to whole vectors.
INLINE void overlap_pass_runs(overlap_pass_form form, int taps, const overlap_pass *s) {
  form.taps = taps;
  const int64_t run = form.is_last ? s->run : pk_round_up(s->run, LANES);
  for (int64_t r = 0; r < s->runs; r++) {
    const int64_t source = r * s->source_pitch, target = r * s->target_pitch;
    const element *ahead = (const element *)(s->ahead + r * s->ahead_pitch);
    const vec divisor =
        splat(form.is_last && form.op == FOLD_SUM ? s->run_divisors[r] * s->divisor : 1);
    int64_t at = 0;
    for (; IS_SINGLE && taps > 0 && at + 2 * LANES <= run; at += 2 * LANES) {
      const char *next = (const char *)(ahead + at);
      prefetch_far(&next, 2 * LANES);
      overlap_pass_vector(form, s, source, target, at, divisor);
      overlap_pass_vector(form, s, source, target, at + LANES, divisor);
    }
    for (; at < run; at += LANES) {
      if (!IS_SINGLE) __builtin_prefetch(ahead + at, 0, 2);
      overlap_pass_vector(form, s, source, target, pk_min(at, run - LANES), divisor);
    }
  }
}

INLINE void overlap_pass_adjacent(overlap_pass_form form, const overlap_pass *s) {
  form.is_adjacent = true;
  switch (s->count) {
    case 4: overlap_pass_runs(form, 4, s); break;
    case 5: overlap_pass_runs(form, 5, s); break;
    case 6: overlap_pass_runs(form, 6, s); break;
    case 7: overlap_pass_runs(form, 7, s); break;
    case 8: overlap_pass_runs(form, 8, s); break;
    default: overlap_pass_runs(form, OVERLAP_MOST_ADJACENT, s);
  }
}

INLINE void overlap_pass_unrolled(fold_op op, bool is_last, const overlap_pass *s) {
  const overlap_pass_form form = {op, is_last, 0, false};
  if (IS_SINGLE && IS_RICH && s->doubled_pitch) {
    overlap_pass_doubling(op, is_last, s);
    return;
  }
  if (IS_SINGLE && op != FOLD_MAX_NAN && s->is_adjacent) {
    overlap_pass_adjacent(form, s);
    return;
  }
  switch (op == FOLD_MAX_NAN ? 0 : s->count) {
    case 1: overlap_pass_runs(form, 1, s); break;
    case 2: overlap_pass_runs(form, 2, s); break;
    case 3: overlap_pass_runs(form, 3, s); break;
    case 4: overlap_pass_runs(form, 4, s); break;
    case 5: overlap_pass_runs(form, 5, s); break;
    case 6: overlap_pass_runs(form, 6, s); break;
    case OVERLAP_MOST_UNROLLED: overlap_pass_runs(form, OVERLAP_MOST_UNROLLED, s); break;
    default: overlap_pass_runs(form, 0, s);
  }
}

// The half types leave the passes before the last to float32.
void PK_FLOAT32_ACROSS(fold_op op, const overlap_pass *pass);

// `restrict` lets the pass's fields stay in registers.
static __attribute__((noinline)) void overlap_across(fold_op op, bool is_last,
                                                     const overlap_pass *restrict pass) {
  if (is_last) {
    WITH_UNTAGGED_FOLD(true, op, overlap_pass_unrolled, true, pass);
  } else if (ELEMENT_BYTES != LANE_BYTES) {
    PK_FLOAT32_ACROSS(op, pass);
  } else {
    WITH_UNTAGGED_FOLD(true, op, overlap_pass_unrolled, false, pass);
  }
}

#ifdef PK_ELEMENT_float32
void PK_FLOAT32_ACROSS(fold_op op, const overlap_pass *pass) { overlap_across(op, false, pass); }
#endif

// Points the pass at the taps of one pass, in the original line or the pass before's.
static void overlap_list_taps(overlap_pass *pass, const overlap_factors *factors, int factor,
                              bool is_sum, const lane *line, const lane *shorter,
                              int64_t tap_pitch) {
  const int64_t window = factors->windows[factor],
                copied = factor ? factors->windows[factor - 1] : 1;
  pass->count = factors->copies[factor];
  pass->is_adjacent = factor == 0 && overlap_is_adjacent(tap_pitch, window);
  pass->doubled_pitch = factor == 0 && factors->doubles ? tap_pitch : 0;
  for (int64_t t = 0; t < (pass->doubled_pitch ? 1 : pass->count); t++)
    pass->taps[t] = (factor ? shorter : line) + pk_min(t * copied, window - copied) * tap_pitch;
  if (is_sum && pass->count * copied < window)
    pass->taps[pass->count++] = line + (window - 1) * tap_pitch;
}

// Moves every stride-th pixel of a line to its start. Each store spills into the next pixel's.
static void overlap_pick(const lane *from, lane *to, int64_t pixels, int64_t channels,
                         int64_t stride) {
  for (; channels == 1 && stride % 2 == 0; stride /= 2, from = to) {
    for (int64_t at = 0; at <= (pixels - 1) * stride / 2; at += LANES) {
      store_lanes(to + at, shuffle(load_lanes(from + 2 * at), load_lanes(from + 2 * at + LANES),
                                   lane_numbers() * 2));
    }
  }
  if (stride == 1) return;
  if (channels == 1) {
    for (int64_t w = 0; w < pixels; w++) to[w] = from[w * stride];
    return;
  }
  for (int64_t w = 0; w < pixels; w++)
    store_lanes(to + w * channels, load_lanes(from + w * stride * channels));
}
