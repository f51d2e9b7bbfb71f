// A pass over spans that overlap. They are taken in groups that all reach one pivot: each is then a
// running total from the pivot backwards, joined with one from the pivot forwards (van Herk, Gil
// and Werman). That reads each cell twice whatever the window, and never subtracts, so a NaN or a
// huge value stays within the windows that hold it.
#pragma once

#include "cpu/kernels/large/separable_pass.h"

// One direction of a group. `tap` counts from the pivot, and `next` is the cell it names.
typedef struct {
  partial totals[GROUP];
  int64_t next, at, tap;
  // For PASS_WIDE_SUM, a total's value holds just the latest taps. Every few taps these move into
  // `earlier`, which the tag then holds as float32.
  partial earlier[GROUP];
} pass_runner;

INLINE void pass_start(pass_form form, const pass_rules *rules, pass_runner *runner, int64_t next,
                       int64_t at, int64_t tap) {
  runner->next = next;
  runner->at = at;
  runner->tap = tap;
  UNROLLED
  for (int v = 0; v < form.vectors; v++)
    runner->totals[v] = runner->earlier[v] = pass_identity(form.op, rules);
}

INLINE void pass_take(pass_form form, pass_rules *rules, const axis_pass *p, pass_runner *runner,
                      int direction) {
  partial taps[GROUP];
  pass_load(form, rules, p, runner->at, runner->tap, taps);
  UNROLLED
  for (int v = 0; v < form.vectors; v++)
    runner->totals[v] = pass_join(form.op, rules, runner->totals[v], taps[v]);
  runner->next += direction * p->axis->step;
  runner->at += direction * p->axis->step * p->source_pitch;
  runner->tap += direction;
  if (form.op != PASS_WIDE_SUM || __builtin_expect((runner->tap & 7) != 0, 1)) return;
  UNROLLED
  for (int v = 0; v < form.vectors; v++) {
    runner->earlier[v] = pass_accumulate(form.op, rules, runner->earlier[v], runner->totals[v]);
    runner->totals[v] = (partial){splat(0), (ivec)pass_narrow(form.op, runner->earlier[v]).value};
  }
}

INLINE partial pass_running_total(pass_op op, partial total) {
  if (op == PASS_WIDE_SUM) total.value += (vec)total.tag;
  return total;
}

// Does the group of spans that starts with `first`, and returns the next group's first.
INLINE int64_t pass_group(pass_form form, pass_rules *rules, const axis_pass *p, int64_t source,
                          lane *target, int64_t first) {
  const pk_span *spans = p->axis->spans;
  const int64_t step = p->axis->step, period = p->axis->period, targets = p->axis->target;
  const int64_t pivot = spans[first].first + spans[first].count * step,
                pitch = period * p->target_pitch;
  int64_t end = first + period;
  while (end < targets && spans[first].count > 0 && spans[end].count > 0 &&
         spans[end].first <= pivot)
    end += period;
  pass_runner runner;
  pass_start(form, rules, &runner, pivot - step, source + (pivot - step) * p->source_pitch, -1);
  lane *to = target + end * p->target_pitch;
  for (const pk_span *span = spans + end; span != spans + first;) {
    span -= period;
    to -= pitch;
    while (runner.next >= span->first) pass_take(form, rules, p, &runner, -1);
    UNROLLED
    for (int v = 0; v < form.vectors; v++) {
      pass_store(form.op, to + pass_place(form, v), p->tag_distance,
                 pass_running_total(form.op, runner.totals[v]));
    }
  }
  pass_start(form, rules, &runner, pivot, source + pivot * p->source_pitch, 0);
  for (const pk_span *span = spans + first; span != spans + end; span += period, to += pitch) {
    const int64_t span_end = span->first + span->count * step;
    while (runner.next < span_end) pass_take(form, rules, p, &runner, 1);
    // All are read before any is written, as they may overlap.
    partial results[GROUP];
    UNROLLED
    for (int v = 0; v < form.vectors; v++) {
      results[v] = pass_join(form.op, rules,
                             pass_load_lanes(form.op, to + pass_place(form, v), p->tag_distance),
                             pass_running_total(form.op, runner.totals[v]));
      results[v].tag += isplat((span->count - runner.tap) * p->axis->weight);
    }
    UNROLLED
    for (int v = 0; v < form.vectors; v++)
      pass_store(form.op, to + pass_place(form, v), p->tag_distance, results[v]);
  }
  return end;
}

INLINE void pass_groups(pass_form form, pass_rules *rules, const axis_pass *p, int64_t source,
                        lane *target) {
  for (int64_t phase = 0; phase < pk_min(p->axis->period, p->axis->target); phase++) {
    for (int64_t t = phase; t < p->axis->target;) t = pass_group(form, rules, p, source, target, t);
  }
}

INLINE void pass_van_herk(pass_form form, pass_rules *rules, const axis_pass *p, int64_t source,
                          lane *target) {
  int64_t at = 0;
  for (; pass_has_whole_groups(form) && at + GROUP * LANES <= p->run; at += GROUP * LANES) {
    pass_groups(form, rules, p, source + at, target + at);
  }
  for (; at + LANES < p->run; at += GROUP * LANES) {
    pass_groups(pass_rest(form, GROUP, p->run - at), rules, p, source + at, target + at);
  }
  if (at < p->run) {
    at = pk_max(0, p->run - LANES);
    pass_groups(pass_rest(form, 1, 0), rules, p, source + at, target + at);
  }
}

