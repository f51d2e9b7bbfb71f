// The mode of windows with at most two taps along each axis, as in pyramids of labels. Every lane
// compares all pairs of its taps. A window that lacks a row or a column takes the other twice,
// which doubles every count alike.
#pragma once

#include "cpu/kernels/common/lines.h"
#include "cpu/kernels/common/offsets.h"

enum {
  MODE_MOST_ROWS = 4,
  MODE_MOST_TAPS = 2 * MODE_MOST_ROWS,
  MODE_GATHERED = GROUP * LANES,
  MODE_GATHER_PITCH = MODE_GATHERED + LANES
};

typedef struct {
  const lane *rows[MODE_MOST_ROWS];
  const uint8_t *masks[MODE_MOST_ROWS];  // of those rows, or NULL
  int row_count;                         // 2 or 4
  bool has_nodata;
  ivec nodata;      // or else 0, which a window of only gaps then gives
  ivec set_is_gap;  // in the mask
  ivec flip;        // makes cells signed, as comparisons are
} mode_line;

// A tap's rank is minus the number of later taps that equal it. The least rank wins, and among
// equal ranks the least value. Under a mask, `gaps` says which taps have no vote.
INLINE ivec mode_of(int count, const mode_line *line, const ivec *taps, const ivec *gaps) {
  ivec best = taps[0], best_rank = isplat(0);
  UNROLLED
  for (int i = count - 1; i >= 0; i--) {
    ivec rank = isplat(0);
    UNROLLED
    for (int j = 1; j < count; j++)
      rank += j > i ? (ivec)(taps[i] == taps[j]) & (gaps ? ~gaps[j] : isplat(-1)) : isplat(0);
    if (gaps) rank += gaps[i] & (ilane)(2 * MODE_MOST_TAPS);
    if (!gaps && line->has_nodata)
      rank += (ivec)(taps[i] == line->nodata) & (ilane)(2 * MODE_MOST_TAPS);
    const ivec value = taps[i] ^ line->flip;
    const ivec wins = i == count - 1 ? isplat(-1) : (ivec)(rank + (ivec)(value < best) < best_rank);
    best = iselect(wins, value, best);
    best_rank = iselect(wins, rank, best_rank);
  }
  return best ^ line->flip;
}

// Of two vectors whose cells alternate, takes the even ones first.
INLINE void mode_pair(bool alternate, ivec a, ivec b, ivec *pair) {
  pair[0] = alternate ? (ivec)shuffle((vec)a, (vec)b, 2 * lane_numbers()) : a;
  pair[1] = alternate ? (ivec)shuffle((vec)a, (vec)b, 2 * lane_numbers() + 1) : b;
}

// The taps of a run lie at `first` and `second` along each row, or alternate from `first` on.
INLINE void mode_run_with(int rows, bool alternate, bool has_mask, const mode_line *given,
                          int64_t first, int64_t second, lane *to, int64_t run) {
  const mode_line line = *given;
  if (alternate) second = first + LANES;
  for (int64_t next = 0; next < run; next += LANES) {
    const int64_t at = overlapped(next, run), place = alternate ? 2 * at : at;
    ivec taps[MODE_MOST_TAPS], gaps[MODE_MOST_TAPS], differs = isplat(0),
                                                     is_gap = isplat(-has_mask);
    UNROLLED
    for (int r = 0; r < rows; r++) {
      const lane *from = line.rows[r] + place;
      __builtin_prefetch((const char *)(from + first) + NEAR_PREFETCH_BYTES);
      mode_pair(alternate, (ivec)load_once(from + first), (ivec)load_once(from + second),
                taps + 2 * r);
      differs |= (taps[2 * r] ^ taps[0]) | (taps[2 * r + 1] ^ taps[0]);
      if (!has_mask) continue;
      const uint8_t *mask = line.masks[r] + place;
      mode_pair(alternate, load_byte_offsets(mask + first), load_byte_offsets(mask + second),
                gaps + 2 * r);
    }
    UNROLLED
    for (int i = 0; i < 2 * rows; i++) {
      if (!has_mask) break;
      gaps[i] = (ivec)(gaps[i] == 0) ^ line.set_is_gap;
      if (line.has_nodata) gaps[i] |= (ivec)(taps[i] == line.nodata);
      is_gap &= gaps[i];
    }
    // Labels mostly agree, and with many taps it pays to ask.
    const bool agree = rows == MODE_MOST_ROWS && !any((ivec)((i32v)differs != 0));
    const ivec mode = agree ? taps[0] : mode_of(2 * rows, &line, taps, has_mask ? gaps : NULL);
    store_tail(NULL, to + at, (vec)(has_mask ? iselect(is_gap, line.nodata, mode) : mode),
               run - at);
  }
}

INLINE void mode_run_rows(bool alternate, bool has_mask, const mode_line *line, int64_t first,
                          int64_t second, lane *to, int64_t run) {
  line->row_count == 2 ? mode_run_with(2, alternate, has_mask, line, first, second, to, run)
                       : mode_run_with(4, alternate, has_mask, line, first, second, to, run);
}

