// The mode of windows that hold few values, as those of labels do. Each pass over a window counts
// one value and finds the next greater, until the cells that are left cannot win. Small windows
// take a lane each, and a large one takes all lanes. It gives up on a window of many values.
#pragma once

#include "cpu/kernels/common/lines.h"

enum {
  PEEL_MOST_LANE_TAPS = INT8_MAX,  // so that any lane can count them
  PEEL_MOST_PASSES = MODE_PEELS_FOR_EACH_LANE * LANES
};

// The windows of one line of the target.
typedef struct {
  const pk_tile *tile;
  lane *cells;        // scratch
  const lane *first;  // the start of the first row that they read
  int64_t slices, rows, slice_pitch, row_pitch, tap_pitch;
  lane lowest;  // of the type; it also stands in for the taps that a lane lacks
  lane nodata;
  bool has_nodata;
} peel_line;

typedef struct {
  ivec count;    // of the cells that equal the value
  vec distance;  // see peel_distance
} peel_findings;

// It wraps around, so it is least for the value itself and greatest for the next above. Given a
// distance, this gives the cell back.
INLINE vec peel_distance(vec value, vec cell) {
  return (vec)((uvec)value + (uvec)splat(LOWEST) - (uvec)cell);
}

INLINE peel_findings peel_pass(const lane *cells, int64_t vectors, vec value) {
  ivec count = isplat(0);
  vec greatest[2] = {splat(LOWEST), splat(LOWEST)};
  for (int64_t i = 0; i < vectors; i++) {
    const vec distance = peel_distance(value, load_lanes(cells + i * LANES));
    const vec other = greatest[1];  // two chains hide the latency of a 64-bit max
    count = (ivec)((uvec)count - (uvec)(distance == splat(LOWEST)));
    greatest[1] = vmax(greatest[0], distance);
    greatest[0] = other;
  }
  return (peel_findings){count, vmax(greatest[0], greatest[1])};
}

// ---- A window in each lane ----

// `absent` counts each lane's stand-ins.
static bool peel_lanes(const peel_line *line, int64_t taps, ivec absent, vec *modes) {
  const ivec has_nodata = isplat(-line->has_nodata);
  ivec left = isplat(taps) - absent, most = isplat(0);
  vec value = splat(line->lowest), best = splat(line->nodata);
  for (int pass = 0; any((ivec)(left > most)); pass++) {
    if (pass == PEEL_MOST_PASSES) return false;
    const peel_findings found = peel_pass(line->cells, taps, value);
    const ivec count = (found.count - absent) & (ivec)(left > most);
    const ivec wins = (ivec)(count > most) & ~(has_nodata & (ivec)(value == splat(line->nodata)));
    best = vselect(wins, value, best);
    most = iselect(wins, count, most);
    left -= count;
    absent = isplat(0);
    value = peel_distance(value, found.distance);
  }
  *modes = best;
  return true;
}

// Gathers windows of `columns` taps a row, which start at `origins`. If that is NULL, they start at
// `origin` and the cells after it.
static void peel_gather(const peel_line *line, int64_t origin, const int64_t *origins,
                        int64_t columns) {
  const peel_line l = *line;  // which no store can change
  lane *to = l.cells;
  for (int64_t d = 0; d < l.slices; d++) {
    for (int64_t h = 0; h < l.rows; h++) {
      const lane *from = l.first + d * l.slice_pitch + h * l.row_pitch;
      for (int64_t w = 0; w < columns; w++, to += LANES) {
        const lane *tap = from + w * l.tap_pitch;
        if (!origins) store_lanes(to, load_lanes(tap + origin));
        UNROLLED
        for (int i = 0; i < LANES; i++) {
          if (origins) to[i] = tap[origins[i]];
        }
      }
    }
  }
}

