// Reduces along one axis, with vectors across it. Any spans will do: strided, dilated, adaptive.
// This part reduces spans that barely overlap, one by one.
#pragma once

#include "cpu/kernels/common/fold.h"

typedef enum {
  PASS_MAX,  // passes over NaN, and raises the alarm
  PASS_MAX_NAN,
  PASS_SUM,
  PASS_WIDE_SUM,  // float32 cells, float64 totals
  // A cell's value is an integer key and its tag an offset. Comparing both is a total order, so
  // the axes may be reduced in any order. Cells in scratch keep their tags `tag_distance` lanes
  // further on.
  PASS_ARGMAX
} pass_op;

// A tag beyond half of this says that no cell won. Its sign makes it lose every tie.
#define NO_ARGMAX (INT64_C(1) << (8 * LANE_BYTES - 2))

typedef struct {
  ivec flip, alarm;
  ivec skips_nan, skips_lowest, skips_nodata, last_wins, no_argmax;
  vec nodata;
  bool plain;  // the first of equal cells wins, and none is a gap
} pass_rules;

typedef struct {
  int64_t count, source_pitch, target_pitch;
} pass_loop;

#define ONCE                          \
  {                                   \
    {1, 0, 0}, {1, 0, 0}, { 1, 0, 0 } \
  }

typedef struct {
  const pk_tile_axis *axis;
  bool from_input;  // the source holds elements; otherwise it holds an earlier pass's lanes
  const void *source;
  lane *target;
  int64_t source_pitch, target_pitch;  // along the axis
  int64_t run;                         // contiguous cells across it; short only in the input
  pass_loop loops[3];                  // over the remaining dimensions
  int64_t tag_distance;
  partial *carry;  // one for each vector of the run
  const char *source_end;
  int64_t prefetch_bytes, chunk_taps;
  bool is_only_sum;  // no other axis adds to the error
} axis_pass;

typedef struct {
  pass_op op;
  bool from_input;
  int vectors;
  bool ragged;   // vectors stop at the run's end, and so may overlap
  int64_t last;  // if so, the greatest distance of one from the first
} pass_form;

INLINE int64_t pass_place(pass_form form, int v) {
  return form.ragged ? pk_min(v * LANES, form.last) : v * LANES;
}

static pass_rules pass_rules_for(const pk_ordering *ordering) {
  const lane nodata = IS_FLOAT ? (lane)ordering->nodata : (lane)ordering->nodata_int64;
  return (pass_rules){.flip = order_flip(ordering),
                      .skips_nan = isplat(-!ordering->nan_propagates),
                      .skips_lowest = isplat(-ordering->infinity_never_wins),
                      .skips_nodata = isplat(-ordering->has_nodata),
                      .last_wins = isplat(-ordering->last_wins),
                      .no_argmax = isplat(ordering->last_wins ? -NO_ARGMAX : NO_ARGMAX),
                      .nodata = splat(nodata),
                      .plain = !ordering->last_wins && !ordering->has_nodata};
}

// Between a float's bits and an integer that sorts as it does.
INLINE ivec sortable(ivec bits) {
  return IS_FLOAT ? bits ^ ((ivec)(bits < 0) & ~sign_bit()) : bits;
}

INLINE partial pass_identity(pass_op op, const pass_rules *rules) {
  if (op == PASS_ARGMAX) return (partial){(vec)sortable((ivec)splat(LOWEST)), rules->no_argmax};
  return fold_identity(op >= PASS_SUM ? FOLD_SUM : FOLD_MAX);
}

INLINE partial pass_argmax_key(const pass_rules *rules, vec given) {
  const vec value = flipped(given, rules->flip) + 0;  // so that the two zeros tie
  const ivec is_nan = unordered(value, value);
  const ivec absent = (is_nan & rules->skips_nan) |
                      ((ivec)(value == splat(LOWEST)) & rules->skips_lowest) |
                      ((ivec)(given == rules->nodata) & rules->skips_nodata);
  const ivec key = sortable(iselect(is_nan, ~sign_bit(), (ivec)value));
  return (partial){vselect(absent, pass_identity(PASS_ARGMAX, rules).value, (vec)key),
                   absent & rules->no_argmax};
}

