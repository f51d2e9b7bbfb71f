// Max, min, argmax and sums of windows that are long contiguous runs, as in channels-first global
// pooling. Each is reduced with whole vectors, and then across the lanes.
#pragma once

#include "cpu/kernels/common/fold.h"
#include "cpu/kernels/common/lines.h"

// A float32 sum moves into a double after this many elements, which bounds its error.
enum {
  SPAN_BLOCK = 16 * GROUP * LANES,
  SPAN_MOST_INTERLEAVED = 16 * LANES,
  LOG_LANES = __builtin_ctz(LANES)
};

INLINE partial span_across_lanes(fold_op op, partial total) {
  UNROLLED
  for (int distance = LANES / 2; distance > 0; distance /= 2) {
    const ivec partners = lane_numbers() ^ (ilane)distance;
    const partial other = {shuffle(total.value, total.value, partners),
                           (ivec)shuffle((vec)total.tag, (vec)total.tag, partners)};
    total = fold_join(op, total, other, isplat(0));
  }
  return total;
}

// Lane i of the result is the total of the lanes of `totals[i]`.
INLINE partial span_across_lanes_of_each(fold_op op, partial totals[LANES]) {
  UNROLLED
  for (int round = 0; round < LOG_LANES; round++) {
    // Pairs within blocks first, where shuffles are cheapest. Each round halves the vectors.
    const ivec lanes = lane_numbers();
    const ilane bit = (ilane)(INT64_C(1) << round);
    const ivec from_second = (ivec)((lanes & bit) != 0);
    const ivec own = lanes + (from_second & (ilane)LANES),
               other = (lanes ^ bit) + (from_second & (ilane)LANES);
    UNROLLED
    for (int i = 0; i < LANES >> (round + 1); i++) {
      const partial a = totals[2 * i], b = totals[2 * i + 1];
      totals[i] = fold_join(
          op, (partial){shuffle(a.value, b.value, own), (ivec)shuffle((vec)a.tag, (vec)b.tag, own)},
          (partial){shuffle(a.value, b.value, other), (ivec)shuffle((vec)a.tag, (vec)b.tag, other)},
          isplat(0));
    }
  }
  return totals[0];
}

// Reduces a run into every lane.
INLINE partial span_reduce(fold_op op, fold_state *state, const element *from, int64_t count) {
  const partial identity = fold_identity(op);
  if (count < LANES) {
    const vec part = flipped(load_part(from, count), op == FOLD_SUM ? isplat(0) : state->flip);
    fold_watch(op, state, &part, 1);
    const vec tap = vselect((ivec)(lane_numbers() < isplat(count)), part, identity.value);
    return span_across_lanes(op, fold_tap(op, tap));
  }
  // The last vector overlaps the one before, which only a sum must undo.
  const int64_t whole = (count - 1) / LANES * LANES;
  vec taps[GROUP] = {fold_load(op, state, from + count - LANES)};
  fold_watch(op, state, taps, 1);
  if (op == FOLD_SUM)
    taps[0] = keep((ivec)(lane_numbers() >= isplat(whole + LANES - count)), taps[0]);
  partial totals[GROUP] = {fold_tap(op, taps[0]), identity, identity, identity};
  int64_t at = 0;
  for (; at + GROUP * LANES <= whole; at += GROUP * LANES) {
    UNROLLED
    for (int v = 0; v < GROUP; v++) {
      taps[v] = fold_load(op, state, from + at + v * LANES);
      totals[v] = fold_add(op, totals[v], taps[v], isplat(0));
    }
    fold_watch(op, state, taps, GROUP);
    const char *ahead = (const char *)(from + at) + NEAR_PREFETCH_BYTES;
    prefetch_next(&ahead, GROUP * LANES);
  }
  UNROLLED
  for (int v = 1; v < GROUP; v++, at += LANES) {
    if (at >= whole) break;
    taps[0] = fold_load(op, state, from + at);
    fold_watch(op, state, taps, 1);
    totals[v] = fold_add(op, totals[v], taps[0], isplat(0));
  }
  return span_across_lanes(op,
                           fold_join(op, fold_join(op, totals[0], totals[1], isplat(0)),
                                     fold_join(op, totals[2], totals[3], isplat(0)), isplat(0)));
}

// Short runs of LANES planes side by side, which share the loop and the work across the lanes.
INLINE partial span_reduce_planes(fold_op op, fold_state *state, const element *from, int64_t pitch,
                                  int64_t count, bool prefetches) {
  const int64_t whole = (count - 1) / LANES * LANES;
  const ivec fresh = (ivec)(lane_numbers() >= isplat(whole + LANES - count));
  const char *ahead = (const char *)from + NEAR_PREFETCH_BYTES;
  partial totals[LANES];
  vec taps[LANES];
  UNROLLED
  for (int i = 0; i < LANES; i++) {
    taps[i] = fold_load(op, state, from + i * pitch + count - LANES);
    totals[i] = fold_tap(op, op == FOLD_SUM ? keep(fresh, taps[i]) : taps[i]);
  }
  fold_watch(op, state, taps, LANES);
  for (int64_t at = 0; at < whole; at += LANES) {
    UNROLLED
    for (int i = 0; i < LANES; i++) {
      taps[i] = fold_load(op, state, from + i * pitch + at);
      totals[i] = fold_add(op, totals[i], taps[i], isplat(0));
    }
    fold_watch(op, state, taps, LANES);
    if (prefetches) prefetch_next(&ahead, LANES * LANES);
  }
  return span_across_lanes_of_each(op, totals);
}

