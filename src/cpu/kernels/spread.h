// The gradient of small windows with vectors along the row: the backward twin of strips.
//
// The cells of a row that are `stride` apart draw on adjacent windows with the same taps, so each
// such phase is a few whole vectors of dy added up, and the phases are then interleaved. A plane of
// dy is first copied between margins of zeros, so that the borders need no masks.
#pragma once

#include "cpu/array.h"
#include "cpu/kernels/gather.h"

enum {
  SPREAD_MOST_STRIDE = 4,
  SPREAD_MOST_ROWS = 9,
  SPREAD_FEW_ROWS = 3,
  SPREAD_PREFETCH_BYTES = 4096,
  SPREAD_MOST_ROUTED = 18  // windows to a cell; with more, scatter is faster
};

typedef struct {
  int taps, stride, phase;
  bool routes;
} spread_form;

typedef struct {
  int64_t count;
  int64_t rows[SPREAD_MOST_ROWS];  // in the copy
  ilane offsets[SPREAD_MOST_ROWS];
} spread_readers;

typedef struct {
  const pk_tile *tile;
  int64_t lead, pitch;  // of the copy's rows
  lane *copy;
  int64_t twin;  // lanes from a gradient to its winner's offset
  lane *skipped_taps;
  bool dense;               // whether the source and its offsets are
  spread_readers *readers;  // for each line of a plane
} spread;

static int64_t spread_pitch(const pk_tile *tile) {
  return pk_round_up(tile->axes[2].target / tile->axes[2].stride + tile->axes[2].window, LANES) +
         3 * LANES;
}

static size_t spread_scratch_bytes(const pk_tile *tile) {
  const pk_tile_axis *axes = tile->axes;
  const int64_t rows = axes[0].source * axes[1].source * (tile->op == PK_ROUTE ? 2 : 1) + 1;
  return whole_vectors(rows * spread_pitch(tile)) +
         (size_t)(axes[0].target * axes[1].target) * sizeof(spread_readers);
}

static spread spread_prepare(const pk_tile *tile) {
  const pk_tile_axis *axes = tile->axes, *width = &axes[2];
  const bool routes = tile->op == PK_ROUTE;
  spread s = {.tile = tile, .pitch = spread_pitch(tile), .copy = (lane *)tile->scratch};
  // In whole vectors, so that most loads from the copy stay within a cache line.
  s.lead = pk_round_up(
      pk_max(0, pk_ceil_div(width->first_window + width->window - 1, width->stride)), LANES);
  s.twin = axes[0].source * axes[1].source * s.pitch;
  s.skipped_taps = s.copy + (routes ? 2 : 1) * s.twin;
  s.readers = (spread_readers *)(tile->scratch + whole_vectors(s.skipped_taps + s.pitch - s.copy));
  const int64_t size[PK_DIMS] = {tile->planes, axes[0].source, axes[1].source, width->source, 1};
  s.dense =
      pk_view_is_dense(&tile->source, size) && (!routes || pk_view_is_dense(&tile->offsets, size));
  if (tile->repeats) return s;
  for (int64_t row = 0; row < s.twin; row += s.pitch) {
    const int64_t end = (s.lead + width->source) / LANES * LANES;
    for (int64_t at = 0; at < s.pitch; at = at + LANES < s.lead || at >= end ? at + LANES : end) {
      store_lanes(s.copy + row + at, splat(0));
      if (routes) store_lanes(s.copy + s.twin + row + at, splat(0));
    }
  }
  // Offsets count from a window's first real cell; here they must count from its first tap.
  memset(s.skipped_taps, 0, routes ? (size_t)s.pitch * LANE_BYTES : 0);
  for (int64_t w = 0; routes && w < pk_min(width->source, width->window); w++) {
    const ilane skipped = (ilane)(width->windows[w].first + width->window_shift -
                                  width->first_window - w * width->stride);
    memcpy(s.skipped_taps + w, &skipped, sizeof skipped);
  }
  spread_readers *readers = s.readers;
  for (line_place line = {0}; line.plane == 0; line_advance(tile, &line), readers++) {
    gather_row rows[SPREAD_MOST_ROWS];
    readers->count = gather_list_rows(tile, line, rows);
    for (int64_t r = 0; r < readers->count; r++) {
      readers->rows[r] =
          (rows[r].place.depth * axes[1].source + rows[r].place.row) * s.pitch + s.lead;
      readers->offsets[r] = rows[r].offset;
    }
  }
  return s;
}

