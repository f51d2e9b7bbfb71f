// Divides each cell by its own divisor: the first step of an average's gradient, where windows
// differ in what they divide by. The target does not overlap the source.
#pragma once

#include "cpu/kernels/lines.h"

static bool divide_run(const pk_tile *tile) {
  const bool by_row = tile->channels < LANES;
  const int64_t pixels = tile->axes[2].target,
                run = by_row ? pixels * tile->channels : tile->channels;
  const lane *divisors =
      by_row ? row_divisors(tile, (lane *)tile->scratch) : divisors_of(&tile->axes[2]);
  const int64_t lines = line_count(tile);
  line_place line = {0};
  for (int64_t i = 0; i < lines; i++, line_advance(tile, &line)) {
    const element *from = line_in(&tile->source, ELEMENT_BYTES, line);
    element *to = line_in(&tile->target, ELEMENT_BYTES, line);
    const lane outer_divisor = line_divisor(tile, line);
    if (run < LANES) {
      store_part(to, load_part(from, run) / (load_lanes(divisors) * outer_divisor), run);
      continue;
    }
    for (int64_t pixel = 0; pixel < (by_row ? 1 : pixels); pixel++) {
      for (int64_t next = 0; next < run; next += LANES) {
        const int64_t at = pk_min(next, run - LANES);
        const vec divisor = by_row ? load_lanes(divisors + at) : splat(divisors[pixel]);
        store(to + at, load(from + at) / (divisor * outer_divisor));
      }
      from += tile->source.pitch[PK_WIDTH];
      to += tile->target.pitch[PK_WIDTH];
    }
  }
  return true;
}

static bool divide_suits(const pk_tile *tile) { return tile->op == PK_DIVIDE; }

static size_t divide_scratch_bytes(const pk_tile *tile) {
  return whole_vectors(tile->axes[2].target * pk_min(tile->channels, LANES) + LANES);
}

static const pk_kernel DIVIDE = {"divide", divide_suits, divide_scratch_bytes, divide_run,
                                 PK_STREAMING};
