// The argmax of large windows, on plain floats, at constant work for each cell. It makes one pass
// for each axis over pairs of a value and its offset; argmax_loop.h has the inner loop. The width
// comes first and the depth last, so that a strict comparison keeps the first maximum.
//
// This part cuts a tile into blocks whose partial results stay in the cache. With less than a
// vector of channels, lines are transposed for the pass along the width.
#pragma once

#include "cpu/kernels/common/lines.h"
#include "cpu/kernels/common/transpose.h"
#include "cpu/kernels/large/argmax_loop.h"

enum { ARGMAX_LINES = SLIDE_VECTORS * LANES };  // that are transposed at once

// The greatest block, and places in scratch, in lanes. Each array of values has its tags
// `tag_distance` further on.
typedef struct {
  int64_t planes, columns, channels;
  int64_t source_pitch, pitch;  // of a line before and after the width's pass
  int64_t after_height, transposed_results, tag_distance;
  int64_t copied, transposed, suffixes, end;
} argmax_layout;

typedef struct {
  const pk_tile *tile;
  argmax_layout at;
  slider slider;
  int64_t first_plane, first_column, first_channel;
  int64_t planes, columns, channels;
} argmax_block;

// An odd number of cache lines, so that a column of them spreads over the cache's sets.
static int64_t argmax_pitch(int64_t lanes) {
  const int64_t line = PK_WIDEST_VECTOR / LANE_BYTES;
  return (pk_ceil_div(lanes, line) | 1) * line;
}

// Every size is bounded by one that grows with the tile's, so that the greatest tile's scratch
// serves all.
static argmax_layout argmax_lay_out(const pk_tile *tile) {
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1], *width = &tile->axes[2];
  const bool transposes = tile->channels < LANES;
  const int64_t plane_lines = depth->source * height->source;
  const int64_t least_lines = transposes ? ARGMAX_LEAST_GROUPS * ARGMAX_LINES : SLIDE_VECTORS;
  const int64_t planes = pk_max(tile->planes, transposes ? ARGMAX_LINES : 1);
  const int64_t lines = pk_min(planes * plane_lines, pk_max(least_lines, plane_lines));
  const int64_t halo = pk_ceil_div(pk_min(width->most_taps * width->step, INT32_MAX),
                                   width->regular ? width->stride : 1);
  const int64_t least_columns = transposes ? ARGMAX_LEAST_TRANSPOSED_COLUMNS : ARGMAX_LEAST_COLUMNS;
  argmax_layout at = {
      .planes = lines / plane_lines,
      .columns = pk_min(width->target, pk_max(least_columns, ARGMAX_BLOCK_HALOS * halo)),
      .channels = pk_min(tile->channels, ARGMAX_BLOCK_BYTES / LANE_BYTES)};
  at.pitch = argmax_pitch(at.columns * at.channels);
  at.after_height = pk_round_up(lines, LANES) * at.pitch;
  at.transposed_results = at.after_height;
  if (depth->active) {
    at.transposed_results += pk_min(planes * depth->source, pk_max(least_lines, depth->source)) *
                             height->target * at.pitch;
  }
  at.tag_distance =
      argmax_pitch(at.transposed_results + (transposes ? ARGMAX_LINES * at.pitch : 0));
  const int64_t reach =
      width->regular
          ? pk_min(width->source, (at.columns - 1) * width->stride + width->window * width->step)
          : width->source;
  at.source_pitch = transposes ? argmax_pitch(reach * at.channels) : 0;
  at.copied = 2 * at.tag_distance;
  at.transposed = at.copied + LANES * at.source_pitch;
  at.suffixes = at.transposed + ARGMAX_LINES * at.source_pitch;
  int64_t most_taps = 1;
  for (const pk_tile_axis *axis = depth; axis <= width; axis++)
    most_taps = pk_max(most_taps, slide_keeps_suffixes(axis) ? axis->most_taps : 1);
  at.end = at.suffixes + 2 * SLIDE_VECTORS * LANES * most_taps;
  return at;
}

