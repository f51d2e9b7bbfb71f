// Small square windows with vectors along the row: the kernel for channels-first planes.
//
// A strip is one vector of adjacent outputs, followed down the plane. Each input row is reduced
// across once, and the last few such rows stay in registers, so a 3x3 window costs three loads.
// The taps that fall outside a row are the same all the way down, so their masks stay in registers
// too, and a narrow plane costs no more for each vector than a wide one. Masked lanes do read
// neighbouring rows; a band that would thereby leave the array is copied aside first.
#pragma once

#include "cpu/kernels/fold.h"

enum { STRIP_MOST_TAPS = 5, STRIP_BAND_BYTES = 8192, STRIP_LEAST_ROWS = 8 };

typedef struct {
  int taps, stride;
  bool deep;  // has a depth axis, whose taps are counted at run time
} strip_form;

// Some planes, one output depth and some output rows, all small enough to stay in L1.
typedef struct {
  const pk_tile *tile;
  pk_view source, target, offsets;  // at the band's first plane, depth tap and row
  int64_t planes, depth_taps, source_rows, target_rows;
  int64_t first_row;  // where the first window starts, among the source rows
  const lane *row_divisors, *column_divisors;
  lane depth_divisor;
  const char *source_ahead, *target_ahead;  // the next band, fetched during this one
} strip_band;

typedef struct {
  ivec real[STRIP_MOST_TAPS];  // the lanes whose tap lies inside the row
  int64_t tap_pitch, depth_pitch, depth_taps;
  ivec depth_weight;
} strip;

// At stride 2, evens and odds are picked within blocks, which is cheap but leaves the outputs in
// this order. One shuffle for each finished vector puts them right.
INLINE ivec strip_lane_order(strip_form form) {
  const ivec lanes = lane_numbers();
  const ilane half = BLOCK_LANES / 2;
  if (form.stride == 1) return lanes;
  return lanes % half + lanes / (ilane)BLOCK_LANES * half + lanes / half % 2 * (ilane)(LANES / 2);
}

INLINE vec strip_in_order(strip_form form, vec values) {
  const ivec lanes = lane_numbers();
  const ilane half = BLOCK_LANES / 2, middle = LANES / 2;
  if (form.stride == 1) return values;
  return shuffle(values, values,
                 lanes % half + lanes % middle / half * (ilane)BLOCK_LANES + lanes / middle * half);
}

INLINE vec strip_tap(fold_op op, strip_form form, const fold_state *state, const strip *s,
                     const element *row, int tap) {
  if (form.stride == 1) return fold_load(op, state, row + tap * s->tap_pitch);
  // Every tap but the first is an odd one, so nothing past the last tap is read.
  const int odd = tap > 0;
  const ivec evens = strip_lane_order(form) * 2;
  const ivec lanes = lane_numbers(), block_start = lanes / (ilane)BLOCK_LANES * (ilane)BLOCK_LANES;
  const ivec picks = block_start + evens % (ilane)BLOCK_LANES + evens / (ilane)LANES * (ilane)LANES;
  return shuffle(fold_load(op, state, row + tap - odd),
                 fold_load(op, state, row + tap - odd + LANES), picks + (ilane)odd);
}

INLINE cell strip_across(fold_op op, strip_form form, bool edge, fold_state *state, const strip *s,
                         const element *row) {
  vec taps[STRIP_MOST_TAPS];
  UNROLLED
  for (int t = 0; t < form.taps; t++) taps[t] = strip_tap(op, form, state, s, row, t);
  fold_watch(op, state, taps, form.taps);
  cell total = fold_identity(op);
  UNROLLED
  for (int t = 0; t < form.taps; t++) {
    vec tap = taps[t];
    if (edge && (op == FOLD_SUM || IS_BYTE)) {
      tap = keep(s->real[t], tap);
    } else if (edge) {
      tap = vselect(s->real[t], tap, splat(LOWEST));
    }
    total = t == 0 ? fold_tap(op, tap) : fold_add(op, total, tap, isplat(t));
  }
  return total;
}

