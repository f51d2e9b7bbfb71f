#include "porting/compare.h"

#include <math.h>
#include <string.h>

#include "core/rules.h"

enum { MOST_CLASSES = 48, COUNTING_MARGIN = 1 << 14 };

pk_operation pk_operation_of(const poolkit_pooling *rules) {
  pk_operation operation = {.kind = rules->reduction, .order = 1};
  if (pk_is_extreme(rules) || rules->reduction == POOLKIT_MODE) {
    operation.magnitudes = pk_is_norm(rules);
  } else if (rules->reduction != POOLKIT_LP || (rules->lp_order == 1 && rules->lp_signed)) {
    operation.kind = POOLKIT_AVERAGE;
  } else {
    operation.order = rules->lp_order;
    operation.magnitudes = !rules->lp_signed || fmod(rules->lp_order, 2) == 0;
  }
  const bool never_negative = operation.magnitudes && rules->fixed_divisor > 0;
  const bool bounded = rules->clamp && !(never_negative && rules->clamp_min <= 0);
  operation.low = bounded ? rules->clamp_min : -INFINITY;
  operation.high = rules->clamp ? rules->clamp_max : INFINITY;
  operation.remainders[0] = bounded ? rules->clamp_min_int64 : 0;
  operation.remainders[1] = rules->clamp ? rules->clamp_max_int64 : 0;
  return operation;
}

bool pk_same_reduction(pk_operation a, pk_operation b) {
  return a.kind == b.kind && a.magnitudes == b.magnitudes && a.order == b.order;
}

// The least output from `from` on whose window starts or ends near an edge.
static int64_t next_near_edge(const pk_axis *axis, int64_t from, int64_t margin) {
  const int64_t edges[] = {0, pk_axis_end(axis), axis->input + axis->pad_after};
  int64_t next = pk_max(from, axis->output - margin);
  for (int i = 0; i < 2 * PK_COUNT(edges); i++) {
    const pk_int128 start = (pk_int128)edges[i / 2] - (i % 2 ? pk_extent(axis) : 0);
    const pk_int128 meeting = (start + axis->pad_before) / axis->stride;
    if (meeting + margin >= from && meeting - margin < next) {
      next = meeting - margin > from ? (int64_t)(meeting - margin) : from;
    }
  }
  return next;
}

int64_t pk_next_sample(const pk_axis *a, const pk_axis *b, int64_t output, int64_t margin) {
  const int64_t next = output + 1;
  if (next <= margin || a->output <= 8 * margin) return next;
  return pk_min(next_near_edge(a, next, margin), next_near_edge(b, next, margin));
}

bool pk_same_cells(const pk_axis *a, const pk_axis *b, int64_t output) {
  const pk_span one = pk_window_span(a, output), other = pk_window_span(b, output);
  return one.count == other.count && one.first == other.first &&
         (one.count < 2 || a->dilation == b->dilation);
}

bool pk_nearly_equal(double a, double b) {
  return a == b || fabs(a - b) < 1e-14 * fabs(a) || (isnan(a) && isnan(b));
}

bool pk_meets_zeros(const poolkit_pooling *rules, const pk_axis *axis, int64_t output) {
  // Zeros change no sum, but they keep a window from being a gap.
  const bool feels_zeros = rules->has_nodata || rules->reduction == POOLKIT_MODE ||
                           (pk_is_norm(rules) ? rules->lp_order < 0 : pk_is_extreme(rules));
  return rules->zero_padding && feels_zeros &&
         pk_padded_taps(axis, output) > pk_window_span(axis, output).count;
}

typedef struct {
  bool empty, single, zeros, outside_padding;
  double divisor;
  double cells, least_cells;  // with fewer real cells than the least, it is a gap
  double counted;             // the part of the divisor that gaps are taken from
  bool always_gap;
} window;

static window window_at(const pk_resolved *settled, const int64_t *output) {
  const poolkit_pooling *rules = &settled->rules;
  window found = {.single = true, .divisor = rules->fixed_divisor};
  pk_tap_counts taps = {1, 1, 1, 1};
  for (int a = 0; a < rules->axis_count; a++) {
    const pk_axis *axis = &settled->axes[a];
    const int64_t cells = pk_window_span(axis, output[a]).count;
    found.empty |= cells == 0;
    found.single &= cells == 1;
    found.zeros |= pk_meets_zeros(rules, axis, output[a]);
    found.outside_padding |= pk_padded_taps(axis, output[a]) == 0;
    found.divisor *= pk_axis_divisor(rules, axis, output[a]);
    taps = pk_joined_tap_counts(taps, pk_axis_tap_counts(rules, axis, output[a]));
  }
  found.least_cells = fmax(0, pk_least_cells(rules, &taps));
  found.always_gap = taps.real < found.least_cells;
  found.cells = taps.real;
  found.counted = rules->divisor == POOLKIT_DIVISOR_FIXED ? 0 : taps.counted;
  return found;
}

