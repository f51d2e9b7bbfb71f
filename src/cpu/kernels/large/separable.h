// The general kernel: max, min, argmax and sums of any windows. It makes one pass for each axis,
// depth first and width last, through scratch. Work for each cell is constant (see van_herk.h).
#pragma once

#include "cpu/kernels/large/separable_width.h"

// Every size grows with the tile's, so that scratch for the greatest tile serves all.
static separable_layout separable_lay_out(const pk_tile *tile) {
  const pk_tile_axis *axes = tile->axes;
  const bool by_line = tile->channels < LANES;
  const int64_t source_line = pk_round_up(axes[2].source * tile->channels, LANES) + LANES;
  const int64_t target_line = pk_round_up(axes[2].target * tile->channels, LANES) + LANES;
  const int64_t lines = by_line ? pk_round_up(line_count(tile), LANES) : line_count(tile);
  const bool width_first = !by_line && !axes[0].active && !axes[1].active;
  separable_layout at = {.group_lines = by_line ? pk_min(lines, GROUP * LANES) : 1};
  const int64_t group = at.group_lines * pk_max(by_line ? source_line : 0, target_line);
  at.after_height =
      axes[0].active ? tile->planes * axes[0].target * axes[1].source * source_line : 0;
  at.columns = at.after_height + (width_first ? 0 : lines * source_line);
  at.results = at.columns + (by_line ? group : 0);
  at.tag_distance = at.results + at.group_lines * target_line;
  at.carry = tile->op == PK_ARGMAX ? 2 * at.tag_distance : at.tag_distance;
  const int64_t longest_run =
      pk_max(width_first ? 0 : source_line, at.group_lines * tile->channels + LANES);
  at.end = at.carry + 2 * (longest_run + GROUP * LANES);
  return at;
}

static size_t separable_scratch_bytes(const pk_tile *tile) {
  return whole_vectors(separable_lay_out(tile).end);
}