INLINE cell strip_row(fold_op op, strip_form form, bool edge, fold_state *state, const strip *s,
                      const element *row, bool real) {
  if (__builtin_expect(!real, 0)) return fold_identity(op);
  cell total = strip_across(op, form, edge, state, s, row);
  ivec offset = s->depth_weight;
  for (int64_t d = 1; form.deep && d < s->depth_taps; d++, offset += s->depth_weight) {
    const cell next = strip_across(op, form, edge, state, s, row + d * s->depth_pitch);
    total = fold_join(op, total, next, offset);
  }
  return total;
}

INLINE ivec strip_lanes_between(strip_form form, int64_t begin, int64_t end) {
  const ivec lanes = strip_lane_order(form);
  return (ivec)(lanes >= isplat(pk_max(0, pk_min(begin, LANES)))) &
         (ivec)(lanes < isplat(pk_max(0, pk_min(end, LANES))));
}

// Follows the strip that starts at element `column` of the target's rows through a band.
INLINE void strip_walk(fold_op op, strip_form form, bool edge, fold_state *shared_state,
                       strip_band *band, int64_t column) {
  const pk_tile *tile = band->tile;
  const pk_tile_axis *width = &tile->axes[2];
  const int kept = form.taps - form.stride;
  const int64_t first = width->start * tile->channels + column * form.stride;
  const int64_t source_pitch = band->source.pitch[PK_HEIGHT];
  const int64_t target_pitch = band->target.pitch[PK_HEIGHT];
  const int64_t offset_pitch = band->offsets.pitch[PK_HEIGHT];
  const uint64_t source_rows = (uint64_t)band->source_rows;
  const int64_t target_rows = band->target_rows, row_weight = tile->axes[1].weight;
  const lane *row_divisors = band->row_divisors;
  fold_state state = *shared_state;
  strip s = {.tap_pitch = width->step * tile->channels,
             .depth_pitch = band->source.pitch[PK_DEPTH] * tile->axes[0].step,
             .depth_taps = band->depth_taps,
             .depth_weight = isplat(tile->axes[0].weight)};
  ivec skipped_taps = isplat(0), none_yet = isplat(-1);
  UNROLLED
  for (int t = 0; t < form.taps; t++) {
    if (!edge) break;
    const int64_t tap = first + t * s.tap_pitch;
    s.real[t] = strip_lanes_between(form, pk_ceil_div(-tap, form.stride),
                                    pk_ceil_div(width->source * tile->channels - tap, form.stride));
    none_yet &= ~s.real[t];
    skipped_taps -= none_yet;
  }
  const ivec outputs = (ivec)strip_in_order(form, (vec)(edge ? ~none_yet : none_yet));
  const vec divisors =
      op == FOLD_SUM ? load_lanes(band->column_divisors + column) * band->depth_divisor : splat(1);
  const char *source_ahead = band->source_ahead, *target_ahead = band->target_ahead;

  for (int64_t plane = 0; plane < band->planes; plane++) {
    int64_t row = band->first_row;
    const element *from =
        (element *)pk_view_at(&band->source, ELEMENT_BYTES, plane, 0, row) + first;
    element *to = (element *)pk_view_at(&band->target, ELEMENT_BYTES, plane, 0, 0) + column;
    uint8_t *offsets =
        op == FOLD_WINNER ? (uint8_t *)pk_view_at(&band->offsets, 1, plane, 0, 0) + column : NULL;
    cell rows[STRIP_MOST_TAPS];
    UNROLLED
    for (int r = 0; r < kept; r++, row++, from += source_pitch) {
      rows[r + form.stride] =
          strip_row(op, form, edge, &state, &s, from, (uint64_t)row < source_rows);
    }
    for (int64_t output = 0; output < target_rows; output++, to += target_pitch) {
      UNROLLED
      for (int r = 0; r < kept; r++) rows[r] = rows[r + form.stride];
      UNROLLED
      for (int r = kept; r < form.taps; r++, row++, from += source_pitch) {
        rows[r] = strip_row(op, form, edge, &state, &s, from, (uint64_t)row < source_rows);
        __builtin_prefetch(source_ahead);
        source_ahead += form.stride * LANES * ELEMENT_BYTES;
      }
      __builtin_prefetch(target_ahead);
      target_ahead += LANES * ELEMENT_BYTES;
      cell total = rows[0];
      UNROLLED
      for (int r = 1; r < form.taps; r++) {
        total = form.deep ? fold_interleave(op, total, rows[r], isplat(r * row_weight))
                          : fold_join(op, total, rows[r], isplat(r * row_weight));
      }
      total.value = strip_in_order(form, total.value);
      if (op == FOLD_WINNER) {
        total.tag -= skipped_taps;
        if (row < form.taps) total.tag -= isplat((form.taps - row) * row_weight);
      }
      total.tag = (ivec)strip_in_order(form, (vec)total.tag);
      fold_store(op, to,
                 fold_result(op, &state, total,
                             op == FOLD_SUM ? divisors * row_divisors[output] : divisors));
      if (op == FOLD_WINNER) {
        fold_store_winner(&state, offsets, total, outputs);
        offsets += offset_pitch;
      }
    }
  }
  band->source_ahead = source_ahead;
  band->target_ahead = target_ahead;
  shared_state->alarm = state.alarm;
}

