// The separable kernel's state, and its ways of reducing the width.
//
// A pass needs contiguous cells across its axis. With a vector of channels, the width has them.
// Otherwise a group of lines is turned on its side, or, if the window is small or the lines are
// few, each tap is the whole line shifted.
#pragma once

#include "cpu/kernels/lines.h"
#include "cpu/kernels/sweep.h"
#include "cpu/kernels/transpose.h"

// Float32 chains of this many additions in all still meet the error bound.
enum { SHORT_CHAIN = 30, MOST_SHIFTS = 64, MOST_UNROLLED_SHIFTS = 6 };

typedef enum { WIDTH_BY_CHANNELS, WIDTH_TURNED, WIDTH_SHIFTED } width_method;

// Places in scratch, in lanes.
typedef struct {
  int64_t group_lines;
  int64_t after_height, columns, results, twin, divisors, carry, end;
} separable_layout;

typedef struct {
  const pk_tile *tile;
  separable_layout at;
  lane *scratch;
  pass_op op;
  pass_rules rules;
  width_method method;
  int64_t line_pitch, lead;  // of lines in scratch, whose first real cell is `lead` lanes in
  pk_view cells;             // the source, with the axes so far reduced
  bool from_input;
  const lane *row_divisors;
  const char *source_ahead;
} separable;

// Lines whose every axis is reduced.
typedef struct {
  const lane *first;
  int64_t pitch;
  // A last few shifts may be left to be joined as the lines are stored, and so may one more line.
  int64_t shifts, shift_pitch;
  const lane *extra;
} reduced_lines;

// Padded to whole vectors, and away from the powers of two at which lines share cache sets.
static int64_t padded_pitch(int64_t cells) {
  const int64_t pitch = pk_round_up(cells, LANES);
  return pitch * LANE_BYTES % 512 == 0 ? pitch + LANES : pitch;
}

static void separable_pass(separable *s, const pk_tile_axis *axis, pass p) {
  const pk_tile_axis *axes = s->tile->axes;
  const int64_t chain = pass_chain(&axes[0]) + pass_chain(&axes[1]) + pass_chain(&axes[2]);
  const bool widens =
      s->op == PASS_SUM && chain > SHORT_CHAIN && pass_chain(axis) > SHORT_CHAIN / 3;
  p.axis = axis;
  p.is_only_sum = axis == &axes[2] && !axes[0].active && !axes[1].active;
  p.twin = s->at.twin;
  p.carry = (cell *)(s->scratch + s->at.carry);
  p.readable_end = s->tile->readable_end;
  pass_run(widens ? PASS_WIDE_SUM : s->op, &s->rules, &p);
}

static reduced_lines width_by_channels(separable *s, line_place line) {
  lane *results = s->scratch + s->at.results;
  separable_pass(
      s, &s->tile->axes[2],
      (pass){.from_input = s->from_input,
             .source = line_in(&s->cells, s->from_input ? ELEMENT_BYTES : LANE_BYTES, line),
             .target = results,
             .source_pitch = s->cells.pitch[PK_WIDTH],
             .target_pitch = s->tile->channels,
             .run = s->tile->channels,
             .loops = ONCE});
  return (reduced_lines){.first = results};
}

// Whether the input's own lines can be turned, with no pass to copy them first.
static bool width_turns_input(const pk_tile *tile) {
  if (tile->axes[0].active || tile->axes[1].active || ELEMENT_BYTES != LANE_BYTES ||
      tile->planes % LANES != 0) {
    return false;
  }
  return tile->axes[2].source * tile->channels >= BLOCK_LANES;
}

static reduced_lines width_turned(separable *s, int64_t first, int64_t count) {
  const pk_tile *tile = s->tile;
  const int64_t sources = tile->axes[2].source * tile->channels,
                targets = tile->axes[2].target * tile->channels;
  const int64_t pitch = s->from_input ? s->cells.pitch[PK_PLANE] : s->line_pitch;
  const int64_t padded = pk_round_up(count, LANES), run = tile->channels * padded;
  const bool tagged = s->op == PASS_WINNER;
  lane *lines = (lane *)s->cells.data + first * pitch;
  lane *results = s->scratch + s->at.results, *columns = s->scratch + s->at.columns;
  for (int part = 0; part <= (tagged && !s->from_input); part++) {
    transpose(true, lines + part * s->at.twin, pitch, padded, columns + part * s->at.twin, sources);
  }
  separable_pass(s, &tile->axes[2],
                 (pass){.from_input = s->from_input,
                        .source = columns,
                        .target = results,
                        .source_pitch = run,
                        .target_pitch = run,
                        .run = run,
                        .loops = ONCE});
  const reduced_lines reduced = {.first = columns, .pitch = padded_pitch(targets)};
  for (int part = 0; part <= tagged; part++) {
    transpose(false, columns + part * s->at.twin, reduced.pitch, padded,
              results + part * s->at.twin, targets);
  }
  return reduced;
}