// Reduces the depth (0) or the height (1) into scratch.
static void separable_outer_pass(separable *s, int axis, lane *target) {
  const pk_tile *tile = s->tile;
  const int64_t rows = axis == 0 ? tile->axes[1].source : tile->axes[1].target;
  const int64_t depths = tile->axes[0].target, pitch = s->line_pitch;
  const pk_view result = {.data = (char *)target,
                          .pitch = {depths * rows * pitch, rows * pitch, pitch, tile->channels, 1}};
  const int64_t *from = s->cells.pitch, *to = result.pitch;
  const int along = PK_DEPTH + axis, other = PK_HEIGHT - axis;
  const bool flat = tile->flat || !s->from_input;
  const int64_t row = tile->axes[2].source * tile->channels;
  separable_pass(
      s, &tile->axes[axis],
      (axis_pass){.from_input = s->from_input,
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

// Stores a run of finished cells. `stored` is LANES, or the run if it is shorter and has no room.
INLINE void separable_store(pk_op op, bool lane_divisors, const separable *s, const lane *from,
                            element *to, char *offsets, int64_t run, int64_t stored, lane divisor) {
  const int bytes = s->tile->offset_format.bytes;
  const int64_t tag_distance = s->at.tag_distance;
  const lane *divisors = s->row_divisors;
  const ivec flip = s->rules.flip;
  for (int64_t next = 0; next < run; next += LANES) {
    const int64_t at = overlapped(next, run);
    vec value = load_lanes(from + at);
    if (op == PK_ARGMAX) {
      const ivec tag = (ivec)load_lanes(from + at + tag_distance);
      const ivec none = (ivec)(tag > isplat(NO_ARGMAX / 2)) | (ivec)(tag < isplat(-NO_ARGMAX / 2));
      store_offsets(offsets + at * bytes, bytes, tag | none, stored);
      // Keys do not keep the sign of zero.
      value = flipped((vec)sortable((ivec)value), flip) + 0;
    } else if (op == PK_SUM) {
      value /= lane_divisors ? load_lanes(divisors + at) * divisor : splat(divisor);
    } else {
      value = flipped(value, flip);
    }
    if (stored < LANES) {
      store_part(to, value, stored);
    } else {
      fold_store(op == PK_SUM ? FOLD_SUM : FOLD_MAX, to + at, value);
    }
  }
}

// Moves `count` lines to the target, from `line` on.
INLINE void separable_finish(pk_op op, const separable *s, reduced_lines lines, int64_t count,
                             line_place *next_line) {
  const pk_tile *tile = s->tile;
  const int64_t offset_bytes = tile->offset_format.bytes, pixels = tile->axes[2].target;
  const int64_t channels = tile->channels, run = pixels * channels;
  line_place line = *next_line;
  for (int64_t i = 0; i < count; i++, line_advance(tile, &line)) {
    const lane *from = lines.first + i * lines.pitch;
    element *to = line_in(&tile->target, ELEMENT_BYTES, line);
    char *offsets = op == PK_ARGMAX ? line_in(&tile->offsets, offset_bytes, line) : NULL;
    const lane divisor = op == PK_SUM ? line_divisor(tile, line) : 1;
    if (channels >= LANES) {
      for (int64_t w = 0; w < pixels; w++) {
        separable_store(
            op, false, s, from + w * channels, to + w * tile->target.pitch[PK_WIDTH],
            op == PK_ARGMAX ? offsets + w * tile->offsets.pitch[PK_WIDTH] * offset_bytes : NULL,
            channels, LANES, divisor * divisors_of(&tile->axes[2])[w]);
      }
    } else if (run >= LANES || has_vector_room(&tile->target, to, 1)) {
      separable_store(op, true, s, from, to, offsets, run, LANES, divisor);
    } else {
      separable_store(op, true, s, from, to, offsets, run, run, divisor);
    }
  }
  *next_line = line;
}

// False if PASS_MAX met a NaN that had to propagate.
static bool separable_attempt(pass_op op, const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  separable s = {.tile = tile,
                 .at = separable_lay_out(tile),
                 .scratch = (lane *)tile->scratch,
                 .op = op,
                 .rules = pass_rules_for(&tile->ordering),

                 .line_pitch = padded_pitch(width->source * tile->channels),
                 .cells = tile->source,
                 .from_input = true};
  const bool transposes = tile->channels < LANES;
  if (tile->axes[0].active) separable_outer_pass(&s, 0, s.scratch);
  if (tile->axes[1].active || (transposes && !width_transposes_input(tile)))
    separable_outer_pass(&s, 1, s.scratch + s.at.after_height);
  if (tile->ordering.nan_propagates && any(s.rules.alarm)) return false;
  s.row_divisors = row_divisors(tile, tile->prepared);

  const int64_t lines = line_count(tile), group = s.at.group_lines;
  line_place line = {0};
  for (int64_t first = 0; first < lines; first += group) {
    const int64_t count = pk_min(group, lines - first);
    const reduced_lines reduced =
        transposes ? width_transposed(&s, first, count) : width_by_channels(&s, line);
    if (tile->ordering.nan_propagates && any(s.rules.alarm)) return false;
    if (op == PASS_SUM && IS_FLOAT) {
      separable_finish(PK_SUM, &s, reduced, count, &line);
    } else if (op == PASS_ARGMAX && !IS_UNSIGNED) {
      separable_finish(PK_ARGMAX, &s, reduced, count, &line);
    } else {
      separable_finish(PK_EXTREME, &s, reduced, count, &line);
    }
  }
  return true;
}

static bool separable_run(const pk_tile *tile) {
  if (tile->op != PK_EXTREME)
    return separable_attempt(tile->op == PK_SUM ? PASS_SUM : PASS_ARGMAX, tile);
  return separable_attempt(PASS_MAX, tile) || separable_attempt(PASS_MAX_NAN, tile);
}

static bool separable_supports(const pk_tile *tile) { return tile->op <= PK_SUM; }

static const pk_kernel LARGE_SEPARABLE = {separable_supports,
                                          separable_run,
                                          PK_ALONG_ANYTHING,
                                          PK_IS_GENERAL | PK_SPLITS_WINDOWS,
                                          .scratch_bytes = separable_scratch_bytes,
                                          prepare_row_divisors,
                                          row_divisors_bytes};