static size_t argmax_scratch_bytes(const pk_tile *tile) {
  return whole_vectors(argmax_lay_out(tile).end);
}

static void argmax_next_source_line(const pk_tile *tile, line_place *line) {
  line_advance_within(tile->axes[0].source, tile->axes[1].source, line);
}

static int64_t argmax_source_lines(const argmax_block *b) {
  return b->planes * b->tile->axes[0].source * b->tile->axes[1].source;
}

static void argmax_across_channels(argmax_block *b) {
  const pk_tile *tile = b->tile;
  const pk_tile_axis *width = &tile->axes[2];
  slide_begin(&b->slider,
              (slide_pass){SLIDE_FROM_INPUT, width, b->columns,
                           .source_pitch = tile->source.pitch[PK_WIDTH], b->channels},
              b->first_column);
  lane *to = (lane *)tile->scratch;
  line_place line = {b->first_plane, 0, 0};
  for (int64_t left = argmax_source_lines(b); left > 0; left--, to += b->at.pitch) {
    const lane *from = (const lane *)line_in(&tile->source, LANE_BYTES, line) + b->first_channel;
    for (int64_t next = 0; next < b->channels; next += LANES) {
      const int64_t at = overlapped(next, b->channels);
      slide_vector(&b->slider, (slide_start){from + at, to + at, NULL});
    }
    argmax_next_source_line(tile, &line);
  }
  slide_flush(&b->slider);
}

// The cells that some spans cover. Only those of the first and last period can be the outermost.
static pk_span argmax_cover(const pk_tile_axis *axis, const pk_span *spans, int64_t count) {
  int64_t first = INT64_MAX, end = 0;
  for (int64_t i = 0; i < pk_min(axis->period, count); i++) {
    const pk_span last = spans[count - 1 - i];
    first = pk_min(first, spans[i].first);
    end = pk_max(end, last.first + (last.count - 1) * axis->step + 1);
  }
  return (pk_span){first, end - first};
}

// Transposes up to a vector of lines from `line` on. They go by way of a copy, unless they are
// evenly spaced and fill the vectors.
static void argmax_transpose_in(const argmax_block *b, line_place *line, int64_t count,
                                int64_t first, int64_t run, lane *columns) {
  const pk_view *source = &b->tile->source;
  const lane *lines[LANES];
  bool is_even = count >= LANES && run >= BLOCK_LANES;
  for (int64_t i = 0; i < LANES; i++) {
    lines[i] = i < count ? (const lane *)line_in(source, LANE_BYTES, *line) + first : lines[0];
    if (i < count) argmax_next_source_line(b->tile, line);
    is_even &= i < 2 || lines[i] - lines[i - 1] == lines[1] - lines[0];
  }
  lane *copied = (lane *)b->tile->scratch + b->at.copied;
  for (int64_t i = 0; !is_even && i < LANES; i++)
    memcpy(copied + i * b->at.source_pitch, lines[i], (size_t)run * LANE_BYTES);
  transpose(true, is_even ? (lane *)lines[0] : copied,
            is_even ? lines[1] - lines[0] : b->at.source_pitch, LANES, columns, run);
}

static void argmax_across_lines(argmax_block *b) {
  const pk_tile_axis *width = &b->tile->axes[2];
  const argmax_layout *at = &b->at;
  const int64_t channels = b->channels, lines = argmax_source_lines(b);
  const pk_span *spans = width->spans + b->first_column;
  const pk_span cover = argmax_cover(width, spans, b->columns);
  slide_begin(&b->slider,
              (slide_pass){SLIDE_FROM_INPUT, width, b->columns, cover.first,
                           .source_pitch = channels * LANES, channels * LANES},
              b->first_column);
  lane *scratch = (lane *)b->tile->scratch;
  line_place line = {b->first_plane, 0, 0};
  for (int64_t first = 0; first < lines; first += ARGMAX_LINES) {
    const int64_t count = pk_min(ARGMAX_LINES, lines - first);
    for (int64_t i = 0; i < count; i += LANES) {
      lane *columns = scratch + at->transposed + i * at->source_pitch,
           *results = scratch + at->transposed_results + i * at->pitch;
      argmax_transpose_in(b, &line, count - i, cover.first * channels, cover.count * channels,
                          columns);
      for (int64_t c = 0; c < channels; c++)
        slide_vector(&b->slider, (slide_start){columns + c * LANES, results + c * LANES, NULL});
    }
    slide_flush(&b->slider);
    for (int64_t i = 0; i < count; i += LANES) {
      for (lane *part = scratch; part <= scratch + at->tag_distance; part += at->tag_distance) {
        transpose(false, part + (first + i) * at->pitch, at->pitch, LANES,
                  part + at->transposed_results + i * at->pitch, b->columns * channels);
      }
    }
  }
}

