// How fused_lines reduces the width of a line that is already reduced down, in scratch.
#pragma once

#include "cpu/kernels/fused/load.h"

enum { FUSED_RADIX = 8 };

// Joins `taps` runs that lie `pitch` apart, and `earlier` unless it is NULL. It may work in place.
INLINE void fused_join_with(fused_op op, const lane *from, int64_t taps, int64_t pitch,
                            const lane *earlier, lane *to, int64_t run, int64_t apart) {
  for (int64_t at = 0; at < run; at += GROUP * LANES) {
    const lane *tap = from + at, *first = earlier ? earlier + at : tap;
    tally totals[GROUP];
    UNROLLED
    for (int v = 0; v < GROUP; v++) totals[v] = tally_load(op, first + v * LANES, apart);
    for (int64_t t = !earlier; t < taps; t++) {
      UNROLLED
      for (int v = 0; v < GROUP; v++)
        totals[v] = tally_join(op, totals[v], tally_load(op, tap + t * pitch + v * LANES, apart));
    }
    UNROLLED
    for (int v = 0; v < GROUP; v++) tally_store(op, to + at + v * LANES, apart, totals[v]);
  }
}

static __attribute__((noinline)) void fused_join(fused_op op, const lane *from, int64_t taps,
                                                 int64_t pitch, const lane *earlier, lane *to,
                                                 int64_t run, int64_t apart) {
  WITH_CONSTANT_JOIN(op, fused_join_with, from, taps, pitch, earlier, to, run, apart);
}

// A long window is some copies of a shorter one, and a rest. Returns how many taps that one has.
static int64_t fused_shorter_window(int64_t window) {
  int64_t taps = FUSED_RADIX;
  while (taps > FUSED_RADIX / 2 && window % taps != 0) taps--;
  return taps;
}

// The most additions in a row that fused_dense_width makes.
static int64_t fused_dense_chain(int64_t window) {
  if (window <= FUSED_RADIX) return window;
  const int64_t taps = fused_shorter_window(window);
  return taps - 1 + fused_dense_chain(window / taps);
}

// The windows that start in a block of `window` rows end in the next. Each is the rest of the one
// block and the start of the other (van Herk). This makes `count` of them, for two vectors.
INLINE void fused_block_with(fused_op op, const lane *line, int64_t window, int64_t pitch,
                             int64_t second, lane *to, int64_t count, int64_t apart) {
  tally a = tally_identity(op), b = a;
  for (int64_t at = (window - 1) * pitch; at >= 0; at -= pitch) {
    a = tally_join(op, a, tally_load(op, line + at, apart));
    b = tally_join(op, b, tally_load(op, line + at + second, apart));
    if (at >= count * pitch) continue;
    tally_store(op, to + at, apart, a), tally_store(op, to + at + second, apart, b);
  }
  a = b = tally_identity(op);
  line += (window - 1) * pitch;
  for (int64_t at = pitch; at < count * pitch; at += pitch) {
    a = tally_join(op, a, tally_load(op, line + at, apart));
    b = tally_join(op, b, tally_load(op, line + at + second, apart));
    const tally rest_a = tally_load(op, to + at, apart),
                rest_b = tally_load(op, to + at + second, apart);
    tally_store(op, to + at, apart, tally_join(op, rest_a, a));
    tally_store(op, to + at + second, apart, tally_join(op, rest_b, b));
  }
}

// Constant work for any window, over `rows` of at least a vector.
static void fused_by_blocks(fused_op op, const lane *line, int64_t window, int64_t pitch, lane *to,
                            int64_t rows, int64_t apart) {
  for (int64_t row = 0; row < rows; row += window) {
    for (int64_t next = 0; next < pitch; next += 2 * LANES) {
      const int64_t first = overlapped(next, pitch), at = row * pitch + first;
      WITH_CONSTANT_JOIN(op, fused_block_with, line + at, window, pitch,
                         overlapped(next + LANES, pitch) - first, to + at,
                         pk_min(window, rows - row), apart);
    }
  }
}

