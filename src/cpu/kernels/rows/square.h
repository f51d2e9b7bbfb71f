// Max, min, argmax and sums of square windows of 2 or 3 at stride 1 or 2, and of 5 at stride 1,
// with less than a vector of channels. Vectors run along the row; square_loop.h has the inner loop.
//
// This part cuts a tile into bands that stay in L1. Masked lanes do read neighbouring rows, so a
// band without room for that is copied to scratch first.
#pragma once

#include "cpu/kernels/rows/square_loop.h"

enum { STRIP_MOST_ROWS = 256 };

typedef bool (*strip_function)(fold_op op, strip_band *band, const strip_pair *pair);

#define STRIP_FUNCTION(name, ...)                                                                \
  static bool name(fold_op op, strip_band *band, const strip_pair *pair) {                       \
    return WITH_CONSTANT_FOLD(op, strip_loop_with, ((strip_form){__VA_ARGS__, false, op}), band, \
                              pair);                                                             \
  }
STRIP_FUNCTION(strip_2_by_2, 2, 2, false, false)
STRIP_FUNCTION(strip_3_by_2, 3, 2, false, false)
STRIP_FUNCTION(strip_2_by_1, 2, 1, false, false)
STRIP_FUNCTION(strip_3_by_1, 3, 1, false, false)
STRIP_FUNCTION(strip_3_adjacent, 3, 1, false, true)
STRIP_FUNCTION(strip_5_by_1, 5, 1, false, false)
STRIP_FUNCTION(strip_deep_2_by_2, 2, 2, true, false)
STRIP_FUNCTION(strip_deep_3_by_2, 3, 2, true, false)
STRIP_FUNCTION(strip_deep_3_adjacent, 3, 1, true, true)

static bool strip_has_adjacent_form(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  return width->window == 3 && width->stride == 1 && width->step == 1 && tile->channels == 1;
}

static strip_function strip_function_for(const pk_tile *tile) {
  static const strip_function FUNCTIONS[2][2][STRIP_MOST_TAPS + 1] = {
      {{[2] = strip_2_by_1, [3] = IS_COMMON_TYPE ? strip_3_by_1 : NULL, [5] = strip_5_by_1},
       {[2] = strip_2_by_2, [3] = strip_3_by_2}},
      {{NULL}, {[2] = strip_deep_2_by_2, [3] = IS_COMMON_TYPE ? strip_deep_3_by_2 : NULL}}};
  const pk_tile_axis *width = &tile->axes[2];
  if (width->window > STRIP_MOST_TAPS || width->stride > 2) return NULL;
  if (strip_has_adjacent_form(tile))
    return tile->axes[0].active ? strip_deep_3_adjacent : strip_3_adjacent;
  return FUNCTIONS[tile->axes[0].active][width->stride - 1][width->window];
}

static bool strip_supports(const pk_tile *tile) {
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1], *width = &tile->axes[2];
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

static size_t strip_source_bytes(const pk_tile *tile) {
  const pk_tile_axis *axes = tile->axes;
  const int64_t row = axes[0].most_taps * axes[2].source * tile->channels;
  // A band is under twice its aim, and its windows add their overlap to each of its planes.
  const int64_t band = STRIP_MOST_TAPS * STRIP_BAND_BYTES / ELEMENT_BYTES +
                       (2 * STRIP_LEAST_ROWS * axes[1].stride + axes[1].window) * row;
  const int64_t cells = pk_min(tile->planes * axes[1].source * row, band);
  return whole_vectors(cells * axes[0].step + 2 * strip_margin(tile));
}

// Rows shorter than a vector are gathered in scratch, where a store may run into the next row,
// unless part of a vector is cheap to store.
static int64_t strip_short_lanes(const pk_tile *tile) {
  const int64_t row = IS_RICH ? 0 : pk_min(tile->axes[2].target * tile->channels, LANES);
  return pk_min((tile->planes + 1) * tile->axes[1].target, 3 * STRIP_MOST_ROWS) * row + 2 * LANES;
}

static size_t strip_scratch_bytes(const pk_tile *tile) {
  return strip_source_bytes(tile) + 2 * whole_vectors(strip_short_lanes(tile));
}

