// Max, min and sums of windows of up to 127 that overlap much, with any channels. A few lines at a
// time are reduced vertically into scratch (overlap_vertical.h) and then horizontally into the
// target (overlap_width.h), so the source and the target are each walked once.
#pragma once

#include "cpu/kernels/large/overlap_width.h"

// Drops the taps that lie in the padding for every target.
static void overlap_clip(pk_tile_axis *axis) {
  if (!overlap_is_dense(axis)) return;
  // A window that has blocks keeps them.
  const int64_t least = pk_min(axis->window, OVERLAP_BLOCK), whole_end = axis->start + axis->window;
  const int64_t start = pk_min(pk_max(axis->start, 1 - axis->target), whole_end - least);
  axis->window = pk_max(pk_min(whole_end, axis->source) - start, least);
  axis->start = start;
}

static size_t overlap_prepared_bytes(const pk_tile *tile) {
  return sizeof(overlap_width_plan) + row_divisors_bytes(tile);
}

static void overlap_prepare(const pk_tile *given, char *prepared) {
  pk_tile tile = *given;
  overlap_clip(&tile.axes[2]);
  overlap_plan_width(&tile, (overlap_width_plan *)prepared);
}

static void overlap_start(overlap_state *s, fold_op op, const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t channels = tile->channels, *pitch = tile->source.pitch;
  const fold_state state = fold_start(tile);
  s->tile = tile;
  s->op = op;
  s->lines = s->scratch = (lane *)tile->scratch;
  s->height = (overlap_vertical){.op = op,
                                 .state = state,
                                 .axis = &tile->axes[1],
                                 .ring = s->scratch + s->at.height_ring,
                                 .ring_pitch = s->at.pitch,
                                 .block = {.row_pitch = tile->axes[1].step * pitch[PK_HEIGHT],
                                           .slice_pitch = tile->axes[0].step * pitch[PK_DEPTH],
                                           .line_pitch = s->at.pitch,
                                           .runs = tile->flat ? 1 : width->source,
                                           .run = (tile->flat ? width->source : 1) * channels,
                                           .source_run_pitch = pitch[PK_WIDTH],
                                           .target_run_pitch = channels}};
  if (!s->at.width_is_vertical) {
    overlap_start_horizontal(s);
    return;
  }
  const bool from_lanes = !s->at.is_direct;
  s->width = (overlap_vertical){.op = op,
                                .state = state,
                                .from_lanes = from_lanes,
                                .to_target = true,
                                .axis = width,
                                .ring = s->scratch + s->at.width_ring,
                                .ring_pitch = s->at.width_pitch,
                                .block = {.source = s->lines,
                                          .row_pitch = from_lanes ? channels : pitch[PK_WIDTH],
                                          .line_pitch = tile->target.pitch[PK_WIDTH],
                                          .run = channels,
                                          .source_run_pitch = s->at.pitch}};
}

// With one axis and many channels, nothing goes through scratch.
static bool overlap_planes_directly(overlap_state *s) {
  const pk_tile *tile = s->tile;
  const lane divisor = line_divisor(tile, (line_place){0});
  for (line_place line = {0}; line.plane < tile->planes; line.plane++) {
    s->width.block.source = line_in(&tile->source, ELEMENT_BYTES, line);
    const overlap_targets target = {line_in(&tile->target, ELEMENT_BYTES, line), 1, 0, &divisor};
    if (!overlap_down_width(s, target)) return false;
  }
  return true;
}

// How many lines from `line` on have their rows alike, and evenly apart.
static int64_t overlap_alike_lines(const pk_tile *tile, line_place line) {
  const pk_span interior = tile->axes[1].interior;
  if (!tile->flat) return 1;
  if (overlap_has_one_axis(tile)) return tile->planes - line.plane;
  return line.row < interior.first ? 1 : pk_max(1, interior.first + interior.count - line.row);
}