static bool width_can_shift(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  return tile->op != PK_WINNER && tile->channels < LANES && width->regular &&
         width->window <= MOST_SHIFTS && width->step <= MOST_SHIFTS &&
         width->stride <= width->window;
}

// The cells of a line with its padding.
static int64_t width_shifted_cells(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  return ((width->target - 1) * width->stride + (width->window - 1) * width->step + 1) *
         tile->channels;
}

// A window is `outer` copies, `spacing` taps apart, of a window of `inner`. A max lets them
// overlap; a sum may have one tap left over.
typedef struct {
  int64_t inner, outer, spacing;
  bool has_extra;
} window_factors;

// Whether the last shifts can be joined as the lines are stored.
static bool width_joins_late(const pk_tile *tile) {
  return tile->axes[2].stride == 1 && tile->axes[2].target * tile->channels >= LANES;
}

static window_factors width_factors(const pk_tile *tile) {
  const int64_t window = tile->axes[2].window;
  window_factors best = {window, 1, 0, false};
  for (int64_t outer = 2; outer * outer <= window && window > 5; outer++) {
    const int64_t spacing = window / outer, rest = window % outer;
    const window_factors factors = {tile->op == PK_SUM ? spacing : spacing + rest, outer, spacing,
                                    tile->op == PK_SUM && rest};
    const bool works = !factors.has_extra ||
                       (rest == 1 && outer <= MOST_UNROLLED_SHIFTS && width_joins_late(tile));
    if (works &&
        factors.inner + outer + factors.has_extra < best.inner + best.outer + best.has_extra)
      best = factors;
  }
  return best;
}

// Weighs the two methods for a flat line, in rough cycles for each vector.
static width_method width_choose(const pk_tile *tile) {
  if (tile->channels >= LANES) return WIDTH_BY_CHANNELS;
  if (!width_can_shift(tile)) return WIDTH_TURNED;
  const pk_tile_axis *width = &tile->axes[2];
  const window_factors factors = width_factors(tile);
  const double lines = (double)line_count(tile), channels = (double)tile->channels;
  const double sources = (double)width->source * channels,
               targets = (double)width->target * channels;
  const double shifts = (double)(factors.inner + 1 + (factors.outer > 1 ? factors.outer + 1 : 0));
  const double shifted = (double)(width_shifted_cells(tile) + 8 * LANES) * 0.45 * shifts +
                         (width->stride > 1 ? 2.0 * LANES * targets : 0);
  const double turned =
      (2 * (sources + targets) + fmin(4 * sources, 0.6 * (double)(width->window + 2) * targets)) *
      (double)pk_round_up(line_count(tile), LANES) / lines;
  return shifted < turned ? WIDTH_SHIFTED : WIDTH_TURNED;
}

// Two chains, so that a sum waits for half as many additions.
INLINE vec width_join_shifts(pass_op op, int taps, const lane *from, int64_t pitch) {
  cell totals[2] = {pass_load_lanes(op, from, 0), pass_load_lanes(op, from + pitch, 0)};
  UNROLLED
  for (int t = 2; t < taps; t++)
    totals[t % 2] = pass_join(op, NULL, totals[t % 2], pass_load_lanes(op, from + t * pitch, 0));
  return pass_join(op, NULL, totals[0], totals[1]).value;
}

// Calls an inline function with a constant number of shifts, from 2 to MOST_UNROLLED_SHIFTS.
#define WITH_CONSTANT_SHIFTS(shifts, function, ...) \
  ((shifts) == 2   ? function(2, __VA_ARGS__)       \
   : (shifts) == 3 ? function(3, __VA_ARGS__)       \
   : (shifts) == 4 ? function(4, __VA_ARGS__)       \
   : (shifts) == 5 ? function(5, __VA_ARGS__)       \
                   : function(6, __VA_ARGS__))