// The same for windows of unequal width. Returns how many stand-ins each has.
static ivec peel_gather_ragged(const peel_line *line, const int64_t *origins, const int64_t *widths,
                               int64_t columns) {
  ivec absent = isplat(0);
  for (int i = 0; i < LANES; i++) {
    lane *to = line->cells + i;
    for (int64_t d = 0; d < line->slices; d++) {
      for (int64_t h = 0; h < line->rows; h++) {
        const lane *from = line->first + d * line->slice_pitch + h * line->row_pitch + origins[i];
        for (int64_t w = 0; w < columns; w++, to += LANES)
          *to = w < widths[i] ? from[w * line->tap_pitch] : line->lowest;
      }
    }
    absent[i] = (ilane)(line->slices * line->rows * (columns - widths[i]));
  }
  return absent;
}

// Makes `count` adjacent cells of the target, at most a vector, from channel `c` of column `w` on.
static bool peel_vector(const peel_line *line, int64_t w, int64_t c, int64_t count, lane *to) {
  const pk_tile *tile = line->tile;
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t pitch = tile->source.pitch[PK_WIDTH], channels = tile->channels;
  const int64_t last = w + pk_floor_div(c + count - 1, channels);
  const bool is_interior = width->regular && w >= width->interior.first &&
                           last < width->interior.first + width->interior.count;
  int64_t columns = width->spans[w].count;
  ivec absent = isplat(0);
  if (count == LANES && (last == w || (is_interior && width->stride == 1))) {
    peel_gather(line, width->spans[w].first * pitch + c, NULL, columns);
  } else {
    int64_t origins[LANES], widths[LANES];
    bool is_ragged = false;
    for (int i = 0; i < LANES; i++) {
      origins[i] = width->spans[w].first * pitch + c;
      widths[i] = width->spans[w].count;
      is_ragged |= widths[i] != columns;
      columns = pk_max(columns, widths[i]);
      if (i + 1 < count && ++c == channels) c = 0, w++;
    }
    if (is_ragged) absent = peel_gather_ragged(line, origins, widths, columns);
    if (!is_ragged) peel_gather(line, 0, origins, columns);
  }
  vec modes;
  if (!peel_lanes(line, line->slices * line->rows * columns, absent, &modes)) return false;
  store_tail(NULL, to, modes, count);
  return true;
}

static bool peel_small_windows(const peel_line *line, lane *to) {
  const pk_tile *tile = line->tile;
  const int64_t channels = tile->channels, columns = tile->axes[2].target;
  const int64_t runs = channels < LANES ? 1 : columns, run = columns / runs * channels;
  for (int64_t r = 0; r < runs; r++) {
    for (int64_t next = 0; next < run; next += LANES) {
      const int64_t at = overlapped(next, run), column = pk_floor_div(at, channels);
      if (!peel_vector(line, r + column, at - column * channels, pk_min(LANES, run),
                       to + r * tile->target.pitch[PK_WIDTH] + at))
        return false;
    }
  }
  return true;
}

// ---- One window in all lanes ----

INLINE int64_t peel_total(ivec counts) {
  u32v sums = (u32v)counts;
  if (LANE_BYTES == 1) sums = (sums & 0xff00ff) + (sums >> 8 & 0xff00ff);
  if (LANE_BYTES <= 2) sums = (sums & 0xffff) + (sums >> 16);
  uint32_t total = 0;
  UNROLLED
  for (int i = 0; i < VECTOR_BYTES / 4; i++) total += sums[i];
  return total;
}

INLINE vec peel_greatest(vec values) {
  UNROLLED
  for (int shift = LANES / 2; shift > 0; shift /= 2)
    values = vmax(values, shuffle(values, values, lane_numbers() ^ (ilane)shift));
  return values;
}

// Copies a window's cells end to end, and then a vector of stand-ins.
static void peel_copy_window(const peel_line *line, int64_t origin, int64_t columns) {
  const peel_line l = *line;
  const char *end = l.tile->source.end;
  lane *to = l.cells;
  for (int64_t d = 0; d < l.slices; d++) {
    for (int64_t h = 0; h < l.rows; h++, to += columns) {
      const lane *from = l.first + d * l.slice_pitch + h * l.row_pitch + origin;
      for (int64_t w = 0; l.tap_pitch == 1 && w < columns; w += LANES)
        store_lanes(to + w, load_tail(end, from + w, columns - w));
      for (int64_t w = 0; l.tap_pitch != 1 && w < columns; w++) to[w] = from[w * l.tap_pitch];
    }
  }
  store_lanes(to, splat(l.lowest));
}

