// The additions of grad_scatter. Neighbouring windows often share an argmax, and adding to one cell
// again and again is slow. So vectors first sum each run of such windows, and only a run's total is
// added to its cell.
#pragma once

#include "cpu/kernels/common/offsets.h"

enum {
  SCATTER_LONGEST_RUN = PK_FLOAT32_CHAIN,  // with totals in doubles, which round once more
  SCATTER_PARTS = 8,
  SCATTER_LANE_BITS = 8 * LANE_BYTES,
  SCATTER_BLOCK = SCATTER_LANE_BITS * LANES
};

INLINE ivec nowhere(void) { return sign_bit(); }

// A vector of runs, and the cells that they add to.
typedef struct {
  vec sums;
  ivec places;
} scatter_runs;

typedef struct {
  lane sums[SCATTER_BATCH + LANES];
  ilane places[SCATTER_BATCH + LANES];
} scatter_batch;

typedef struct {
  scatter_batch *batch;
  int64_t count;
  // The vectors of windows take these in turn. They are NULL if too few windows share a cell.
  scatter_runs *runs, *runs_end, *next;
  int turns;
  void *totals;
  bool is_wide;   // the totals are doubles, though the lanes are not
  ivec harmless;  // cells to which a lost window may add zero
} scatterer;

// Which sums have a place. In each block, a lane gathers one bit from every vector.
INLINE void scatter_list_sums(const scatter_batch *batch, int64_t count, uint64_t *words) {
  for (int64_t at = 0; at < count; words += SCATTER_BLOCK / 64) {
    uvec listed = {0}, bit = (uvec)isplat(1);
    for (const int64_t end = pk_min(at + SCATTER_BLOCK, count); at < end; at += LANES, bit += bit)
      listed |= bit & (uvec)((ivec)load_lanes((const lane *)batch->places + at) > nowhere());
    memcpy(words, &listed, sizeof listed);
  }
}

INLINE void scatter_add_as(bool is_wide, const scatter_batch *batch, int64_t count,
                           const uint64_t *words, void *totals) {
  for (size_t w = 0; w < (size_t)pk_round_up(count, SCATTER_BLOCK) / 64; w++) {
    const size_t first =
        w * 64 / SCATTER_BLOCK * SCATTER_BLOCK + w * 64 % SCATTER_BLOCK / SCATTER_LANE_BITS;
    const lane *sums = batch->sums + first;
    const ilane *places = batch->places + first;
    for (uint64_t bits = words[w]; bits; bits &= bits - 1) {
      const unsigned bit = (unsigned)__builtin_ctzll(bits),
                     i = bit % SCATTER_LANE_BITS * LANES + bit / SCATTER_LANE_BITS;
      if (is_wide) {
        ((double *)totals)[places[i]] += (double)sums[i];
      } else {
        ((lane *)totals)[places[i]] += sums[i];
      }
    }
  }
}

static __attribute__((noinline)) void scatter_add(bool is_wide, const scatter_batch *batch,
                                                  int64_t count, void *totals) {
  uint64_t words[SCATTER_BATCH / 64];
  scatter_list_sums(batch, count, words);
  IS_SINGLE &&is_wide ? scatter_add_as(true, batch, count, words, totals)
                      : scatter_add_as(false, batch, count, words, totals);
}

// Without runs, every window is added. Neighbours may still share a cell, so the additions
// alternate between parts of the batch.
static __attribute__((noinline)) void scatter_add_all(const scatter_batch *batch, int64_t count,
                                                      lane *totals) {
  const int64_t part = count / SCATTER_PARTS;
  for (int64_t i = 0; i < part; i++) {
    UNROLLED
    for (int p = 0; p < SCATTER_PARTS; p++)
      totals[batch->places[p * part + i]] += batch->sums[p * part + i];
  }
  for (int64_t i = SCATTER_PARTS * part; i < count; i++) totals[batch->places[i]] += batch->sums[i];
}

INLINE void scatter_end_runs(scatterer *s, vec sums, ivec places) {
  store_lanes(s->batch->sums + s->count, sums);
  store_lanes((lane *)s->batch->places + s->count, (vec)places);
  if (__builtin_expect((s->count += LANES) < SCATTER_BATCH, 1)) return;
  scatter_add(s->is_wide, s->batch, s->count, s->totals);
  s->count = 0;
}

INLINE void scatter_end_all_runs(scatterer *s) {
  for (scatter_runs *runs = s->runs; runs < s->runs_end; runs++) {
    scatter_end_runs(s, runs->sums, runs->places);
    runs->places = nowhere();
  }
  s->next = s->runs;
  s->turns = 0;
}

// Takes the first `count` lanes, except those that are lost.
INLINE void scatter_vector(scatterer *s, vec gradients, ivec places, ivec lost, int64_t count) {
  if (!s->runs) {
    store_lanes(s->batch->sums + s->count, keep(~lost, gradients));
    store_lanes((lane *)s->batch->places + s->count, (vec)iselect(lost, s->harmless, places));
    if (__builtin_expect((s->count += pk_min(count, LANES)) < SCATTER_BATCH, 1)) return;
    scatter_add_all(s->batch, s->count, s->totals);
    s->count = 0;
    return;
  }
  if (count < LANES) lost |= (ivec)(lane_numbers() > isplat(count - 1));
  places = iselect(lost, nowhere(), places);
  const scatter_runs last = *s->next;
  const ivec continues = (ivec)(places == last.places);
  *s->next = (scatter_runs){gradients + keep(continues, last.sums), places};
  scatter_end_runs(s, last.sums, iselect(continues, nowhere(), last.places));
  if (++s->next < s->runs_end) return;
  s->next = s->runs;
  if (s->is_wide && ++s->turns == SCATTER_LONGEST_RUN) scatter_end_all_runs(s);
}

INLINE void scatter_finish(scatterer *s) {
  if (s->runs) {
    scatter_end_all_runs(s);
    scatter_add(s->is_wide, s->batch, s->count, s->totals);
  } else {
    scatter_add_all(s->batch, s->count, s->totals);
  }
  s->count = 0;
}
