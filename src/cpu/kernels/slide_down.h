// The slides kernel's way along an axis that has contiguous cells across it: it reduces rows into a
// block of lines.
//
// The windows of six adjacent lines share all but five rows at each end. So each line is a running
// total from the shared rows upwards, joined with one from them downwards, all in registers. The
// downward total of a whole block is kept, and stands for its rows once they are among the shared
// ones. Nothing is subtracted, so a NaN stays within the windows that hold it.
#pragma once

#include "cpu/kernels/untagged.h"

enum {
  SLIDE_BLOCK = PK_SLIDE_BLOCK,
  SLIDE_MOST_WINDOW = 127,  // of one axis
  SLIDE_MOST_TOTALS = SLIDE_MOST_WINDOW / SLIDE_BLOCK,
  SLIDE_BUNDLE = 4,  // in long windows, the totals of this many blocks have a total of their own
  SLIDE_LEAST_BUNDLED = 9 * SLIDE_BLOCK

};

// A block's `wanted` has a bit for each real row above and below the shared ones, and for each
// line.
enum { SLIDE_ABOVE = 1, SLIDE_BELOW = 1 << SLIDE_BLOCK, SLIDE_LINE = 1 << 2 * SLIDE_BLOCK };

typedef struct {
  fold_op op;
  int lines;  // SLIDE_BLOCK, or 1 for a line that has only shared rows
  bool from_lanes, to_target;
  bool is_short;  // the run is less than a vector
} slide_form;

// The same reduction is made in each of `runs` runs.
typedef struct {
  const void *source;
  int64_t row_pitch, slice_pitch;
  // Places in the source: of the first shared row that is real, and of the rows just above and just
  // below the shared ones.
  int64_t shared, above, below;
  int64_t shared_rows, slices;
  uint32_t wanted;
  const lane *totals[SLIDE_MOST_TOTALS];  // of further shared rows; their runs lie end to end
  int64_t total_count;
  lane *total;
  void *to;
  int64_t line_pitch;
  int64_t runs, run, source_run_pitch, target_run_pitch;
  const lane *line_divisors, *run_divisors;

} slide_block;

// A block takes a whole cache line of each row at once, as its rows often compete for one set.
INLINE int slide_abreast(slide_form form) { return form.is_short ? 1 : form.lines > 1 ? 2 : GROUP; }

typedef struct {
  fold_state state;
  const char *source;  // of the first vector, at place 0
  char *target;
  int64_t total;
  int64_t apart[GROUP];  // of each vector from the first
  int64_t row_bytes, line_bytes;
  lane run_divisor;
} slide_cursor;

INLINE int64_t slide_source_bytes(slide_form form) {
  return form.from_lanes ? LANE_BYTES : ELEMENT_BYTES;
}

INLINE int64_t slide_target_bytes(slide_form form) {
  return form.to_target ? ELEMENT_BYTES : LANE_BYTES;
}

// Joins one row to the totals. Only the rows that are new to a block are watched for NaN.
INLINE void slide_take(slide_form form, const slide_block *b, slide_cursor *c, const void *row,
                       bool watches, vec *totals) {
  watches &= !form.from_lanes;
  vec taps[GROUP];
  UNROLLED
  for (int v = 0; v < slide_abreast(form); v++) {
    const element *from = (const element *)row + c->apart[v];
    vec tap = form.from_lanes                  ? load_lanes((const lane *)row + c->apart[v])
              : form.is_short                  ? load_part(from, b->run)
              : watches && form.op == FOLD_MAX ? load_once(from)
                                               : load(from);
    if (!form.from_lanes) tap = untagged_tap(form.op, &c->state, tap);
    totals[v] = untagged_join(form.op, totals[v], taps[v] = tap);
  }
  if (watches) fold_watch(form.op, &c->state, taps, slide_abreast(form));
}

