// The gradient of windows that do not overlap, with vectors along the row. Each cell has at most
// one window, so a vector of dy goes straight to `stride` vectors of each of the lines that it
// covers.
#pragma once

#include "cpu/kernels/spread.h"

enum { STAMP_MOST_LINES = 2, STAMP_PREFETCH_BYTES = 4096 };

typedef struct {
  int stride, lines;
  bool routes;
} stamp_form;

typedef struct {
  ivec wanted[STAMP_MOST_LINES];  // the offset of each line's first tap
  vec divisor;
  int64_t pitch;
  bool streams;
} stamper;

INLINE void stamp_vector(stamp_form form, const stamper *s, const element *from,
                         const uint8_t *offsets, element *to) {
  const vec gradients = form.routes ? load(from) : load(from) / s->divisor;
  const ivec winners = form.routes ? load_byte_offsets(offsets) : isplat(0);
  UNROLLED
  for (int line = 0; line < form.lines; line++, to += s->pitch) {
    vec phases[SPREAD_MOST_STRIDE];
    UNROLLED
    for (int t = 0; t < form.stride; t++)
      phases[t] =
          form.routes ? keep((ivec)(winners == s->wanted[line] + (ilane)t), gradients) : gradients;
    spread_interleave(form.stride, phases);
    const char *ahead = (const char *)to + STAMP_PREFETCH_BYTES;
    if (!s->streams) prefetch_far(&ahead, form.stride * LANES);
    UNROLLED
    for (int t = 0; t < form.stride; t++) store_or_stream(s->streams, to + t * LANES, phases[t]);
  }
}

// For a line shorter than a vector of windows, where nothing beyond it may be touched.
static __attribute__((noinline)) void stamp_slowly(const pk_tile *tile, line_place source,
                                                   int64_t first_offset, lane divisor,
                                                   element *to) {
  const int64_t stride = tile->axes[2].stride;
  const element *from = line_in(&tile->source, ELEMENT_BYTES, source);
  const uint8_t *offsets = tile->op == PK_ROUTE ? line_in(&tile->offsets, 1, source) : NULL;
  const vec gradients = load_part(from, tile->axes[2].source) / divisor;
  for (int64_t w = 0; w < tile->axes[2].source * stride; w++) {
    const bool gets = !offsets || offsets[w / stride] == first_offset + w % stride;
    store_part(to + w, splat(gets ? gradients[w / stride] : 0), 1);
  }
}

INLINE void stamp_lines(stamp_form form, const stamper *s, const element *from,
                        const uint8_t *offsets, element *to, int64_t count) {
  const int64_t last = pk_max(0, count - LANES);
  for (int64_t at = 0;; at = pk_min(at + LANES, last)) {
    stamp_vector(form, s, from + at, form.routes ? offsets + at : NULL, to + at * form.stride);
    if (at == last) break;
  }
}

INLINE void stamp_planes(int stride, bool routes, const pk_tile *given) {
  const pk_tile local = *given, *tile = &local;
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1], *width = &tile->axes[2];
  const int64_t count = width->source, cells = width->target, rows = height->target;
  const int64_t size[PK_DIMS] = {tile->planes, depth->source, height->source, count, 1};
  const lane divisor = routes ? 1 : line_divisor(tile, (line_place){0}) * divisors_of(width)[0];
  stamper s = {.divisor = splat(divisor),
               .pitch = tile->target.pitch[PK_HEIGHT],
               .streams = vectors_stream(given) && count * stride % LANES == 0};
  // Short lines run on into later ones, which are yet to be written.
  const bool dense = tile->target_dense && pk_view_is_dense(&given->source, size) &&
                     (!routes || pk_view_is_dense(&given->offsets, size));
  const element *source_end = (const element *)tile->source.data + pk_cell_count(size);
  const element *target_end = (const element *)tile->target.data + line_count(tile) * cells;
  for (line_place line = {0}; line.plane < tile->planes; line.plane++) {
    for (line.depth = 0; line.depth < depth->target; line.depth++) {
      const pk_span slice = depth->spans[line.depth];
      const int64_t slice_offset =
          routes && slice.count ? gather_tap(depth, slice.first, line.depth) * depth->weight : 0;
      const element *sources = pk_view_at(&tile->source, ELEMENT_BYTES, line.plane, slice.first, 0);
      const uint8_t *slice_offsets =
          routes ? pk_view_at(&tile->offsets, 1, line.plane, slice.first, 0) : NULL;
      element *to = pk_view_at(&tile->target, ELEMENT_BYTES, line.plane, line.depth, 0);
      for (int64_t row = 0, lines; row < rows; row += lines, to += lines * s.pitch) {
        const pk_span span = height->spans[row];
        lines = 1;
        if (slice.count == 0 || span.count == 0) {
          memset(to, 0, (size_t)cells * ELEMENT_BYTES);
          continue;
        }
        const element *from = sources + span.first * tile->source.pitch[PK_HEIGHT];
        const uint8_t *offsets =
            routes ? slice_offsets + span.first * tile->offsets.pitch[PK_HEIGHT] : NULL;
        const int64_t offset =
            routes
                ? slice_offset + (row - height->window_shift - height->windows[span.first].first) *
                                     height->weight
                : 0;
        s.wanted[0] = isplat(offset);
        s.wanted[1] = isplat(offset + height->weight);
        if (__builtin_expect(count < LANES && !(dense && source_end - from >= LANES &&
                                                target_end - to >= cells + stride * LANES),
                             0)) {
          stamp_slowly(given, (line_place){line.plane, slice.first, span.first}, offset, divisor,
                       to);
        } else if (stride == 2 && row + 1 < rows && height->spans[row + 1].first == span.first &&
                   height->spans[row + 1].count) {
          lines = 2;
          stamp_lines((stamp_form){stride, 2, routes}, &s, from, offsets, to, count);
        } else {
          stamp_lines((stamp_form){stride, 1, routes}, &s, from, offsets, to, count);
        }
        for (int64_t i = 0; cells > count * stride && i < lines; i++) {
          for (int64_t w = count * stride; w < cells; w++) to[i * s.pitch + w] = 0;
        }
      }
    }
  }
}

static bool stamps_run(const pk_tile *tile) {
  const bool routes = tile->op == PK_ROUTE;
  if (tile->axes[2].stride == 2) {
    routes ? stamp_planes(2, true, tile) : stamp_planes(2, false, tile);
  } else {
    routes ? stamp_planes(4, true, tile) : stamp_planes(4, false, tile);
  }
  if (vectors_stream(tile)) finish_streaming();
  return true;
}

static bool stamps_suit(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const bool routes =
      tile->op == PK_ROUTE && tile->offset_format.bytes == 1 && tile->axes[1].dilation == 1;
  return (tile->op == PK_SUM || routes) && width->spreads && tile->channels == 1 &&
         pk_tile_taps(tile) == 1 && (width->stride == 2 || width->stride == 4) &&
         width->window == width->stride && width->first_window == 0 && width->windows_fit;
}

static const pk_kernel STAMPS = {"stamps",   stamps_suit,      NULL,
                                 stamps_run, PK_SPANLESS_ROWS, PK_ALONG_ROW};
