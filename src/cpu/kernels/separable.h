// The general kernel: one pass for each axis, depth first and width last.
//
// A pass needs contiguous cells across its axis. Depth and height have the row; the width has the
// channels, or, when those are too few to fill a vector, a group of lines turned on its side.
#pragma once

#include "cpu/kernels/lines.h"
#include "cpu/kernels/pass.h"
#include "cpu/kernels/transpose.h"

// Float32 chains of this many additions in all still meet the error bound.
enum { SHORT_CHAIN = 30 };

// Places in scratch, in lanes.
typedef struct {
  bool turns;  // whether the width pass works on turned lines
  int64_t group_lines, source_pitch, target_pitch;
  int64_t after_depth, after_height, columns, results, twin, divisors, carry, end;
} separable_layout;

// Padded to whole vectors, and away from the powers of two at which lines share cache sets.
static int64_t separable_pitch(int64_t cells) {
  const int64_t pitch = pk_round_up(cells, LANES);
  return pitch * LANE_BYTES % 512 == 0 ? pitch + LANES : pitch;
}

static separable_layout separable_lay_out(const pk_tile *tile) {
  const pk_tile_axis *axes = tile->axes;
  separable_layout at = {.turns = tile->channels < LANES,
                         .source_pitch = separable_pitch(axes[2].source * tile->channels),
                         .target_pitch = separable_pitch(axes[2].target * tile->channels)};
  // The slack makes every size grow with the tile's, whichever pitches get padded.
  const int64_t source_line = pk_round_up(axes[2].source * tile->channels, LANES) + LANES;
  const int64_t target_line = pk_round_up(axes[2].target * tile->channels, LANES) + LANES;
  const int64_t lines = at.turns ? pk_round_up(line_count(tile), LANES) : line_count(tile);
  const bool width_first = !at.turns && !axes[0].active && !axes[1].active;
  at.group_lines = at.turns ? pk_min(lines, GROUP * LANES) : 1;
  at.after_height =
      axes[0].active ? tile->planes * axes[0].target * axes[1].source * source_line : 0;
  at.columns = at.after_height + (width_first ? 0 : lines * source_line);
  at.results = at.columns + (at.turns ? at.group_lines * pk_max(source_line, target_line) : 0);
  at.twin = at.results + at.group_lines * target_line;
  at.divisors = tile->op == PK_WINNER ? 2 * at.twin : at.twin;
  at.carry = at.divisors + (at.turns ? target_line : 0);
  at.end =
      at.carry + 2 * pk_max(width_first ? 0 : source_line, at.group_lines * tile->channels + LANES);
  return at;
}

static size_t separable_scratch_bytes(const pk_tile *tile) {
  return whole_vectors(separable_lay_out(tile).end);
}

typedef struct {
  const pk_tile *tile;
  separable_layout at;
  lane *scratch;
  pass_op op;
  pass_rules rules;
  pk_view cells;  // the source, with the axes so far reduced
  bool from_input;
  const lane *row_divisors;
} separable;

static void separable_pass(separable *s, int axis, pass p) {
  const pk_tile_axis *axes = s->tile->axes;
  const int64_t chain = axes[0].most_taps + axes[1].most_taps + axes[2].most_taps;
  const bool widens =
      s->op == PASS_SUM && chain > SHORT_CHAIN && axes[axis].most_taps > SHORT_CHAIN / 3;
  p.axis = &axes[axis];
  p.twin = s->at.twin;
  p.carry = (cell *)(s->scratch + s->at.carry);
  p.readable_end = s->tile->readable_end;
  pass_run(widens ? PASS_WIDE_SUM : s->op, &s->rules, &p);
}