INLINE partial pass_join(pass_op op, const pass_rules *rules, partial total, partial next) {
  if (op == PASS_ARGMAX) {
    const ivec key = (ivec)total.value, next_key = (ivec)next.value;
    const ivec later_wins =
        IS_FLOAT ? rules->last_wins | (ivec)(key == ~sign_bit()) : rules->last_wins;
    const ivec beats = (ivec)(next_key > key) |
                       ((ivec)(next_key == key) & ((ivec)(total.tag > next.tag) ^ later_wins));
    return (partial){vselect(beats, next.value, total.value), iselect(beats, next.tag, total.tag)};
  }
  vec value = op >= PASS_SUM ? total.value + next.value : vmax(next.value, total.value);
  if (op == PASS_MAX_NAN) value = (vec)((ivec)value | unordered(next.value, next.value));
  return (partial){value, total.tag};
}

// A long total. For PASS_WIDE_SUM its two vectors hold the doubles.
INLINE partial pass_accumulate(pass_op op, const pass_rules *rules, partial total, partial next) {
  if (op != PASS_WIDE_SUM) return pass_join(op, rules, total, next);
  return (partial){(vec)((f64v)total.value + widen_half((f32v)next.value, 0)),
                   (ivec)((f64v)total.tag + widen_half((f32v)next.value, 1))};
}

INLINE partial pass_narrow(pass_op op, partial total) {
  if (op == PASS_WIDE_SUM) total.value = (vec)narrow_halves((f64v)total.value, (f64v)total.tag);
  return total;
}

INLINE partial pass_load_lanes(pass_op op, const lane *from, int64_t tag_distance) {
  return (partial){load_lanes(from),
                   op == PASS_ARGMAX ? (ivec)load_lanes(from + tag_distance) : isplat(0)};
}

INLINE void pass_store(pass_op op, lane *to, int64_t tag_distance, partial result) {
  store_lanes(to, result.value);
  if (op == PASS_ARGMAX) store_lanes(to + tag_distance, (vec)result.tag);
}

// Loads the cells at element `at` of the source, which are tap number `tap`.
INLINE void pass_load(pass_form form, pass_rules *rules, const axis_pass *p, int64_t at,
                      int64_t tap, partial *cells) {
  vec taps[GROUP] = {{0}};
  UNROLLED
  for (int v = 0; v < form.vectors; v++) {
    if (!form.from_input) {
      cells[v] = pass_load_lanes(form.op, (const lane *)p->source + at + pass_place(form, v),
                                 p->tag_distance);
    } else {
      const element *from = (const element *)p->source + at + pass_place(form, v);
      taps[v] = form.vectors == 1 ? load_tail(p->source_end, from, p->run) : load_once(from);
      cells[v] = form.op == PASS_ARGMAX ? pass_argmax_key(rules, taps[v])
                 : form.op >= PASS_SUM  ? (partial){taps[v], isplat(0)}
                                        : (partial){flipped(taps[v], rules->flip), isplat(0)};
    }
    // Unsigned, since idle lanes of scratch may hold anything.
    if (form.op == PASS_ARGMAX)
      cells[v].tag = (ivec)((uvec)cells[v].tag + (uvec)isplat(tap * p->axis->weight));
  }
  if (form.from_input && form.op == PASS_MAX) {
    fold_state watcher = {.alarm = rules->alarm};
    fold_watch(FOLD_MAX, &watcher, taps, form.vectors);
    rules->alarm = watcher.alarm;
  }
  if (form.from_input && p->prefetch_bytes) {
    const char *ahead = (const char *)((const element *)p->source + at) + p->prefetch_bytes;
    prefetch_far(&ahead, form.vectors * LANES);
  }
}

enum { PASS_SUM_CHUNK = 8, PASS_SUM_WHOLE = 15 };

// The most additions in a row that PASS_SUM makes along an axis.
static inline int64_t pass_chain(const pk_tile_axis *axis) {
  const int64_t taps = axis->most_taps;
  return pk_wants_van_herk(axis) || taps <= PASS_SUM_WHOLE
             ? taps
             : pk_min(taps, PASS_SUM_CHUNK + (taps - 1) / PASS_SUM_CHUNK);
}

// Taps [begin, end) of a span of `count`. Long spans go in chunks, so that few streams are open
// at once, and so that float32 chains stay short.
typedef struct {
  int64_t begin, end, count;
} pass_chunk;