// Chunks are as even as they can be.
static int64_t pass_chunk_taps(pass_op op, const axis_pass *p) {
  // A wide sum's chunks cost more, and short runs that lie end to end are one stream anyway.
  const bool is_short = op == PASS_WIDE_SUM && p->run <= PASS_SHORT_RUN &&
                        p->source_pitch == p->run && p->is_only_sum;
  if (op == PASS_SUM && p->axis->most_taps <= PASS_SUM_WHOLE && p->run <= PASS_SHORT_RUN)
    return PASS_SUM_WHOLE;
  const int64_t most = op < PASS_SUM || op == PASS_ARGMAX ? 16 : is_short ? 24 : PASS_SUM_CHUNK;
  return pk_ceil_div(p->axis->most_taps, pk_ceil_div(p->axis->most_taps, most));
}

INLINE void pass_loops(pass_op op, bool from_input, pass_rules *shared_rules,
                       const axis_pass *given) {
  // Local copies, which the compiler knows that no store can change.
  const pk_tile_axis axis = *given->axis;
  axis_pass p = *given;
  p.axis = &axis;
  p.chunk_taps = pass_chunk_taps(op, given);
  pass_rules rules = *shared_rules;
  const pass_form form = {op, from_input, GROUP, false, 0};
  // Hardware follows few streams, and a pass has one for each tap. Short runs usually lie end to
  // end, so there the way ahead leads through many of them, and further if other work comes between
  // planes.
  const int64_t run_bytes = p.run * ELEMENT_BYTES;
  const bool uses_van_herk = pk_wants_van_herk(&axis);
  const bool is_long =
      run_bytes > PASS_LONG_RUN_BYTES || (run_bytes > PASS_SHORT_RUN && p.source_pitch != p.run);
  p.prefetch_bytes = !p.from_input ? 0
                     : is_long
                         ? (uses_van_herk || run_bytes <= PASS_LONG_RUN_BYTES ? PASS_SHORT_RUN : 0)
                     : given->loops[0].count > 1 ? PASS_PLANE_PREFETCH_BYTES
                                                 : pk_max(FAR_PREFETCH_BYTES, 8 * run_bytes);
  const pass_loop *loops = given->loops;
  for (int64_t i = 0; i < loops[0].count; i++) {
    for (int64_t j = 0; j < loops[1].count; j++) {
      for (int64_t k = 0; k < loops[2].count; k++) {
        const int64_t source =
            i * loops[0].source_pitch + j * loops[1].source_pitch + k * loops[2].source_pitch;
        lane *target = p.target + i * loops[0].target_pitch + j * loops[1].target_pitch +
                       k * loops[2].target_pitch;
        if (uses_van_herk) {
          pass_van_herk(form, &rules, &p, source, target);
        } else {
          pass_one_by_one(form, &rules, &p, source, target);
        }
      }
    }
  }
  shared_rules->alarm = rules.alarm;
}

// Only where it pays is there a second copy for an earlier pass's lanes. Elsewhere they go through
// the code for the input, which for an argmax tells them apart as it runs. Those of the half types
// go through float32's.
#define PASS_FUNCTION(name, op)                                                                 \
  static __attribute__((noinline)) void name(pass_rules *rules, const axis_pass *p) {           \
    const bool has_lanes = ELEMENT_BYTES == LANE_BYTES && !p->from_input;                       \
    (op) == PASS_MAX &&has_lanes ? pass_loops(op, false, rules, p)                              \
                                 : pass_loops(op, (op) != PASS_ARGMAX || !has_lanes, rules, p); \
  }
PASS_FUNCTION(pass_max, PASS_MAX)
PASS_FUNCTION(pass_max_nan, PASS_MAX_NAN)
PASS_FUNCTION(pass_sum, PASS_SUM)
PASS_FUNCTION(pass_wide_sum, PASS_WIDE_SUM)
PASS_FUNCTION(pass_argmax, PASS_ARGMAX)

void PK_FLOAT32_PASS(pass_op op, pass_rules *rules, const axis_pass *p);

static void pass_run(pass_op op, pass_rules *rules, const axis_pass *p) {
  if (ELEMENT_BYTES != LANE_BYTES && !p->from_input) {
    PK_FLOAT32_PASS(op, rules, p);
  } else if (op == PASS_ARGMAX && !IS_UNSIGNED) {
    pass_argmax(rules, p);
  } else if (op == PASS_MAX || !IS_FLOAT) {
    pass_max(rules, p);
  } else if (op == PASS_MAX_NAN) {
    pass_rules unflipped = {.flip = p->from_input ? rules->flip : isplat(0)};
    pass_max_nan(&unflipped, p);
  } else if (op == PASS_SUM || !IS_SINGLE) {
    pass_sum(rules, p);
  } else {
    pass_wide_sum(rules, p);
  }
}

#ifdef PK_ELEMENT_float32
void PK_FLOAT32_PASS(pass_op op, pass_rules *rules, const axis_pass *p) { pass_run(op, rules, p); }
#endif
