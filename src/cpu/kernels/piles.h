// Long windows that barely overlap, with vectors along the channels, as in channels-last global
// pooling. Each window is piled up in scratch, a few taps at a time. In a large job those come from
// parts of it that lie far apart, because memory delivers several streams faster than it does one.
#pragma once

#include "cpu/kernels/lines.h"
#include "cpu/kernels/untagged.h"

enum {
  PILE_STREAMS = 7,
  PILE_LEAST_ROWS = 4,   // that serve as streams; fewer are each cut into parts
  PILE_MOST_FUSED = 8,   // pixels taken as one, to fill groups of vectors
  PILE_MOST_STEPS = 16,  // then a float32 pile moves into doubles, which bounds its error
  PILE_PREFETCH_BYTES = 2048,
  PILE_GROUP_LANES = GROUP * LANES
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
  bool has_wide, from_memory;
} pile;

// Each step takes one pixel from every stream.
typedef struct {
  const element *first;
  int64_t streams, stream_pitch, steps, step_pitch;
} pile_taps;

static int64_t pile_vectors(int64_t run) { return pk_round_up(run, PILE_GROUP_LANES) / LANES; }

static size_t pile_bytes(const pk_tile *tile) {
  const int64_t fused =
      PILE_MOST_FUSED * pk_min(tile->channels, PILE_MOST_FUSED * PILE_GROUP_LANES);
  return whole_vectors(pile_vectors(pk_max(tile->channels, fused)) * LANES + LANES);
}

static size_t piles_scratch_bytes(const pk_tile *tile) { return 3 * pile_bytes(tile); }

INLINE void pile_group(fold_op op, bool prefetches, fold_state *state, const element *from,
                       const int64_t *apart, int64_t streams, int64_t stream_bytes, vec *totals) {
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
    const char *ahead = (const char *)from + PILE_PREFETCH_BYTES;
    if (prefetches) prefetch_next(&ahead, PILE_GROUP_LANES);
    fold_watch(op, state, taps, GROUP);
    from = (const element *)stepped((const char *)from, stream_bytes);
  } while (--streams);
  UNROLLED
  for (int v = 0; v < GROUP; v++) totals[v] = untagged_join(op, step[v], totals[v]);
}

INLINE void pile_steps(fold_op op, pile *p, pile_taps taps) {
  fold_state state = p->state;
  const int64_t run = p->run, whole = run - run % PILE_GROUP_LANES;
  const int64_t stream_bytes = taps.stream_pitch * ELEMENT_BYTES, rest = pk_min(whole, run - LANES);
  const int64_t prefetched = IS_HOT && p->from_memory ? whole : 0;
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
    for (; at < prefetched; at += PILE_GROUP_LANES, totals += GROUP)
      pile_group(op, true, &state, taps.first + at, in_order, taps.streams, stream_bytes, totals);
    for (; at < whole; at += PILE_GROUP_LANES, totals += GROUP)
      pile_group(op, false, &state, taps.first + at, in_order, taps.streams, stream_bytes, totals);
    if (whole < run)
      pile_group(op, false, &state, taps.first + rest, ragged, taps.streams, stream_bytes, totals);
  }
  p->state.alarm = state.alarm;
}