INLINE void slide_take_shared(slide_form form, const slide_block *b, slide_cursor *c, vec *shared) {
  const char *slice = c->source + b->shared * slide_source_bytes(form);
  int64_t slices = form.lines > 1 ? 1 : b->slices;
  if (form.lines > 1 && b->shared_rows <= 0) slices = 0;
  for (; slices > 0; slices--, slice += b->slice_pitch * slide_source_bytes(form)) {
    const char *row = slice;
    int64_t left = b->shared_rows;
    do {
      slide_take(form, b, c, row, form.lines == 1, shared);
      row = stepped(row, c->row_bytes);
    } while (--left);
  }
  // After the rows, and in pairs, for a shorter chain of additions.
  UNROLLED
  for (int v = 0; v < slide_abreast(form); v++) {
    if (form.lines == 1 || b->total_count % 2 == 0) break;
    shared[v] =
        untagged_join(form.op, shared[v], load_lanes(b->totals[0] + c->total + c->apart[v]));
  }

  for (int64_t t = b->total_count % 2; form.lines > 1 && t < b->total_count; t += 2) {
    const lane *first = b->totals[t] + c->total, *second = b->totals[t + 1] + c->total;
    UNROLLED
    for (int v = 0; v < slide_abreast(form); v++) {
      const vec pair =
          untagged_join(form.op, load_lanes(first + c->apart[v]), load_lanes(second + c->apart[v]));
      shared[v] = untagged_join(form.op, shared[v], pair);
    }
  }
}

INLINE void slide_store(slide_form form, const slide_block *b, const slide_cursor *c, int line,
                        void *to, int64_t at, vec value) {
  if (!form.to_target) {
    store_lanes((lane *)to + at, value);
    return;
  }
  if (form.op == FOLD_SUM) value /= splat(b->line_divisors[line]) * c->run_divisor;
  if (form.op == FOLD_FLIPPED || form.op == FOLD_CAREFUL) value = flipped(value, c->state.flip);
  fold_store(form.op, (element *)to + at, value);
}

INLINE void slide_vectors(slide_form form, const slide_block *b, slide_cursor *c) {
  const int abreast = slide_abreast(form), last = form.lines - 1;
  vec upward[SLIDE_BLOCK][GROUP], downward[GROUP];
  UNROLLED
  for (int v = 0; v < abreast; v++) {
    downward[v] = upward[last][v] = fold_identity(form.op).value;
  }
  slide_take_shared(form, b, c, upward[last]);
  uint32_t wanted = b->wanted;
  __asm__ volatile("" : "+r"(wanted));  // so that its bits are tested where they are
  const char *row = c->source + b->above * slide_source_bytes(form);
  UNROLLED
  for (int i = last - 1; i >= 0; i--, row = stepped(row, -c->row_bytes)) {
    UNROLLED
    for (int v = 0; v < abreast; v++) upward[i][v] = upward[i + 1][v];
    if (__builtin_expect(wanted & SLIDE_ABOVE << i, 1))
      slide_take(form, b, c, row, false, upward[i]);
  }
  row = c->source + b->below * slide_source_bytes(form);
  char *to = c->target;
  UNROLLED
  for (int i = 0; i <= last; i++, row = stepped(row, c->row_bytes)) {
    if (i > 0 && __builtin_expect(!(wanted & SLIDE_LINE << i), 0)) return;
    if (last > 0 && __builtin_expect(wanted & SLIDE_BELOW << i, 1))
      slide_take(form, b, c, row, true, downward);
    UNROLLED
    for (int v = 0; v < abreast; v++) {
      slide_store(form, b, c, i, to, c->apart[v],
                  last > 0 ? untagged_join(form.op, upward[i][v], downward[v]) : upward[i][v]);
    }
    to = stepped(to, c->line_bytes);
  }
  UNROLLED
  for (int v = 0; v < abreast; v++) {
    if (last > 0 && b->total) store_lanes(b->total + c->total + c->apart[v], downward[v]);
  }
}

