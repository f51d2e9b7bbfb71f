// The slides kernel's way along lines in scratch, for any channels and any stride: each tap is the
// whole line shifted.
#pragma once

#include "cpu/kernels/slide_doubling.h"

typedef struct {
  fold_op op;
  bool is_last;
  int taps;          // 0 if their number is not a constant
  bool is_adjacent;  // each tap is one lane after the one before
} slide_sweep_form;

// Taps a block apart are joined as loaded, and those between are shuffled out of two such totals.
INLINE void slide_gather_adjacent(fold_op op, int taps, const lane *first, vec *values) {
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
INLINE vec slide_join_taps(slide_sweep_form form, const slide_sweep *s, int64_t at) {
  const fold_op op = form.op;
  const int taps = form.is_adjacent && form.taps > BLOCK_LANES ? BLOCK_LANES : form.taps;
  vec values[SLIDE_MOST_UNROLLED] = {load_lanes(s->taps[0] + at), fold_identity(op).value};
  if (taps == 0) {
    if (s->count % 2 == 0) values[1] = load_lanes(s->taps[s->count - 1] + at);
    for (int64_t t = 1; t + 1 < s->count; t += 2) {
      values[0] = untagged_join(op, values[0], load_lanes(s->taps[t] + at));
      values[1] = untagged_join(op, values[1], load_lanes(s->taps[t + 1] + at));
    }
    return untagged_join(op, values[0], values[1]);
  }
  if (form.is_adjacent) slide_gather_adjacent(op, form.taps, s->taps[0] + at, values);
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

INLINE void slide_sweep_vector(slide_sweep_form form, const slide_sweep *s, int64_t source,
                               int64_t target, int64_t at, vec divisor) {
  const vec value = slide_join_taps(form, s, source + at);
  if (form.is_last) {
    slide_emit(form.op, s, target, at, value, divisor);
  } else {
    store_lanes((lane *)s->to + target + at, value);
  }
}

// The runs of the last stage are at least a vector. The others are rounded up to whole vectors.
INLINE void slide_sweep_runs(slide_sweep_form form, int taps, const slide_sweep *s) {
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
      slide_sweep_vector(form, s, source, target, at, divisor);
      slide_sweep_vector(form, s, source, target, at + LANES, divisor);
    }
    for (; at < run; at += LANES) {
      if (!IS_SINGLE) __builtin_prefetch(ahead + at, 0, 2);
      slide_sweep_vector(form, s, source, target, pk_min(at, run - LANES), divisor);
    }
  }
}

// A group of vectors of a last stage whose taps are whole vectors apart. They share all their taps
// but three at each end.
INLINE void slide_join_shared(fold_op op, const slide_sweep *s, int64_t at, vec *values) {
  const lane *first = s->taps[0] + at, *end = first + s->shared_taps * LANES;
  vec halves[2] = {load_lanes(end - LANES), fold_identity(op).value}, earlier, later;
  const lane *next = first + (GROUP - 1) * LANES;
  for (; next + 2 * LANES < end; next += 2 * LANES) {
    halves[0] = untagged_join(op, halves[0], load_lanes(next));
    halves[1] = untagged_join(op, halves[1], load_lanes(next + LANES));
  }
  if (next + LANES < end) halves[1] = untagged_join(op, halves[1], load_lanes(next));
  UNROLLED
  for (int v = GROUP - 2; v >= 0; v--) {
    const vec tap = load_lanes(first + v * LANES);
    values[v] = earlier = v == GROUP - 2 ? tap : untagged_join(op, earlier, tap);
  }
  UNROLLED
  for (int v = 1; v < GROUP; v++) {
    const vec tap = load_lanes(end + (v - 1) * LANES);
    later = v == 1 ? tap : untagged_join(op, later, tap);
    values[v] = v == GROUP - 1 ? later : untagged_join(op, values[v], later);
  }
  UNROLLED
  for (int v = 0; v < GROUP; v++) {
    if (s->count > 1)
      values[v] = untagged_join(op, values[v], load_lanes(s->taps[1] + at + v * LANES));
    values[v] = untagged_join(op, values[v], untagged_join(op, halves[0], halves[1]));
  }
}

