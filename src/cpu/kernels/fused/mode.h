// The mode of windows with at most two taps along each axis, as in pyramids of labels. Every lane
// compares all pairs of its taps. A window that lacks a row or a column takes the other twice,
// which doubles every count alike.
#pragma once

#include "cpu/kernels/common/lines.h"

enum { MODE_MOST_ROWS = 4, MODE_MOST_TAPS = 2 * MODE_MOST_ROWS, MODE_GATHERED = GROUP * LANES };

typedef struct {
  const lane *rows[MODE_MOST_ROWS];
  int row_count;  // 2 or 4
  bool has_nodata;
  ivec nodata;
  ivec flip;  // makes cells signed, as comparisons are
} mode_line;

// A tap's rank is minus the number of later taps that equal it. The least rank wins, and among
// equal ranks the least value.
INLINE ivec mode_of(int count, const mode_line *line, const ivec *taps) {
  ivec best = taps[0], best_rank = isplat(0);
  UNROLLED
  for (int i = count - 1; i >= 0; i--) {
    ivec rank = isplat(0);
    UNROLLED
    for (int j = 1; j < count; j++) rank += j > i ? (ivec)(taps[i] == taps[j]) : isplat(0);
    if (line->has_nodata) rank += (ivec)(taps[i] == line->nodata) & (ilane)(2 * MODE_MOST_TAPS);
    const ivec value = taps[i] ^ line->flip;
    const ivec wins = i == count - 1 ? isplat(-1) : (ivec)(rank + (ivec)(value < best) < best_rank);
    best = iselect(wins, value, best);
    best_rank = iselect(wins, rank, best_rank);
  }
  return best ^ line->flip;
}

// The taps of a run lie at `first` and `second` along each row, or alternate from `first` on.
INLINE void mode_run_with(int rows, bool alternate, const mode_line *given, int64_t first,
                          int64_t second, lane *to, int64_t run) {
  const mode_line line = *given;
  for (int64_t next = 0; next < run; next += LANES) {
    const int64_t at = overlapped(next, run), place = alternate ? 2 * at : at;
    ivec taps[MODE_MOST_TAPS], differs = isplat(0);
    UNROLLED
    for (int r = 0; r < rows; r++) {
      const lane *from = line.rows[r] + place;
      __builtin_prefetch((const char *)(from + first) + NEAR_PREFETCH_BYTES);
      const vec a = load_once(from + first),
                b = load_once(from + (alternate ? first + LANES : second));
      taps[2 * r] = (ivec)(alternate ? shuffle(a, b, 2 * lane_numbers()) : a);
      taps[2 * r + 1] = (ivec)(alternate ? shuffle(a, b, 2 * lane_numbers() + 1) : b);
      differs |= (taps[2 * r] ^ taps[0]) | (taps[2 * r + 1] ^ taps[0]);
    }
    // Labels mostly agree, and with many taps it pays to ask.
    const bool agree = rows == MODE_MOST_ROWS && !any((ivec)((i32v)differs != 0));
    store_tail(NULL, to + at, (vec)(agree ? taps[0] : mode_of(2 * rows, &line, taps)), run - at);
  }
}

static __attribute__((noinline)) void mode_run(const mode_line *line, bool alternate, int64_t first,
                                               int64_t second, lane *to, int64_t run) {
  if (line->row_count == 2) {
    alternate ? mode_run_with(2, true, line, first, second, to, run)
              : mode_run_with(2, false, line, first, second, to, run);
  } else {
    alternate ? mode_run_with(4, true, line, first, second, to, run)
              : mode_run_with(4, false, line, first, second, to, run);
  }
}

static int64_t mode_last_tap(const pk_tile_axis *axis, int64_t target) {
  return axis->spans[target].first + (axis->spans[target].count - 1) * axis->step;
}

// Any columns of narrow pixels, by way of a copy of their taps.
static void mode_gather(const pk_tile *tile, const mode_line *line, int64_t first, int64_t end,
                        lane *to) {
  const int64_t channels = tile->channels, most = MODE_GATHERED / channels;
  lane *taps = (lane *)tile->scratch;
  mode_line gathered = *line;
  for (; first < end; first += most) {
    const int64_t columns = pk_min(most, end - first);
    for (int r = 0; r < line->row_count; r++) {
      lane *tap = taps + 2 * r * (MODE_GATHERED + LANES);
      gathered.rows[r] = tap;
      for (int64_t w = first; w < first + columns; w++) {
        const lane *left = line->rows[r] + tile->axes[2].spans[w].first * channels,
                   *right = line->rows[r] + mode_last_tap(&tile->axes[2], w) * channels;
        for (int64_t c = 0; c < channels; c++, tap++)
          tap[0] = left[c], tap[MODE_GATHERED + LANES] = right[c];
      }
    }
    mode_run(&gathered, false, 0, MODE_GATHERED + LANES, to + first * channels, columns * channels);
  }
}

