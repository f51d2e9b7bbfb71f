// Windows that overlap much, whatever the channels. A few lines at a time are reduced down into
// scratch and then across into the target, so the source and the target are each walked once.
#pragma once

#include "cpu/kernels/slide_width.h"

// Drops the taps that lie in the padding for every target.
static void slide_clip(pk_tile_axis *axis) {
  if (!slide_is_dense(axis)) return;
  // A window that has blocks keeps them.
  const int64_t least = pk_min(axis->window, SLIDE_BLOCK), whole_end = axis->start + axis->window;
  const int64_t start = pk_min(pk_max(axis->start, 1 - axis->target), whole_end - least);
  axis->window = pk_max(pk_min(whole_end, axis->source) - start, least);
  axis->start = start;
}

static void slide_prepare(slider *s, fold_op op, const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t channels = tile->channels, *pitch = tile->source.pitch;
  const fold_state state = fold_start(tile);
  s->tile = tile;
  s->op = op;
  s->lines = s->scratch = (lane *)tile->scratch;
  s->height = (slide_descent){.op = op,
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
  if (!s->at.width_descends) {
    slide_prepare_across(s);
    return;
  }
  const bool from_lanes = !s->at.is_direct;
  s->width = (slide_descent){.op = op,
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
static bool slide_planes_directly(slider *s) {
  const pk_tile *tile = s->tile;
  const lane divisor = line_divisor(tile, (line_place){0});
  for (line_place line = {0}; line.plane < tile->planes; line.plane++) {
    s->width.block.source = line_in(&tile->source, ELEMENT_BYTES, line);
    const slide_targets target = {line_in(&tile->target, ELEMENT_BYTES, line), 1, 0, &divisor};
    if (!slide_down_width(s, target)) return false;
  }
  return true;
}

// How many lines from `line` on have their rows alike, and evenly apart.
static int64_t slide_alike_lines(const pk_tile *tile, line_place line) {
  const pk_span interior = tile->axes[1].interior;
  if (!tile->flat) return 1;
  if (slide_has_one_axis(tile)) return tile->planes - line.plane;
  return line.row < interior.first ? 1 : pk_max(1, interior.first + interior.count - line.row);
}

// Each line reduces all its rows itself.
static bool slide_line_by_line(slider *s) {
  const pk_tile *tile = s->tile;
  const pk_tile_axis *height = &tile->axes[1];
  const int64_t *pitch = tile->source.pitch;
  const int64_t line_pitch =
      slide_has_one_axis(tile) ? pitch[PK_PLANE] : pitch[PK_HEIGHT] * height->stride;
  const int64_t most = tile->target_dense || height->active ? s->at.group_lines : 1;
  slide_block *b = &s->height.block;
  if (tile->flat) b->source_run_pitch = line_pitch, b->target_run_pitch = s->at.pitch;
  for (line_place line = {0}; line.plane < tile->planes;) {
    const line_place first = line;
    int64_t count = 0, lines;
    do {
      lines = pk_min(slide_alike_lines(tile, line), most - count);
      if (tile->flat) b->runs = lines;
      b->source = line_in(&tile->source, ELEMENT_BYTES, line_source(tile, line));
      b->slices = tile->axes[0].spans[line.depth].count;
      b->shared_rows = height->spans[line.row].count;
      b->to = s->lines + count * s->at.pitch;
      if (!(b->run < LANES ? slide_one_short_line : slide_one_line)(s->op, &s->height.state, b))
        return false;
      for (int64_t i = 0; i < lines; i++, count++) line_advance(tile, &line);
    } while (count < most && line.plane < tile->planes && (line.row > 0 || tile->target_dense));
    const element *last_row = (const element *)b->source + (b->shared_rows - 1) * b->row_pitch;
    slide_reduce_lines(s, first, count, last_row + lines * line_pitch, line_pitch);
  }
  return true;
}

static bool slide_block_by_block(slider *s) {
  const pk_tile *tile = s->tile;
  slide_block *b = &s->height.block;
  for (int64_t plane = 0; plane < tile->planes; plane++) {
    const element *source = pk_view_at(&tile->source, ELEMENT_BYTES, plane, 0, 0);
    b->source = source;
    if (!slide_prime(&s->height)) return false;
    for (int64_t n = 0; n * SLIDE_BLOCK < tile->axes[1].target; n++) {
      if (!slide_descend(&s->height, n, s->lines)) return false;
      slide_reduce_lines(s, (line_place){plane, 0, n * SLIDE_BLOCK},
                         pk_min(SLIDE_BLOCK, tile->axes[1].target - n * SLIDE_BLOCK),
                         source + b->below + SLIDE_BLOCK * b->row_pitch, b->row_pitch);
    }
  }
  return true;
}

static bool slides_attempt(fold_op op, const pk_tile *given) {
  pk_tile tile = *given;
  slider s;
  s.at = slide_lay_out(&tile);
  slide_clip(&tile.axes[1]);
  slide_clip(&tile.axes[2]);
  slide_prepare(&s, op, &tile);
  if (s.at.is_direct) return slide_planes_directly(&s);
  return !tile.axes[0].active && slide_has_blocks(&tile.axes[1]) ? slide_block_by_block(&s)
                                                                 : slide_line_by_line(&s);
}

static bool slides_run(const pk_tile *tile) { return fold_run(tile, slides_attempt); }

// At a stride, all but the last stage do work that is thrown away, and with few channels so does
// the last.
static bool slide_stride_is_bearable(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t rows = tile->axes[0].most_taps * tile->axes[1].most_taps;
  if (width->stride == 1) return true;
  if (width->stride > (tile->channels > 1 ? 2 : 1) * width->window * width->step) return false;
  if (2 * tile->channels >= LANES && slide_is_one_stage(width->window, 0, width->stride))
    return true;
  return width->stride <= (tile->channels == 1 && width->stride == 4 ? 4 : 2) * rows &&
         (rows > 1 || tile->channels < GROUP * LANES);
}

static bool slides_suit(const pk_tile *tile) {
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1], *width = &tile->axes[2];
  if (!untagged_supports(tile) || width->source * tile->channels < LANES || !depth->regular ||
      !height->regular || !width->regular || slide_most_window(width) > SLIDE_MOST_WINDOW ||
      !slide_stride_is_bearable(tile) ||
      (slide_most_window(width) - 1) * width->step > 2 * width->source) {
    return false;
  }
  if (!depth->active && slide_is_dense(height))
    return slide_most_window(height) <= SLIDE_MOST_WINDOW;
  const int64_t across_chain = width->window > SLIDE_MOST_UNROLLED ? 10 : 3;
  return height->most_taps <= 5 * height->stride &&
         depth->most_taps * height->most_taps + across_chain <= SLIDE_MOST_CHAIN + 1;
}

// Roughly, the loads and stores for each pixel of the target.
static double slides_cost(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const double vectors = (double)tile->channels / LANES, stride = (double)width->stride;
  const double rows = (double)(tile->axes[0].most_taps * tile->axes[1].most_taps);
  if (slide_has_blocks(width) && tile->channels >= GROUP * LANES) return vectors * (rows + 5);
  return vectors * stride * (rows + 2) +
         (stride > 1 ? ceil(vectors) : vectors) * ((double)width->most_taps + 3);
}

static const pk_kernel SLIDES = {"slides",   slides_suit, slides_scratch_bytes,
                                 slides_run, PK_SLIDING,  PK_ALONG_ROW};
