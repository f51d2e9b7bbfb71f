// The gradient of an average whose windows are far apart, in channels-first planes. Runs of cells
// have the same windows, and so do runs of lines: each value is worked out once and then repeated.
#pragma once

#include "cpu/kernels/lines.h"

enum { PLATEAU_MOST_READERS = 12, PLATEAU_PREFETCH_BYTES = 4096 };

typedef struct {
  int64_t begin, end;
  pk_span readers;
} plateau;

INLINE bool same_span(pk_span a, pk_span b) { return a.first == b.first && a.count == b.count; }

// Ends with an empty one.
static void list_plateaus(const pk_tile_axis *width, plateau *next) {
  for (int64_t w = 0; w < width->target; next++) {
    *next = (plateau){w, w, width->spans[w]};
    while (w < width->target && same_span(width->spans[w], next->readers)) next->end = ++w;
  }
  next->begin = next->end = 0;
}

// Later plateaus overwrite what earlier ones spill.
static void plateau_line(const pk_tile *tile, const plateau *plateaus, line_place line,
                         lane divisor, lane *sums, lane *cells) {
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1], *width = &tile->axes[2];
  const pk_span slices = depth->spans[line.depth], rows = height->spans[line.row];
  const int64_t sources = width->source, step = width->step;
  for (int64_t at = 0; at < sources; at += LANES) {
    vec sum = splat(0);
    for (int64_t d = 0; d < slices.count; d++) {
      for (int64_t h = 0; h < rows.count; h++) {
        const lane *from = (const lane *)pk_view_at(&tile->source, LANE_BYTES, line.plane,
                                                    slices.first + d * depth->step,
                                                    rows.first + h * height->step) +
                           at;
        const bool whole =
            at + LANES <= sources ||
            (tile->readable_end && tile->readable_end - (const char *)from >= VECTOR_BYTES);
        sum += whole ? load(from) : load_part(from, sources - at);
      }
    }
    store_lanes(sums + at, sum / divisor);
  }
  for (const plateau *p = plateaus; p->end > 0; p++) {
    vec value = splat(p->readers.count ? sums[p->readers.first] : 0);
    for (int64_t i = 1; i < p->readers.count; i++) value += sums[p->readers.first + i * step];
    for (int64_t at = p->begin; at < p->end; at += LANES) store_lanes(cells + at, value);
  }
}

static size_t plateau_list_bytes(const pk_tile *tile) {
  return (size_t)pk_round_up((tile->axes[2].target + 1) * (int64_t)sizeof(plateau),
                             PK_WIDEST_VECTOR);
}

static size_t plateaus_scratch_bytes(const pk_tile *tile) {
  return plateau_list_bytes(tile) + whole_vectors(tile->axes[2].source + LANES) +
         whole_vectors(tile->axes[2].target + LANES);
}

static bool plateaus_run(const pk_tile *tile) {
  const pk_span *rows = tile->axes[1].spans;
  const int64_t width = tile->axes[2].target, last = pk_max(0, width - LANES),
                height = tile->axes[1].target;
  const int64_t pitch = tile->target.pitch[PK_HEIGHT];
  const lane divisor = line_divisor(tile, (line_place){0}) * divisors_of(&tile->axes[2])[0];
  plateau *plateaus = (plateau *)tile->scratch;
  lane *sums = (lane *)(tile->scratch + plateau_list_bytes(tile));
  lane *cells = sums + whole_vectors(tile->axes[2].source + LANES) / LANE_BYTES;
  if (!tile->repeats) list_plateaus(&tile->axes[2], plateaus);
  // A short line spills into later ones, which are yet to be written.
  int64_t room = tile->target_dense ? line_count(tile) * width : 0;
  for (line_place line = {0}; line.plane < tile->planes; line.plane++) {
    for (line.depth = 0; line.depth < tile->axes[0].target; line.depth++) {
      lane *to = pk_view_at(&tile->target, LANE_BYTES, line.plane, line.depth, 0);
      for (line.row = 0; line.row < height; line.row++, to += pitch, room -= width) {
        if (line.row == 0 || !same_span(rows[line.row], rows[line.row - 1]))
          plateau_line(tile, plateaus, line, divisor, sums, cells);
        if (width < LANES && room < LANES) {
          store_part(to, load(cells), width);
          continue;
        }
        for (int64_t at = 0; at < last; at += LANES) {
          __builtin_prefetch((const char *)(to + at) + PLATEAU_PREFETCH_BYTES);
          store(to + at, load(cells + at));
        }
        store(to + last, load(cells + last));
      }
    }
  }
  return true;
}

static bool plateaus_suit(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  return tile->op == PK_SUM && tile->backward && tile->channels == 1 &&
         pk_tile_taps(tile) <= PLATEAU_MOST_READERS && 2 * width->target >= 5 * width->source &&
         width->dilation == 1;
}

static const pk_kernel PLATEAUS = {"plateaus", plateaus_suit, plateaus_scratch_bytes, plateaus_run,
                                   PK_STREAMING};
