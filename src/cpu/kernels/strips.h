// Small square windows with vectors along the row: the kernel for channels-first planes. This part
// cuts a tile into bands. Masked lanes do read neighbouring rows, so a band that would thereby
// leave the array is copied aside first.
#pragma once

#include "cpu/kernels/strip_walk.h"

enum { STRIP_BAND_BYTES = 8192, STRIP_LEAST_ROWS = 8, STRIP_MOST_ROWS = 128 };

typedef bool (*strip_function)(fold_op op, strip_band *band);

#define STRIP_FUNCTION(name, ...)                                                             \
  static bool name(fold_op op, strip_band *band) {                                            \
    return WITH_CONSTANT_FOLD(op, strip_sweep, ((strip_form){__VA_ARGS__, false, op}), band); \
  }
STRIP_FUNCTION(strip_2_by_2, 2, 2, false)
STRIP_FUNCTION(strip_3_by_2, 3, 2, false)
STRIP_FUNCTION(strip_2_by_1, 2, 1, false)
STRIP_FUNCTION(strip_3_by_1, 3, 1, false)
STRIP_FUNCTION(strip_5_by_1, 5, 1, false)
STRIP_FUNCTION(strip_deep_2_by_2, 2, 2, true)
STRIP_FUNCTION(strip_deep_3_by_2, 3, 2, true)
STRIP_FUNCTION(strip_deep_3_by_1, 3, 1, true)

static strip_function strip_function_for(const pk_tile *tile) {
  static const strip_function FUNCTIONS[2][2][STRIP_MOST_TAPS + 1] = {
      {{[2] = strip_2_by_1, [3] = strip_3_by_1, [5] = strip_5_by_1},
       {[2] = strip_2_by_2, [3] = strip_3_by_2}},
      {{[3] = strip_deep_3_by_1}, {[2] = strip_deep_2_by_2, [3] = strip_deep_3_by_2}}};
  const pk_tile_axis *width = &tile->axes[2];
  if (width->window > STRIP_MOST_TAPS || width->stride > 2) return NULL;
  return FUNCTIONS[tile->axes[0].active][width->stride - 1][width->window];
}

static bool strips_suit(const pk_tile *tile) {
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1], *width = &tile->axes[2];
  // Bytes have so many lanes that small planes are better turned by the planes kernel.
  if (IS_BYTE && tile->channels == 1 && tile->planes >= LANES && 2 * width->target <= LANES &&
      width->source <= LANES && height->source <= 2 * LANES && !depth->active) {
    return false;
  }
  return fold_supports(tile) && tile->flat && tile->channels < LANES && depth->regular &&
         height->regular && width->regular && depth->most_taps <= 4 &&
         height->window == width->window && height->stride == width->stride && height->step == 1 &&
         width->step <= 4 &&
         (width->stride == 1 ? width->centred : tile->channels == 1 && width->step == 1) &&
         strip_function_for(tile);
}

// How far a strip can read before or after its row.
static int64_t strip_margin(const pk_tile *tile) {
  return 2 * LANES + tile->axes[2].window * tile->axes[2].step * tile->channels;
}

static size_t strips_source_bytes(const pk_tile *tile) {
  const pk_tile_axis *axes = tile->axes;
  const int64_t row = axes[0].most_taps * axes[2].source * tile->channels;
  // A band is under twice its aim, and its windows add their overlap to each of its planes.
  const int64_t band = STRIP_MOST_TAPS * STRIP_BAND_BYTES / ELEMENT_BYTES +
                       (2 * STRIP_LEAST_ROWS * axes[1].stride + axes[1].window) * row;
  const int64_t cells = pk_min(tile->planes * axes[1].source * row, band);
  return whole_vectors(cells * axes[0].step + 2 * strip_margin(tile));
}

// Rows shorter than a vector are gathered in scratch, where a store may run into the next row.
static int64_t strips_short_lanes(const pk_tile *tile) {
  const int64_t row = pk_min(tile->axes[2].target * tile->channels, LANES);
  return pk_min((tile->planes + 1) * tile->axes[1].target, 2 * STRIP_MOST_ROWS) * row + 2 * LANES;
}

static size_t strips_scratch_bytes(const pk_tile *tile) {
  return strips_source_bytes(tile) + 2 * whole_vectors(strips_short_lanes(tile)) +
         whole_vectors(tile->axes[2].target * tile->channels + LANES);
}