// `count` pairs of strips, one after another along the row.
typedef struct {
  int64_t columns[STRIP_MOST_UNROLL], count;
  bool is_inside;
  ivec real_lanes[STRIP_MOST_UNROLL][STRIP_MOST_TAPS];
} strip_columns;

// Either end of a row has strips that overhang it.
static size_t strip_list_bytes(const pk_tile *tile) {
  return (size_t)pk_round_up(2 * (strip_margin(tile) / LANES + 2) * (int64_t)sizeof(strip_columns),
                             PK_WIDEST_VECTOR);
}

// The divisors, a list of strips, and another for FOLD_MAX_NAN.
static size_t strip_prepared_bytes(const pk_tile *tile) {
  return row_divisors_bytes(tile) + 2 * strip_list_bytes(tile);
}

static size_t strip_list_place(fold_op op, const pk_tile *tile) {
  return row_divisors_bytes(tile) + (op == FOLD_MAX_NAN ? strip_list_bytes(tile) : 0);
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
  return (pk_view){.data = data, .pitch = {depths * rows * row, rows * row, row}};
}

// What stays the same for all the bands of a tile.
typedef struct {
  fold_op op;
  strip_function function;
  const strip_columns *columns;
  int64_t row, step;  // of the target, and from one pair of strips to the next
  // The first cell of a source row that the strips read, and the end; both may lie outside it.
  int64_t first_read, end_read;
  bool hides_ends;  // some cells of a row are no strip's middle tap
  char *short_rows, *copy;
} strip_tile;

static int64_t strip_step(fold_op op, const pk_tile *tile) {
  const strip_form form = {
      .taps = (int)tile->axes[2].window, .stride = (int)tile->axes[2].stride, .op = op};
  return strip_unroll(form) * LANES;
}

// Moves the band's source into scratch if the lanes that overhang its rows may not be read.
static void strip_pad_source(const strip_tile *c, strip_band *band) {
  const pk_tile *tile = band->tile;
  const int64_t depths = (band->depth_taps - 1) * tile->axes[0].step + 1;
  const int64_t row = tile->axes[2].source * tile->channels, first = c->first_read,
                end = c->end_read;
  char *scratch = c->copy;
  if (first >= 0 && end <= row) return;
  const char *last_row =
      pk_view_at(&band->source, ELEMENT_BYTES, band->planes - 1, depths - 1, band->source_rows - 1);
  if (has_room(&tile->source, band->source.data, first * ELEMENT_BYTES) &&
      has_room(&tile->source, last_row, end * ELEMENT_BYTES))
    return;
  const size_t margin = (size_t)strip_margin(tile) * ELEMENT_BYTES;
  const pk_view copy = strip_dense_view(scratch + margin, depths, band->source_rows, row);
  strip_copy(&copy, &band->source, ELEMENT_BYTES, band->planes, depths, band->source_rows, row);
  memset(scratch, 0, margin);
  memset(pk_view_at(&copy, ELEMENT_BYTES, band->planes, 0, 0), 0, margin);
  band->source = copy;
}

// At stride 1 the loop watches only middle taps. This looks for NaN in the ends of the rows that
// those leave out.
static bool strip_ends_are_clean(const strip_band *band) {
  const pk_tile *tile = band->tile;
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t row = width->source * tile->channels;
  const int64_t begin = (width->start + (width->window - 1) / 2 * width->step) * tile->channels;
  const int64_t end = begin + width->target * tile->channels;

  ivec alarm = isplat(0);
  for (int64_t plane = 0; plane < band->planes; plane++) {
    for (int64_t d = 0; d < band->depth_taps; d++) {
      const element *first =
          pk_view_at(&band->source, ELEMENT_BYTES, plane, d * tile->axes[0].step, 0);
      const int64_t pitch = band->source.pitch[PK_HEIGHT], rows = band->source_rows;
      for (int64_t at = begin > 0 ? 0 : end; at < row;
           at = at < begin && at + LANES >= begin ? end : at + LANES) {
        const element *from = first + overlapped(at, row);
        for (int64_t r = 0; r < rows; r++, from += pitch)
          alarm |= unordered(load(from), load(from));
      }
    }
  }
  return !any(alarm);
}