// Meanwhile the next tile's source is fetched.
INLINE void width_shift_few(int taps, pass_op op, const lane *from, lane *to, int64_t run,
                            int64_t pitch, const char **ahead) {
  const char *source_ahead = *ahead;
  for (int64_t at = 0; at < run; at += 2 * LANES) {
    store_lanes(to + at, width_join_shifts(op, taps, from + at, pitch));
    if (at + LANES < run)
      store_lanes(to + at + LANES, width_join_shifts(op, taps, from + at + LANES, pitch));
    __builtin_prefetch(source_ahead, 0, 2);
    source_ahead += 2 * LANES * ELEMENT_BYTES;
  }
  *ahead = source_ahead;
}

static bool width_unrolls(const separable *s, int64_t shifts) {
  return shifts >= 2 && shifts <= MOST_UNROLLED_SHIFTS &&
         (s->op == PASS_MAX || (IS_FLOAT && s->op == PASS_SUM));
}

// Reduces `taps` shifted copies of a run.
static void width_shift(separable *s, const lane *from, lane *to, int64_t run, int64_t taps,
                        int64_t spacing) {
  const int64_t pitch = spacing * s->tile->axes[2].step * s->tile->channels;
  if (width_unrolls(s, taps)) {
    s->op == PASS_MAX ? WITH_CONSTANT_SHIFTS(taps, width_shift_few, PASS_MAX, from, to, run, pitch,
                                             &s->source_ahead)
                      : WITH_CONSTANT_SHIFTS(taps, width_shift_few, PASS_SUM, from, to, run, pitch,
                                             &s->source_ahead);
    return;
  }
  const pk_span span = {0, taps};
  const pk_tile_axis axis = {.target = 1,
                             .spans = &span,
                             .step = spacing * s->tile->axes[2].step,
                             .period = 1,
                             .most_taps = taps};
  separable_pass(s, &axis,
                 (pass){.source = from,
                        .target = to,
                        .source_pitch = s->tile->channels,
                        .run = pk_round_up(run, LANES),
                        .loops = ONCE});
}

// The lines are one long run: what a window reads past its own line's end is never kept.
static reduced_lines width_shifted(separable *s, int64_t first, int64_t count) {
  const pk_tile_axis *width = &s->tile->axes[2];
  const int64_t channels = s->tile->channels, pitch = s->line_pitch;
  const vec nothing = pass_identity(s->op, &s->rules).value;
  lane *lines = (lane *)s->cells.data + first * pitch;
  const int64_t cells_end = width->start * channels + width_shifted_cells(s->tile);
  for (lane *line = lines; line < lines + count * pitch; line += pitch) {
    for (int64_t at = -s->lead; at < 0; at += LANES) store_lanes(line + at, nothing);
    for (int64_t at = width->source * channels; at < cells_end; at += LANES)
      store_lanes(line + at, nothing);
  }
  const window_factors factors = width_factors(s->tile);
  const int64_t run = (count - 1) * pitch + ((width->target - 1) * width->stride + 1) * channels;
  lane *results = s->scratch + s->at.results, *partial = s->scratch + s->at.columns;
  const int64_t tap_pitch = width->step * channels;
  const lane *first_taps = lines + width->start * channels;
  if (factors.outer == 1 && width_joins_late(s->tile) && width_unrolls(s, factors.inner))
    return (reduced_lines){first_taps, pitch, factors.inner, tap_pitch, NULL};
  width_shift(s, first_taps, factors.outer > 1 ? partial : results,
              run + (factors.outer - 1) * factors.spacing * tap_pitch, factors.inner, 1);
  if (width_joins_late(s->tile) && width_unrolls(s, factors.outer)) {
    return (reduced_lines){partial, pitch, factors.outer, factors.spacing * tap_pitch,
                           factors.has_extra ? first_taps + (width->window - 1) * tap_pitch : NULL};
  }
  if (factors.outer > 1) width_shift(s, partial, results, run, factors.outer, factors.spacing);
  for (int64_t i = 0; width->stride > 1 && i < count; i++) {
    for (int64_t c = 0; c < channels; c++) {
      lane *line = results + i * pitch + c;
      for (int64_t w = 1; w < width->target; w++)
        line[w * channels] = line[w * width->stride * channels];
    }
  }
  return (reduced_lines){.first = results, .pitch = pitch};
}
