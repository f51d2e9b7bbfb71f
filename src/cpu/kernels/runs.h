// Windows that are long contiguous runs and barely overlap, as in channels-first global pooling:
// each is reduced with whole vectors, and then across the lanes.
#pragma once

#include "cpu/kernels/fold.h"
#include "cpu/kernels/lines.h"

// A float32 sum moves into a double after this many elements, which bounds its error.
enum {
  RUN_BLOCK = 16 * GROUP * LANES,
  RUN_MOST_ABREAST = 16 * LANES,
  LOG_LANES = __builtin_ctz(LANES)
};

INLINE cell run_across_lanes(fold_op op, cell total) {
  UNROLLED
  for (int distance = LANES / 2; distance > 0; distance /= 2) {
    const ivec partners = lane_numbers() ^ (ilane)distance;
    const cell other = {shuffle(total.value, total.value, partners),
                        (ivec)shuffle((vec)total.tag, (vec)total.tag, partners)};
    total = fold_join(op, total, other, isplat(0));
  }
  return total;
}

// Lane i of the result is the total of the lanes of `totals[i]`.
INLINE cell runs_across_lanes(fold_op op, cell totals[LANES]) {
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
      const cell a = totals[2 * i], b = totals[2 * i + 1];
      totals[i] = fold_join(
          op, (cell){shuffle(a.value, b.value, own), (ivec)shuffle((vec)a.tag, (vec)b.tag, own)},
          (cell){shuffle(a.value, b.value, other), (ivec)shuffle((vec)a.tag, (vec)b.tag, other)},
          isplat(0));
    }
  }
  return totals[0];
}

// Reduces a run into every lane.
INLINE cell run_reduce(fold_op op, fold_state *state, const element *from, int64_t count) {
  const cell identity = fold_identity(op);
  if (count < LANES) {
    const vec part = flipped(load_part(from, count), op == FOLD_SUM ? isplat(0) : state->flip);
    fold_watch(op, state, &part, 1);
    const vec tap = vselect((ivec)(lane_numbers() < isplat(count)), part, identity.value);
    return run_across_lanes(op, fold_tap(op, tap));
  }
  // The last vector overlaps the one before, which only a sum must undo.
  const int64_t whole = (count - 1) / LANES * LANES;
  vec taps[GROUP] = {fold_load(op, state, from + count - LANES)};
  fold_watch(op, state, taps, 1);
  if (op == FOLD_SUM)
    taps[0] = keep((ivec)(lane_numbers() >= isplat(whole + LANES - count)), taps[0]);
  cell totals[GROUP] = {fold_tap(op, taps[0]), identity, identity, identity};
  int64_t at = 0;
  for (; at + GROUP * LANES <= whole; at += GROUP * LANES) {
    UNROLLED
    for (int v = 0; v < GROUP; v++) {
      taps[v] = fold_load(op, state, from + at + v * LANES);
      totals[v] = fold_add(op, totals[v], taps[v], isplat(0));
    }
    fold_watch(op, state, taps, GROUP);
    const char *ahead = (const char *)(from + at) + 2048;
    prefetch_next(&ahead, GROUP * LANES);
  }
  UNROLLED
  for (int v = 1; v < GROUP; v++, at += LANES) {
    if (at >= whole) break;
    taps[0] = fold_load(op, state, from + at);
    fold_watch(op, state, taps, 1);
    totals[v] = fold_add(op, totals[v], taps[0], isplat(0));
  }
  return run_across_lanes(op, fold_join(op, fold_join(op, totals[0], totals[1], isplat(0)),
                                        fold_join(op, totals[2], totals[3], isplat(0)), isplat(0)));
}

// Short runs of LANES planes side by side, which share the loop and the work across the lanes.
INLINE cell runs_reduce_abreast(fold_op op, fold_state *state, const element *from, int64_t pitch,
                                int64_t count, bool prefetches) {
  const int64_t whole = (count - 1) / LANES * LANES;
  const ivec fresh = (ivec)(lane_numbers() >= isplat(whole + LANES - count));
  const char *ahead = (const char *)from + 2048;
  cell totals[LANES];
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
  return runs_across_lanes(op, totals);
}

