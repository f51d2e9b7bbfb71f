// Max, min and sums of long windows that barely overlap, as in channels-last global pooling.
// Vectors run along the channels. Each window is accumulated in scratch, a few taps at a time. In a
// large job those lie far apart, because memory delivers several streams faster than it does one.
#pragma once

#include "cpu/kernels/common/lines.h"
#include "cpu/kernels/common/untagged.h"

enum {
  ACCUMULATE_LEAST_ROWS = 4,   // that serve as streams; fewer are each cut into parts
  ACCUMULATE_MOST_FUSED = 8,   // pixels taken as one, to fill groups of vectors
  ACCUMULATE_MOST_STEPS = 16,  // then a float32 sum moves into doubles, which bounds its error
  ACCUMULATE_GROUP_LANES = GROUP * LANES
};

// The totals of a run lie in whole groups of vectors. The last group's vectors stop at the end of
// the run, so they may repeat some cells.
typedef struct {
  fold_op op;
  fold_state state;
  int64_t run;
  vec *totals;
  f64v *wide;
  int64_t steps;
  bool has_wide, from_memory, is_large;
} accumulator;

// Each step takes one pixel from every stream.
typedef struct {
  const element *first;
  int64_t streams, stream_pitch, steps, step_pitch;
} tap_streams;

static int64_t accumulate_vectors(int64_t run) {
  return pk_round_up(run, ACCUMULATE_GROUP_LANES) / LANES;
}

static size_t accumulate_bytes(const pk_tile *tile) {
  const int64_t fused = ACCUMULATE_MOST_FUSED *
                        pk_min(tile->channels, ACCUMULATE_MOST_FUSED * ACCUMULATE_GROUP_LANES);
  return whole_vectors(accumulate_vectors(pk_max(tile->channels, fused)) * LANES + LANES);
}

static size_t accumulate_scratch_bytes(const pk_tile *tile) { return 3 * accumulate_bytes(tile); }

INLINE void accumulate_group(fold_op op, bool prefetches, fold_state *state, const element *from,
                             const int64_t *apart, int64_t streams, int64_t stream_bytes,
                             vec *totals) {
  vec taps[GROUP], step[GROUP];
  UNROLLED
  for (int v = 0; v < GROUP; v++) step[v] = fold_identity(op).value;
  do {
    UNROLLED
    for (int v = 0; v < GROUP; v++) {
      taps[v] = untagged_tap(op, state,
                             op == FOLD_MAX ? load_once(from + apart[v]) : load(from + apart[v]));
      step[v] = untagged_join(op, step[v], taps[v]);
    }
    const char *ahead = (const char *)from + NEAR_PREFETCH_BYTES;
    if (prefetches) prefetch_next(&ahead, ACCUMULATE_GROUP_LANES);
    fold_watch(op, state, taps, GROUP);
    from = (const element *)stepped((const char *)from, stream_bytes);
  } while (--streams);
  UNROLLED
  for (int v = 0; v < GROUP; v++) totals[v] = untagged_join(op, step[v], totals[v]);
}

INLINE void accumulate_steps(fold_op op, accumulator *p, tap_streams taps) {
  fold_state state = p->state;
  const int64_t run = p->run, whole = run - run % ACCUMULATE_GROUP_LANES;
  const int64_t stream_bytes = taps.stream_pitch * ELEMENT_BYTES, rest = pk_min(whole, run - LANES);
  const int64_t prefetched = IS_COMMON_TYPE && p->from_memory ? whole : 0;
  int64_t in_order[GROUP], ragged[GROUP];
  UNROLLED
  for (int v = 0; v < GROUP; v++) {
    in_order[v] = v * LANES;
    ragged[v] = pk_min(v * LANES, run - LANES - rest);
  }
  vec *const first_total = p->totals;
  for (; taps.steps > 0; taps.steps--, taps.first += taps.step_pitch) {
    vec *totals = first_total;
    int64_t at = 0;
    for (; at < prefetched; at += ACCUMULATE_GROUP_LANES, totals += GROUP)
      accumulate_group(op, true, &state, taps.first + at, in_order, taps.streams, stream_bytes,
                       totals);
    for (; at < whole; at += ACCUMULATE_GROUP_LANES, totals += GROUP)
      accumulate_group(op, false, &state, taps.first + at, in_order, taps.streams, stream_bytes,
                       totals);
    if (whole < run)
      accumulate_group(op, false, &state, taps.first + rest, ragged, taps.streams, stream_bytes,
                       totals);
  }
  p->state.alarm = state.alarm;
}