// For each tap of the strip at `column`, the lanes in which it lies inside the row.
static void strip_find_real_lanes(const pk_tile *tile, int64_t column, ivec *real) {
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t cells = width->source * tile->channels, tap_pitch = width->step * tile->channels;
  const ivec places =
      width->stride == 1 ? lane_numbers() : strip_lane_order((strip_form){.stride = 2}) * 2;
  int64_t tap = width->start * tile->channels + column * width->stride;
  for (int64_t t = 0; t < width->window; t++, tap += tap_pitch) {
    real[t] = (ivec)(places >= isplat(pk_max(0, pk_min(-tap, 2 * LANES - 1)))) &
              (ivec)(places < isplat(pk_max(0, pk_min(cells - tap, 2 * LANES - 1))));
  }
}

// Lists the strips of a row, ending with a count of 0. Those that lie wholly inside are one entry.
static void strip_list_columns(fold_op op, const pk_tile *tile, char *prepared) {
  strip_columns *pair = (strip_columns *)(prepared + strip_list_place(op, tile));
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t row = width->target * tile->channels, last = pk_max(0, row - LANES);
  const int64_t reach =
      (LANES - 1) * width->stride + (width->window - 1) * width->step * tile->channels;
  const int64_t start = width->start * tile->channels, step = strip_step(op, tile);
  const int64_t last_inside = pk_min(
      row - LANES, pk_floor_div(width->source * tile->channels - 1 - reach - start, width->stride));
  for (int64_t next = 0; next < row; next += step * pair++->count) {
    pair->columns[0] = pk_min(next, last);
    pair->columns[1] = pk_min(next + step - LANES, last);
    const bool inside =
        start + pair->columns[0] * width->stride >= 0 && pair->columns[1] <= last_inside;
    pair->count = inside ? (last_inside - pair->columns[1]) / step + 1 : 1;
    pair->is_inside = inside;
    for (int64_t i = 0; i < step / LANES; i++)
      strip_find_real_lanes(tile, pair->columns[i], pair->real_lanes[i]);
  }
  pair->count = 0;
}

static void strip_prepare_tile(const pk_tile *tile, char *prepared) {
  prepare_row_divisors(tile, prepared);
  strip_list_columns(tile->op == PK_ARGMAX ? FOLD_ARGMAX : FOLD_MAX, tile, prepared);
  if (IS_FLOAT && tile->op == PK_EXTREME) strip_list_columns(FOLD_MAX_NAN, tile, prepared);
}

// False if it raised the alarm.
static bool strip_reduce_band(const strip_tile *c, strip_band *band) {
  bool clean = true;
  for (const strip_columns *next = c->columns; next->count > 0; next++) {
    // A last odd strip pairs with itself in other planes.
    const bool is_odd = c->step > LANES && next->columns[0] == next->columns[1];
    strip_pair pair = {.columns = {next->columns[0], next->columns[1]},
                       .plane_step = is_odd ? band->planes / 2 : 0,
                       .along_row = band->planes == 1,
                       .is_inside = next->is_inside,
                       .real_lanes = next->real_lanes};
    pair.repeats = pair.along_row ? next->count : band->planes - pair.plane_step;
    band->split = c->row < LANES && !IS_RICH ? pair.plane_step : 0;
    for (int64_t left = pair.along_row ? 1 : next->count; left > 0; left--) {
      clean &= c->function(c->op, band, &pair);
      pair.columns[0] += c->step, pair.columns[1] += c->step;
    }
  }
  return clean;
}

static bool strip_run_band(const strip_tile *c, strip_band *band) {
  const pk_tile *tile = band->tile;
  const int64_t row = c->row;
  const fold_op op = c->op;
  char *scratch = c->short_rows;
  strip_pad_source(c, band);
  if (c->hides_ends && !strip_ends_are_clean(band)) return false;
  if (row >= LANES || IS_RICH) return strip_reduce_band(c, band);
  const pk_view target = band->target, offsets = band->offsets;
  band->target = band->offsets = strip_dense_view(scratch, 1, band->target_rows, row);
  band->offsets.data += whole_vectors(strip_short_lanes(tile));
  const bool clean = strip_reduce_band(c, band);
  pk_view second_target = target, second_half = band->target;
  second_target.data = pk_view_at(&target, ELEMENT_BYTES, band->split, 0, 0);
  second_half.data += (band->split * second_half.pitch[PK_PLANE] + strip_gap(band)) * ELEMENT_BYTES;
  strip_copy(&target, &band->target, ELEMENT_BYTES, band->split, 1, band->target_rows, row);
  strip_copy(&second_target, &second_half, ELEMENT_BYTES, band->planes - band->split, 1,
             band->target_rows, row);
  if (op == FOLD_ARGMAX) {
    strip_copy(&offsets, &band->offsets, 1, band->planes, 1, band->target_rows, row);
  }
  return clean;
}