INLINE void spread_copy_plane(bool routes, const spread *s, int64_t plane) {
  const pk_tile *tile = s->tile;
  const int64_t count = tile->axes[2].source, rows = tile->axes[1].source, twin = s->twin,
                pitch = s->pitch;
  const int64_t last = pk_max(0, count - LANES), source_pitch = tile->source.pitch[PK_HEIGHT];
  const int64_t offset_pitch = tile->offsets.pitch[PK_HEIGHT];
  const vec divisor = splat(line_divisor(tile, (line_place){0}) * divisors_of(&tile->axes[2])[0]);
  const ivec real = (ivec)(lane_numbers() < isplat(pk_min(count, LANES)));
  const lane *skipped_taps = s->skipped_taps;
  lane *to = s->copy + s->lead;
  for (int64_t d = 0; d < tile->axes[0].source; d++) {
    const element *from = pk_view_at(&tile->source, ELEMENT_BYTES, plane, d, 0);
    const uint8_t *offsets = routes ? pk_view_at(&tile->offsets, 1, plane, d, 0) : NULL;
    // A short row may be read past its end only into later rows of the tile.
    const int64_t later_rows =
        s->dense ? ((tile->planes - plane) * tile->axes[0].source - d - 1) * rows : -rows;
    for (int64_t left = rows; left > 0; left--, from += source_pitch, to += pitch) {
      if (__builtin_expect(count < LANES && (left + later_rows) * count < LANES, 0)) {
        uint8_t part[LANES] = {0};
        for (int64_t i = 0; routes && i < count; i++) part[i] = offsets[i];
        store_lanes(to,
                    keep(real, routes ? load_part(from, count) : load_part(from, count) / divisor));
        if (routes)
          store_lanes(to + twin, (vec)(load_byte_offsets(part) + (ivec)load_lanes(skipped_taps)));
      } else {
        for (int64_t at = 0;; at = pk_min(at + LANES, last)) {
          store_lanes(to + at, keep(real, routes ? load(from + at) : load(from + at) / divisor));
          if (routes)
            store_lanes(to + twin + at, (vec)(load_byte_offsets(offsets + at) +
                                              (ivec)load_lanes(skipped_taps + at)));
          if (at == last) break;
        }
      }
      if (routes) offsets += offset_pitch;
    }
  }
}

// From one vector for each phase to the same cells in the row's order.
INLINE void spread_interleave(int stride, vec *phases) {
  const ivec zip = lane_numbers() / 2 + lane_numbers() % 2 * (ilane)LANES;
  UNROLLED
  for (int round = 1; round < stride; round *= 2) {
    vec zipped[SPREAD_MOST_STRIDE];
    UNROLLED
    for (int i = 0; i < stride; i++) {
      zipped[i] =
          shuffle(phases[i / 2], phases[i / 2 + stride / 2], zip + (ilane)(i % 2 * LANES / 2));
    }
    UNROLLED
    for (int i = 0; i < stride; i++) phases[i] = zipped[i];
  }
}

static __attribute__((noinline)) void spread_store_end(element *to, const vec *cells,
                                                       int64_t count) {
  for (; count >= LANES; count -= LANES, to += LANES) store(to, *cells++);
  if (count > 0) store_part(to, *cells, count);
}

// Adds one row of windows to the phases, or starts them with it. The first window has tap
// `form.phase` in the first cell. A row is summed apart, as one long chain would be slow.
INLINE void spread_row(spread_form form, bool starts, const lane *windows, int64_t twin,
                       ivec row_offset, vec *phases) {
  vec sums[SPREAD_MOST_STRIDE];
  UNROLLED
  for (int tap = 0; tap < form.taps; tap++) {
    const int phase = (tap - form.phase + form.stride) % form.stride;
    const lane *from = windows + (phase + form.phase - tap) / form.stride;
    const vec gradients = load_lanes(from);
    if (!form.routes) {
      sums[phase] = tap < form.stride ? gradients : sums[phase] + gradients;
      continue;
    }
    const ivec winners = (ivec)load_lanes(from + twin), wanted = row_offset + (ilane)tap;
    sums[phase] = tap < form.stride ? keep((ivec)(winners == wanted), gradients)
                                    : add_where_equal(sums[phase], gradients, winners, wanted);
  }
  UNROLLED
  for (int f = 0; f < form.stride; f++) phases[f] = starts ? sums[f] : phases[f] + sums[f];
}

// One line, from `rows` rows of windows. `room` cells may be written.
INLINE void spread_line(spread_form form, bool few, int64_t rows, const spread_readers *given,
                        const lane *windows, int64_t twin, element *to, int64_t width, int64_t room,
                        bool streams) {
  // If the rows are few, their count is constant and these stay in registers.

  const lane *starts[SPREAD_FEW_ROWS];
  ivec offsets[SPREAD_FEW_ROWS];
  UNROLLED
  for (int r = 0; r < SPREAD_FEW_ROWS; r++) {
    if (!few || r >= rows) break;
    starts[r] = windows + given->rows[r];
    offsets[r] = isplat(given->offsets[r]);
  }
  for (int64_t at = 0, window = 0; at < width; at += form.stride * LANES, window += LANES) {
    vec phases[SPREAD_MOST_STRIDE] = {{0}};
    UNROLLED
    for (int r = 0; r < SPREAD_FEW_ROWS; r++) {
      if (!few || r >= rows) break;
      spread_row(form, r == 0, starts[r] + window, twin, offsets[r], phases);
    }
    for (int64_t r = 0; !few && r < rows; r++) {
      spread_row(form, false, windows + given->rows[r] + window, twin, isplat(given->offsets[r]),
                 phases);
    }
    spread_interleave(form.stride, phases);
    if (__builtin_expect(at + form.stride * LANES > room, 0)) {
      const vec cells[SPREAD_MOST_STRIDE] = {phases[0], phases[1], phases[2], phases[3]};
      spread_store_end(to + at, cells, width - at);
      return;
    }
    const char *ahead = (const char *)(to + at) + SPREAD_PREFETCH_BYTES;
    if (!streams) prefetch_far(&ahead, form.stride * LANES);
    UNROLLED
    for (int f = 0; f < form.stride; f++) {
      if (!streams || f == 0 || at + f * LANES < width)
        store_or_stream(streams, to + at + f * LANES, phases[f]);
    }
  }
}

