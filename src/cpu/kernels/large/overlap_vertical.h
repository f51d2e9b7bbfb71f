// large_overlap's way along an axis that has contiguous cells across it: it reduces rows into a
// block of lines.
//
// The windows of six adjacent lines share all but five rows at each end. So each line is a running
// total from the shared rows upwards, joined with one from them downwards, all in registers. The
// downward total of a whole block is kept, and stands for its rows once they are among the shared
// ones. Nothing is subtracted, so a NaN stays within the windows that hold it.
#pragma once

#include "cpu/kernels/common/untagged.h"

enum {
  OVERLAP_BLOCK = PK_OVERLAP_BLOCK,
  OVERLAP_MOST_WINDOW = 127,  // of one axis
  OVERLAP_MOST_TOTALS = OVERLAP_MOST_WINDOW / OVERLAP_BLOCK,
  OVERLAP_BUNDLE = 4,  // in long windows, the totals of this many blocks have a total of their own
  OVERLAP_LEAST_BUNDLED = 9 * OVERLAP_BLOCK
};

// A block's `wanted` has a bit for each real row above and below the shared ones, and for each
// line.
enum {
  OVERLAP_ABOVE = 1,
  OVERLAP_BELOW = 1 << OVERLAP_BLOCK,
  OVERLAP_LINE = 1 << 2 * OVERLAP_BLOCK
};

typedef struct {
  fold_op op;
  int lines;  // OVERLAP_BLOCK, or 1 for a line that has only shared rows
  bool from_lanes, to_target;
  bool is_short;  // the run is less than a vector
} overlap_form;

// The same reduction is made in each of `runs` runs.
typedef struct {
  const void *source;
  int64_t row_pitch, slice_pitch;
  // Places in the source: of the first shared row that is real, and of the rows just above and just
  // below the shared ones.
  int64_t shared, above, below;
  int64_t shared_rows, slices;
  uint32_t wanted;
  const lane *totals[OVERLAP_MOST_TOTALS];  // of further shared rows; their runs lie end to end
  int64_t total_count;
  lane *total;
  void *to;
  int64_t line_pitch;
  int64_t runs, run, source_run_pitch, target_run_pitch;
  const lane *line_divisors, *run_divisors;
} overlap_block;

// A block takes a whole cache line of each row at once, as its rows often compete for one set.
INLINE int overlap_unroll(overlap_form form) {
  return form.is_short ? 1 : form.lines > 1 ? 2 : GROUP;
}

typedef struct {
  fold_state state;
  const char *source;  // of the first vector, at place 0
  char *target;
  int64_t total;
  int64_t apart[GROUP];  // of each vector from the first
  int64_t row_bytes, line_bytes;
  lane run_divisor;
} overlap_cursor;

INLINE int64_t overlap_source_bytes(overlap_form form) {
  return form.from_lanes ? LANE_BYTES : ELEMENT_BYTES;
}

INLINE int64_t overlap_target_bytes(overlap_form form) {
  return form.to_target ? ELEMENT_BYTES : LANE_BYTES;
}

// Joins one row to the totals. Only the rows that are new to a block are watched for NaN.
INLINE void overlap_take(overlap_form form, const overlap_block *b, overlap_cursor *c,
                         const void *row, bool watches, vec *totals) {
  watches &= !form.from_lanes;
  vec taps[GROUP];
  UNROLLED
  for (int v = 0; v < overlap_unroll(form); v++) {
    const element *from = (const element *)row + c->apart[v];
    vec tap = form.from_lanes                  ? load_lanes((const lane *)row + c->apart[v])
              : form.is_short                  ? load_part(from, b->run)
              : watches && form.op == FOLD_MAX ? load_once(from)
                                               : load(from);
    if (!form.from_lanes) tap = untagged_tap(form.op, &c->state, tap);
    totals[v] = untagged_join(form.op, totals[v], taps[v] = tap);
  }
  if (watches) fold_watch(form.op, &c->state, taps, overlap_unroll(form));
}