static __attribute__((noinline)) void mode_run(const mode_line *line, bool alternate, int64_t first,
                                               int64_t second, lane *to, int64_t run) {
  if (line->masks[0]) {
    mode_run_rows(alternate, true, line, first, second, to, run);
  } else {
    alternate ? mode_run_rows(true, false, line, first, second, to, run)
              : mode_run_rows(false, false, line, first, second, to, run);
  }
}

static int64_t mode_last_tap(const pk_tile_axis *axis, int64_t target) {
  return axis->spans[target].first + (axis->spans[target].count - 1) * axis->step;
}

// Copies the first taps of some columns, and MODE_GATHER_PITCH cells further on their last ones.
INLINE void mode_copy_taps(const pk_tile *tile, int bytes, const char *row, pk_span columns,
                           char *to) {
  const int64_t pixel = tile->channels * bytes;
  for (int64_t w = columns.first; w < columns.first + columns.count; w++) {
    const char *left = row + tile->axes[2].spans[w].first * pixel,
               *right = row + mode_last_tap(&tile->axes[2], w) * pixel;
    for (int64_t at = 0; at < pixel; at += bytes, to += bytes) {
      memcpy(to, left + at, (size_t)bytes);
      memcpy(to + MODE_GATHER_PITCH * bytes, right + at, (size_t)bytes);
    }
  }
}

// Any columns of narrow pixels, by way of a copy of their taps.
static void mode_gather(const pk_tile *tile, const mode_line *line, int64_t first, int64_t end,
                        lane *to) {
  const int64_t channels = tile->channels, most = MODE_GATHERED / channels;
  mode_line gathered = *line;
  for (; first < end; first += most) {
    const pk_span columns = {first, pk_min(most, end - first)};
    for (int r = 0; r < line->row_count; r++) {
      lane *taps = (lane *)tile->scratch + 2 * r * MODE_GATHER_PITCH,
           *mask = taps + MODE_MOST_TAPS * MODE_GATHER_PITCH;
      gathered.rows[r] = taps;
      mode_copy_taps(tile, LANE_BYTES, (const char *)line->rows[r], columns, (char *)taps);
      if (!line->masks[0]) continue;
      gathered.masks[r] = (const uint8_t *)mask;
      mode_copy_taps(tile, 1, (const char *)line->masks[r], columns, (char *)mask);
    }
    mode_run(&gathered, false, 0, MODE_GATHER_PITCH, to + first * channels,
             columns.count * channels);
  }
}

// The columns of narrow pixels whose taps can be loaded where they lie.
static pk_span mode_interior(const pk_tile *tile, const mode_line *line) {
  const pk_tile_axis *width = &tile->axes[2];
  const bool has_pairs =
      tile->channels == 1 && width->stride == 2 && width->step == 1 && width->window == 2;
  const bool has_vectors =
      width->interior.count * tile->channels >= LANES ||
      (!line->masks[0] && has_room(&tile->source, line->rows[line->row_count - 1],
                                   (width->source * tile->channels + 2 * LANES) * LANE_BYTES));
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
  mode_line line = {
      .has_nodata = rules->has_nodata,
      .nodata = isplat(rules->has_nodata ? pk_nodata_bits(rules, tile->source_type) : 0),
      .set_is_gap = isplat(-(rules->where == POOLKIT_WHERE_GAP)),
      .flip = pk_is_signed_integer(tile->source_type) ? isplat(0) : sign_bit()};
  for (line_place at = {0}; at.plane < tile->planes; line_advance(tile, &at)) {
    const line_place first = line_source(tile, at),
                     last = {at.plane, mode_last_tap(&tile->axes[0], at.depth),
                             mode_last_tap(&tile->axes[1], at.row)};
    line.row_count = first.depth != last.depth && first.row != last.row ? 4 : 2;
    for (int r = 0; r < line.row_count; r++) {
      const line_place row = {at.plane, 2 * r < line.row_count ? first.depth : last.depth,
                              r % 2 ? last.row : first.row};
      line.rows[r] = line_in(&tile->source, LANE_BYTES, row);
      if (tile->mask.data) line.masks[r] = line_in(&tile->mask, 1, row);
    }
    mode_make_line(tile, &line, line_in(&tile->target, LANE_BYTES, at));
  }
  return true;
}

static size_t mode_scratch_bytes(const pk_tile *tile) {
  (void)tile;
  return whole_vectors(2 * MODE_MOST_TAPS * MODE_GATHER_PITCH);
}

static bool mode_supports(const pk_tile *tile) {
  const poolkit_pooling *rules = &tile->problem->rules;
  return tile->op == PK_FUSED && rules->reduction == POOLKIT_MODE &&
         poolkit_dtype_size(tile->source_type) == LANE_BYTES && !rules->min_count &&
         !rules->zero_padding && !rules->clamp && !tile->problem->has_empty_windows &&
         tile->axes[0].most_taps <= 2 && tile->axes[1].most_taps <= 2 &&
         tile->axes[2].most_taps <= 2;
}

static const pk_kernel FUSED_MODE = {mode_supports, mode_run_tile, PK_ALONG_ROW,
                                     .scratch_bytes = mode_scratch_bytes};
