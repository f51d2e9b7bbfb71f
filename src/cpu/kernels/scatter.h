// Adds each gradient to the cell that won its window: constant work, however large the window.
//
// A tile owns its part of dx. It visits every window that reaches into that part, in row-major
// order, and ignores winners outside it, so the sums depend on neither tiles nor threads.
#pragma once

#include "cpu/kernels/lines.h"

typedef struct {
  const pk_tile *tile;
  const int64_t *places;  // for one-byte offsets, where each lies from its window's first cell
  int shifts[PK_AXES];    // for wider ones, which are bit fields
  int64_t tap_pitch[PK_AXES];
} scatter_decoder;

INLINE void scatter_taps(const scatter_decoder *decoder, int64_t offset, int64_t taps[PK_AXES]) {
  UNROLLED
  for (int a = 0; a < PK_AXES; a++) {
    taps[a] = offset >> decoder->shifts[a];
    offset -= taps[a] << decoder->shifts[a];
  }
}

// Whether a source's whole window lies in the tile, along one axis.
INLINE bool scatter_inside(const pk_tile_axis *axis, int64_t source) {
  const int64_t first = axis->windows[source].first + axis->window_shift;
  return first >= 0 && first + (axis->windows[source].count - 1) * axis->dilation < axis->target;
}

// Sources [begin, end) of one line. `corner` is the first cell of its windows in depth and height.
INLINE void scatter_stretch(bool narrow, bool checked, int64_t channels,
                            const scatter_decoder *decoder, line_place line, int64_t begin,
                            int64_t end) {
  const pk_tile *tile = decoder->tile;
  const pk_tile_axis *axes = tile->axes;
  const int bytes = narrow ? 1 : tile->offset_format.bytes;
  const int64_t pixel_pitch = tile->target.pitch[PK_WIDTH];
  const int64_t source_pitch = tile->source.pitch[PK_WIDTH],
                offset_pitch = tile->offsets.pitch[PK_WIDTH];
  const int64_t depth = axes[0].windows[line.depth].first + axes[0].window_shift;
  const int64_t row = axes[1].windows[line.row].first + axes[1].window_shift;
  const int64_t *places = decoder->places;
  const pk_span *windows = axes[2].windows;
  const lane *from = line_in(&tile->source, LANE_BYTES, line);
  const void *offsets = line_in(&tile->offsets, bytes, line);
  lane *corner = (lane *)pk_view_at(&tile->target, LANE_BYTES, line.plane, depth, row) +
                 axes[2].window_shift * pixel_pitch;
  for (int64_t w = begin; w < end; w++) {
    lane *window = corner + windows[w].first * pixel_pitch;
    for (int64_t c = 0; c < channels; c++) {
      const int64_t offset = pk_load_offset(offsets, bytes, w * offset_pitch + c);
      if (offset < 0) continue;
      if (narrow && !checked) {
        window[places[offset] + c] += from[w * source_pitch + c];
        continue;
      }
      int64_t taps[PK_AXES];
      scatter_taps(decoder, narrow ? places[0x100 + offset] : offset, taps);
      const int64_t column = windows[w].first + axes[2].window_shift;
      if (checked &&
          ((uint64_t)(depth + taps[0] * axes[0].dilation) >= (uint64_t)axes[0].target ||
           (uint64_t)(row + taps[1] * axes[1].dilation) >= (uint64_t)axes[1].target ||
           (uint64_t)(column + taps[2] * axes[2].dilation) >= (uint64_t)axes[2].target)) {
        continue;
      }
      window[taps[0] * decoder->tap_pitch[0] + taps[1] * decoder->tap_pitch[1] +
             taps[2] * decoder->tap_pitch[2] + c] += from[w * source_pitch + c];
    }
  }
}

static __attribute__((noinline)) void scatter_checked(const scatter_decoder *decoder,
                                                      line_place line, int64_t begin, int64_t end) {
  if (decoder->places) {
    scatter_stretch(true, true, decoder->tile->channels, decoder, line, begin, end);
  } else {
    scatter_stretch(false, true, decoder->tile->channels, decoder, line, begin, end);
  }
}