// Counts are exact, so each can come from the one before. That pays only against the widest lanes.
static void fused_running_counts(const lane *line, int64_t window, lane *to, int64_t run) {
  typedef ulane __attribute__((may_alias)) count;
  const count *gaps = (const count *)line;
  ulane total = 0;
  for (int64_t t = 0; t < window - 1; t++) total += gaps[t];
  for (int64_t at = 0; at < run; total -= gaps[at++])
    ((count *)to)[at] = total += gaps[at + window - 1];
}

// At stride 1, each tap is the padded line shifted. Work grows with the window's logarithm at most.
static void fused_dense_width(fused_op op, const lane *line, int64_t window, int64_t pitch,
                              lane *spare, lane *to, int64_t run, int64_t apart) {
  // Blocks would make a float32 sum too long a chain.
  if (!IS_SINGLE && window >= FUSED_LEAST_BLOCK_TAPS && pitch >= LANES && run % pitch == 0) {
    fused_by_blocks(op, line, window, pitch, to, run / pitch, apart);
    return;
  }
  if (LANE_BYTES == 8 && op == FUSED_GAP_SUM && window > FUSED_RADIX && pitch == 1) {
    fused_running_counts(line + apart, window, to + apart, run);
    op = FUSED_SUM;
  }
  const lane *earlier = NULL;
  while (window > FUSED_RADIX) {
    const int64_t taps = fused_shorter_window(window), rest = window % taps;
    if (rest) {
      fused_join(op, line, rest, pitch, earlier, to, run, apart);
      earlier = to;
    }
    fused_join(op, line + rest * pitch, taps, pitch, NULL, spare,
               run + (window - rest - taps) * pitch, apart);
    line = spare, window /= taps, pitch *= taps;
  }
  fused_join(op, line, window, pitch, earlier, to, run, apart);
}

// Reduces adjacent cells with whole vectors, into every lane.
INLINE void fused_join_lanes(fused_op op, const lane *from, int64_t count, lane *to,
                             int64_t apart) {
  const ivec is_inside = (ivec)(lane_numbers() < isplat(count % LANES));
  const tally last = tally_load(op, from + count - count % LANES, apart), none = tally_identity(op);
  tally total = {vselect(is_inside, last.value, none.value),
                 iselect(is_inside, last.gaps, none.gaps)},
        other = none;
  int64_t at = 0;
  for (; at + 2 * LANES <= count; at += 2 * LANES) {
    total = tally_join(op, total, tally_load(op, from + at, apart));
    other = tally_join(op, other, tally_load(op, from + at + LANES, apart));
  }
  if (at + LANES <= count) other = tally_join(op, other, tally_load(op, from + at, apart));
  total = tally_join(op, total, other);
  UNROLLED
  for (int distance = LANES / 2; distance > 0; distance /= 2) {
    const ivec partners = lane_numbers() ^ (ilane)distance;
    total = tally_join(op, total,
                       (tally){shuffle(total.value, total.value, partners),
                               (ivec)shuffle((vec)total.gaps, (vec)total.gaps, partners)});
  }
  tally_store(op, to, apart, total);
}

static bool fused_has_long_runs(const pk_tile *tile) {
  return tile->channels == 1 && tile->axes[2].step == 1 &&
         tile->axes[2].most_taps >= FUSED_LEAST_LONG_RUN;
}

// Any spans, one pixel at a time. `line` starts at source column `line_start`.
INLINE void fused_spans_with(fused_op op, const pk_tile *tile, const lane *line, int64_t line_start,
                             pk_span columns, lane *to, int64_t apart) {
  const int64_t channels = tile->channels, pitch = tile->axes[2].step * channels;
  const pk_span *span = tile->axes[2].spans + columns.first, *end = span + columns.count;
  if (fused_has_long_runs(tile)) {
    for (; span < end; span++, to++)
      fused_join_lanes(op, line + (span->first - line_start), span->count, to, apart);
    return;
  }
  for (; span < end; span++, to += channels) {
    const int64_t taps = span->count;
    for (int64_t c = 0; c < channels; c += LANES) {
      const lane *tap = line + (span->first - line_start) * channels + c;
      tally total = tally_load(op, tap, apart);
      for (int64_t t = 1; t < taps; t++)
        total = tally_join(op, total, tally_load(op, tap + t * pitch, apart));
      tally_store(op, to + c, apart, total);
    }
  }
}