// Reduces the depth (0) or the height (1) into scratch.
static void separable_outer_pass(separable *s, int axis, lane *target) {
  const pk_tile *tile = s->tile;
  const int64_t rows = axis == 0 ? tile->axes[1].source : tile->axes[1].target;
  const int64_t depths = tile->axes[0].target, pitch = s->at.source_pitch;
  const pk_view result = {(char *)target,
                          {depths * rows * pitch, rows * pitch, pitch, tile->channels, 1}};
  const int64_t *from = s->cells.pitch, *to = result.pitch;
  const int along = PK_DEPTH + axis, other = PK_HEIGHT - axis;
  const bool flat = tile->flat || !s->from_input;
  const int64_t row = tile->axes[2].source * tile->channels;
  separable_pass(
      s, axis,
      (pass){.from_input = s->from_input,
             .source = s->cells.data,
             .target = target,
             .source_pitch = from[along],
             .target_pitch = to[along],
             .run = !flat           ? tile->channels
                    : s->from_input ? row
                                    : pk_round_up(row, LANES),
             .loops = {{tile->planes, from[PK_PLANE], to[PK_PLANE]},
                       {axis == 0 ? rows : depths, from[other], to[other]},
                       {flat ? 1 : tile->axes[2].source, from[PK_WIDTH], to[PK_WIDTH]}}});
  s->cells = result;
  s->from_input = false;
}

// Stores `count` finished cells, which are at most a vector.
INLINE void separable_emit(pk_op op, const separable *s, const lane *from, element *to,
                           char *offsets, vec divisor, int64_t count) {
  vec value = load_lanes(from);
  if (op == PK_WINNER) {
    const ivec tag = (ivec)load_lanes(from + s->at.twin);
    const ivec none = (ivec)(tag > isplat(NO_WINNER / 2)) | (ivec)(tag < isplat(-NO_WINNER / 2));
    store_offsets(offsets, s->tile->offset_format.bytes, tag | none, count);
    value = (vec)sortable((ivec)value);
  }
  value = op == PK_SUM ? value / divisor : flipped(value, s->rules.flip);
  if (op == PK_WINNER) value += 0;  // keys do not keep the sign of zero
  if (count < LANES) {
    store_part(to, value, count);
  } else {
    fold_store(op == PK_SUM ? FOLD_SUM : FOLD_MAX, to, value);
  }
}

// Moves `count` finished lines to the target, from `line` on. `left` lines of the tile remain.
INLINE void separable_finish(pk_op op, const separable *s, const lane *lines, int64_t count,
                             line_place *line, int64_t left) {
  const pk_tile *tile = s->tile;
  const int64_t offset_bytes = tile->offset_format.bytes, pixels = tile->axes[2].target;
  const bool turns = s->at.turns;
  const int64_t run = turns ? pixels * tile->channels : tile->channels;
  for (int64_t i = 0; i < count; i++, line_advance(tile, line)) {
    const lane *from = lines + i * s->at.target_pitch;
    element *to = line_in(&tile->target, ELEMENT_BYTES, *line);
    char *offsets = op == PK_WINNER ? line_in(&tile->offsets, offset_bytes, *line) : NULL;
    const lane outer_divisor = op == PK_SUM ? line_divisor(tile, *line) : 1;
    // A short line may spill into later ones, which are yet to be written.
    const int64_t stored =
        run >= LANES || (tile->target_dense && (left - i) * run >= LANES) ? LANES : run;
    for (int64_t pixel = 0; pixel < (turns ? 1 : pixels); pixel++) {
      for (int64_t next = 0; next < run; next += LANES) {
        const int64_t at = pk_max(0, pk_min(next, run - LANES));
        const vec divisor = op != PK_SUM ? splat(1)
                            : turns      ? load_lanes(s->row_divisors + at)
                                         : splat(divisors_of(&tile->axes[2])[pixel]);
        separable_emit(op, s, from + at, to + at,
                       op == PK_WINNER ? offsets + at * offset_bytes : NULL,
                       divisor * outer_divisor, stored);
      }
      from += run;
      to += tile->target.pitch[PK_WIDTH];
      if (op == PK_WINNER) offsets += tile->offsets.pitch[PK_WIDTH] * offset_bytes;
    }
  }
}