static __attribute__((noinline)) lane run_long_sum(const element *from, int64_t count) {
  fold_state unused = {0};
  double sum = 0;
  for (int64_t at = 0; at < count; at += RUN_BLOCK) {
    sum += (double)run_reduce(FOLD_SUM, &unused, from + at, pk_min(RUN_BLOCK, count - at)).value[0];
  }
  return (lane)sum;
}

// Long runs of LANES planes, which memory delivers faster together than one after another.
INLINE cell runs_reduce_long(fold_op op, fold_state *state, const element *from, int64_t pitch,
                             int64_t count) {
  const int64_t block = op == FOLD_SUM && IS_SINGLE ? RUN_MOST_ABREAST : count;
  f64v wide[2] = {{0}};
  for (int64_t at = 0;;) {
    // The last block is never short of a vector.
    const int64_t left = count - at, size = left < block + LANES ? left : block;
    cell totals = runs_reduce_abreast(op, state, from + at, pitch, size, count <= RUN_MOST_ABREAST);
    if (size == count) return totals;
    wide[0] += widen_half((f32v)totals.value, 0), wide[1] += widen_half((f32v)totals.value, 1);
    totals.value = (vec)narrow_halves(wide[0], wide[1]);
    if ((at += size) == count) return totals;
  }
}

// The first place that holds `wanted`, or -1.
static int64_t run_find(const element *from, int64_t count, vec wanted) {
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
    return at + LANES - (int64_t)run_across_lanes(FOLD_MAX, fold_tap(FOLD_MAX, from_end)).value[0];
  }
  return -1;
}

INLINE bool runs_fold(fold_op op, const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const fold_op value_op = op == FOLD_WINNER ? FOLD_FLIPPED : op;
  const lane outer_divisor = line_divisor(tile, (line_place){0});
  fold_state state = fold_start(tile);
  for (int64_t w = 0; w < width->target; w++) {
    const int64_t count = width->spans[w].count;
    const vec divisor = splat(outer_divisor * divisors_of(width)[w]);
    const element *from = (const element *)tile->source.data + width->spans[w].first;
    element *to = (element *)tile->target.data + w;
    const bool abreast = IS_FLOAT && (op == FOLD_SUM || op == FOLD_MAX) && count >= LANES &&
                         (tile->strains_cache || count <= RUN_MOST_ABREAST) &&
                         tile->target.pitch[PK_PLANE] == 1;
    int64_t plane = 0;
    for (; abreast && plane + LANES <= tile->planes;
         plane += LANES, from += LANES * tile->source.pitch[PK_PLANE], to += LANES) {
      const cell totals = runs_reduce_long(op, &state, from, tile->source.pitch[PK_PLANE], count);
      fold_store(op, to, fold_result(op, &state, totals, divisor));
    }
    for (; plane < tile->planes; plane++) {
      cell total = fold_identity(op);
      if (op == FOLD_SUM && count > RUN_BLOCK) {
        total.value = splat(run_long_sum(from, count));
      } else {
        total = run_reduce(value_op, &state, from, count);
      }
      const vec result = fold_result(op, &state, total, divisor);
      store_part(to, result, 1);
      if (op == FOLD_WINNER) {
        state.alarm |= (ivec)(total.value == splat(LOWEST));
        pk_store_offset(tile->offsets.data, tile->offset_format.bytes,
                        plane * tile->offsets.pitch[PK_PLANE] + w, run_find(from, count, result));
      }
      from += tile->source.pitch[PK_PLANE];
      to += tile->target.pitch[PK_PLANE];
    }
  }
  return !any(state.alarm);
}

static bool runs_attempt(fold_op op, const pk_tile *tile) {
  return WITH_CONSTANT_FOLD(op, runs_fold, tile);
}

static bool runs_run(const pk_tile *tile) { return fold_run(tile, runs_attempt); }

static bool runs_suit(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  return fold_has_op(tile) && line_is_whole_plane(tile) && width->step == 1 &&
         width->most_taps >= (width->target == 1 ? 1 : 3) * LANES && !pk_axis_sweeps(width);
}

static const pk_kernel RUNS = {"runs",   runs_suit,         NULL,
                               runs_run, PK_PLANES_ABREAST, PK_ALONG_WINDOW};