INLINE void spread_planes(spread_form form, const spread *s) {
  const pk_tile *tile = s->tile;
  const int64_t width = tile->axes[2].target, twin = s->twin, rows = tile->axes[1].target;
  const int64_t line_pitch = tile->target.pitch[PK_HEIGHT];
  const int usual_rows = (form.taps + form.stride - 1) / form.stride;
  const lane *windows = s->copy + (-tile->axes[2].first_window - form.phase) / form.stride;
  // A store may spill into later lines, which are yet to be written.
  int64_t room = tile->target_dense ? line_count(tile) * width : width;
  const bool streams = vectors_stream(tile);
  const int64_t used = tile->target_dense ? width : 0;
  for (int64_t plane = 0; plane < tile->planes; plane++) {
    spread_copy_plane(form.routes, s, plane);
    const spread_readers *readers = s->readers;
    for (int64_t d = 0; d < tile->axes[0].target; d++) {
      element *to = pk_view_at(&tile->target, ELEMENT_BYTES, plane, d, 0);
      for (int64_t h = 0; h < rows; h++, readers++, to += line_pitch, room -= used) {
        if (readers->count == usual_rows) {
          spread_line(form, true, usual_rows, readers, windows, twin, to, width, room, streams);
        } else if (readers->count == 1) {
          spread_line(form, true, 1, readers, windows, twin, to, width, room, streams);
        } else {
          spread_line(form, false, readers->count, readers, windows, twin, to, width, room,
                      streams);
        }
      }
    }
  }
}

typedef void (*spread_function)(const spread *s);

#define SPREAD_FUNCTION(name, ...)                                                 \
  static void name(const spread *s) {                                              \
    s->tile->op == PK_ROUTE ? spread_planes((spread_form){__VA_ARGS__, true}, s)   \
                            : spread_planes((spread_form){__VA_ARGS__, false}, s); \
  }
SPREAD_FUNCTION(spread_3_by_1, 3, 1, 0)
SPREAD_FUNCTION(spread_2_by_2, 2, 2, 0)
SPREAD_FUNCTION(spread_3_by_2, 3, 2, 0)
SPREAD_FUNCTION(spread_3_by_2_padded, 3, 2, 1)
SPREAD_FUNCTION(spread_4_by_2, 4, 2, 0)

// Tiles start at multiples of the stride, so all have the same phase.
static spread_function spread_function_for(const pk_tile_axis *width) {
  static const spread_function FUNCTIONS[5][SPREAD_MOST_STRIDE + 1][SPREAD_MOST_STRIDE] = {
      [2] = {[2] = {spread_2_by_2}},
      [3] = {[1] = {spread_3_by_1}, [2] = {spread_3_by_2, spread_3_by_2_padded}},
      [4] = {[2] = {IS_HOT ? spread_4_by_2 : NULL}}};
  if (width->window > 4 || width->stride > SPREAD_MOST_STRIDE) return NULL;
  return FUNCTIONS[width->window][width->stride]
                  [pk_round_up(width->first_window, width->stride) - width->first_window];
}

static bool spread_run(const pk_tile *tile) {
  const spread s = spread_prepare(tile);
  spread_function_for (&tile->axes[2])(&s);
  if (vectors_stream(tile)) finish_streaming();
  return true;
}

static bool spread_suits(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const bool routes = tile->op == PK_ROUTE && tile->offset_format.bytes == 1 &&
                      tile->axes[1].weight >= width->window &&
                      pk_tile_taps(tile) <= SPREAD_MOST_ROUTED;
  return (tile->op == PK_SUM || routes) && width->spreads && tile->channels == 1 &&
         width->target >= LANES / 2 &&
         tile->axes[0].most_taps * tile->axes[1].most_taps <= SPREAD_MOST_ROWS &&
         spread_function_for(width);
}

static const pk_kernel SPREAD = {"spread",   spread_suits, spread_scratch_bytes,
                                 spread_run, PK_STREAMING, PK_ALONG_ROW};