INLINE bool strip_sweep(fold_op op, strip_form form, strip_band *band) {
  const pk_tile *tile = band->tile;
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t row = width->target * tile->channels;
  const int64_t reach = (LANES - 1) * form.stride + (form.taps - 1) * width->step * tile->channels;
  fold_state state = fold_start(tile);
  for (int64_t next = 0; next < row; next += LANES) {
    const int64_t column = pk_max(0, pk_min(next, row - LANES));
    const int64_t first = width->start * tile->channels + column * form.stride;
    // Only the commonest loops earn a second copy without masks.
    const bool common = !form.deep && (op == FOLD_MAX || op == FOLD_SUM || IS_BYTE);
    if (common && first >= 0 && first + reach < width->source * tile->channels && row >= LANES) {
      strip_walk(op, form, false, &state, band, column);
    } else {
      strip_walk(op, form, true, &state, band, column);
    }
  }
  return !any(state.alarm);
}

typedef bool (*strip_function)(fold_op op, strip_band *band);

#define STRIP_FUNCTION(name, ...)                                                  \
  static bool name(fold_op op, strip_band *band) {                                 \
    return WITH_CONSTANT_FOLD(op, strip_sweep, ((strip_form){__VA_ARGS__}), band); \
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
  return fold_supports(tile) && tile->flat && tile->channels < LANES && depth->regular &&
         height->regular && width->regular && depth->most_taps <= 4 &&
         height->window == width->window && height->stride == width->stride && height->step == 1 &&
         width->step <= 4 && (width->stride == 1 || (tile->channels == 1 && width->step == 1)) &&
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
  return tile->planes * tile->axes[1].target * row + LANES;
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
  const int64_t end = first + (pk_max(width->target * tile->channels, LANES) - 1) * width->stride +
                      (width->window - 1) * width->step * tile->channels + 1;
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

static bool strip_run_band(fold_op op, strip_function function, strip_band *band, char *scratch) {
  const pk_tile *tile = band->tile;
  const int64_t row = tile->axes[2].target * tile->channels;
  strip_secure_source(band, scratch + 2 * whole_vectors(strips_short_lanes(tile)));
  if (row >= LANES) return function(op, band);
  const pk_view target = band->target, offsets = band->offsets;
  band->target = band->offsets = strip_dense_view(scratch, 1, band->target_rows, row);
  band->offsets.data += whole_vectors(strips_short_lanes(tile));
  const bool silent = function(op, band);
  strip_copy(&target, &band->target, ELEMENT_BYTES, band->planes, 1, band->target_rows, row);
  if (op == FOLD_WINNER) {
    strip_copy(&offsets, &band->offsets, 1, band->planes, 1, band->target_rows, row);
  }
  return silent;
}

static bool strips_attempt(fold_op op, const pk_tile *tile) {
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1], *width = &tile->axes[2];
  const strip_function function = strip_function_for(tile);
  const int64_t row_bytes = width->source * tile->channels * ELEMENT_BYTES * depth->most_taps;
  const int64_t fitting_rows = STRIP_BAND_BYTES / (row_bytes * height->stride);
  const int64_t bands = pk_max(1, height->target / pk_max(fitting_rows, STRIP_LEAST_ROWS));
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
