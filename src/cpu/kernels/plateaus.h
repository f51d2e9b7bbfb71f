// The gradient of an average whose windows are far apart. Runs of cells
// have the same windows, and so do runs of lines: each value is worked out once and then repeated.
#pragma once

#include "cpu/kernels/lines.h"

enum { PLATEAU_MOST_READERS = 12, PLATEAU_PREFETCH_BYTES = 4096 };

typedef struct {
  int64_t begin, end;
  pk_span readers;
} plateau;

// Ends with an empty one.
static void list_plateaus(const pk_tile_axis *width, plateau *next) {
  for (int64_t w = 0; w < width->target; next++) {
    *next = (plateau){w, w + breadth_from(width, w, width->target), width->spans[w]};
    w = next->end;
  }
  next->begin = next->end = 0;
}

// Sums the rows of windows that hold a line, and divides.
static void plateau_sum_rows(const pk_tile *tile, line_place line, lane divisor, lane *sums) {
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1];
  const pk_span slices = depth->spans[line.depth], rows = height->spans[line.row];
  const lane *starts[PLATEAU_MOST_READERS];
  int count = 0;
  for (int64_t d = 0; d < slices.count; d++) {
    for (int64_t h = 0; h < rows.count; h++)
      starts[count++] = pk_view_at(&tile->source, LANE_BYTES, line.plane,
                                   slices.first + d * depth->step, rows.first + h * height->step);
  }
  const stretch_runs runs = runs_of_line(tile, tile->axes[2].source);
  const int64_t last = pk_max(0, runs.length - LANES);
  const bool is_whole =
      runs.length >= LANES || count == 0 ||
      (tile->readable_end && tile->readable_end - (const char *)starts[count - 1] >= VECTOR_BYTES);
  for (int64_t r = 0; r < runs.count; r++, sums += runs.length) {
    for (int64_t at = 0;; at = pk_min(at + LANES, last)) {
      const int64_t place = r * tile->source.pitch[PK_WIDTH] + at;
      vec sum = splat(0);
      for (int i = 0; i < count; i++)
        sum += is_whole ? load(starts[i] + place) : load_part(starts[i], runs.length);
      store_lanes(sums + at, divisor == 1 ? sum : sum / divisor);
      if (at == last) break;
    }
  }
}

// Later plateaus overwrite what earlier ones spill.
INLINE void plateau_expand(bool planar, const pk_tile *tile, const plateau *plateaus,
                           const lane *sums, lane *cells) {
  const int64_t channels = planar ? 1 : tile->channels, step = tile->axes[2].step * channels;
  const int64_t last = pk_max(0, channels - LANES);
  for (const plateau *p = plateaus; p->end > 0; p++) {
    const plateau here = *p;
    for (int64_t c = 0;; c = pk_min(c + LANES, last)) {
      const lane *from = sums + here.readers.first * channels + c;
      vec value = !here.readers.count ? splat(0) : planar ? splat(*from) : load_lanes(from);
      for (int64_t i = 1; i < here.readers.count; i++)
        value += planar ? splat(from[i * step]) : load_lanes(from + i * step);
      for (int64_t w = here.begin; w < here.end; w += planar ? LANES : 1)
        store_lanes(cells + w * channels + c, value);
      if (c == last) break;
    }
  }
}

static size_t plateau_list_bytes(const pk_tile *tile) {
  return (size_t)pk_round_up((tile->axes[2].target + 1) * (int64_t)sizeof(plateau),
                             PK_WIDEST_VECTOR);
}

static size_t plateau_line_bytes(const pk_tile *tile, int64_t columns) {
  return whole_vectors(columns * tile->channels + LANES);
}

static size_t plateaus_scratch_bytes(const pk_tile *tile) {
  return plateau_list_bytes(tile) + plateau_line_bytes(tile, tile->axes[2].source) +
         plateau_line_bytes(tile, tile->axes[2].target);
}

INLINE void plateau_copy(const lane *cells, lane *to, int64_t length) {
  const int64_t last = pk_max(0, length - LANES);
  for (int64_t at = 0; at < last; at += LANES) {
    __builtin_prefetch((const char *)(to + at) + PLATEAU_PREFETCH_BYTES, 0, 2);
    store(to + at, load(cells + at));
  }
  store(to + last, load(cells + last));
}

static bool plateaus_run(const pk_tile *tile) {
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1], *width = &tile->axes[2];
  const stretch_runs runs = runs_of_line(tile, width->target);
  const int64_t pitch = tile->target.pitch[PK_HEIGHT], rows = height->target;
  const lane divisor = line_divisor(tile, (line_place){0}) * divisors_of(width)[0];
  plateau *plateaus = (plateau *)tile->scratch;
  lane *sums = (lane *)(tile->scratch + plateau_list_bytes(tile));
  lane *cells = sums + plateau_line_bytes(tile, width->source) / LANE_BYTES;
  if (!tile->repeats) list_plateaus(width, plateaus);
  // A short line spills into later ones, which are yet to be written.
  int64_t room = tile->target_dense ? line_count(tile) * runs.length : 0;
  for (line_place line = {0}; line.plane < tile->planes; line.plane++) {
    for (line.depth = 0; line.depth < depth->target; line.depth++) {
      lane *to = pk_view_at(&tile->target, LANE_BYTES, line.plane, line.depth, 0);
      if (line.depth > 0 && tile->target_dense &&
          same_span(depth->spans[line.depth], depth->spans[line.depth - 1])) {
        memcpy(to, to - rows * runs.length, (size_t)(rows * runs.length) * LANE_BYTES);
        room -= rows * runs.length;
        continue;
      }
      for (line.row = 0; line.row < rows; line.row++, to += pitch, room -= runs.length) {
        if (line.row == 0 || !same_span(height->spans[line.row], height->spans[line.row - 1])) {
          plateau_sum_rows(tile, line, divisor, sums);
          tile->channels == 1 ? plateau_expand(true, tile, plateaus, sums, cells)
                              : plateau_expand(false, tile, plateaus, sums, cells);
        }
        if (runs.length < LANES && room < LANES) {
          store_part(to, load(cells), runs.length);
          continue;
        }
        for (int64_t r = 0; r < runs.count; r++)
          plateau_copy(cells + r * runs.length, to + r * tile->target.pitch[PK_WIDTH], runs.length);
      }
    }
  }
  return true;
}

static bool plateaus_suit(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  if (tile->op != PK_SUM || !tile->backward || width->dilation != 1 ||
      width->most_taps > PLATEAU_MOST_READERS ||
      tile->axes[0].most_taps * tile->axes[1].most_taps > PLATEAU_MOST_READERS) {
    return false;
  }
  if (tile->channels < LANES)
    return 2 * width->target >=
           (tile->channels > 1 && pk_tile_taps(tile) == 1 ? 4 : 5) * width->source;
  // The pixels kernel writes in place, which is better unless this one saves much and stays in L1.
  return width->target * tile->channels <= 4096 && 2 * width->target >= 3 * width->source &&
         (pk_tile_taps(tile) >= 9 || tile->axes[1].target >= 5 * tile->axes[1].source);
}

static const pk_kernel PLATEAUS = {"plateaus",   plateaus_suit, plateaus_scratch_bytes,
                                   plateaus_run, PK_STREAMING,  PK_ALONG_ANYTHING};