// For a run of less than a vector.
static __attribute__((noinline)) void accumulate_short_steps(accumulator *p, tap_streams taps) {
  for (; taps.steps > 0; taps.steps--, taps.first += taps.step_pitch) {
    vec step = fold_identity(p->op).value;
    for (int64_t s = 0; s < taps.streams; s++) {
      const vec tap = load_part(taps.first + s * taps.stream_pitch, p->run);
      fold_watch(p->op, &p->state, &tap, 1);
      step = untagged_join(p->op, step, untagged_tap(p->op, &p->state, tap));
    }
    p->totals[0] = untagged_join(p->op, step, p->totals[0]);
  }
}

static void accumulate_clear(accumulator *p) {
  const vec identity = fold_identity(p->op).value;
  vec *totals = p->totals;
  for (int64_t left = p->run; left > 0; left -= ACCUMULATE_GROUP_LANES, totals += GROUP) {
    UNROLLED
    for (int v = 0; v < GROUP; v++) totals[v] = identity;
  }
  p->steps = 0;
}

static bool accumulate_may_widen(const accumulator *p) { return IS_SINGLE && p->op == FOLD_SUM; }

static void accumulate_widen(accumulator *p) {
  vec *totals = p->totals;
  f64v *wide = p->wide;
  const bool has_wide = p->has_wide;
  for (int64_t left = accumulate_vectors(p->run); left > 0; left--, totals++, wide += 2) {
    UNROLLED
    for (int half = 0; half < 2; half++)
      wide[half] = widen_half((f32v)*totals, half) + (has_wide ? wide[half] : (f64v){0});
    *totals = splat(0);
  }
  p->has_wide = true;
  p->steps = 0;
}

// Leaves all that was accumulated in the totals.
static void accumulate_narrow(accumulator *p) {
  if (!p->has_wide) return;
  accumulate_widen(p);
  for (int64_t v = 0, end = accumulate_vectors(p->run); v < end; v++)
    p->totals[v] = (vec)narrow_halves(p->wide[2 * v], p->wide[2 * v + 1]);
  p->has_wide = false;
}

static void accumulate_taps(accumulator *p, tap_streams taps) {
  for (int64_t left = taps.steps; left > 0; left -= taps.steps) {
    if (accumulate_may_widen(p) && p->steps == ACCUMULATE_MOST_STEPS) accumulate_widen(p);
    taps.steps = accumulate_may_widen(p) ? pk_min(left, ACCUMULATE_MOST_STEPS - p->steps) : left;
    if (p->run < LANES) {
      accumulate_short_steps(p, taps);
    } else {
      WITH_UNTAGGED_FOLD(!IS_COMMON_TYPE, p->op, accumulate_steps, p, taps);
    }
    p->steps += taps.steps;
    taps.first += taps.steps * taps.step_pitch;
  }
}

// Accumulates `count` pixels from each row of a slice.
static void accumulate_slice(accumulator *p, const element *first, int64_t rows, int64_t row_pitch,
                             int64_t count, int64_t pitch) {
  if (rows >= ACCUMULATE_LEAST_ROWS) {
    const int64_t most = pk_ceil_div(rows, pk_ceil_div(rows, ACCUMULATE_STREAMS));
    for (int64_t row = 0; row < rows; row += most)
      accumulate_taps(p, (tap_streams){first + row * row_pitch, pk_min(most, rows - row), row_pitch,
                                       count, pitch});
    return;
  }
  const int64_t streams = ACCUMULATE_STREAMS, part = count / streams, rest = count % streams;
  for (int64_t row = 0; row < rows; row++, first += row_pitch) {
    accumulate_taps(p, p->is_large ? (tap_streams){first, streams, part * pitch, part, pitch}
                                   : (tap_streams){first, streams, pitch, part, streams * pitch});
    accumulate_taps(p, (tap_streams){first + (count - rest) * pitch, rest, pitch, rest > 0, 0});
  }
}

// How many adjacent pixels to take as one.
static int64_t accumulate_fused_pixels(const pk_tile *tile, int64_t count) {
  const bool are_adjacent = tile->axes[2].step * tile->source.pitch[PK_WIDTH] == tile->channels;
  int64_t fused = 1;
  while (are_adjacent && fused < ACCUMULATE_MOST_FUSED && count >= 8 * fused &&
         8 * pk_round_up(fused * tile->channels, ACCUMULATE_GROUP_LANES) >
             9 * fused * tile->channels) {
    fused *= 2;
  }
  return fused;
}