double pk_empty_value(const pk_resolved *settled, const int64_t *output) {
  const poolkit_pooling *rules = &settled->rules;
  const window found = window_at(settled, output);
  if (found.always_gap) return pk_gap_result(rules);
  double value = 0;
  if (rules->empty != POOLKIT_EMPTY_ZERO && (!rules->zero_padding || found.outside_padding) &&
      rules->reduction != POOLKIT_MODE) {
    value = rules->reduction == POOLKIT_MAX   ? -INFINITY
            : rules->reduction == POOLKIT_MIN ? INFINITY
                                              : pow(0 / found.divisor, 1 / rules->lp_order);
  }
  if (!rules->clamp || isnan(value)) return value;
  return fmin(fmax(value, rules->clamp_min), rules->clamp_max);
}

// Whether the window gives its one cell, or that cell's magnitude.
static bool copies(const window *found, pk_operation operation) {
  return found->single && !found->zeros && pk_nearly_equal(found->divisor, 1) &&
         (operation.kind != POOLKIT_LP || operation.magnitudes);
}

pk_verdict pk_compare_output(const pk_resolved *a, const pk_resolved *b, const int64_t *output) {
  const window one = window_at(a, output), other = window_at(b, output);
  const bool same_nodata = a->rules.has_nodata == b->rules.has_nodata &&
                           a->rules.nodata == b->rules.nodata &&
                           a->rules.nodata_int64 == b->rules.nodata_int64;
  if (one.empty && other.empty) {
    const bool same = pk_nearly_equal(pk_empty_value(a, output), pk_empty_value(b, output));
    return same ? PK_EQUAL : PK_OTHER_EMPTY_VALUE;
  }
  if (one.always_gap && other.always_gap) return same_nodata ? PK_EQUAL : PK_OTHER_NODATA;
  for (int i = 0; i < a->rules.axis_count; i++) {
    if (!pk_same_cells(&a->axes[i], &b->axes[i], output[i])) return PK_OTHER_CELLS;
  }
  const pk_operation first = pk_operation_of(&a->rules), second = pk_operation_of(&b->rules);
  const bool both_copy =
      copies(&one, first) && copies(&other, second) && first.magnitudes == second.magnitudes;
  if (!both_copy && !pk_same_reduction(first, second)) return PK_OTHER_REDUCTION;
  if (one.zeros != other.zeros) return PK_OTHER_ZEROS;
  if (!pk_nearly_equal(one.divisor, other.divisor)) return PK_OTHER_DIVISOR;
  if (first.low != second.low || first.high != second.high ||
      memcmp(first.remainders, second.remainders, sizeof first.remainders) != 0) {
    return PK_OTHER_CLAMP;
  }
  if (!same_nodata) return PK_OTHER_NODATA;
  if (!a->rules.has_nodata)
    return one.always_gap == other.always_gap ? PK_EQUAL : PK_OTHER_MIN_COUNT;
  if (one.least_cells != other.least_cells) return PK_OTHER_MIN_COUNT;
  const bool can_shrink = one.cells > fmax(1, one.least_cells);
  return can_shrink && one.counted != other.counted ? PK_OTHER_DIVISOR : PK_EQUAL;
}

// The outputs of one axis that compare alike, whatever the other axes do.
typedef struct {
  unsigned traits;
  double ratio;     // of the divisors
  int64_t taps[3];  // real, and padded on each side, as far as a min_count can tell them apart
  int64_t first, count;
  bool mixed;  // it also holds outputs that had no room in the table
} output_class;

typedef struct {
  output_class classes[MOST_CLASSES];
  int count;
} partition;

static unsigned traits_of(const poolkit_pooling *rules, const pk_axis *axis, int64_t output) {
  const int64_t cells = pk_window_span(axis, output).count;
  const double divisor = pk_axis_divisor(rules, axis, output);
  return (unsigned)pk_min(cells, 2) | (unsigned)pk_meets_zeros(rules, axis, output) << 2 |
         (unsigned)(pk_padded_taps(axis, output) == 0) << 3 | (unsigned)(divisor == 0) << 4 |
         (unsigned)(divisor == 1) << 5;
}