// Copies rows of `bytes` between views, in one go if both are dense.
static void strip_copy(const pk_view *to, const pk_view *from, int64_t element_size, int64_t planes,
                       int64_t depths, int64_t rows, int64_t row) {
  if (to->pitch[PK_HEIGHT] == row && from->pitch[PK_HEIGHT] == row) {
    row *= rows;
    rows = 1;
    if (depths == 1 && to->pitch[PK_PLANE] == row && from->pitch[PK_PLANE] == row) {
      row *= planes;
      planes = 1;
    }
  }
  for (int64_t p = 0; p < planes; p++) {
    for (int64_t d = 0; d < depths; d++) {
      for (int64_t r = 0; r < rows; r++) {
        memcpy(pk_view_at(to, element_size, p, d, r), pk_view_at(from, element_size, p, d, r),
               (size_t)(row * element_size));
      }
    }
  }
}

static pk_view strip_dense_view(char *data, int64_t depths, int64_t rows, int64_t row) {
  return (pk_view){data, {depths * rows * row, rows * row, row}};
}

// Moves the band's source into scratch if the lanes that overhang its rows may not be read.
static void strip_secure_source(strip_band *band, char *scratch) {
  const pk_tile *tile = band->tile;
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t depths = (band->depth_taps - 1) * tile->axes[0].step + 1;
  const int64_t row = width->source * tile->channels, first = width->start * tile->channels;
  const int64_t end =
      pk_max(LANES, first + (pk_max(width->target * tile->channels, LANES) - 1) * width->stride +
                        (width->window - 1) * width->step * tile->channels + 1);
  if (first >= 0 && end <= row) return;
  const char *last_row =
      pk_view_at(&band->source, ELEMENT_BYTES, band->planes - 1, depths - 1, band->source_rows - 1);
  if (tile->readable_begin && band->source.data - tile->readable_begin >= -first * ELEMENT_BYTES &&
      tile->readable_end - last_row >= end * ELEMENT_BYTES) {
    return;
  }
  const size_t margin = (size_t)strip_margin(tile) * ELEMENT_BYTES;
  const pk_view copy = strip_dense_view(scratch + margin, depths, band->source_rows, row);
  strip_copy(&copy, &band->source, ELEMENT_BYTES, band->planes, depths, band->source_rows, row);
  memset(scratch, 0, margin);
  memset(pk_view_at(&copy, ELEMENT_BYTES, band->planes, 0, 0), 0, margin);
  band->source = copy;
}

// At stride 1 the walk watches only middle taps. This looks for NaN in the ends of the rows that
// those leave out.
static bool strip_ends_are_clean(const strip_band *band) {
  const pk_tile *tile = band->tile;
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t row = width->source * tile->channels;
  const int64_t begin = (width->start + (width->window - 1) / 2 * width->step) * tile->channels;
  const int64_t end = begin + width->target * tile->channels;
  if (width->stride > 1 || (begin <= 0 && end >= row)) return true;
  ivec alarm = isplat(0);
  for (int64_t plane = 0; plane < band->planes; plane++) {
    for (int64_t d = 0; d < band->depth_taps; d++) {
      const element *first =
          pk_view_at(&band->source, ELEMENT_BYTES, plane, d * tile->axes[0].step, 0);
      const int64_t pitch = band->source.pitch[PK_HEIGHT], rows = band->source_rows;
      for (int64_t at = begin > 0 ? 0 : end; at < row;
           at = at < begin && at + LANES >= begin ? end : at + LANES) {
        const element *from = first + pk_max(0, pk_min(at, row - LANES));
        for (int64_t r = 0; r < rows; r++, from += pitch)
          alarm |= unordered(load(from), load(from));
      }
    }
  }
  return !any(alarm);
}