// Where the total of a vector of the run belongs.
static int64_t accumulate_place(const accumulator *p, int64_t vector) {
  return pk_min(vector * LANES, pk_max(0, p->run - LANES));
}

// Reduces the fused pixels of the totals to one.
static void accumulate_unfuse(accumulator *p, int64_t channels) {
  accumulate_narrow(p);
  lane *cells = (lane *)p->wide;
  const int64_t run = p->run;
  for (int64_t v = 0; v * LANES < run; v++)
    store_lanes(cells + accumulate_place(p, v), p->totals[v]);
  p->run = channels;
  for (int64_t v = 0, end = accumulate_vectors(channels); v < end; v++) {
    const lane *from = cells + accumulate_place(p, v);
    vec total = load_lanes(from);
    for (int64_t at = channels; at < run; at += channels)
      total = untagged_join(p->op, total, load_lanes(from + at));
    p->totals[v] = total;
  }
  p->steps = ACCUMULATE_MOST_STEPS - 1;
}

static void accumulate_window(accumulator *p, const pk_tile *tile, const element *first,
                              int64_t slices, int64_t rows, int64_t count) {
  const int64_t *pitch = tile->source.pitch, fused = accumulate_fused_pixels(tile, count);
  const int64_t slice_pitch = tile->axes[0].step * pitch[PK_DEPTH],
                row_pitch = tile->axes[1].step * pitch[PK_HEIGHT],
                pixel_pitch = tile->axes[2].step * pitch[PK_WIDTH];
  p->run = fused * tile->channels;
  accumulate_clear(p);
  for (int64_t d = 0; d < slices; d++)
    accumulate_slice(p, first + d * slice_pitch, rows, row_pitch, count / fused,
                     fused * pixel_pitch);
  if (fused > 1) accumulate_unfuse(p, tile->channels);
  const int64_t rest = count % fused;
  for (int64_t d = 0; rest > 0 && d < slices; d++) {
    accumulate_slice(p, first + d * slice_pitch + (count - rest) * pixel_pitch, rows, row_pitch,
                     rest, pixel_pitch);
  }
  accumulate_narrow(p);
}

static void accumulate_store(const accumulator *given, element *to, lane divisor) {
  const accumulator p = *given;
  for (int64_t v = 0; v * LANES < p.run; v++) {
    const vec result =
        p.op == FOLD_SUM ? p.totals[v] / divisor : flipped(p.totals[v], p.state.flip);
    if (p.run < LANES) {
      store_part(to, result, p.run);
    } else {
      fold_store(p.op, to + accumulate_place(&p, v), result);
    }
  }
}

static accumulator accumulator_for(fold_op op, const pk_tile *tile) {
  return (accumulator){.op = op,
                       .state = fold_start(tile),
                       .run = tile->channels,
                       .from_memory = tile->from_memory,
                       .is_large = tile->is_large,
                       .totals = (vec *)tile->scratch,
                       .wide = (f64v *)(tile->scratch + accumulate_bytes(tile))};
}

static bool accumulate_attempt(fold_op op, const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  accumulator p = accumulator_for(op, tile);
  for (line_place line = {0}; line.plane < tile->planes; line_advance(tile, &line)) {
    const element *source = line_in(&tile->source, ELEMENT_BYTES, line_source(tile, line));
    element *target = line_in(&tile->target, ELEMENT_BYTES, line);
    const int64_t rows = tile->axes[1].spans[line.row].count,
                  slices = rows ? tile->axes[0].spans[line.depth].count : 0;
    for (int64_t w = 0; w < width->target; w++) {
      const pk_span span = width->spans[w];
      accumulate_window(&p, tile, source + span.first * tile->source.pitch[PK_WIDTH],
                        span.count ? slices : 0, rows, span.count);
      if (any(p.state.alarm)) return false;
      accumulate_store(&p, target + w * tile->target.pitch[PK_WIDTH],
                       line_divisor(tile, line) * divisors_of(width)[w]);
    }
  }
  return true;
}

static bool accumulate_run(const pk_tile *tile) { return fold_run(tile, accumulate_attempt); }

static const pk_kernel CHANNELS_GLOBAL = {untagged_supports, accumulate_run, PK_ALONG_CHANNELS,
                                          PK_WANTS_CHANNELS | PK_SPLITS_WINDOWS,
                                          .scratch_bytes = accumulate_scratch_bytes};
