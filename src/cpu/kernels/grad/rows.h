// The gradient of a max or a sum over windows of 2 to 4 at stride 1 or 2, without channels. Vectors
// run along the row.
//
// The cells of a row that are `stride` apart draw on adjacent windows with the same taps, so each
// such phase is a few whole vectors of dy added up, and the phases are then interleaved. A plane of
// dy is first copied between margins of zeros, so that the borders need no masks.
#pragma once

#include "cpu/kernels/common/non_temporal.h"
#include "cpu/kernels/grad/readers.h"

enum { PHASE_MOST_ROWS = 9, PHASE_FEW_ROWS = 3 };

typedef struct {
  int taps, stride, phase;
  bool by_argmax;
} phase_form;

typedef struct {
  int64_t count;
  int64_t rows[PHASE_MOST_ROWS];  // in the copy
  ilane offsets[PHASE_MOST_ROWS];
} phase_readers;

typedef struct {
  const pk_tile *tile;
  int64_t lead, pitch;   // of the copy's rows
  int64_t tag_distance;  // lanes from a gradient to its offset
  lane *copy;
  const lane *skipped_taps;
  const phase_readers *readers;  // for each line of a plane
} phase_state;

static int64_t phase_pitch(const pk_tile *tile) {
  return pk_round_up(tile->axes[2].target / tile->axes[2].stride + tile->axes[2].window, LANES) +
         3 * LANES;
}

// In whole vectors, so that most loads from the copy stay within a cache line.
static int64_t phase_lead(const pk_tile_axis *width) {
  return pk_round_up(pk_max(0, pk_ceil_div(width->first_window + width->window - 1, width->stride)),
                     LANES);
}

static size_t phase_scratch_bytes(const pk_tile *tile) {
  return whole_vectors(tile->axes[0].source * tile->axes[1].source *
                       (tile->op == PK_ARGMAX_GRAD ? 2 : 1) * phase_pitch(tile));
}

static size_t phase_prepared_bytes(const pk_tile *tile) {
  return whole_vectors(phase_pitch(tile)) +
         (size_t)(tile->axes[0].target * tile->axes[1].target) * sizeof(phase_readers);
}

static void phase_prepare(const pk_tile *tile, char *prepared) {
  const pk_tile_axis *width = &tile->axes[2];
  // Offsets count from a window's first real cell; here they must count from its first tap.
  ilane *skipped_taps = memset(prepared, 0, whole_vectors(phase_pitch(tile)));
  for (int64_t w = 0; tile->op == PK_ARGMAX_GRAD && w < pk_min(width->source, width->window); w++)
    skipped_taps[w] = (ilane)(width->first_cells[w] - width->first_window - w * width->stride);
  phase_readers *readers = (phase_readers *)(prepared + whole_vectors(phase_pitch(tile)));
  const int64_t pitch = phase_pitch(tile), lead = phase_lead(width);
  for (line_place line = {0}; line.plane == 0; line_advance(tile, &line), readers++) {
    reader_row rows[PHASE_MOST_ROWS];
    readers->count = list_reader_rows(tile, line, rows);
    for (int64_t r = 0; r < readers->count; r++) {
      readers->rows[r] =
          (rows[r].place.depth * tile->axes[1].source + rows[r].place.row) * pitch + lead;
      readers->offsets[r] = rows[r].offset;
    }
  }
}

// Also zeroes the margins of the copy, unless the last tile left them so.
static phase_state phase_start(const pk_tile *tile) {
  const pk_tile_axis *axes = tile->axes;
  const int64_t pitch = phase_pitch(tile);
  const phase_state s = {tile,
                         phase_lead(&axes[2]),
                         pitch,
                         axes[0].source * axes[1].source * pitch,
                         (lane *)tile->scratch,
                         (const lane *)tile->prepared,
                         (const phase_readers *)(tile->prepared + whole_vectors(pitch))};
  const int64_t end = (s.lead + axes[2].source) / LANES * LANES;
  for (int64_t row = 0; !tile->repeats && row < (tile->op == PK_SUM ? 1 : 2) * s.tag_distance;
       row += pitch) {
    for (int64_t at = 0; at < pitch; at = at + LANES < s.lead || at >= end ? at + LANES : end)
      store_lanes(s.copy + row + at, splat(0));
  }
  return s;
}