static bool strip_run_band(fold_op op, strip_function function, strip_band *band, char *scratch) {
  const pk_tile *tile = band->tile;
  const int64_t row = tile->axes[2].target * tile->channels;
  strip_secure_source(band, scratch + 2 * whole_vectors(strips_short_lanes(tile)));
  if (IS_FLOAT && op != FOLD_SUM && op != FOLD_CAREFUL && !strip_ends_are_clean(band)) return false;
  band->split = 0;
  if (row >= LANES) return function(op, band);
  const pk_view target = band->target, offsets = band->offsets;
  band->target = band->offsets = strip_dense_view(scratch, 1, band->target_rows, row);
  band->offsets.data += whole_vectors(strips_short_lanes(tile));
  const bool silent = function(op, band);
  pk_view second_target = target, second_half = band->target;
  second_target.data = pk_view_at(&target, ELEMENT_BYTES, band->split, 0, 0);
  second_half.data += (band->split * second_half.pitch[PK_PLANE] + strip_gap(band)) * ELEMENT_BYTES;
  strip_copy(&target, &band->target, ELEMENT_BYTES, band->split, 1, band->target_rows, row);
  strip_copy(&second_target, &second_half, ELEMENT_BYTES, band->planes - band->split, 1,
             band->target_rows, row);
  if (op == FOLD_WINNER) {
    strip_copy(&offsets, &band->offsets, 1, band->planes, 1, band->target_rows, row);
  }
  return silent;
}

// Rows that lie a large power of two apart compete for the same few lines of L1.
static int64_t strip_least_rows(const pk_tile *tile) {
  const int64_t pitch = tile->source.pitch[PK_HEIGHT] * ELEMENT_BYTES;
  return pitch % 4096 == 0 ? 2 : pitch % 2048 == 0 ? 4 : STRIP_LEAST_ROWS;
}

static bool strips_attempt(fold_op op, const pk_tile *tile) {
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1], *width = &tile->axes[2];
  const strip_function function = strip_function_for(tile);
  const int64_t row_bytes = width->source * tile->channels * ELEMENT_BYTES * depth->most_taps;
  const int64_t fitting_rows = pk_min(STRIP_BAND_BYTES / (row_bytes * height->stride), width->target * tile->channels < LANES ? STRIP_MOST_ROWS : INT64_MAX);
  const int64_t bands = pk_max(1, height->target / pk_max(fitting_rows, strip_least_rows(tile)));
  const int64_t band_rows = pk_ceil_div(height->target, bands);
  const int64_t band_planes = depth->active ? 1 : pk_max(1, fitting_rows / height->target);
  char *scratch = tile->scratch + whole_vectors(width->target * tile->channels + LANES);
  strip_band band = {.tile = tile, .target = tile->target, .offsets = tile->offsets};
  if (op == FOLD_SUM) band.column_divisors = row_divisors(tile, (lane *)tile->scratch);

  for (int64_t plane = 0; plane < tile->planes; plane += band_planes) {
    band.planes = pk_min(band_planes, tile->planes - plane);
    for (int64_t d = 0; d < depth->target; d++) {
      band.depth_taps = depth->spans[d].count;
      band.depth_divisor = divisors_of(depth)[d];
      for (int64_t row = 0; row < height->target; row += band_rows) {
        band.target_rows = pk_min(band_rows, height->target - row);
        const pk_span top = height->spans[row], bottom = height->spans[row + band.target_rows - 1];
        band.source_rows = bottom.first + bottom.count - top.first;
        band.first_row = height->start + row * height->stride - top.first;
        band.row_divisors = divisors_of(height) + row;
        band.source = tile->source;
        band.target = tile->target;
        band.offsets = tile->offsets;
        band.source.data =
            pk_view_at(&tile->source, ELEMENT_BYTES, plane, depth->spans[d].first, top.first);
        band.target.data = pk_view_at(&tile->target, ELEMENT_BYTES, plane, d, row);
        if (op == FOLD_WINNER) band.offsets.data = pk_view_at(&tile->offsets, 1, plane, d, row);
        band.source_ahead = pk_view_at(&band.source, ELEMENT_BYTES, band.planes - 1,
                                       band.depth_taps - 1, band.source_rows);
        band.target_ahead =
            pk_view_at(&band.target, ELEMENT_BYTES, band.planes - 1, 0, band.target_rows);
        if (!strip_run_band(op, function, &band, scratch)) return false;
      }
    }
  }
  return true;
}

static bool strips_run(const pk_tile *tile) { return fold_run(tile, strips_attempt); }

static const pk_kernel STRIPS = {"strips", strips_suit, strips_scratch_bytes, strips_run,
                                 PK_STREAMING};