// Whether the alarm stayed silent.
INLINE bool slide_runs(fold_op op, slide_form form, const fold_state *state, const slide_block *b) {
  form.op = op;
  const int64_t source_bytes = slide_source_bytes(form), target_bytes = slide_target_bytes(form);
  const int64_t run = b->run, last = pk_max(0, run - LANES);
  slide_cursor c = {.state = *state,
                    .row_bytes = b->row_pitch * source_bytes,
                    .line_bytes = b->line_pitch * target_bytes};
  for (int64_t r = 0; r < b->runs; r++) {
    if (form.to_target && op == FOLD_SUM) c.run_divisor = b->run_divisors[r];
    const char *source = (const char *)b->source + r * b->source_run_pitch * source_bytes;
    char *target = (char *)b->to + r * b->target_run_pitch * target_bytes;
    int64_t next = 0;
    // A single line has so little to do that it earns a loop for whole groups.
    for (; slide_abreast(form) == GROUP && next + GROUP * LANES <= run; next += GROUP * LANES) {
      UNROLLED
      for (int v = 1; v < GROUP; v++) c.apart[v] = v * LANES;
      c.source = source + next * source_bytes;
      c.target = target + next * target_bytes;
      slide_vectors(form, b, &c);
    }
    for (; next < run; next += slide_abreast(form) * LANES) {
      const int64_t at = pk_min(next, last);
      UNROLLED
      for (int v = 1; v < slide_abreast(form); v++) c.apart[v] = pk_min(v * LANES, last - at);
      c.source = source + at * source_bytes;
      c.target = target + at * target_bytes;
      c.total = r * run + at;
      slide_vectors(form, b, &c);
    }
  }
  return !any(c.state.alarm);
}

// `restrict` lets the block's fields stay in registers. Short runs are too rare for constant folds.
#define SLIDE_FUNCTION(name, ...)                                                                 \
  static __attribute__((noinline)) bool name(fold_op op, const fold_state *state,                 \
                                             const slide_block *restrict block) {                 \
    const slide_form form = {op, __VA_ARGS__};                                                    \
    if (form.is_short) return slide_runs(op, form, state, block);                                 \
    return WITH_UNTAGGED_FOLD(!IS_HOT || form.from_lanes || form.to_target, op, slide_runs, form, \
                              state, block);                                                      \
  }
SLIDE_FUNCTION(slide_one_line, 1, false, false, false)
SLIDE_FUNCTION(slide_one_short_line, 1, false, false, true)
SLIDE_FUNCTION(slide_into_lines, SLIDE_BLOCK, false, false, false)
SLIDE_FUNCTION(slide_into_short_lines, SLIDE_BLOCK, false, false, true)
SLIDE_FUNCTION(slide_into_target, SLIDE_BLOCK, false, true, false)
SLIDE_FUNCTION(slide_lanes_into_target, SLIDE_BLOCK, true, true, false)
SLIDE_FUNCTION(slide_lanes_into_line, 1, true, false, false)

// A way down an axis at stride 1. The totals of earlier blocks wait in a ring.
typedef struct {
  fold_op op;
  fold_state state;
  bool from_lanes, to_target;
  const pk_tile_axis *axis;
  lane *ring;
  int64_t ring_pitch;
  slide_block block;
} slide_descent;

// The most additions in a row that a descent makes.
static int64_t slide_descent_chain(int64_t window) { return window < 8 * SLIDE_BLOCK ? 15 : 20; }

static int64_t slide_ring_size(int64_t window) {
  const int64_t totals = pk_max(1, window / SLIDE_BLOCK);
  return window < SLIDE_LEAST_BUNDLED ? totals : pk_round_up(totals, SLIDE_BUNDLE);
}

static int64_t slide_ring_slots(int64_t window) {
  return slide_ring_size(window) + slide_ring_size(window) / SLIDE_BUNDLE;
}

// Block numbers start below 0, with the rows that are above the first block's new ones.
static uint32_t slide_slot(const slide_descent *d, int64_t number) {
  return (uint32_t)(number + SLIDE_BUNDLE * SLIDE_MOST_TOTALS) %
         (uint32_t)slide_ring_size(d->axis->window);
}

static lane *slide_total(const slide_descent *d, int64_t number) {
  return d->ring + slide_slot(d, number) * d->ring_pitch;
}

// The total of a bundle of blocks from `number` on. It is made if `is_new`.
static const lane *slide_bundle(const slide_descent *d, int64_t number, bool is_new) {
  const int64_t slot = slide_ring_size(d->axis->window) + slide_slot(d, number) / SLIDE_BUNDLE;
  lane *bundle = d->ring + slot * d->ring_pitch;
  if (!is_new) return bundle;
  const slide_block totals = {.source = slide_total(d, number),
                              .row_pitch = d->ring_pitch,
                              .shared_rows = SLIDE_BUNDLE,
                              .slices = 1,
                              .to = bundle,
                              .runs = 1,
                              .run = pk_max(LANES, d->block.runs * d->block.run)};
  slide_lanes_into_line(d->op, &d->state, &totals);
  return bundle;
}

