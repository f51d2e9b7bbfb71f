// The gradient of a max or a sum over windows of 2 or 4 that do not overlap, without channels.
// Vectors run along the row. Each cell has at most one window, so a vector of dy goes straight to
// `stride` vectors of each of the lines that it covers.
#pragma once

#include "cpu/kernels/common/non_temporal.h"
#include "cpu/kernels/grad/readers.h"

enum { DISJOINT_MOST_LINES = 2 };

typedef struct {
  int stride, lines;
  bool by_argmax;
} disjoint_form;

typedef struct {
  ivec wanted[DISJOINT_MOST_LINES];  // the offset of each line's first tap
  vec divisor;
  int64_t pitch;
  bool non_temporal;
} disjoint_state;

INLINE void disjoint_vector(disjoint_form form, const disjoint_state *s, const element *from,
                            const uint8_t *offsets, element *to) {
  const vec gradients = form.by_argmax ? load(from) : load(from) / s->divisor;
  const ivec argmaxes = form.by_argmax ? load_byte_offsets(offsets) : isplat(0);
  UNROLLED
  for (int line = 0; line < form.lines; line++, to += s->pitch) {
    vec phases[PHASE_MOST_STRIDE];
    UNROLLED
    for (int t = 0; t < form.stride; t++)
      phases[t] = form.by_argmax ? keep((ivec)(argmaxes == s->wanted[line] + (ilane)t), gradients)
                                 : gradients;
    phase_interleave(form.stride, phases);
    const char *ahead = (const char *)to + FAR_PREFETCH_BYTES;
    if (!s->non_temporal) prefetch_far(&ahead, form.stride * LANES);
    UNROLLED
    for (int t = 0; t < form.stride; t++)
      store_maybe_non_temporal(s->non_temporal, to + t * LANES, phases[t]);
  }
}

// For a line shorter than a vector of windows, that has no room.
static __attribute__((noinline)) void disjoint_slowly(const pk_tile *tile, line_place source,
                                                      int64_t first_offset, lane divisor,
                                                      element *to) {
  const int64_t stride = tile->axes[2].stride;
  const element *from = line_in(&tile->source, ELEMENT_BYTES, source);
  const uint8_t *offsets = tile->op == PK_ARGMAX_GRAD ? line_in(&tile->offsets, 1, source) : NULL;
  const vec gradients = load_part(from, tile->axes[2].source) / divisor;
  for (int64_t w = 0; w < tile->axes[2].source * stride; w++) {
    const bool gets = !offsets || offsets[w / stride] == first_offset + w % stride;
    store_part(to + w, splat(gets ? gradients[w / stride] : 0), 1);
  }
}

INLINE void disjoint_lines(disjoint_form form, const disjoint_state *s, const element *from,
                           const uint8_t *offsets, element *to, int64_t count) {
  for (int64_t next = 0; next < count; next += LANES) {
    const int64_t at = overlapped(next, count);
    disjoint_vector(form, s, from + at, form.by_argmax ? offsets + at : NULL,
                    to + at * form.stride);
  }
}

INLINE void disjoint_planes(int stride, bool by_argmax, const pk_tile *given) {
  const pk_tile local = *given, *tile = &local;
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1], *width = &tile->axes[2];
  const int64_t count = width->source, cells = width->target, rows = height->target;
  const lane divisor = by_argmax ? 1 : line_divisor(tile, (line_place){0}) * divisors_of(width)[0];
  disjoint_state s = {.divisor = splat(divisor),
                      .pitch = tile->target.pitch[PK_HEIGHT],
                      .non_temporal = vectors_non_temporal(given) && count * stride % LANES == 0};
  for (line_place line = {0}; line.plane < tile->planes; line.plane++) {
    for (line.depth = 0; line.depth < depth->target; line.depth++) {
      const pk_span slice = depth->spans[line.depth];
      const int64_t slice_offset =
          by_argmax && slice.count ? tap_number(depth, slice.first, line.depth) * depth->weight : 0;
      const element *sources = pk_view_at(&tile->source, ELEMENT_BYTES, line.plane, slice.first, 0);
      const uint8_t *slice_offsets =
          by_argmax ? pk_view_at(&tile->offsets, 1, line.plane, slice.first, 0) : NULL;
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
            by_argmax ? slice_offsets + span.first * tile->offsets.pitch[PK_HEIGHT] : NULL;
        const int64_t offset =
            by_argmax ? slice_offset + (row - height->first_cells[span.first]) * height->weight : 0;
        s.wanted[0] = isplat(offset);
        s.wanted[1] = isplat(offset + height->weight);
        if (__builtin_expect(
                count < LANES &&
                    !(has_vector_room(&tile->source, from, 1) &&
                      (!by_argmax || has_room(&tile->offsets, offsets, LANES)) &&
                      has_room(&tile->target, to, (cells + stride * LANES) * ELEMENT_BYTES)),
                0)) {
          disjoint_slowly(given, (line_place){line.plane, slice.first, span.first}, offset, divisor,
                          to);
        } else if (stride == 2 && row + 1 < rows && height->spans[row + 1].first == span.first &&
                   height->spans[row + 1].count) {
          lines = 2;
          disjoint_lines((disjoint_form){stride, 2, by_argmax}, &s, from, offsets, to, count);
        } else {
          disjoint_lines((disjoint_form){stride, 1, by_argmax}, &s, from, offsets, to, count);
        }
        for (int64_t i = 0; cells > count * stride && i < lines; i++) {
          for (int64_t w = count * stride; w < cells; w++) to[i * s.pitch + w] = 0;
        }
      }
    }
  }
}

static bool disjoint_run(const pk_tile *tile) {
  const bool by_argmax = tile->op == PK_ARGMAX_GRAD;
  if (tile->axes[2].stride == 2) {
    by_argmax ? disjoint_planes(2, true, tile) : disjoint_planes(2, false, tile);
  } else {
    by_argmax ? disjoint_planes(4, true, tile) : disjoint_planes(4, false, tile);
  }
  if (vectors_non_temporal(tile)) finish_non_temporal();
  return true;
}

static bool disjoint_supports(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const bool by_argmax =
      tile->op == PK_ARGMAX_GRAD && tile->offset_format.bytes == 1 && tile->axes[1].dilation == 1;
  return (tile->op == PK_SUM || by_argmax) && width->is_contiguous && tile->channels == 1 &&
         pk_tile_taps(tile) == 1 && (width->stride == 2 || width->stride == 4) &&
         width->window == width->stride && width->first_window == 0 && width->windows_fit;
}

static const pk_kernel GRAD_DISJOINT = {disjoint_supports, disjoint_run, PK_ALONG_ROW,
                                        .traits = PK_IGNORES_WIDTH_SPANS};
