// The commonest averages of integers go from the source to the target in registers: those of wide
// pixels, and of pairs of columns whose blocks have no bytes to spare. Sliding ones go from the
// line.
#pragma once

#include "cpu/kernels/fused/store.h"

// A block of the source gives a block of sums, so whole vectors do too.
INLINE void average_pairs(bool is_simple, fused_form form, const load_rule *given,
                          const average_rule *average, const fused_taps *t, const fused_picks *p,
                          char *to) {
  const load_rule rule = {.packed_flip = is_simple ? isplat(0) : given->packed_flip};
  const u8v picks[2] = {p->picks[0], p->picks[1]};
  const char *const top = t->rows[0] + t->first, *const second = t->rows[1] + t->first;
  const int64_t run = t->repeats * t->run;
  for (int64_t next = 0; next < run; next += LANES) {
    const int64_t at = pk_min(next, run - LANES), place = at * LANE_BYTES;
    tally total = fused_add_rows(form, 2, &rule, picks, 2, BLOCK_BYTES,
                                 (const char *[2]){top + place, second + place}, NULL, t->ahead,
                                 tally_identity(FUSED_SUM));
    for (int64_t r = 2; __builtin_expect(r < t->row_count, 0); r++)
      total =
          fused_add_rows(form, 1, &rule, picks, 2, BLOCK_BYTES,
                         (const char *[2]){t->rows[r] + t->first + place}, NULL, t->ahead, total);
    store_average(is_simple, average, to + at * fused_cell_bytes(form), total.value);
  }
}

INLINE void average_vectors(int vectors, fused_form form, const load_rule *rule,
                            const average_rule *average, const fused_taps *t, int64_t first,
                            char *to) {
  tally totals[GROUP];
  fused_reduce(form, vectors, rule, t, first, LANES, totals);
  UNROLLED
  for (int v = 0; v < vectors; v++)
    store_average(false, average, to + v * LANES * fused_cell_bytes(form), totals[v].value);
}

INLINE void average_pixels(fused_form form, const load_rule *rule, const average_rule *average,
                           const fused_taps *t, char *to) {
  const int bytes = fused_cell_bytes(form);
  for (int64_t i = 0, first = t->first; i < t->repeats;
       i++, first += t->source_bytes, to += t->run * bytes) {
    int64_t at = 0;
    for (; at + GROUP * LANES <= t->run; at += GROUP * LANES)
      average_vectors(GROUP, form, rule, average, t, first + at * bytes, to + at * bytes);
    for (; at < t->run; at += LANES) {
      const int64_t place = overlapped(at, t->run) * bytes;
      average_vectors(1, form, rule, average, t, first + place, to + place);
    }
  }
}

// The taps are those of whole pixels, which make at least a vector. `picks` is NULL for wide ones.
static __attribute__((noinline, unused)) void fused_average_directly(const load_rule *given_rule,
                                                                     const store_rule *storing,
                                                                     const fused_taps *given,
                                                                     const fused_picks *picks,
                                                                     const fused_results *results) {
  if (IS_FLOAT || LANE_BYTES == 1) return;
  const fused_form form = {FUSED_SUM, LANE_BYTES == 2 ? POOLKIT_UINT8 : POOLKIT_UINT16, false};
  const load_rule rule = *given_rule;
  const average_rule average = average_rule_of(storing, results);
  const bool is_simple = is_simple_average(storing);
  char *to = results->to;
  for (fused_taps t = *given; t.lines > 0;
       t.lines--, t.first += t.line_bytes, to += t.line_lanes * fused_cell_bytes(form)) {
    if (!picks) {
      average_pixels(form, &rule, &average, &t, to);
    } else if (is_simple) {
      average_pairs(true, form, &rule, &average, &t, picks, to);
    } else {
      average_pairs(false, form, &rule, &average, &t, picks, to);
    }
  }
}

INLINE void average_across(bool is_simple, int vectors, const average_rule *average,
                           const lane *line, int64_t taps, int64_t pitch, char *to) {
  vec sums[GROUP];
  UNROLLED
  for (int v = 0; v < vectors; v++) sums[v] = load_lanes(line + v * LANES);
  for (int64_t t = 1; t < taps; t++) {
    UNROLLED
    for (int v = 0; v < vectors; v++) sums[v] += load_lanes(line + t * pitch + v * LANES);
  }
  UNROLLED
  for (int v = 0; v < vectors; v++)
    store_average(is_simple, average, to + v * VECTOR_BYTES / 2, sums[v]);
}

INLINE void average_line(bool is_simple, const store_rule *storing, fused_results r,
                         const lane *line, int64_t taps, int64_t pitch) {
  const average_rule average = average_rule_of(storing, &r);
  int64_t at = 0;
  for (; at + GROUP * LANES <= r.run; at += GROUP * LANES)
    average_across(is_simple, GROUP, &average, line + at, taps, pitch,
                   r.to + at * (LANE_BYTES / 2));
  for (; at < r.run; at += LANES) {
    const int64_t place = overlapped(at, r.run);
    average_across(is_simple, 1, &average, line + place, taps, pitch,
                   r.to + place * (LANE_BYTES / 2));
  }
}

// For short windows at stride 1, from a line that is already reduced down.
static __attribute__((noinline, unused)) void fused_average_across(const store_rule *storing,
                                                                   const fused_results *results,
                                                                   const lane *line, int64_t taps,
                                                                   int64_t pitch) {
  if (IS_FLOAT || LANE_BYTES == 1) return;
  is_simple_average(storing) ? average_line(true, storing, *results, line, taps, pitch)
                             : average_line(false, storing, *results, line, taps, pitch);
}