// Lists the totals of the real rows that lie in whole blocks above `below`.
static void slide_list_totals(slide_descent *d, int64_t number, int64_t below) {
  const pk_tile_axis *axis = d->axis;
  slide_block *b = &d->block;
  b->total_count = 0;
  for (int64_t back = axis->window / SLIDE_BLOCK - 1; back > 0; back--) {
    const int64_t first = below - back * SLIDE_BLOCK;
    if (first + SLIDE_BLOCK <= 0 || first >= axis->source) continue;
    if (axis->window >= SLIDE_LEAST_BUNDLED && (number - back) % SLIDE_BUNDLE == 0 &&
        back >= SLIDE_BUNDLE && first + (SLIDE_BUNDLE - 1) * SLIDE_BLOCK < axis->source) {
      b->totals[b->total_count++] =
          slide_bundle(d, number - back, number == 0 || back == SLIDE_BUNDLE);
      back -= SLIDE_BUNDLE - 1;
    } else {
      b->totals[b->total_count++] = slide_total(d, number - back);
    }
  }
}

static void slide_share_rows(slide_descent *d, int64_t first, int64_t count) {
  d->block.shared = pk_max(first, 0) * d->block.row_pitch;
  d->block.shared_rows = pk_min(first + count, d->axis->source) - pk_max(first, 0);
}

// A bit for each of a block's worth of places from `first` on that lies in [0, count).
static uint32_t slide_bits_within(int64_t first, int64_t count) {
  const int64_t begin = pk_min(pk_max(0, -first), SLIDE_BLOCK),
                end = pk_min(pk_max(0, count - first), SLIDE_BLOCK);
  return ~0U << begin & ~(~0U << end);
}

// Makes the totals that the first blocks need, and looks for NaN in the rows that none takes as
// new.
static bool slide_prime(slide_descent *d) {
  slide_block *b = &d->block;
  const int64_t first_new = d->axis->start + d->axis->window - 1, pitch = b->target_run_pitch;
  const bool watches = IS_FLOAT && d->op <= FOLD_FLIPPED && !d->from_lanes;
  const int64_t blocks = pk_min(pk_ceil_div(first_new, SLIDE_BLOCK),
                                watches ? INT64_MAX : d->axis->window / SLIDE_BLOCK - 1);
  bool silent = true;
  b->slices = 1;
  b->target_run_pitch = b->run;
  for (int64_t number = -blocks; number < 0; number++) {
    slide_share_rows(d, first_new + number * SLIDE_BLOCK, SLIDE_BLOCK);
    if (b->shared_rows <= 0) continue;
    b->to = slide_total(d, number);
    silent &= (d->from_lanes    ? slide_lanes_into_line
               : b->run < LANES ? slide_one_short_line
                                : slide_one_line)(d->op, &d->state, b);
  }
  b->target_run_pitch = pitch;
  return silent;
}

// Reduces block `number` into the lines from `to` on. The blocks must come in order.
static bool slide_descend(slide_descent *d, int64_t number, void *to) {
  const pk_tile_axis *axis = d->axis;
  slide_block *b = &d->block;
  const int64_t line = number * SLIDE_BLOCK, top = axis->start + line,
                below = top + axis->window - 1;
  b->above = (top + SLIDE_BLOCK - 2) * b->row_pitch;
  b->below = below * b->row_pitch;
  b->wanted = slide_bits_within(top, axis->source) * SLIDE_ABOVE |
              slide_bits_within(below, axis->source) * SLIDE_BELOW |
              slide_bits_within(line, axis->target) * SLIDE_LINE;
  slide_share_rows(d, top + SLIDE_BLOCK - 1, axis->window % SLIDE_BLOCK);
  slide_list_totals(d, number, below);
  b->total =
      axis->window >= 2 * SLIDE_BLOCK && below < axis->source ? slide_total(d, number) : NULL;
  b->to = to;
  b->line_divisors = divisors_of(axis) + line;
  return (d->from_lanes    ? slide_lanes_into_target
          : d->to_target   ? slide_into_target
          : b->run < LANES ? slide_into_short_lines
                           : slide_into_lines)(d->op, &d->state, b);
}