// For a run of less than a vector.
static __attribute__((noinline)) void pile_short_steps(pile *p, pile_taps taps) {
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

static void pile_clear(pile *p) {
  const vec identity = fold_identity(p->op).value;
  vec *totals = p->totals;
  for (int64_t left = p->run; left > 0; left -= PILE_GROUP_LANES, totals += GROUP) {
    UNROLLED
    for (int v = 0; v < GROUP; v++) totals[v] = identity;
  }
  p->steps = 0;
}

static bool pile_may_widen(const pile *p) { return IS_SINGLE && p->op == FOLD_SUM; }

static void pile_widen(pile *p) {
  vec *totals = p->totals;
  f64v *wide = p->wide;
  const bool has_wide = p->has_wide;
  for (int64_t left = pile_vectors(p->run); left > 0; left--, totals++, wide += 2) {
    UNROLLED
    for (int half = 0; half < 2; half++)
      wide[half] = widen_half((f32v)*totals, half) + (has_wide ? wide[half] : (f64v){0});
    *totals = splat(0);
  }
  p->has_wide = true;
  p->steps = 0;
}

// Leaves all that was piled up in the totals.
static void pile_settle(pile *p) {
  if (!p->has_wide) return;
  pile_widen(p);
  for (int64_t v = 0, end = pile_vectors(p->run); v < end; v++)
    p->totals[v] = (vec)narrow_halves(p->wide[2 * v], p->wide[2 * v + 1]);
  p->has_wide = false;
}

static void pile_up(pile *p, pile_taps taps) {
  for (int64_t left = taps.steps; left > 0; left -= taps.steps) {
    if (pile_may_widen(p) && p->steps == PILE_MOST_STEPS) pile_widen(p);
    taps.steps = pile_may_widen(p) ? pk_min(left, PILE_MOST_STEPS - p->steps) : left;
    if (p->run < LANES) {
      pile_short_steps(p, taps);
    } else {
      WITH_UNTAGGED_FOLD(!IS_HOT, p->op, pile_steps, p, taps);
    }
    p->steps += taps.steps;
    taps.first += taps.steps * taps.step_pitch;
  }
}

// Piles up `count` pixels from each row of a slice.
static void pile_slice(pile *p, const element *first, int64_t rows, int64_t row_pitch,
                       int64_t count, int64_t pitch) {
  if (rows >= PILE_LEAST_ROWS) {
    const int64_t most = pk_ceil_div(rows, pk_ceil_div(rows, PILE_STREAMS));
    for (int64_t row = 0; row < rows; row += most)
      pile_up(p, (pile_taps){first + row * row_pitch, pk_min(most, rows - row), row_pitch, count,
                             pitch});
    return;
  }
  const int64_t streams = PILE_STREAMS, part = count / streams, rest = count % streams;
  for (int64_t row = 0; row < rows; row++, first += row_pitch) {
    pile_up(p, p->from_memory ? (pile_taps){first, streams, part * pitch, part, pitch}
                              : (pile_taps){first, streams, pitch, part, streams * pitch});
    pile_up(p, (pile_taps){first + (count - rest) * pitch, rest, pitch, rest > 0, 0});
  }
}

// How many adjacent pixels to take as one.
static int64_t pile_fused_pixels(const pk_tile *tile, int64_t count) {
  const bool are_adjacent = tile->axes[2].step * tile->source.pitch[PK_WIDTH] == tile->channels;
  int64_t fused = 1;
  while (are_adjacent && fused < PILE_MOST_FUSED && count >= 8 * fused &&
         8 * pk_round_up(fused * tile->channels, PILE_GROUP_LANES) > 9 * fused * tile->channels) {
    fused *= 2;
  }
  return fused;
}

// Where the total of a vector of the run belongs.
static int64_t pile_place(const pile *p, int64_t vector) {
  return pk_min(vector * LANES, pk_max(0, p->run - LANES));
}

// Reduces the fused pixels of the totals to one.
static void pile_unfuse(pile *p, int64_t channels) {
  pile_settle(p);
  lane *cells = (lane *)p->wide;
  const int64_t run = p->run;
  for (int64_t v = 0; v * LANES < run; v++) store_lanes(cells + pile_place(p, v), p->totals[v]);
  p->run = channels;
  for (int64_t v = 0, end = pile_vectors(channels); v < end; v++) {
    const lane *from = cells + pile_place(p, v);
    vec total = load_lanes(from);
    for (int64_t at = channels; at < run; at += channels)
      total = untagged_join(p->op, total, load_lanes(from + at));
    p->totals[v] = total;
  }
  p->steps = PILE_MOST_STEPS - 1;
}

static void pile_window(pile *p, const pk_tile *tile, const element *first, int64_t slices,
                        int64_t rows, int64_t count) {
  const int64_t *pitch = tile->source.pitch, fused = pile_fused_pixels(tile, count);
  const int64_t slice_pitch = tile->axes[0].step * pitch[PK_DEPTH],
                row_pitch = tile->axes[1].step * pitch[PK_HEIGHT],
                pixel_pitch = tile->axes[2].step * pitch[PK_WIDTH];
  p->run = fused * tile->channels;
  pile_clear(p);
  for (int64_t d = 0; d < slices; d++)
    pile_slice(p, first + d * slice_pitch, rows, row_pitch, count / fused, fused * pixel_pitch);
  if (fused > 1) pile_unfuse(p, tile->channels);
  const int64_t rest = count % fused;
  for (int64_t d = 0; rest > 0 && d < slices; d++) {
    pile_slice(p, first + d * slice_pitch + (count - rest) * pixel_pitch, rows, row_pitch, rest,
               pixel_pitch);
  }
  pile_settle(p);
}

static void pile_store(const pile *given, element *to, lane divisor) {
  const pile p = *given;
  for (int64_t v = 0; v * LANES < p.run; v++) {
    const vec result =
        p.op == FOLD_SUM ? p.totals[v] / divisor : flipped(p.totals[v], p.state.flip);
    if (p.run < LANES) {
      store_part(to, result, p.run);
    } else {
      fold_store(p.op, to + pile_place(&p, v), result);
    }
  }
}

static bool piles_attempt(fold_op op, const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  pile p = {.op = op,
            .state = fold_start(tile),
            .from_memory = tile->strains_cache,
            .totals = (vec *)tile->scratch,
            .wide = (f64v *)(tile->scratch + pile_bytes(tile))};
  for (line_place line = {0}; line.plane < tile->planes; line_advance(tile, &line)) {
    const element *source = line_in(&tile->source, ELEMENT_BYTES, line_source(tile, line));
    element *target = line_in(&tile->target, ELEMENT_BYTES, line);
    const int64_t rows = tile->axes[1].spans[line.row].count,
                  slices = rows ? tile->axes[0].spans[line.depth].count : 0;
    for (int64_t w = 0; w < width->target; w++) {
      const pk_span span = width->spans[w];
      pile_window(&p, tile, source + span.first * tile->source.pitch[PK_WIDTH],
                  span.count ? slices : 0, rows, span.count);
      if (any(p.state.alarm)) return false;
      pile_store(&p, target + w * tile->target.pitch[PK_WIDTH],
                 line_divisor(tile, line) * divisors_of(width)[w]);
    }
  }
  return true;
}

static bool piles_run(const pk_tile *tile) { return fold_run(tile, piles_attempt); }

static bool piles_suit(const pk_tile *tile) {
  double taps = 1, repeats = 1;
  for (int a = 0; a < PK_AXES; a++) {
    const pk_tile_axis *axis = &tile->axes[a];
    taps *= (double)axis->most_taps;
    repeats *= (double)axis->most_taps * (double)axis->target / (double)pk_max(1, axis->source);
  }
  if (!untagged_supports(tile) || tile->channels == 1 || repeats > 2) return false;
  if (tile->channels * ELEMENT_BYTES >= 1024) return taps > 30;
  // Narrower pixels pay for each window's set-up only if its rows are long.
  const pk_tile_axis *width = &tile->axes[2];
  return width->most_taps > 48 &&
         (double)width->most_taps * (double)tile->channels >= 256 * LANES &&
         (tile->channels >= LANES || width->step == 1);
}

static const pk_kernel PILES = {"piles",   piles_suit,      piles_scratch_bytes,
                                piles_run, PK_WHOLE_PIXELS, PK_ALONG_CHANNELS};