INLINE void phase_copy_plane(bool by_argmax, const phase_state *s, int64_t plane) {
  const pk_tile *tile = s->tile;
  const int64_t count = tile->axes[2].source, rows = tile->axes[1].source,
                tag_distance = s->tag_distance, pitch = s->pitch;
  const int64_t last = pk_max(0, count - LANES), source_pitch = tile->source.pitch[PK_HEIGHT];
  const int64_t offset_pitch = tile->offsets.pitch[PK_HEIGHT];
  const vec divisor = splat(line_divisor(tile, (line_place){0}) * divisors_of(&tile->axes[2])[0]);
  const ivec real = (ivec)(lane_numbers() < isplat(pk_min(count, LANES)));
  const lane *skipped_taps = s->skipped_taps;
  const char *source_end = tile->source.end;
  lane *to = s->copy + s->lead;
  for (int64_t d = 0; d < tile->axes[0].source; d++) {
    const element *from = pk_view_at(&tile->source, ELEMENT_BYTES, plane, d, 0);
    const uint8_t *offsets = by_argmax ? pk_view_at(&tile->offsets, 1, plane, d, 0) : NULL;
    for (int64_t left = rows; left > 0; left--, from += source_pitch, to += pitch) {
      for (int64_t at = 0;; at = pk_min(at + LANES, last)) {
        const vec gradients = load_tail(source_end, from + at, count);
        store_lanes(to + at, keep(real, by_argmax ? gradients : gradients / divisor));
        if (by_argmax) {
          const bool is_whole = count >= LANES || has_room(&tile->offsets, offsets, LANES);
          const ivec taps =
              is_whole ? load_byte_offsets(offsets + at) : load_few_offsets(offsets, 1, count);
          store_lanes(to + tag_distance + at, (vec)(taps + (ivec)load_lanes(skipped_taps + at)));
        }
        if (at == last) break;
      }
      if (by_argmax) offsets += offset_pitch;
    }
  }
}

static __attribute__((noinline)) void phase_store_end(element *to, const vec *cells,
                                                      int64_t count) {
  for (; count >= LANES; count -= LANES, to += LANES) store(to, *cells++);
  if (count > 0) store_part(to, *cells, count);
}

// Adds one row of windows to the phases, or starts them with it. The first window has tap
// `form.phase` in the first cell. A row is summed apart, as one long chain would be slow.
INLINE void phase_row(phase_form form, bool starts, const lane *windows, int64_t tag_distance,
                      ivec row_offset, vec *phases) {
  vec sums[PHASE_MOST_STRIDE];
  UNROLLED
  for (int tap = 0; tap < form.taps; tap++) {
    const int phase = (tap - form.phase + form.stride) % form.stride;
    const lane *from = windows + (phase + form.phase - tap) / form.stride;
    const vec gradients = load_lanes(from);
    if (!form.by_argmax) {
      sums[phase] = tap < form.stride ? gradients : sums[phase] + gradients;
      continue;
    }
    const ivec offsets = (ivec)load_lanes(from + tag_distance), wanted = row_offset + (ilane)tap;
    sums[phase] = tap < form.stride ? keep((ivec)(offsets == wanted), gradients)
                                    : add_where_equal(sums[phase], gradients, offsets, wanted);
  }
  UNROLLED
  for (int f = 0; f < form.stride; f++) phases[f] = starts ? sums[f] : phases[f] + sums[f];
}

// One line, from `rows` rows of windows. The target ends at `end`.
INLINE void phase_line(phase_form form, bool few, int64_t rows, const phase_readers *given,
                       const lane *windows, int64_t tag_distance, element *to, int64_t width,
                       const char *end, bool non_temporal) {
  // If the rows are few, their count is constant and these stay in registers.

  const lane *starts[PHASE_FEW_ROWS];
  ivec offsets[PHASE_FEW_ROWS];
  UNROLLED
  for (int r = 0; r < PHASE_FEW_ROWS; r++) {
    if (!few || r >= rows) break;
    starts[r] = windows + given->rows[r];
    offsets[r] = isplat(given->offsets[r]);
  }
  for (int64_t at = 0, window = 0; at < width; at += form.stride * LANES, window += LANES) {
    vec phases[PHASE_MOST_STRIDE] = {{0}};
    UNROLLED
    for (int r = 0; r < PHASE_FEW_ROWS; r++) {
      if (!few || r >= rows) break;
      phase_row(form, r == 0, starts[r] + window, tag_distance, offsets[r], phases);
    }
    for (int64_t r = 0; !few && r < rows; r++) {
      phase_row(form, false, windows + given->rows[r] + window, tag_distance,
                isplat(given->offsets[r]), phases);
    }
    phase_interleave(form.stride, phases);
    if (__builtin_expect(at + form.stride * LANES > width &&
                             !has_room_before(end, to + at, form.stride * LANES * ELEMENT_BYTES),
                         0)) {
      const vec cells[PHASE_MOST_STRIDE] = {phases[0], phases[1], phases[2], phases[3]};
      phase_store_end(to + at, cells, width - at);
      return;
    }
    const char *ahead = (const char *)(to + at) + FAR_PREFETCH_BYTES;
    if (!non_temporal) prefetch_far(&ahead, form.stride * LANES);
    UNROLLED
    for (int f = 0; f < form.stride; f++) {
      if (!non_temporal || f == 0 || at + f * LANES < width)
        store_maybe_non_temporal(non_temporal, to + at + f * LANES, phases[f]);
    }
  }
}