// Rows that lie a large power of two apart compete for the same few lines of L1. Windows that share
// no rows gain nothing from tall bands, which are many streams to memory.
static int64_t strip_least_rows(const pk_tile *tile) {
  if (tile->axes[1].window == tile->axes[1].stride) return STRIP_LEAST_DISJOINT_ROWS;
  const int64_t pitch = tile->source.pitch[PK_HEIGHT] * ELEMENT_BYTES;
  return pitch % L1_SET_BYTES == 0 ? 2 : pitch % (L1_SET_BYTES / 2) == 0 ? 4 : STRIP_LEAST_ROWS;
}

static strip_tile strip_describe(fold_op op, const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t channels = tile->channels, tap_pitch = width->step * channels;
  strip_tile c = {.op = op,
                  .function = strip_function_for(tile),
                  .row = width->target * channels,
                  .step = strip_step(op, tile),
                  .first_read = width->start * channels};
  const int64_t last_load =
      IS_SINGLE && strip_has_adjacent_form(tile) ? BLOCK_LANES : (width->window - 1) * tap_pitch;
  c.end_read =
      pk_max(LANES, c.first_read + (pk_max(c.row, LANES) - 1) * width->stride + last_load + 1);
  const int64_t first_middle = c.first_read + (width->window - 1) / 2 * tap_pitch;
  const bool has_ends = first_middle > 0 || first_middle + c.row < width->source * channels;
  c.hides_ends = has_ends && IS_FLOAT && op != FOLD_SUM && op != FOLD_MAX_NAN && width->stride == 1;
  c.columns = (const strip_columns *)(tile->prepared + strip_list_place(op, tile));
  c.short_rows = tile->scratch;
  c.copy = c.short_rows + 2 * whole_vectors(strip_short_lanes(tile));
  return c;
}

static bool strip_attempt(fold_op op, const pk_tile *tile) {
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1], *width = &tile->axes[2];
  const strip_tile strips = strip_describe(op, tile);
  const int64_t row_bytes = width->source * tile->channels * ELEMENT_BYTES * depth->most_taps;
  const int64_t fitting_rows =
      pk_min(STRIP_BAND_BYTES / (row_bytes * height->stride),
             width->target * tile->channels < LANES ? STRIP_MOST_ROWS : INT64_MAX);
  const int64_t bands = pk_max(1, height->target / pk_max(fitting_rows, strip_least_rows(tile)));
  const int64_t band_rows = pk_ceil_div(height->target, bands);
  // A last odd strip needs a second plane to pair with.
  const bool has_odd_strip = strips.step > LANES && pk_ceil_div(strips.row, LANES) % 2 == 1;
  const int64_t fitting_planes = fitting_rows / height->target;
  const int64_t band_planes =
      depth->active ? 1 : pk_max(1, pk_round_up(fitting_planes, has_odd_strip ? 2 : 1));

  strip_band band = {.tile = tile};
  if (op == FOLD_SUM) band.column_divisors = row_divisors(tile, tile->prepared);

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
        if (op == FOLD_ARGMAX) band.offsets.data = pk_view_at(&tile->offsets, 1, plane, d, row);
        band.source_ahead = pk_view_at(&band.source, ELEMENT_BYTES, band.planes - 1,
                                       band.depth_taps - 1, band.source_rows);
        band.target_ahead =
            pk_view_at(&band.target, ELEMENT_BYTES, band.planes - 1, 0, band.target_rows);
        if (!strip_run_band(&strips, &band)) return false;
      }
    }
  }
  return true;
}

static bool strip_run(const pk_tile *tile) { return fold_run(tile, strip_attempt); }

static const pk_kernel ROWS_SQUARE = {strip_supports,     strip_run,
                                      PK_ALONG_ROW,       .scratch_bytes = strip_scratch_bytes,
                                      strip_prepare_tile, strip_prepared_bytes};