// Each line reduces all its rows itself.
static bool overlap_line_by_line(overlap_state *s) {
  const pk_tile *tile = s->tile;
  const pk_tile_axis *height = &tile->axes[1];
  const int64_t *pitch = tile->source.pitch;
  const int64_t line_pitch =
      overlap_has_one_axis(tile) ? pitch[PK_PLANE] : pitch[PK_HEIGHT] * height->stride;
  const int64_t most = tile->target_dense || height->active ? s->at.group_lines : 1;
  overlap_block *b = &s->height.block;
  if (tile->flat) b->source_run_pitch = line_pitch, b->target_run_pitch = s->at.pitch;
  for (line_place line = {0}; line.plane < tile->planes;) {
    const line_place first = line;
    int64_t count = 0, lines;
    do {
      lines = pk_min(overlap_alike_lines(tile, line), most - count);
      if (tile->flat) b->runs = lines;
      b->source = line_in(&tile->source, ELEMENT_BYTES, line_source(tile, line));
      b->slices = tile->axes[0].spans[line.depth].count;
      b->shared_rows = height->spans[line.row].count;
      b->to = s->lines + count * s->at.pitch;
      if (!(b->run < LANES ? overlap_one_short_line : overlap_one_line)(s->op, &s->height.state, b))
        return false;
      for (int64_t i = 0; i < lines; i++, count++) line_advance(tile, &line);
    } while (count < most && line.plane < tile->planes && (line.row > 0 || tile->target_dense));
    const element *last_row = (const element *)b->source + (b->shared_rows - 1) * b->row_pitch;
    overlap_reduce_lines(s, first, count, last_row + lines * line_pitch, line_pitch);
  }
  return true;
}

static bool overlap_block_by_block(overlap_state *s) {
  const pk_tile *tile = s->tile;
  overlap_block *b = &s->height.block;
  for (int64_t plane = 0; plane < tile->planes; plane++) {
    const element *source = pk_view_at(&tile->source, ELEMENT_BYTES, plane, 0, 0);
    b->source = source;
    if (!overlap_prime(&s->height)) return false;
    for (int64_t n = 0; n * OVERLAP_BLOCK < tile->axes[1].target; n++) {
      if (!overlap_vertical_block(&s->height, n, s->lines)) return false;
      overlap_reduce_lines(s, (line_place){plane, 0, n * OVERLAP_BLOCK},
                           pk_min(OVERLAP_BLOCK, tile->axes[1].target - n * OVERLAP_BLOCK),
                           source + b->below + OVERLAP_BLOCK * b->row_pitch, b->row_pitch);
    }
  }
  return true;
}

static bool overlap_attempt(fold_op op, const pk_tile *given) {
  pk_tile tile = *given;
  overlap_state s;
  s.at = overlap_lay_out(&tile);
  overlap_clip(&tile.axes[1]);
  overlap_clip(&tile.axes[2]);
  overlap_start(&s, op, &tile);
  if (s.at.is_direct) return overlap_planes_directly(&s);
  return !tile.axes[0].active && overlap_has_blocks(&tile.axes[1]) ? overlap_block_by_block(&s)
                                                                   : overlap_line_by_line(&s);
}

static bool overlap_run(const pk_tile *tile) { return fold_run(tile, overlap_attempt); }

static bool overlap_supports(const pk_tile *tile) {
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1], *width = &tile->axes[2];
  if (!untagged_supports(tile) || !depth->regular || !height->regular || !width->regular ||
      overlap_most_window(width) > OVERLAP_MOST_WINDOW ||
      width->stride > 2 * width->window * width->step) {
    return false;
  }
  if (!depth->active && overlap_is_dense(height))
    return overlap_most_window(height) <= OVERLAP_MOST_WINDOW;
  const int64_t horizontal_chain = width->window > OVERLAP_MOST_UNROLLED ? OVERLAP_MOST_ACROSS : 3;
  return depth->most_taps * height->most_taps + horizontal_chain <= PK_FLOAT32_CHAIN + 1;
}

static const pk_kernel LARGE_OVERLAP = {
    overlap_supports, overlap_run,           PK_ALONG_ROW,    PK_BUFFERS_ROWS,
    OVERLAP_BLOCK,    overlap_scratch_bytes, overlap_prepare, overlap_prepared_bytes};