// `table` gets each one-byte offset's place, and after those its taps as bit fields.
static scatter_decoder scatter_decoder_for(const pk_tile *tile, int64_t *table) {
  const pk_offset_format *format = &tile->offset_format;
  scatter_decoder decoder = {.tile = tile, .places = format->bytes == 1 ? table : NULL};
  for (int a = 0; a < PK_AXES; a++) {
    decoder.shifts[a] =
        decoder.places ? 8 * (PK_AXES - 1 - a) : __builtin_ctzll((uint64_t)format->weight[a]);
    decoder.tap_pitch[a] = tile->axes[a].dilation * tile->target.pitch[PK_DEPTH + a];
  }
  int64_t offset = 0;
  for (int64_t d = 0; decoder.places && offset < format->count; d++) {
    for (int64_t h = 0; h * format->weight[1] < format->weight[0]; h++) {
      for (int64_t w = 0; w < format->weight[1]; w++, offset++) {
        table[offset] =
            d * decoder.tap_pitch[0] + h * decoder.tap_pitch[1] + w * decoder.tap_pitch[2];
        table[0x100 + offset] = d << 16 | h << 8 | w;
      }
    }
  }
  return decoder;
}

static void scatter_clear_plane(const pk_tile *tile, int64_t plane) {
  const pk_tile_axis *axes = tile->axes;
  if (tile->target_dense) {
    const int64_t count = axes[0].target * axes[1].target * axes[2].target * tile->channels;
    memset(pk_view_at(&tile->target, LANE_BYTES, plane, 0, 0), 0, (size_t)count * LANE_BYTES);
    return;
  }
  const int64_t run = tile->flat ? axes[2].target * tile->channels : tile->channels;
  for (line_place line = {plane, 0, 0}; line.plane == plane; line_advance(tile, &line)) {
    lane *to = line_in(&tile->target, LANE_BYTES, line);
    for (int64_t w = 0; w < (tile->flat ? 1 : axes[2].target); w++) {
      memset(to + w * tile->target.pitch[PK_WIDTH], 0, (size_t)run * LANE_BYTES);
    }
  }
}

static bool scatter_run(const pk_tile *tile) {
  const pk_tile_axis *axes = tile->axes;
  const scatter_decoder decoder = scatter_decoder_for(tile, (int64_t *)tile->scratch);
  // The longest stretch from the first window that needs no checks.
  int64_t begin = 0;
  while (begin < axes[2].source && !scatter_inside(&axes[2], begin)) begin++;
  int64_t end = begin;
  while (end < axes[2].source && scatter_inside(&axes[2], end)) end++;

  for (line_place line = {0}; line.plane < tile->planes; line.plane++) {
    scatter_clear_plane(tile, line.plane);
    for (line.depth = 0; line.depth < axes[0].source; line.depth++) {
      const bool depth_inside = scatter_inside(&axes[0], line.depth);
      for (line.row = 0; line.row < axes[1].source; line.row++) {
        if (!depth_inside || !scatter_inside(&axes[1], line.row)) {
          scatter_checked(&decoder, line, 0, axes[2].source);
          continue;
        }
        if (begin > 0) scatter_checked(&decoder, line, 0, begin);
        if (!decoder.places) {
          scatter_stretch(false, false, tile->channels, &decoder, line, begin, end);
        } else if (tile->channels == 1) {
          scatter_stretch(true, false, 1, &decoder, line, begin, end);
        } else {
          scatter_stretch(true, false, tile->channels, &decoder, line, begin, end);
        }
        if (end < axes[2].source) scatter_checked(&decoder, line, end, axes[2].source);
      }
    }
  }
  return true;
}

static bool scatter_suits(const pk_tile *tile) { return tile->op == PK_ROUTE; }

static size_t scatter_scratch_bytes(const pk_tile *tile) {
  (void)tile;
  return 2 * 0x100 * sizeof(int64_t);
}

static const pk_kernel SCATTER = {"scatter", scatter_suits, scatter_scratch_bytes, scatter_run,
                                  PK_SPANLESS};
