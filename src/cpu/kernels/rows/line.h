// Max, min, argmax and sums of windows of up to 12 cells along one long row, as in audio. Vectors
// run along the outputs. At a stride, each window is loaded as a block, and transposing a vector of
// such blocks gives one vector for each tap, whatever the stride.
#pragma once

#include "cpu/kernels/common/fold.h"
#include "cpu/kernels/common/lines.h"
#include "cpu/kernels/common/transpose.h"

enum { LINE1D_MOST_TAPS = 12 };

// Reduces a vector of windows, the first of which starts at `from`.
INLINE partial line1d_reduce(fold_op op, fold_state *state, const lane *from, int64_t stride,
                             int64_t extent, int64_t step) {
  partial total = fold_identity(op);
  for (int64_t at = 0; stride == 1 && at < extent; at += step) {
    const vec tap = fold_load(op, state, from + at);
    fold_watch(op, state, &tap, 1);
    total = fold_add(op, total, tap, isplat(at));
  }
  for (int64_t first = 0, next_tap = 0; stride > 1 && first < extent; first += BLOCK_LANES) {
    vec square[BLOCK_LANES];
    UNROLLED
    for (int i = 0; i < BLOCK_LANES; i++) {
      square[i] = (vec)load_blocks((const char *)(from + first + i * stride),
                                   BLOCK_LANES * stride * LANE_BYTES);
    }
    fold_watch(op, state, square, BLOCK_LANES);
    transpose_squares(square);
    UNROLLED
    for (int i = 0; i < BLOCK_LANES; i++) {
      if (first + i != next_tap || next_tap >= extent) continue;
      next_tap += step;
      const vec tap =
          op == FOLD_MAX || op == FOLD_SUM ? square[i] : flipped(square[i], state->flip);
      total = first + i == 0 ? fold_tap(op, tap) : fold_add(op, total, tap, isplat(first + i));
    }
  }
  return total;
}

// Copies `count` cells from `first` on, with `nothing` for those outside the row.
static __attribute__((noinline)) const lane *line1d_pad(lane *padded, const lane *row,
                                                        int64_t first, int64_t count, int64_t cells,
                                                        lane nothing) {
  const int64_t begin = pk_min(pk_max(0, -first), count), end = pk_min(count, cells - first);
  for (int64_t i = 0; i < count; i += LANES) store_lanes(padded + i, splat(nothing));
  if (begin < end) memcpy(padded + begin, row + first + begin, (size_t)(end - begin) * LANE_BYTES);
  return padded;
}

// `taps` is a constant for the commonest windows, whose taps are adjacent, and else 0.
INLINE bool line1d_fold(fold_op op, int taps, const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t stride = width->stride, step = taps ? 1 : width->step;
  const int64_t extent = taps ? taps : (width->window - 1) * step + 1, targets = width->target;
  const int64_t reach = (LANES - 1) * stride + pk_round_up(extent, stride > 1 ? BLOCK_LANES : 1),
                start = width->start, last_inside = width->source - reach;
  const lane *divisors = divisors_of(width), outer_divisor = line_divisor(tile, (line_place){0});
  fold_state state = fold_start(tile);
  const lane nothing = op == FOLD_SUM ? 0 : flipped(splat(LOWEST), state.flip)[0];
  for (line_place line = {0}; line.plane < tile->planes && !any(state.alarm); line.plane++) {
    const lane *source = line_in(&tile->source, LANE_BYTES, line);
    element *target = line_in(&tile->target, LANE_BYTES, line);
    uint8_t *offsets = op == FOLD_ARGMAX ? line_in(&tile->offsets, 1, line) : NULL;
    for (int64_t next = 0; next < targets; next += LANES) {
      const int64_t at = overlapped(next, targets);
      const int64_t first = start + at * stride;
      const lane *from = source + first;
      lane padded[LANES * LINE1D_MOST_TAPS + 2 * LANES];
      if (__builtin_expect(first < 0 || first > last_inside, 0))
        from = line1d_pad(padded, source, first, reach, width->source, nothing);
      const char *ahead = (const char *)from + NEAR_PREFETCH_BYTES;
      prefetch_next(&ahead, 4 * LANES);
      partial total =
          line1d_reduce(op, &state, from, taps ? pk_max(stride, 2) : stride, extent, step);
      const vec result = fold_result(op, &state, total, load_lanes(divisors + at) * outer_divisor);
      if (op == FOLD_ARGMAX && __builtin_expect(first < 0, 0)) {
        const ivec starts = isplat(first) + lane_numbers() * (ilane)stride;
        total.tag += starts & (ivec)(starts < 0);
      }
      if (__builtin_expect(targets < LANES, 0)) {
        store_part(target, result, targets);
        if (op == FOLD_ARGMAX) store_offsets(offsets, 1, total.tag, targets);
        if (op == FOLD_ARGMAX)
          state.alarm |=
              (ivec)(total.value == splat(LOWEST)) & (ivec)(lane_numbers() < isplat(targets));
        break;
      }
      store(target + at, result);
      if (op == FOLD_ARGMAX) fold_store_argmax(&state, offsets + at, total, isplat(-1));
    }
  }
  return !any(state.alarm);
}

static bool line1d_attempt(fold_op op, const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  if (op == FOLD_MAX_NAN) return line1d_fold(FOLD_MAX_NAN, 0, tile);
  switch (width->step == 1 && width->stride > 1 ? width->window : 0) {
    case 2: return WITH_FEWER_FOLDS(true, op, line1d_fold, 2, tile);
    case 3: return WITH_FEWER_FOLDS(true, op, line1d_fold, 3, tile);
    case 4: return WITH_FEWER_FOLDS(true, op, line1d_fold, 4, tile);
    default: return WITH_FEWER_FOLDS(true, op, line1d_fold, 0, tile);
  }
}

static bool line1d_run(const pk_tile *tile) { return fold_run(tile, line1d_attempt); }

static bool line1d_supports(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  return fold_supports(tile) && pk_is_one_row(tile) && width->regular &&
         (width->step == 1 || tile->op != PK_ARGMAX) && width->stride <= LINE1D_MOST_TAPS &&
         (width->window - 1) * width->step < LINE1D_MOST_TAPS;
}

static const pk_kernel ROWS_LINE = {line1d_supports, line1d_run, .direction = PK_ALONG_ROW};
