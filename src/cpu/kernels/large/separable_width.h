// large_separable's state, and its ways of reducing the width.
//
// A pass needs contiguous cells across its axis. With a vector of channels, the width has them.
// Otherwise a group of lines is transposed.
#pragma once

#include "cpu/kernels/common/lines.h"
#include "cpu/kernels/common/transpose.h"
#include "cpu/kernels/large/van_herk.h"

// Places in scratch, in lanes.
typedef struct {
  int64_t group_lines;
  int64_t after_height, columns, results, tag_distance, carry, end;
} separable_layout;

typedef struct {
  const pk_tile *tile;
  separable_layout at;
  lane *scratch;
  pass_op op;
  pass_rules rules;
  int64_t line_pitch;  // of lines in scratch
  pk_view cells;       // the source, with the axes so far reduced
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

static void separable_pass(separable *s, const pk_tile_axis *axis, axis_pass p) {
  const pk_tile_axis *axes = s->tile->axes;
  const int64_t chain = pass_chain(&axes[0]) + pass_chain(&axes[1]) + pass_chain(&axes[2]);
  const bool widens =
      s->op == PASS_SUM && chain >= PK_FLOAT32_CHAIN && pass_chain(axis) > PK_FLOAT32_CHAIN / 3;
  p.axis = axis;
  p.is_only_sum = axis == &axes[2] && !axes[0].active && !axes[1].active;
  p.tag_distance = s->at.tag_distance;
  p.carry = (partial *)(s->scratch + s->at.carry);
  p.source_end = s->tile->source.end;
  pass_run(widens ? PASS_WIDE_SUM : s->op, &s->rules, &p);
}

static reduced_lines width_by_channels(separable *s, line_place line) {
  lane *results = s->scratch + s->at.results;
  separable_pass(
      s, &s->tile->axes[2],
      (axis_pass){.from_input = s->from_input,
                  .source = line_in(&s->cells, s->from_input ? ELEMENT_BYTES : LANE_BYTES, line),
                  .target = results,
                  .source_pitch = s->cells.pitch[PK_WIDTH],
                  .target_pitch = s->tile->channels,
                  .run = s->tile->channels,
                  .loops = ONCE});
  return (reduced_lines){.first = results};
}

// Whether the input's own lines can be transposed, with no pass to copy them first.
static bool width_transposes_input(const pk_tile *tile) {
  if (tile->axes[0].active || tile->axes[1].active || ELEMENT_BYTES != LANE_BYTES ||
      tile->planes % LANES != 0) {
    return false;
  }
  return tile->axes[2].source * tile->channels >= BLOCK_LANES;
}

static reduced_lines width_transposed(separable *s, int64_t first, int64_t count) {
  const pk_tile *tile = s->tile;
  const int64_t sources = tile->axes[2].source * tile->channels,
                targets = tile->axes[2].target * tile->channels;
  const int64_t pitch = s->from_input ? s->cells.pitch[PK_PLANE] : s->line_pitch;
  const int64_t padded = pk_round_up(count, LANES), run = tile->channels * padded;
  const bool tagged = s->op == PASS_ARGMAX;
  lane *lines = (lane *)s->cells.data + first * pitch;
  lane *results = s->scratch + s->at.results, *columns = s->scratch + s->at.columns;
  for (int part = 0; part <= (tagged && !s->from_input); part++) {
    transpose(true, lines + part * s->at.tag_distance, pitch, padded,
              columns + part * s->at.tag_distance, sources);
  }
  separable_pass(s, &tile->axes[2],
                 (axis_pass){.from_input = s->from_input,
                             .source = columns,
                             .target = results,
                             .source_pitch = run,
                             .target_pitch = run,
                             .run = run,
                             .loops = ONCE});
  const reduced_lines reduced = {.first = columns, .pitch = padded_pitch(targets)};
  for (int part = 0; part <= tagged; part++) {
    transpose(false, columns + part * s->at.tag_distance, reduced.pitch, padded,
              results + part * s->at.tag_distance, targets);
  }
  return reduced;
}