// Finds the argmax of a chunk of the input by comparing floats, which is far less work than keys.
// False if the chunk holds a NaN or a result of -inf, which need the keys.
INLINE bool pass_argmax_without_keys(pass_form form, const pass_rules *rules, const axis_pass *p,
                                     int64_t from, pass_chunk chunk, partial *totals) {
  if (!IS_FLOAT || form.op != PASS_ARGMAX || !form.from_input || !rules->plain || p->run < LANES)
    return false;
  fold_state state = {.flip = rules->flip};
  vec taps[GROUP] = {{0}};
  UNROLLED
  for (int v = 0; v < form.vectors; v++) totals[v] = fold_identity(FOLD_ARGMAX);
  for (int64_t t = chunk.begin; t < chunk.end; t++) {
    const element *tap = (const element *)p->source + from + t * p->source_pitch * p->axis->step;
    UNROLLED
    for (int v = 0; v < form.vectors; v++) {
      taps[v] = fold_load(FOLD_ARGMAX, &state, tap + pass_place(form, v));
      totals[v] = fold_add(FOLD_ARGMAX, totals[v], taps[v], isplat(t * p->axis->weight));
    }
    fold_watch(FOLD_ARGMAX, &state, taps, form.vectors);
    const char *ahead = (const char *)tap + p->prefetch_bytes;
    prefetch_far(&ahead, form.vectors * LANES);
  }
  UNROLLED
  for (int v = 0; v < form.vectors; v++) {
    state.alarm |= (ivec)(totals[v].value == splat(LOWEST));
    totals[v].value = (vec)sortable((ivec)(totals[v].value + 0));
  }
  return !any(state.alarm);
}

INLINE void pass_reduce(pass_form form, pass_rules *rules, const axis_pass *p, int64_t from,
                        lane *to, partial *carry, pass_chunk chunk) {
  const int64_t tap_pitch = p->source_pitch * p->axis->step;
  partial totals[GROUP], taps[GROUP];
  if (!pass_argmax_without_keys(form, rules, p, from, chunk, totals)) {
    UNROLLED
    for (int v = 0; v < form.vectors; v++) totals[v] = pass_identity(form.op, rules);
    for (int64_t t = chunk.begin; t < chunk.end; t++) {
      pass_load(form, rules, p, from + t * tap_pitch, t, taps);
      UNROLLED
      for (int v = 0; v < form.vectors; v++)
        totals[v] = pass_join(form.op, rules, totals[v], taps[v]);
    }
  }
  if (chunk.end - chunk.begin < chunk.count) {
    UNROLLED
    for (int v = 0; v < form.vectors; v++) {
      const partial before = chunk.begin == 0 ? pass_identity(form.op, rules) : carry[v];
      carry[v] = pass_accumulate(form.op, rules, before, totals[v]);
      totals[v] = pass_narrow(form.op, carry[v]);
    }
    if (chunk.end < chunk.count) return;
  }
  UNROLLED
  for (int v = 0; v < form.vectors; v++)
    pass_store(form.op, to + pass_place(form, v), p->tag_distance, totals[v]);
}

// Only the commonest passes earn a copy for whole groups, and the rest take those as ragged.
INLINE bool pass_has_whole_groups(pass_form form) {
  return IS_COMMON_TYPE && (form.op == PASS_MAX || form.op == PASS_SUM || form.op == PASS_WIDE_SUM);
}

// The form for what is left of a run: a ragged group, or a last vector that overlaps the others.
INLINE pass_form pass_rest(pass_form form, int vectors, int64_t left) {
  return (pass_form){form.op, form.from_input, vectors, vectors > 1, left - LANES};
}

INLINE void pass_one_by_one(pass_form form, pass_rules *rules, const axis_pass *p, int64_t source,
                            lane *target) {
  const int64_t most = p->chunk_taps, run = p->run;
  for (int64_t t = 0; t < p->axis->target; t++, target += p->target_pitch) {
    const pk_span span = p->axis->spans[t];
    const int64_t from = source + span.first * p->source_pitch;
    pass_chunk chunk = {0, 0, span.count};
    do {
      chunk = (pass_chunk){chunk.end, pk_min(chunk.end + most, span.count), span.count};
      partial *carry = p->carry;
      int64_t at = 0;
      for (; pass_has_whole_groups(form) && at + GROUP * LANES <= run;
           at += GROUP * LANES, carry += GROUP) {
        pass_reduce(form, rules, p, from + at, target + at, carry, chunk);
      }
      for (; at + LANES < run; at += GROUP * LANES, carry += GROUP) {
        pass_reduce(pass_rest(form, GROUP, run - at), rules, p, from + at, target + at, carry,
                    chunk);
      }
      if (at < run) {
        at = pk_max(0, run - LANES);
        pass_reduce(pass_rest(form, 1, 0), rules, p, from + at, target + at, carry, chunk);
      }
    } while (chunk.end < span.count);
  }
}