// For outputs whose counts of cells were too many to try. None may pass untried.
static pk_verdict compare_at_any_count(pk_resolved a, pk_resolved b, const int64_t *output) {
  if (a.rules.min_count != b.rules.min_count ||
      (a.rules.min_count > 0 && a.rules.zero_padding != b.rules.zero_padding)) {
    return PK_OTHER_MIN_COUNT;
  }
  a.rules.min_count = b.rules.min_count = 0;
  return pk_compare_output(&a, &b, output);
}

static void partition_axis(const pk_resolved *a, const pk_resolved *b, int i, int64_t margin,
                           partition *parts) {
  const pk_axis *one = &a->axes[i], *other = &b->axes[i];
  const int64_t shared = pk_min(one->output, other->output);
  const int64_t needed = pk_max(a->rules.min_count, b->rules.min_count);
  const int64_t most = needed > 0 && needed < INT64_MAX ? needed + 1 : 0;
  if (most > 0) margin = COUNTING_MARGIN;
  parts->count = 0;
  for (int64_t output = 0, next; output < shared; output = next) {
    next = pk_min(shared, pk_next_sample(one, other, output, margin));
    const bool same = pk_same_cells(one, other, output);
    const unsigned traits =
        traits_of(&a->rules, one, output) << 7 | traits_of(&b->rules, other, output) << 1 | same;
    const double ratio =
        same ? pk_axis_divisor(&a->rules, one, output) / pk_axis_divisor(&b->rules, other, output)
             : 0;
    const output_class own = {
        traits,
        ratio,
        {pk_min(most, pk_window_span(one, output).count), pk_min(most, pk_padded_taps(one, output)),
         pk_min(most, pk_padded_taps(other, output))},
        .first = output};
    output_class *found = parts->classes, *end = found + parts->count;
    while (found < end && (found->traits != traits || !pk_nearly_equal(found->ratio, ratio) ||
                           memcmp(found->taps, own.taps, sizeof own.taps) != 0)) {
      found++;
    }
    // Only a run of unequal divisors fills the table. Its later members are like the last one.
    if (found == end && parts->count == MOST_CLASSES) {
      (--found)->mixed = true;
    } else if (found == end) {
      parts->classes[parts->count++] = own;
    }
    found->count += next - output;
  }
}

static pk_census survey(const pk_resolved *a, const pk_resolved *b, int64_t margin) {
  partition parts[POOLKIT_MAX_AXES] = {0};
  const int axes = a->rules.axis_count;
  int combinations = 1;
  for (int i = 0; i < axes; i++) {
    partition_axis(a, b, i, margin, &parts[i]);
    combinations *= parts[i].count;
  }
  pk_census census = {0};
  for (int combination = 0; combination < combinations; combination++) {
    int64_t output[POOLKIT_MAX_AXES] = {0};
    int64_t count = 1;
    bool mixed = false;
    for (int i = axes - 1, rest = combination; i >= 0 && parts[i].count > 0; i--) {
      const output_class *chosen = &parts[i].classes[rest % parts[i].count];
      rest /= parts[i].count;
      output[i] = chosen->first;
      count *= chosen->count;
      mixed |= chosen->mixed;
    }
    pk_verdict verdict = pk_compare_output(a, b, output);
    if (verdict == PK_EQUAL && mixed) verdict = compare_at_any_count(*a, *b, output);
    for (int i = 0; i < axes && census.counts[verdict] == 0; i++) {
      census.examples[verdict][i] = output[i];
    }
    census.counts[verdict] += count;
  }
  return census;
}

pk_census pk_take_census(const pk_resolved *a, const pk_resolved *b) {
  return poolkit_tensor_count(&a->output) > 0 ? survey(a, b, COUNTING_MARGIN) : (pk_census){0};
}

pk_verdict pk_compare(const pk_resolved *a, const pk_resolved *b) {
  for (int i = 0; i < a->rules.axis_count; i++) {
    if (a->axes[i].output != b->axes[i].output || pk_drops_axis(a, i) != pk_drops_axis(b, i)) {
      return PK_OTHER_SHAPE;
    }
  }
  if (poolkit_tensor_count(&a->output) == 0) return PK_EQUAL;
  const pk_census census = survey(a, b, PK_DECIDING_MARGIN);
  for (int verdict = PK_EQUAL + 1; verdict < PK_VERDICT_COUNT; verdict++) {
    if (census.counts[verdict] > 0) return (pk_verdict)verdict;
  }
  return PK_EQUAL;
}