INLINE void overlap_take_shared(overlap_form form, const overlap_block *b, overlap_cursor *c,
                                vec *shared) {
  const char *slice = c->source + b->shared * overlap_source_bytes(form);
  int64_t slices = form.lines > 1 ? 1 : b->slices;
  if (form.lines > 1 && b->shared_rows <= 0) slices = 0;
  for (; slices > 0; slices--, slice += b->slice_pitch * overlap_source_bytes(form)) {
    const char *row = slice;
    int64_t left = b->shared_rows;
    do {
      overlap_take(form, b, c, row, form.lines == 1, shared);
      row = stepped(row, c->row_bytes);
    } while (--left);
  }
  // After the rows, and in pairs, for a shorter chain of additions.
  UNROLLED
  for (int v = 0; v < overlap_unroll(form); v++) {
    if (form.lines == 1 || b->total_count % 2 == 0) break;
    shared[v] =
        untagged_join(form.op, shared[v], load_lanes(b->totals[0] + c->total + c->apart[v]));
  }

  for (int64_t t = b->total_count % 2; form.lines > 1 && t < b->total_count; t += 2) {
    const lane *first = b->totals[t] + c->total, *second = b->totals[t + 1] + c->total;
    UNROLLED
    for (int v = 0; v < overlap_unroll(form); v++) {
      const vec pair =
          untagged_join(form.op, load_lanes(first + c->apart[v]), load_lanes(second + c->apart[v]));
      shared[v] = untagged_join(form.op, shared[v], pair);
    }
  }
}

INLINE void overlap_store(overlap_form form, const overlap_block *b, const overlap_cursor *c,
                          int line, void *to, int64_t at, vec value) {
  if (!form.to_target) {
    store_lanes((lane *)to + at, value);
    return;
  }
  if (form.op == FOLD_SUM) value /= splat(b->line_divisors[line]) * c->run_divisor;
  if (form.op == FOLD_FLIPPED || form.op == FOLD_MAX_NAN) value = flipped(value, c->state.flip);
  fold_store(form.op, (element *)to + at, value);
}

INLINE void overlap_vectors(overlap_form form, const overlap_block *b, overlap_cursor *c) {
  const int unroll = overlap_unroll(form), last = form.lines - 1;
  vec upward[OVERLAP_BLOCK][GROUP], downward[GROUP];
  UNROLLED
  for (int v = 0; v < unroll; v++) {
    downward[v] = upward[last][v] = fold_identity(form.op).value;
  }
  overlap_take_shared(form, b, c, upward[last]);
  uint32_t wanted = b->wanted;
  __asm__ volatile("" : "+r"(wanted));  // so that its bits are tested where they are
  const char *row = c->source + b->above * overlap_source_bytes(form);
  UNROLLED
  for (int i = last - 1; i >= 0; i--, row = stepped(row, -c->row_bytes)) {
    UNROLLED
    for (int v = 0; v < unroll; v++) upward[i][v] = upward[i + 1][v];
    if (__builtin_expect(wanted & OVERLAP_ABOVE << i, 1))
      overlap_take(form, b, c, row, false, upward[i]);
  }
  row = c->source + b->below * overlap_source_bytes(form);
  char *to = c->target;
  UNROLLED
  for (int i = 0; i <= last; i++, row = stepped(row, c->row_bytes)) {
    if (i > 0 && __builtin_expect(!(wanted & OVERLAP_LINE << i), 0)) return;
    if (last > 0 && __builtin_expect(wanted & OVERLAP_BELOW << i, 1))
      overlap_take(form, b, c, row, true, downward);
    UNROLLED
    for (int v = 0; v < unroll; v++) {
      overlap_store(form, b, c, i, to, c->apart[v],
                    last > 0 ? untagged_join(form.op, upward[i][v], downward[v]) : upward[i][v]);
    }
    to = stepped(to, c->line_bytes);
  }
  UNROLLED
  for (int v = 0; v < unroll; v++) {
    if (last > 0 && b->total) store_lanes(b->total + c->total + c->apart[v], downward[v]);
  }
}