// Reduces the width of `count` lines from number `first`, and returns where the results lie.
static const lane *separable_width_pass(separable *s, line_place line, int64_t first,
                                        int64_t count) {
  const pk_tile *tile = s->tile;
  const int64_t channels = tile->channels;
  lane *results = s->scratch + s->at.results, *columns = s->scratch + s->at.columns;
  pass p = {.target = results, .loops = {{1, 0, 0}, {1, 0, 0}, {1, 0, 0}}};
  if (!s->at.turns) {
    p.from_input = s->from_input;
    p.source = line_in(&s->cells, s->from_input ? ELEMENT_BYTES : LANE_BYTES, line);
    p.source_pitch = s->cells.pitch[PK_WIDTH];
    p.run = p.target_pitch = channels;
    separable_pass(s, 2, p);
    return results;
  }
  lane *lines = (lane *)s->cells.data + first * s->at.source_pitch;
  const int64_t padded = pk_round_up(count, LANES),
                last_twin = s->op == PASS_WINNER ? s->at.twin : 0;
  for (int64_t twin = 0; twin <= last_twin; twin += s->at.twin) {
    transpose(true, lines + twin, s->at.source_pitch, padded, columns + twin,
              tile->axes[2].source * channels);
  }
  p.source = columns;
  p.run = p.source_pitch = p.target_pitch = channels * padded;
  separable_pass(s, 2, p);
  for (int64_t twin = 0; twin <= last_twin; twin += s->at.twin) {
    transpose(false, columns + twin, s->at.target_pitch, padded, results + twin,
              tile->axes[2].target * channels);
  }
  return columns;
}

// False if PASS_MAX met a NaN that had to propagate.
static bool separable_attempt(pass_op op, const pk_tile *tile) {
  separable s = {.tile = tile,
                 .at = separable_lay_out(tile),
                 .scratch = (lane *)tile->scratch,
                 .op = op,
                 .rules = pass_rules_for(&tile->contest),
                 .cells = tile->source,
                 .from_input = true};
  const int64_t lines = line_count(tile);
  if (tile->axes[0].active) separable_outer_pass(&s, 0, s.scratch + s.at.after_depth);
  if (tile->axes[1].active || s.at.turns)
    separable_outer_pass(&s, 1, s.scratch + s.at.after_height);
  if (op == PASS_SUM && s.at.turns) s.row_divisors = row_divisors(tile, s.scratch + s.at.divisors);
  line_place line = {0};
  for (int64_t first = 0; first < lines; first += s.at.group_lines) {
    const int64_t count = pk_min(s.at.group_lines, lines - first);
    const lane *results = separable_width_pass(&s, line, first, count);
    if (tile->contest.nan_propagates && any(s.rules.alarm)) return false;
    if (op == PASS_SUM && IS_FLOAT) {
      separable_finish(PK_SUM, &s, results, count, &line, lines - first);
    } else if (op == PASS_WINNER && !IS_BYTE) {
      separable_finish(PK_WINNER, &s, results, count, &line, lines - first);
    } else {
      separable_finish(PK_EXTREME, &s, results, count, &line, lines - first);
    }
  }
  return true;
}

static bool separable_run(const pk_tile *tile) {
  if (tile->op != PK_EXTREME)
    return separable_attempt(tile->op == PK_SUM ? PASS_SUM : PASS_WINNER, tile);
  if (!*tile->expect_nan && separable_attempt(PASS_MAX, tile)) return true;
  *tile->expect_nan = true;
  return separable_attempt(PASS_MAX_NAN, tile);
}

static bool separable_suits(const pk_tile *tile) { return tile->op <= PK_SUM; }

static const pk_kernel SEPARABLE = {"separable", separable_suits, separable_scratch_bytes,
                                    separable_run, PK_GENERAL};