// Slides every vector of a line of the block. If it goes to the output, that starts at `line`.
static void argmax_slide_line(argmax_block *b, const lane *from, lane *to, line_place line) {
  const pk_tile *tile = b->tile;
  const pk_view *target = &tile->target, *offsets = &tile->offsets;
  const int bytes = tile->offset_format.bytes;
  const bool by_pixel = !to && tile->channels >= LANES;
  const int64_t run = by_pixel ? b->channels : b->columns * b->channels;
  const int64_t target_pitch = by_pixel ? target->pitch[PK_WIDTH] : b->channels,
                offset_pitch = by_pixel ? offsets->pitch[PK_WIDTH] : b->channels;
  lane *first = to ? to
                   : (lane *)line_in(target, LANE_BYTES, line) + b->first_column * target_pitch +
                         b->first_channel;
  char *first_offset = (char *)line_in(offsets, bytes, line) +
                       (b->first_column * offset_pitch + b->first_channel) * bytes;
  const bool only_stores = !tile->axes[0].active && !tile->axes[1].active;
  slider *s = &b->slider;
  ivec lost = isplat(0);
  for (int64_t w = 0; w < (by_pixel ? b->columns : 1); w++) {
    for (int64_t next = 0; next < run; next += LANES) {
      const int64_t at = overlapped(next, run);
      const slide_start start = {from + w * run + at, first + w * target_pitch + at,
                                 first_offset + (w * offset_pitch + at) * bytes};
      if (!only_stores) {
        slide_vector(s, start);
        continue;
      }
      const partial total = {load_lanes(start.source),
                             (ivec)load_lanes(start.source + s->tag_distance)};
      lost |= slide_output(s, start.target, start.offsets, total);
    }
  }
  s->lost |= lost;
}

// Reduces the depth (0) or the height (1). The last of these passes writes the output.
static void argmax_down(argmax_block *b, int a) {
  const pk_tile *tile = b->tile;
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1], *axis = &tile->axes[a];
  const bool is_last = a == 0 || !depth->active;
  const int64_t pitch = b->at.pitch, slice_pitch = height->target * pitch;
  slide_begin(&b->slider,
              (slide_pass){is_last ? SLIDE_TO_OUTPUT : SLIDE_IN_SCRATCH, axis, axis->target,
                           .source_pitch = a == 0 ? slice_pitch : pitch,
                           is_last ? tile->target.pitch[PK_DEPTH + a] : pitch,
                           tile->offsets.pitch[PK_DEPTH + a]},
              0);
  lane *scratch = (lane *)tile->scratch;
  for (int64_t p = 0; p < b->planes; p++) {
    lane *slices =
        scratch + b->at.after_height + (depth->active ? p * depth->source * slice_pitch : 0);
    for (int64_t i = 0; i < (a == 0 ? height->target : depth->source); i++) {
      argmax_slide_line(
          b,
          a == 0 ? slices + i * pitch : scratch + (p * depth->source + i) * height->source * pitch,
          is_last ? NULL : slices + i * slice_pitch,
          (line_place){b->first_plane + p, a == 1 && is_last ? i : 0, a == 0 ? i : 0});
    }
  }
  slide_flush(&b->slider);
}