// Whether the alarm stayed clean.
INLINE bool overlap_runs(fold_op op, overlap_form form, const fold_state *state,
                         const overlap_block *b) {
  form.op = op;
  const int64_t source_bytes = overlap_source_bytes(form),
                target_bytes = overlap_target_bytes(form);
  const int64_t run = b->run, last = pk_max(0, run - LANES);
  overlap_cursor c = {.state = *state,
                      .row_bytes = b->row_pitch * source_bytes,
                      .line_bytes = b->line_pitch * target_bytes};
  for (int64_t r = 0; r < b->runs; r++) {
    if (form.to_target && op == FOLD_SUM) c.run_divisor = b->run_divisors[r];
    const char *source = (const char *)b->source + r * b->source_run_pitch * source_bytes;
    char *target = (char *)b->to + r * b->target_run_pitch * target_bytes;
    int64_t next = 0;
    // A single line has so little to do that it earns a loop for whole groups.
    for (; overlap_unroll(form) == GROUP && next + GROUP * LANES <= run; next += GROUP * LANES) {
      UNROLLED
      for (int v = 1; v < GROUP; v++) c.apart[v] = v * LANES;
      c.source = source + next * source_bytes;
      c.target = target + next * target_bytes;
      overlap_vectors(form, b, &c);
    }
    for (; next < run; next += overlap_unroll(form) * LANES) {
      const int64_t at = pk_min(next, last);
      UNROLLED
      for (int v = 1; v < overlap_unroll(form); v++) c.apart[v] = pk_min(v * LANES, last - at);
      c.source = source + at * source_bytes;
      c.target = target + at * target_bytes;
      c.total = r * run + at;
      overlap_vectors(form, b, &c);
    }
  }
  return !any(c.state.alarm);
}

// `restrict` lets the block's fields stay in registers. Short runs are too rare for constant folds.
#define OVERLAP_FUNCTION(name, ...)                                                     \
  static __attribute__((noinline)) bool name(fold_op op, const fold_state *state,       \
                                             const overlap_block *restrict block) {     \
    const overlap_form form = {op, __VA_ARGS__};                                        \
    if (form.is_short) return overlap_runs(op, form, state, block);                     \
    return WITH_UNTAGGED_FOLD(!IS_COMMON_TYPE || form.from_lanes || form.to_target, op, \
                              overlap_runs, form, state, block);                        \
  }
OVERLAP_FUNCTION(overlap_one_line, 1, false, false, false)
OVERLAP_FUNCTION(overlap_one_short_line, 1, false, false, true)
OVERLAP_FUNCTION(overlap_into_lines, OVERLAP_BLOCK, false, false, false)
OVERLAP_FUNCTION(overlap_into_short_lines, OVERLAP_BLOCK, false, false, true)
OVERLAP_FUNCTION(overlap_into_target, OVERLAP_BLOCK, false, true, false)
OVERLAP_FUNCTION(overlap_lanes_into_target, OVERLAP_BLOCK, true, true, false)
OVERLAP_FUNCTION(overlap_lanes_into_line, 1, true, false, false)

// A way down an axis at stride 1. The totals of earlier blocks wait in a ring.
typedef struct {
  fold_op op;
  fold_state state;
  bool from_lanes, to_target;
  const pk_tile_axis *axis;
  lane *ring;
  int64_t ring_pitch;
  overlap_block block;
} overlap_vertical;

// The most additions in a row that a descent makes.
static int64_t overlap_vertical_chain(int64_t window) {
  return window < 8 * OVERLAP_BLOCK ? 15 : 20;
}

static int64_t overlap_ring_size(int64_t window) {
  const int64_t totals = pk_max(1, window / OVERLAP_BLOCK);
  return window < OVERLAP_LEAST_BUNDLED ? totals : pk_round_up(totals, OVERLAP_BUNDLE);
}

static int64_t overlap_ring_slots(int64_t window) {
  return overlap_ring_size(window) + overlap_ring_size(window) / OVERLAP_BUNDLE;
}

// Block numbers start below 0, with the rows that are above the first block's new ones.
static uint32_t overlap_slot(const overlap_vertical *d, int64_t number) {
  return (uint32_t)(number + OVERLAP_BUNDLE * OVERLAP_MOST_TOTALS) %
         (uint32_t)overlap_ring_size(d->axis->window);
}

static lane *overlap_total(const overlap_vertical *d, int64_t number) {
  return d->ring + overlap_slot(d, number) * d->ring_pitch;
}

// The total of a bundle of blocks from `number` on. It is made if `is_new`.
static const lane *overlap_bundle(const overlap_vertical *d, int64_t number, bool is_new) {
  const int64_t slot =
      overlap_ring_size(d->axis->window) + overlap_slot(d, number) / OVERLAP_BUNDLE;
  lane *bundle = d->ring + slot * d->ring_pitch;
  if (!is_new) return bundle;
  const overlap_block totals = {.source = overlap_total(d, number),
                                .row_pitch = d->ring_pitch,
                                .shared_rows = OVERLAP_BUNDLE,
                                .slices = 1,
                                .to = bundle,
                                .runs = 1,
                                .run = pk_max(LANES, d->block.runs * d->block.run)};
  overlap_lanes_into_line(d->op, &d->state, &totals);
  return bundle;
}

