// The inner loop of large_argmax: a few vectors each slide a window along one axis.
//
// A window is a suffix of some earlier window, whose suffixes all wait in scratch, and a prefix of
// what follows that one. So each tap is joined twice and each output once, whatever the window
// (van Herk). A NaN is passed over, and raises the alarm only if it should have won.
#pragma once

#include "cpu/kernels/common/fold.h"

typedef enum {
  SLIDE_FROM_INPUT,  // to scratch
  SLIDE_IN_SCRATCH,
  SLIDE_TO_OUTPUT  // from scratch
} slide_form;

// Where one vector starts in each array. In scratch, its tags lie `tag_distance` further on.
typedef struct {
  const lane *source;
  lane *target;
  char *offsets;
} slide_start;

typedef struct {
  slide_form form;
  const pk_tile_axis *axis;
  int64_t count, origin;  // of the windows, and the cell that the sources start at
  int64_t source_pitch, target_pitch, offset_pitch;
  const pk_span *spans;
  pk_span dense;  // the windows that each lie one tap after the last
} slide_pass;

// Collects vectors until it has a group of them.
typedef struct {
  slide_pass pass;
  fold_state state;
  ivec lost;  // the lanes in which some output had no winner
  int64_t tag_distance, stored_lanes;
  int offset_bytes;
  partial *suffixes;
  slide_start starts[SLIDE_VECTORS];
  int waiting;
} slider;

// Whether windows share so many taps that their suffixes are worth keeping.
static bool slide_keeps_suffixes(const pk_tile_axis *axis) {
  return axis->target > axis->period && (!axis->regular || axis->window > axis->stride);
}

// A group of windows on their way. Taps count from the first of those that have suffixes.
typedef struct {
  partial totals[SLIDE_VECTORS];
  ivec offset, skipped;  // of the next tap, and of the window's first
  vec taps_sum;          // NaN if a tap was
  ivec lost;
  const partial *suffixes;
  int64_t source, target, offsets;  // bytes from each start
} slide_window;

// Joins one tap to each total, before or after the taps that it already holds.
INLINE void slide_join_tap(slide_form form, bool is_earlier, const slider *s, slide_window *w) {
  vec sum = splat(0);
  UNROLLED
  for (int v = 0; v < SLIDE_VECTORS; v++) {
    const lane *from = (const lane *)((const char *)s->starts[v].source + w->source);
    partial *total = &w->totals[v];
    const vec tap = form == SLIDE_FROM_INPUT ? flipped(load(from), s->state.flip) : load_once(from);
    const ivec tag =
        form == SLIDE_FROM_INPUT ? w->offset : w->offset + (ivec)load_lanes(from + s->tag_distance);
    total->tag = is_earlier ? iselect((ivec)(tap >= total->value), tag, total->tag)
                            : raise_where_greater(total->tag, tag, tap, total->value);
    total->value = vmax(tap, total->value);
    sum = v ? sum + tap : tap;
  }
  if (form == SLIDE_FROM_INPUT) w->taps_sum += sum;
}

static __attribute__((noinline, cold)) void slide_output_part(const slider *s, lane *to,
                                                              char *offsets, vec values,
                                                              ivec tags) {
  store_part(to, values, s->stored_lanes);
  store_offsets(offsets, s->offset_bytes, tags, s->stored_lanes);
}

// Returns the lanes that hold no winner.
INLINE ivec slide_output(const slider *s, lane *to, char *offsets, partial total) {
  // Adding zero settles its sign as the general kernel does.
  const vec result = flipped(total.value, s->state.flip) + 0;
  if (__builtin_expect(s->stored_lanes < LANES, 0)) {
    slide_output_part(s, to, offsets, result, total.tag);
  } else {
    store_lanes(to, result);
    __builtin_expect(s->offset_bytes == 1, 1) ? store_offsets(offsets, 1, total.tag, LANES)
    : s->offset_bytes == 2                    ? store_offsets(offsets, 2, total.tag, LANES)
                                              : store_offsets(offsets, 4, total.tag, LANES);
  }
  return (ivec)(total.value == splat(LOWEST));
}

INLINE void slide_store(slide_form form, const slider *s, slide_window *w) {
  UNROLLED
  for (int v = 0; v < SLIDE_VECTORS; v++) {
    const partial suffix = {w->suffixes[v].value, w->suffixes[v].tag};
    partial total = fold_join(FOLD_ARGMAX, suffix, w->totals[v], isplat(0));
    total.tag = (ivec)((uvec)total.tag - (uvec)w->skipped);
    lane *to = (lane *)((char *)s->starts[v].target + w->target);
    if (form == SLIDE_TO_OUTPUT) {
      w->lost |= slide_output(s, to, s->starts[v].offsets + w->offsets, total);
    } else {
      store_lanes(to, total.value);
      store_lanes(to + s->tag_distance, (vec)total.tag);
    }
  }
  w->target += s->pass.target_pitch;
  w->offsets += s->pass.offset_pitch;
}

// Moves the windows on by one tap at a time.
INLINE void slide_densely(slide_form form, const slider *s, slide_window *w, int64_t count) {
  const ivec weight = isplat(s->pass.axis->weight);
  for (const partial *last = w->suffixes + count * SLIDE_VECTORS; w->suffixes < last;) {
    slide_join_tap(form, false, s, w);
    w->source += s->pass.source_pitch;
    w->offset += weight, w->skipped += weight;
    w->suffixes += SLIDE_VECTORS;
    slide_store(form, s, w);
  }
}