INLINE void phase_planes(phase_form form, const phase_state *s) {
  const pk_tile *tile = s->tile;
  const int64_t width = tile->axes[2].target, tag_distance = s->tag_distance,
                rows = tile->axes[1].target;
  const int64_t line_pitch = tile->target.pitch[PK_HEIGHT];
  const int usual_rows = (form.taps + form.stride - 1) / form.stride;
  const lane *windows = s->copy + (-tile->axes[2].first_window - form.phase) / form.stride;
  const char *end = tile->target.end;
  const bool non_temporal = vectors_non_temporal(tile);
  for (int64_t plane = 0; plane < tile->planes; plane++) {
    phase_copy_plane(form.by_argmax, s, plane);
    const phase_readers *readers = s->readers;
    for (int64_t d = 0; d < tile->axes[0].target; d++) {
      element *to = pk_view_at(&tile->target, ELEMENT_BYTES, plane, d, 0);
      for (int64_t h = 0; h < rows; h++, readers++, to += line_pitch) {
        if (readers->count == usual_rows) {
          phase_line(form, true, usual_rows, readers, windows, tag_distance, to, width, end,
                     non_temporal);
        } else if (readers->count == 1) {
          phase_line(form, true, 1, readers, windows, tag_distance, to, width, end, non_temporal);
        } else {
          phase_line(form, false, readers->count, readers, windows, tag_distance, to, width, end,
                     non_temporal);
        }
      }
    }
  }
}

typedef void (*phase_function)(const phase_state *s);

#define PHASE_FUNCTION(name, ...)                                                      \
  static void name(const phase_state *s) {                                             \
    s->tile->op == PK_ARGMAX_GRAD ? phase_planes((phase_form){__VA_ARGS__, true}, s)   \
                                  : phase_planes((phase_form){__VA_ARGS__, false}, s); \
  }
PHASE_FUNCTION(phase_3_by_1, 3, 1, 0)
PHASE_FUNCTION(phase_2_by_2, 2, 2, 0)
PHASE_FUNCTION(phase_3_by_2, 3, 2, 0)
PHASE_FUNCTION(phase_3_by_2_padded, 3, 2, 1)
PHASE_FUNCTION(phase_4_by_2, 4, 2, 0)

// Tiles start at multiples of the stride, so all have the same phase.
static phase_function phase_function_for(const pk_tile_axis *width) {
  static const phase_function FUNCTIONS[5][PHASE_MOST_STRIDE + 1][PHASE_MOST_STRIDE] = {
      [2] = {[2] = {phase_2_by_2}},
      [3] = {[1] = {phase_3_by_1}, [2] = {phase_3_by_2, phase_3_by_2_padded}},
      [4] = {[2] = {IS_COMMON_TYPE ? phase_4_by_2 : NULL}}};
  if (width->window > 4 || width->stride > PHASE_MOST_STRIDE) return NULL;
  return FUNCTIONS[width->window][width->stride]
                  [pk_round_up(width->first_window, width->stride) - width->first_window];
}

static bool phase_run(const pk_tile *tile) {
  const phase_state s = phase_start(tile);
  phase_function_for (&tile->axes[2])(&s);
  if (vectors_non_temporal(tile)) finish_non_temporal();
  return true;
}

static bool phase_supports(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const bool by_argmax = tile->op == PK_ARGMAX_GRAD && tile->offset_format.bytes == 1 &&
                         tile->axes[1].weight >= width->window;
  return (tile->op == PK_SUM || by_argmax) && width->is_contiguous && tile->channels == 1 &&
         tile->axes[0].most_taps * tile->axes[1].most_taps <= PHASE_MOST_ROWS &&
         phase_function_for(width);
}

static const pk_kernel GRAD_ROWS = {phase_supports, phase_run,
                                    PK_ALONG_ROW,   .scratch_bytes = phase_scratch_bytes,
                                    phase_prepare,  phase_prepared_bytes};