// Lists the totals of the real rows that lie in whole blocks above `below`.
static void overlap_list_totals(overlap_vertical *d, int64_t number, int64_t below) {
  const pk_tile_axis *axis = d->axis;
  overlap_block *b = &d->block;
  b->total_count = 0;
  for (int64_t back = axis->window / OVERLAP_BLOCK - 1; back > 0; back--) {
    const int64_t first = below - back * OVERLAP_BLOCK;
    if (first + OVERLAP_BLOCK <= 0 || first >= axis->source) continue;
    if (axis->window >= OVERLAP_LEAST_BUNDLED && (number - back) % OVERLAP_BUNDLE == 0 &&
        back >= OVERLAP_BUNDLE && first + (OVERLAP_BUNDLE - 1) * OVERLAP_BLOCK < axis->source) {
      b->totals[b->total_count++] =
          overlap_bundle(d, number - back, number == 0 || back == OVERLAP_BUNDLE);
      back -= OVERLAP_BUNDLE - 1;
    } else {
      b->totals[b->total_count++] = overlap_total(d, number - back);
    }
  }
}

static void overlap_share_rows(overlap_vertical *d, int64_t first, int64_t count) {
  d->block.shared = pk_max(first, 0) * d->block.row_pitch;
  d->block.shared_rows = pk_min(first + count, d->axis->source) - pk_max(first, 0);
}

// A bit for each of a block's worth of places from `first` on that lies in [0, count).
static uint32_t overlap_bits_within(int64_t first, int64_t count) {
  const int64_t begin = pk_min(pk_max(0, -first), OVERLAP_BLOCK),
                end = pk_min(pk_max(0, count - first), OVERLAP_BLOCK);
  return ~0U << begin & ~(~0U << end);
}

// Makes the totals that the first blocks need, and looks for NaN in the rows that none takes as
// new.
static bool overlap_prime(overlap_vertical *d) {
  overlap_block *b = &d->block;
  const int64_t first_new = d->axis->start + d->axis->window - 1, pitch = b->target_run_pitch;
  const bool watches = IS_FLOAT && d->op <= FOLD_FLIPPED && !d->from_lanes;
  const int64_t blocks = pk_min(pk_ceil_div(first_new, OVERLAP_BLOCK),
                                watches ? INT64_MAX : d->axis->window / OVERLAP_BLOCK - 1);
  bool clean = true;
  b->slices = 1;
  b->target_run_pitch = b->run;
  for (int64_t number = -blocks; number < 0; number++) {
    overlap_share_rows(d, first_new + number * OVERLAP_BLOCK, OVERLAP_BLOCK);
    if (b->shared_rows <= 0) continue;
    b->to = overlap_total(d, number);
    clean &= (d->from_lanes    ? overlap_lanes_into_line
              : b->run < LANES ? overlap_one_short_line
                               : overlap_one_line)(d->op, &d->state, b);
  }
  b->target_run_pitch = pitch;
  return clean;
}

// Reduces block `number` into the lines from `to` on. The blocks must come in order.
static bool overlap_vertical_block(overlap_vertical *d, int64_t number, void *to) {
  const pk_tile_axis *axis = d->axis;
  overlap_block *b = &d->block;
  const int64_t line = number * OVERLAP_BLOCK, top = axis->start + line,
                below = top + axis->window - 1;
  b->above = (top + OVERLAP_BLOCK - 2) * b->row_pitch;
  b->below = below * b->row_pitch;
  b->wanted = overlap_bits_within(top, axis->source) * OVERLAP_ABOVE |
              overlap_bits_within(below, axis->source) * OVERLAP_BELOW |
              overlap_bits_within(line, axis->target) * OVERLAP_LINE;
  overlap_share_rows(d, top + OVERLAP_BLOCK - 1, axis->window % OVERLAP_BLOCK);
  overlap_list_totals(d, number, below);
  b->total =
      axis->window >= 2 * OVERLAP_BLOCK && below < axis->source ? overlap_total(d, number) : NULL;
  b->to = to;
  b->line_divisors = divisors_of(axis) + line;
  return (d->from_lanes    ? overlap_lanes_into_target
          : d->to_target   ? overlap_into_target
          : b->run < LANES ? overlap_into_short_lines
                           : overlap_into_lines)(d->op, &d->state, b);
}