static __attribute__((noinline)) lane span_long_sum(const element *from, int64_t count) {
  fold_state unused = {0};
  double sum = 0;
  for (int64_t at = 0; at < count; at += SPAN_BLOCK) {
    sum +=
        (double)span_reduce(FOLD_SUM, &unused, from + at, pk_min(SPAN_BLOCK, count - at)).value[0];
  }
  return (lane)sum;
}

// Long runs of LANES planes, which memory delivers faster together than one after another.
INLINE partial span_reduce_long_planes(fold_op op, fold_state *state, const element *from,
                                       int64_t pitch, int64_t count) {
  const int64_t block = op == FOLD_SUM && IS_SINGLE ? SPAN_MOST_INTERLEAVED : count;
  f64v wide[2] = {{0}};
  for (int64_t at = 0;;) {
    // The last block is never short of a vector.
    const int64_t left = count - at, size = left < block + LANES ? left : block;
    partial totals =
        span_reduce_planes(op, state, from + at, pitch, size, count <= SPAN_MOST_INTERLEAVED);
    if (size == count) return totals;
    wide[0] += widen_half((f32v)totals.value, 0), wide[1] += widen_half((f32v)totals.value, 1);
    totals.value = (vec)narrow_halves(wide[0], wide[1]);
    if ((at += size) == count) return totals;
  }
}

// The first place that holds `wanted`, or -1.
static int64_t span_find(const element *from, int64_t count, vec wanted) {
  int64_t at = 0;
  for (; at + GROUP * LANES <= count; at += GROUP * LANES) {
    ivec found = isplat(0);
    UNROLLED
    for (int v = 0; v < GROUP; v++) found |= (ivec)(load(from + at + v * LANES) == wanted);
    if (any(found)) break;
  }
  for (; at < count; at += LANES) {
    const int64_t left = count - at;
    const ivec found =
        (ivec)((left < LANES ? load_part(from + at, left) : load(from + at)) == wanted);
    if (!any(found)) continue;
    // The first lane is the one furthest from the end.
    const vec from_end = keep(found, __builtin_convertvector((ilane)LANES - lane_numbers(), vec));
    return at + LANES - (int64_t)span_across_lanes(FOLD_MAX, fold_tap(FOLD_MAX, from_end)).value[0];
  }
  return -1;
}

INLINE bool span_fold(fold_op op, const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const fold_op value_op = op == FOLD_ARGMAX ? FOLD_FLIPPED : op;
  const lane outer_divisor = line_divisor(tile, (line_place){0});
  fold_state state = fold_start(tile);
  for (int64_t w = 0; w < width->target; w++) {
    const int64_t count = width->spans[w].count;
    const vec divisor = splat(outer_divisor * divisors_of(width)[w]);
    const element *from = (const element *)tile->source.data + width->spans[w].first;
    element *to = (element *)tile->target.data + w;
    const bool interleaves = IS_FLOAT && (op == FOLD_SUM || op == FOLD_MAX) && count >= LANES &&
                             (tile->is_large || count <= SPAN_MOST_INTERLEAVED) &&
                             tile->target.pitch[PK_PLANE] == 1;
    int64_t plane = 0;
    for (; interleaves && plane + LANES <= tile->planes;
         plane += LANES, from += LANES * tile->source.pitch[PK_PLANE], to += LANES) {
      const partial totals =
          span_reduce_long_planes(op, &state, from, tile->source.pitch[PK_PLANE], count);
      fold_store(op, to, fold_result(op, &state, totals, divisor));
    }
    for (; plane < tile->planes; plane++) {
      partial total = fold_identity(op);
      if (op == FOLD_SUM && count > SPAN_BLOCK) {
        total.value = splat(span_long_sum(from, count));
      } else {
        total = span_reduce(value_op, &state, from, count);
      }
      const vec result = fold_result(op, &state, total, divisor);
      store_part(to, result, 1);
      if (op == FOLD_ARGMAX) {
        state.alarm |= (ivec)(total.value == splat(LOWEST));
        pk_store_offset(tile->offsets.data, tile->offset_format.bytes,
                        plane * tile->offsets.pitch[PK_PLANE] + w, span_find(from, count, result));
      }
      from += tile->source.pitch[PK_PLANE];
      to += tile->target.pitch[PK_PLANE];
    }
  }
  return !any(state.alarm);
}

static bool span_attempt(fold_op op, const pk_tile *tile) {
  return WITH_CONSTANT_FOLD(op, span_fold, tile);
}

static bool span_run(const pk_tile *tile) { return fold_run(tile, span_attempt); }

static bool span_supports(const pk_tile *tile) {
  return fold_has_op(tile) && pk_is_one_row(tile) && tile->axes[2].step == 1;
}

static const pk_kernel ROWS_GLOBAL = {span_supports, span_run, PK_ALONG_WINDOW,
                                      .traits = PK_WANTS_PLANES | PK_SPLITS_WINDOWS};