// Field by field, or compilers make a slow copy of the whole group.
INLINE void slide_keep(partial *to, partial total) { to->value = total.value, to->tag = total.tag; }

// Leaves the suffixes of `count` taps in scratch, and the windows at the tap after them.
INLINE void slide_restart(slide_form form, const slider *s, slide_window *w, int64_t first,
                          int64_t count) {
  const int64_t tap_pitch = s->pass.axis->step * s->pass.source_pitch;
  const int64_t end = (first - s->pass.origin) * s->pass.source_pitch + count * tap_pitch;
  const ivec weight = isplat(s->pass.axis->weight), offset = isplat(count * s->pass.axis->weight);
  const partial nothing = fold_identity(FOLD_ARGMAX);
  UNROLLED
  for (int v = 0; v < SLIDE_VECTORS; v++) {
    w->totals[v] = nothing;
    if (count == 0) slide_keep(s->suffixes + v, nothing);
  }
  w->source = end, w->offset = offset;
  for (int64_t tap = count - 1; tap >= 0; tap--) {
    w->source -= tap_pitch, w->offset -= weight;
    slide_join_tap(form, true, s, w);
    UNROLLED
    for (int v = 0; v < SLIDE_VECTORS; v++)
      slide_keep(s->suffixes + tap * SLIDE_VECTORS + v, w->totals[v]);
  }
  UNROLLED
  for (int v = 0; v < SLIDE_VECTORS; v++) w->totals[v] = nothing;
  w->source = end, w->offset = offset;
}

// The windows from `t` on that lie a period apart.
INLINE void slide_phase(slide_form form, const slider *s, slide_window *w, int64_t t) {
  const pk_tile_axis *axis = s->pass.axis;
  const int64_t step = axis->step, period = axis->period;
  const bool keeps_suffixes = slide_keeps_suffixes(axis);
  const pk_span dense = s->pass.dense;
  for (int64_t first = 0, held = 0, tap = 0; t < s->pass.count; t += period) {
    const pk_span span = s->pass.spans[t];
    int64_t skipped = span.first - first;
    if (__builtin_expect(step > 1, 0)) skipped /= step;
    if (skipped >= held || held == 0) {
      first = span.first, skipped = 0;
      tap = held = keeps_suffixes ? span.count : 0;
      slide_restart(form, s, w, first, held);
    }
    for (; tap < skipped + span.count; tap++) {
      slide_join_tap(form, false, s, w);
      w->source += step * s->pass.source_pitch;
      w->offset += (ilane)axis->weight;
    }
    w->suffixes = s->suffixes + skipped * SLIDE_VECTORS;
    w->skipped = isplat(skipped * axis->weight);
    w->target = t * s->pass.target_pitch, w->offsets = t * s->pass.offset_pitch;
    slide_store(form, s, w);
    const int64_t count = pk_min(held - skipped, dense.first + dense.count - t) - 1;
    if (t < dense.first || count <= 0) continue;
    slide_densely(form, s, w, count);
    t += count, tap += count;
  }
}

INLINE void slide_phases(slide_form form, slider *restrict s) {
  slide_window w;
  w.taps_sum = splat(0), w.lost = isplat(0);
  slide_restart(form, s, &w, s->pass.origin, 0);
  for (int64_t phase = 0; phase < pk_min(s->pass.axis->period, s->pass.count); phase++)
    slide_phase(form, s, &w, phase);
  s->state.alarm |= unordered(w.taps_sum, w.taps_sum) & s->state.nan_propagates;
  s->lost |= w.lost;
}

// Slides the vectors that are waiting. The first stands in for any that a group lacks.
static __attribute__((noinline)) void slide_flush(slider *restrict s) {
  if (s->waiting == 0) return;
  while (s->waiting < SLIDE_VECTORS) s->starts[s->waiting++] = s->starts[0];
  s->waiting = 0;
  switch (s->pass.form) {
    case SLIDE_FROM_INPUT: slide_phases(SLIDE_FROM_INPUT, s); break;
    case SLIDE_IN_SCRATCH: slide_phases(SLIDE_IN_SCRATCH, s); break;
    default: slide_phases(SLIDE_TO_OUTPUT, s);
  }
}

static void slide_vector(slider *s, slide_start start) {
  s->starts[s->waiting] = start;
  if (++s->waiting == SLIDE_VECTORS) slide_flush(s);
}

// Begins a pass over `count` windows of an axis. Its pitches are given in lanes and offsets.
static void slide_begin(slider *s, slide_pass pass, int64_t first) {
  const pk_tile_axis *axis = pass.axis;
  pass.spans = axis->spans + first;
  pass.source_pitch *= LANE_BYTES, pass.target_pitch *= LANE_BYTES;
  pass.offset_pitch *= s->offset_bytes;
  if (axis->regular && axis->stride == 1 && axis->step == 1) {
    pass.dense.first = axis->interior.first - first;
    pass.dense.count = pk_min(axis->interior.count, pass.count - pass.dense.first);
  }
  s->pass = pass;
}
