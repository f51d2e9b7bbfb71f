// The separable kernel's state, and its ways of reducing the width.
//
// A pass needs contiguous cells across its axis. With a vector of channels, the width has them.
// Otherwise a group of lines is turned on its side, or, if the window is small or the lines are
// few, each tap is the whole line shifted.
#pragma once

#include "cpu/kernels/lines.h"
#include "cpu/kernels/pass.h"
#include "cpu/kernels/transpose.h"

// Float32 chains of this many additions in all still meet the error bound.
enum { SHORT_CHAIN = 30, MOST_SHIFTS = 64 };

typedef enum { WIDTH_BY_CHANNELS, WIDTH_TURNED, WIDTH_SHIFTED } width_method;

// Places in scratch, in lanes.
typedef struct {
  int64_t group_lines;
  int64_t after_depth, after_height, columns, results, twin, divisors, carry, end;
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
} separable;

// Lines whose every axis is reduced.
typedef struct {
  const lane *first;
  int64_t pitch;
} reduced_lines;

// Padded to whole vectors, and away from the powers of two at which lines share cache sets.
static int64_t padded_pitch(int64_t cells) {
  const int64_t pitch = pk_round_up(cells, LANES);
  return pitch * LANE_BYTES % 512 == 0 ? pitch + LANES : pitch;
}

static void separable_pass(separable *s, const pk_tile_axis *axis, pass p) {
  const pk_tile_axis *axes = s->tile->axes;
  const int64_t chain = axes[0].most_taps + axes[1].most_taps + axes[2].most_taps;
  const bool widens = s->op == PASS_SUM && chain > SHORT_CHAIN && axis->most_taps > SHORT_CHAIN / 3;
  p.axis = axis;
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
  return (reduced_lines){results, 0};
}

// Whether the input's own lines can be turned, with no pass to copy them first.
static bool width_turns_input(const pk_tile *tile) {
  const int64_t row = tile->axes[2].source * tile->channels;  // NOLINT: unused for half types
  if (tile->axes[0].active || tile->axes[1].active || ELEMENT_BYTES != LANE_BYTES ||
      tile->planes % LANES != 0) {
    return false;
  }
  const char *last_line = pk_view_at(&tile->source, ELEMENT_BYTES, tile->planes - 1, 0, 0);
  return row % BLOCK_LANES == 0 || (tile->readable_end && tile->readable_end - last_line >=
                                                              (row + BLOCK_LANES) * ELEMENT_BYTES);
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
  const reduced_lines reduced = {columns, padded_pitch(targets)};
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
// overlap.
typedef struct {
  int64_t inner, outer, spacing;
} window_factors;

static window_factors width_factors(const pk_tile *tile) {
  const int64_t window = tile->axes[2].window;
  window_factors best = {window, 1, 0};
  for (int64_t outer = 2; outer * outer <= window && window > 5; outer++) {
    const int64_t spacing = window / outer, inner = window - (outer - 1) * spacing;
    if ((inner == spacing || tile->op != PK_SUM) && inner + outer < best.inner + best.outer) {
      best = (window_factors){inner, outer, spacing};
    }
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
  const double shifted = (double)(width_shifted_cells(tile) + 2 * LANES) * 0.6 * shifts +
                         (width->stride > 1 ? 2.0 * LANES * targets : 0);
  const double turned =
      (2 * (sources + targets) + fmin(4 * sources, 0.6 * (double)(width->window + 2) * targets)) *
      (double)pk_round_up(line_count(tile), LANES) / lines;
  return shifted < turned ? WIDTH_SHIFTED : WIDTH_TURNED;
}

INLINE void width_shift_few(pass_op op, int taps, const lane *from, lane *to, int64_t run,
                            int64_t pitch) {
  for (int64_t at = 0; at < run; at += LANES) {
    cell total = pass_load_lanes(op, from + at, 0);
    UNROLLED
    for (int t = 1; t < taps; t++)
      total = pass_join(op, NULL, total, pass_load_lanes(op, from + at + t * pitch, 0));
    store_lanes(to + at, total.value);
  }
}

// Unrolls the commonest counts. False for any other.
INLINE bool width_shift_unrolled(pass_op op, int64_t taps, const lane *from, lane *to, int64_t run,
                                 int64_t pitch) {
  switch (taps) {
    case 2: width_shift_few(op, 2, from, to, run, pitch); return true;
    case 3: width_shift_few(op, 3, from, to, run, pitch); return true;
    case 4: width_shift_few(op, 4, from, to, run, pitch); return true;
    case 5: width_shift_few(op, 5, from, to, run, pitch); return true;
    default: return false;
  }
}

// Reduces `taps` shifted copies of a run.
static void width_shift(separable *s, const lane *from, lane *to, int64_t run, int64_t taps,
                        int64_t spacing) {
  const int64_t pitch = spacing * s->tile->axes[2].step * s->tile->channels;
  if (s->op == PASS_MAX && width_shift_unrolled(PASS_MAX, taps, from, to, run, pitch)) return;
  if (IS_FLOAT && s->op == PASS_SUM && width_shift_unrolled(PASS_SUM, taps, from, to, run, pitch))
    return;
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
  width_shift(s, lines + width->start * channels, factors.outer > 1 ? partial : results,
              run + (factors.outer - 1) * factors.spacing * width->step * channels, factors.inner,
              1);
  if (factors.outer > 1) width_shift(s, partial, results, run, factors.outer, factors.spacing);
  for (int64_t i = 0; width->stride > 1 && i < count; i++) {
    for (int64_t c = 0; c < channels; c++) {
      lane *line = results + i * pitch + c;
      for (int64_t w = 1; w < width->target; w++)
        line[w * channels] = line[w * width->stride * channels];
    }
  }
  return (reduced_lines){results, pitch};
}