static bool peel_window(const peel_line *line, int64_t cells, lane *mode) {
  const int64_t vectors = (cells + LANES - 1) / LANES;
  int64_t absent = vectors * LANES - cells, left = cells, most = 0;
  vec value = splat(line->lowest);
  *mode = line->nodata;
  for (int pass = 0; left > most; pass++, absent = 0) {
    if (pass == PEEL_MOST_PASSES) return false;
    const peel_findings found = peel_pass(line->cells, vectors, value);
    const int64_t count = peel_total(found.count) - absent;
    if (count > most && !(line->has_nodata && value[0] == line->nodata))
      most = count, *mode = value[0];
    left -= count;
    value = peel_distance(value, peel_greatest(found.distance));
  }
  return true;
}

static bool peel_large_windows(const peel_line *line, lane *to) {
  const pk_tile *tile = line->tile;
  for (int64_t w = 0; w < tile->axes[2].target; w++) {
    const pk_span span = tile->axes[2].spans[w];
    for (int64_t c = 0; c < tile->channels; c++) {
      peel_copy_window(line, span.first * tile->source.pitch[PK_WIDTH] + c, span.count);
      if (!peel_window(line, line->slices * line->rows * span.count,
                       to + w * tile->target.pitch[PK_WIDTH] + c))
        return false;
    }
  }
  return true;
}

// ---- The kernel ----

static bool peel_run(const pk_tile *tile) {
  const poolkit_pooling *rules = &tile->problem->rules;
  const pk_tile_axis *axes = tile->axes;
  const int64_t *pitch = tile->source.pitch;
  peel_line line = {.tile = tile,
                    .cells = (lane *)tile->scratch,
                    .slice_pitch = axes[0].most_taps > 1 ? axes[0].step * pitch[PK_DEPTH] : 0,
                    .row_pitch = axes[1].most_taps > 1 ? axes[1].step * pitch[PK_HEIGHT] : 0,
                    .tap_pitch = axes[2].most_taps > 1 ? axes[2].step * pitch[PK_WIDTH] : 0,
                    .lowest = pk_is_signed_integer(tile->source_type) ? (lane)sign_bit()[0] : 0,
                    .nodata = (lane)pk_nodata_bits(rules, tile->source_type),
                    .has_nodata = rules->has_nodata};
  const bool is_small = pk_tile_taps(tile) <= PEEL_MOST_LANE_TAPS;
  for (line_place at = {0}; at.plane < tile->planes; line_advance(tile, &at)) {
    line.first = line_in(&tile->source, LANE_BYTES, line_source(tile, at));
    line.slices = axes[0].spans[at.depth].count;
    line.rows = axes[1].spans[at.row].count;
    lane *to = line_in(&tile->target, LANE_BYTES, at);
    if (!(is_small ? peel_small_windows(&line, to) : peel_large_windows(&line, to))) return false;
  }
  return true;
}

static size_t peel_scratch_bytes(const pk_tile *tile) {
  const int64_t taps = pk_tile_taps(tile);
  return whole_vectors(pk_max(pk_min(taps, PEEL_MOST_LANE_TAPS) * LANES, taps + LANES));
}

static bool peel_supports(const pk_tile *tile) {
  const poolkit_pooling *rules = &tile->problem->rules;
  const int64_t most = LANE_BYTES == 1 ? UINT8_MAX * LANES : MODE_MOST_PEELED_CELLS;
  return tile->op == PK_FUSED && rules->reduction == POOLKIT_MODE &&
         poolkit_dtype_size(tile->source_type) == LANE_BYTES && !rules->where &&
         !rules->min_count && !rules->zero_padding && !rules->clamp &&
         !tile->problem->has_empty_windows && pk_tile_taps(tile) <= most;
}

static const pk_kernel FUSED_PEEL = {peel_supports, peel_run, PK_ALONG_ROW,
                                     .scratch_bytes = peel_scratch_bytes};
