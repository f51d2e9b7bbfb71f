// Short windows along one long row, as in audio. At a stride, each window is loaded as a block, and
// turning a vector of such blocks gives one vector for each tap, whatever the stride.
#pragma once

#include "cpu/kernels/fold.h"
#include "cpu/kernels/lines.h"
#include "cpu/kernels/transpose.h"

enum { STRIDES_MOST_TAPS = 12 };

// Reduces a vector of windows, the first of which starts at `from`.
INLINE cell strides_reduce(fold_op op, fold_state *state, const lane *from, int64_t stride,
                           int64_t extent, int64_t step) {
  cell total = fold_identity(op);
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
      total = fold_add(
          op, total, op == FOLD_MAX || op == FOLD_SUM ? square[i] : flipped(square[i], state->flip),
          isplat(first + i));
    }
  }
  return total;
}

INLINE bool strides_fold(fold_op op, const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t stride = width->stride, step = width->step, extent = (width->window - 1) * step + 1,
                targets = width->target, sources = width->source;
  const int64_t reach = (LANES - 1) * stride + pk_round_up(extent, stride > 1 ? BLOCK_LANES : 1),
                start = width->start;
  const lane *divisors = divisors_of(width), outer_divisor = line_divisor(tile, (line_place){0});
  fold_state state = fold_start(tile);
  const lane nothing = op == FOLD_SUM ? 0 : flipped(splat(LOWEST), state.flip)[0];
  for (line_place line = {0}; line.plane < tile->planes && !any(state.alarm); line.plane++) {
    const lane *source = line_in(&tile->source, LANE_BYTES, line);
    element *target = line_in(&tile->target, LANE_BYTES, line);
    uint8_t *offsets = op == FOLD_WINNER ? line_in(&tile->offsets, 1, line) : NULL;
    for (int64_t at = 0; at < targets; at += LANES) {
      const int64_t first = start + at * stride;
      const lane *from = source + first;
      lane padded[LANES * STRIDES_MOST_TAPS + BLOCK_LANES];
      const bool edge = first < 0 || first + reach > sources;
      if (__builtin_expect(edge, 0)) {
        for (int64_t i = 0; i < reach; i++)
          padded[i] = (uint64_t)(first + i) < (uint64_t)sources ? from[i] : nothing;
        from = padded;
      }
      __builtin_prefetch(from + 16 * reach);
      cell total = strides_reduce(op, &state, from, stride, extent, step);
      const vec result = fold_result(op, &state, total, load_lanes(divisors + at) * outer_divisor);
      const int64_t count = pk_min(LANES, targets - at);
      count == LANES ? store(target + at, result) : store_part(target + at, result, count);
      if (op != FOLD_WINNER) continue;
      const ivec starts = isplat(pk_min(first, 0)) + lane_numbers() * (ilane)stride;
      total.tag += starts & (ivec)(starts < 0);
      state.alarm |= (ivec)(total.value == splat(LOWEST)) & (ivec)(lane_numbers() < isplat(count));
      store_offsets(offsets + at, 1, total.tag, count);
    }
  }
  return !any(state.alarm);
}

static bool strides_attempt(fold_op op, const pk_tile *tile) {
  return WITH_CONSTANT_FOLD(op, strides_fold, tile);
}

static bool strides_run(const pk_tile *tile) { return fold_run(tile, strides_attempt); }

static bool strides_suit(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  return fold_supports(tile) && line_is_whole_plane(tile) && width->regular &&
         (width->step == 1 || tile->op != PK_WINNER) && width->window <= 4 * width->stride &&
         width->stride <= STRIDES_MOST_TAPS &&
         (width->window - 1) * width->step < STRIDES_MOST_TAPS && width->target >= 8 * LANES;
}

static const pk_kernel STRIDES = {"strides", strides_suit, NULL, strides_run, PK_STREAMING};