// The columns of narrow pixels whose taps can be loaded where they lie.
static pk_span mode_interior(const pk_tile *tile, const mode_line *line) {
  const pk_tile_axis *width = &tile->axes[2];
  const bool has_pairs =
      tile->channels == 1 && width->stride == 2 && width->step == 1 && width->window == 2;
  const bool has_vectors = width->interior.count * tile->channels >= LANES ||
                           has_room(&tile->source, line->rows[line->row_count - 1],
                                    (width->source * tile->channels + 2 * LANES) * LANE_BYTES);
  return width->regular && (has_pairs || width->stride == 1) && has_vectors ? width->interior
                                                                            : (pk_span){0, 0};
}

static void mode_make_line(const pk_tile *tile, const mode_line *line, lane *to) {
  const pk_tile_axis *width = &tile->axes[2];
  if (tile->channels >= LANES) {
    const int64_t pitch = tile->source.pitch[PK_WIDTH];
    for (int64_t w = 0; w < width->target; w++)
      mode_run(line, false, width->spans[w].first * pitch, mode_last_tap(width, w) * pitch,
               to + w * tile->target.pitch[PK_WIDTH], tile->channels);
    return;
  }
  const pk_span interior = mode_interior(tile, line);
  const int64_t channels = tile->channels;
  if (interior.first) mode_gather(tile, line, 0, interior.first, to);
  if (interior.count) {
    mode_run(line, width->stride == 2, width->spans[interior.first].first * channels,
             mode_last_tap(width, interior.first) * channels, to + interior.first * channels,
             interior.count * channels);
  }
  if (interior.first + interior.count < width->target)
    mode_gather(tile, line, interior.first + interior.count, width->target, to);
}

static bool mode_run_tile(const pk_tile *tile) {
  const poolkit_pooling *rules = &tile->problem->rules;
  mode_line line = {.has_nodata = rules->has_nodata,
                    .nodata = isplat(pk_nodata_bits(rules, tile->source_type)),
                    .flip = pk_is_signed_integer(tile->source_type) ? isplat(0) : sign_bit()};
  for (line_place at = {0}; at.plane < tile->planes; line_advance(tile, &at)) {
    const line_place first = line_source(tile, at),
                     last = {at.plane, mode_last_tap(&tile->axes[0], at.depth),
                             mode_last_tap(&tile->axes[1], at.row)};
    line.row_count = first.depth != last.depth && first.row != last.row ? 4 : 2;
    line.rows[0] = line_in(&tile->source, LANE_BYTES, first);
    line.rows[1] =
        line_in(&tile->source, LANE_BYTES, (line_place){at.plane, first.depth, last.row});
    line.rows[2] =
        line_in(&tile->source, LANE_BYTES, (line_place){at.plane, last.depth, first.row});
    line.rows[line.row_count - 1] = line_in(&tile->source, LANE_BYTES, last);
    mode_make_line(tile, &line, line_in(&tile->target, LANE_BYTES, at));
  }
  return true;
}

static size_t mode_scratch_bytes(const pk_tile *tile) {
  (void)tile;
  return whole_vectors(MODE_MOST_TAPS * (MODE_GATHERED + LANES));
}

static bool mode_supports(const pk_tile *tile) {
  const poolkit_pooling *rules = &tile->problem->rules;
  return tile->op == PK_FUSED && rules->reduction == POOLKIT_MODE &&
         poolkit_dtype_size(tile->source_type) == LANE_BYTES && !rules->where &&
         !rules->min_count && !rules->zero_padding && !rules->clamp &&
         !tile->problem->has_empty_windows && tile->axes[0].most_taps <= 2 &&
         tile->axes[1].most_taps <= 2 && tile->axes[2].most_taps <= 2;
}

static const pk_kernel FUSED_MODE = {mode_supports, mode_run_tile, PK_ALONG_ROW,
                                     .scratch_bytes = mode_scratch_bytes};