INLINE void slide_sweep_shared(fold_op op, const slide_sweep *s) {
  for (int64_t r = 0; r < s->runs; r++) {
    const char *ahead = s->ahead + r * s->ahead_pitch;
    const vec divisor = splat(op == FOLD_SUM ? s->run_divisors[r] * s->divisor : 1);
    for (int64_t next = 0; next < s->run; next += GROUP * LANES) {
      const int64_t at = pk_min(next, s->run - GROUP * LANES);
      vec values[GROUP];
      slide_join_shared(op, s, r * s->source_pitch + at, values);
      prefetch_next(&ahead, GROUP * LANES);
      UNROLLED
      for (int v = 0; v < GROUP; v++)
        slide_emit(op, s, r * s->target_pitch, at + v * LANES, values[v], divisor);
    }
  }
}

INLINE void slide_sweep_adjacent(slide_sweep_form form, const slide_sweep *s) {
  form.is_adjacent = true;
  switch (s->count) {
    case 4: slide_sweep_runs(form, 4, s); break;
    case 5: slide_sweep_runs(form, 5, s); break;
    case 6: slide_sweep_runs(form, 6, s); break;
    case 7: slide_sweep_runs(form, 7, s); break;
    case 8: slide_sweep_runs(form, 8, s); break;
    default: slide_sweep_runs(form, SLIDE_MOST_ADJACENT, s);
  }
}

INLINE void slide_sweep_unrolled(fold_op op, bool is_last, const slide_sweep *s) {
  const slide_sweep_form form = {op, is_last, 0, false};
  if (IS_SINGLE && IS_RICH && s->doubled_pitch) {
    slide_sweep_doubling(op, is_last, s);
    return;
  }
  if (IS_SINGLE && op != FOLD_CAREFUL && s->is_adjacent) {
    slide_sweep_adjacent(form, s);
    return;
  }
  switch (op == FOLD_CAREFUL ? 0 : s->count) {
    case 1: slide_sweep_runs(form, 1, s); break;
    case 2: slide_sweep_runs(form, 2, s); break;
    case 3: slide_sweep_runs(form, 3, s); break;
    case 4: slide_sweep_runs(form, 4, s); break;
    case 5: slide_sweep_runs(form, 5, s); break;
    case 6: slide_sweep_runs(form, 6, s); break;
    case SLIDE_MOST_UNROLLED: slide_sweep_runs(form, SLIDE_MOST_UNROLLED, s); break;
    default: slide_sweep_runs(form, 0, s);
  }
}

// The half types leave the stages before the last to float32.
void PK_FLOAT32_ACROSS(fold_op op, const slide_sweep *sweep);

// `restrict` lets the sweep's fields stay in registers.
static __attribute__((noinline)) void slide_across(fold_op op, bool is_last,
                                                   const slide_sweep *restrict sweep) {
  if (sweep->shared_taps) {
    WITH_UNTAGGED_FOLD(true, op, slide_sweep_shared, sweep);
  } else if (is_last) {
    WITH_UNTAGGED_FOLD(true, op, slide_sweep_unrolled, true, sweep);
  } else if (ELEMENT_BYTES != LANE_BYTES) {
    PK_FLOAT32_ACROSS(op, sweep);
  } else {
    WITH_UNTAGGED_FOLD(true, op, slide_sweep_unrolled, false, sweep);
  }
}

#ifdef PK_ELEMENT_float32
void PK_FLOAT32_ACROSS(fold_op op, const slide_sweep *sweep) { slide_across(op, false, sweep); }
#endif

// Points the sweep at the taps of one stage, in the original line or the stage before's.
static void slide_list_taps(slide_sweep *sweep, const slide_stages *stages, int stage, bool is_sum,
                            const lane *line, const lane *partial, int64_t tap_pitch) {
  const int64_t window = stages->windows[stage], copied = stage ? stages->windows[stage - 1] : 1;
  sweep->count = stages->copies[stage];
  sweep->shared_taps = 0;
  sweep->is_adjacent = stage == 0 && slide_is_adjacent(tap_pitch, window);
  sweep->doubled_pitch = stage == 0 && stages->doubles ? tap_pitch : 0;
  for (int64_t t = 0; t < (sweep->doubled_pitch ? 1 : sweep->count); t++)
    sweep->taps[t] = (stage ? partial : line) + pk_min(t * copied, window - copied) * tap_pitch;
  if (is_sum && sweep->count * copied < window)
    sweep->taps[sweep->count++] = line + (window - 1) * tap_pitch;
}

// Moves every stride-th pixel of a line to its start. Each store spills into the next pixel's.
static void slide_pick(const lane *from, lane *to, int64_t pixels, int64_t channels,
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