static bool argmax_has_empty_window(const pk_tile *tile) {
  for (const pk_tile_axis *axis = tile->axes; axis < tile->axes + PK_AXES; axis++) {
    for (int64_t t = 0; !axis->regular && t < axis->target; t++) {
      if (axis->spans[t].count == 0) return true;
    }
  }
  return false;
}

// Reduces the columns from `first` to `end` of every line. False if it raised the alarm.
static bool argmax_columns(argmax_block *b, const pk_tile *tile, int64_t first, int64_t end) {
  b->tile = tile;
  for (b->first_plane = 0; b->first_plane < tile->planes; b->first_plane += b->planes) {
    b->planes = pk_min(b->at.planes, tile->planes - b->first_plane);
    for (b->first_column = first; b->first_column < end; b->first_column += b->columns) {
      b->columns = pk_min(b->at.columns, end - b->first_column);
      for (int64_t next = 0; next < tile->channels; next += b->at.channels) {
        b->first_channel = overlapped(next, tile->channels);
        b->channels = pk_min(b->at.channels, tile->channels - b->first_channel);
        b->slider.stored_lanes = pk_min(b->columns * b->channels, LANES);
        b->slider.lost = isplat(0);
        tile->channels < LANES ? argmax_across_lines(b) : argmax_across_channels(b);
        argmax_down(b, 1);
        if (tile->axes[0].active) argmax_down(b, 0);
        const ivec stored = (ivec)(lane_numbers() < isplat(b->slider.stored_lanes));
        if (any(b->slider.state.alarm | (b->slider.lost & stored))) return false;
      }
    }
  }
  return true;
}

// A few long lines would leave lanes idle, so equal parts of each one's interior serve as planes.
static bool argmax_in_parts(argmax_block *b, const pk_tile *tile, int64_t columns) {
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t first = width->interior.first;
  if (!argmax_columns(b, tile, 0, first)) return false;
  pk_tile parts = *tile;
  parts.planes = ARGMAX_LINES;
  parts.source.pitch[PK_PLANE] = columns * width->stride * tile->channels;
  parts.target.pitch[PK_PLANE] = parts.offsets.pitch[PK_PLANE] = columns * tile->channels;
  for (int64_t plane = 0; plane < tile->planes; plane++) {
    parts.source.data = pk_view_at(&tile->source, LANE_BYTES, plane, 0, 0);
    parts.target.data = pk_view_at(&tile->target, LANE_BYTES, plane, 0, 0);
    parts.offsets.data = pk_view_at(&tile->offsets, tile->offset_format.bytes, plane, 0, 0);
    if (!argmax_columns(b, &parts, first, first + columns)) return false;
  }
  return argmax_columns(b, tile, first + ARGMAX_LINES * columns, width->target);
}

static bool argmax_run(const pk_tile *tile) {
  if (argmax_has_empty_window(tile)) return false;
  const pk_tile_axis *width = &tile->axes[2];
  argmax_block b = {.at = argmax_lay_out(tile), .slider.state = fold_start(tile)};
  b.slider.tag_distance = b.at.tag_distance;
  b.slider.offset_bytes = tile->offset_format.bytes;
  b.slider.suffixes = (partial *)((lane *)tile->scratch + b.at.suffixes);
  const int64_t part = width->interior.count / ARGMAX_LINES;
  // Each part reads a window more than its own cells.
  const bool cuts = tile->channels < LANES && tile->planes < ARGMAX_LINES && width->regular &&
                    tile->axes[0].source * tile->axes[1].source == 1 &&
                    tile->axes[0].target * tile->axes[1].target == 1 &&
                    part * width->stride >= tile->planes * width->window / LANES + 1;
  return cuts ? argmax_in_parts(&b, tile, part) : argmax_columns(&b, tile, 0, width->target);
}

static bool argmax_supports(const pk_tile *tile) {
  return tile->op == PK_ARGMAX && fold_has_op(tile) && tile->offset_format.bytes <= 4;
}

static const pk_kernel LARGE_ARGMAX = {argmax_supports, argmax_run, PK_ALONG_ANYTHING,
                                       PK_BUFFERS_ROWS, .scratch_bytes = argmax_scratch_bytes};
