#include "cpu/exec/finish.h"

#include <math.h>
#include <string.h>

void pk_mark_gaps(const poolkit_pooling *rules, poolkit_dtype type, void *cells, double *marks,
                  int64_t count, double replacement) {
  const bool replaces = !isnan(replacement);
  if (pk_is_long(type)) {
    int64_t *values = cells;
    const int64_t nodata = pk_nodata_bits(rules, type);
    const int64_t instead = replaces ? (int64_t)pk_exact_integer(replacement, 0, type) : nodata;
    for (int64_t i = 0; i < count; i++) {
      const bool is_gap = rules->has_nodata & (values[i] == nodata);
      marks[i] = !is_gap;
      values[i] = is_gap ? instead : values[i];
    }
    return;
  }
  double *values = cells;
  const double nodata = rules->has_nodata ? rules->nodata : NAN;
  const double nan_mark = rules->nan == POOLKIT_NAN_GAP ? 0 : 1;
  for (int64_t i = 0; i < count; i++) {
    const double mark = isnan(values[i]) ? nan_mark : 1;
    marks[i] = values[i] == nodata ? 0 : mark;
  }
  for (int64_t i = 0; replaces && i < count; i++)
    values[i] = marks[i] == 0 ? replacement : values[i];
}

void pk_round_longs(poolkit_dtype type, void *cells, int64_t count) {
  for (char *cell = cells; cell < (char *)cells + count * 8; cell += 8) {
    int64_t bits;
    memcpy(&bits, cell, sizeof bits);
    const double real = type == POOLKIT_UINT64 ? (double)(uint64_t)bits : (double)bits;
    memcpy(cell, &real, sizeof real);
  }
}

static inline bool raise_all(double *cells, int64_t count, double order, bool keeps_sign) {
  double outside = 0;
  for (int64_t i = 0; i < count; i++) {
    const double base = fabs(cells[i]), power = pk_raised(cells[i], order, keeps_sign);
    const bool is_outside =
        (base > 0) & (base < INFINITY) & ((fabs(power) < 0x1p-448) | (fabs(power) > 0x1p448));
    outside = is_outside ? 1 : outside;
    cells[i] = power;
  }
  return outside == 0;
}

bool pk_raise(const poolkit_pooling *rules, double *cells, int64_t count) {
  // A constant order gives a vector loop.
  const double order = rules->lp_order;
  if (!pk_is_norm(rules)) return raise_all(cells, count, 1, true);
  if (order == 2) return raise_all(cells, count, 2, true);
  if (order == 3) return raise_all(cells, count, 3, rules->lp_signed);
  return raise_all(cells, count, isinf(order) ? 1 : order, rules->lp_signed);
}

void pk_unstage_gradient(const poolkit_pooling *rules, const double *x, double *dx,
                         const double *bands, int64_t count) {
  for (int64_t i = 0; pk_is_norm(rules) && i < count; i++)
    dx[i] = pk_norm_gradient(rules, (pk_scaled){dx[i], bands ? bands[i] : 0}, x[i]);
  for (int64_t i = 0; pk_has_gaps(rules) && i < count; i++) {
    if (pk_is_gap_cell(rules, x[i])) dx[i] = 0;
  }
}

double pk_padding_zeros_at(const poolkit_pooling *rules, const pk_placed_tile *placed,
                           int64_t pixel) {
  const int64_t *size = placed->target.size, line = pixel / size[PK_WIDTH];
  const pk_tap_counts window =
      pk_joined_tap_counts(pk_joined_tap_counts(placed->tap_counts[0][line / size[PK_HEIGHT]],
                                                placed->tap_counts[1][line % size[PK_HEIGHT]]),
                           placed->tap_counts[2][pixel % size[PK_WIDTH]]);
  return pk_padding_zeros(rules, &window);
}

poolkit_dtype pk_finished_type(const pk_cpu_plan *plan, const pk_job *job) {
  return plan->in_limbs || pk_is_long(job->type) ? pk_long_type(plan->problem->input.dtype)
                                                 : POOLKIT_FLOAT64;
}

// Adjacent windows of the tile that have the same tap counts. If winners are wanted, they are the
// channels of one pixel.
typedef struct {
  const pk_tap_counts *axes[PK_AXES];
  pk_tap_counts taps;  // those of the axes, multiplied together
  int64_t first_cell, end_cell, first_offset;
} window;

typedef struct {
  pk_worker *worker;
  const poolkit_pooling *rules;
  const pk_placed_tile *placed;
  pk_unfinished tile;
  int64_t count;
  bool in_int64;  // or in uint64
  uint64_t nodata;
  poolkit_dtype type;  // of the output
  pk_integer_range range;
} finisher;

static inline bool are_alike(const pk_tap_counts *a, const pk_tap_counts *b) {
  return a->real == b->real && a->padded == b->padded && a->counted == b->counted &&
         a->multiplier == b->multiplier;
}

static void for_each_window(const finisher *f, void (*visit)(const finisher *, const window *)) {
  const int64_t *size = f->placed->target.size, *pitch = f->tile.offsets.view.pitch;
  const pk_tap_counts *const *tap_counts = f->placed->tap_counts, *columns = tap_counts[2];
  const int64_t width = size[PK_WIDTH], middle = width / 2;
  pk_span alike = {middle, 1};
  if (!f->tile.offsets.view.data) {
    int64_t end = middle + 1;
    while (alike.first > 0 && are_alike(&columns[alike.first - 1], &columns[middle])) alike.first--;
    while (end < width && are_alike(&columns[end], &columns[middle])) end++;
    alike.count = end - alike.first;
  }
  int64_t cell = 0;
  for (int64_t p = 0; p < size[PK_PLANE]; p++) {
    for (int64_t d = 0; d < size[PK_DEPTH]; d++) {
      for (int64_t h = 0; h < size[PK_HEIGHT]; h++) {
        const pk_tap_counts line = pk_joined_tap_counts(tap_counts[0][d], tap_counts[1][h]);
        for (int64_t w = 0; w < width;) {
          const int64_t run = w == alike.first ? alike.count : 1,
                        end = cell + run * size[PK_CHANNEL];
          visit(f, &(window){{&tap_counts[0][d], &tap_counts[1][h], &columns[w]},
                             pk_joined_tap_counts(line, columns[w]),
                             cell,
                             end,
                             p * pitch[PK_PLANE] + d * pitch[PK_DEPTH] + h * pitch[PK_HEIGHT] +
                                 w * pitch[PK_WIDTH]});
          w += run, cell = end;
        }
      }
    }
  }
}

// Only the sign and the limits of an integer matter to these two, so a double can carry them.
static double result_at(const finisher *f, int64_t cell) {
  if (!f->in_int64) return ((double *)f->tile.results)[cell];
  const pk_int128 result = pk_integer_of(((int64_t *)f->tile.results)[cell], f->type);
  return (result > 0) - (result < 0);
}

static void replace_result(const finisher *f, int64_t cell, double value) {
  if (f->in_int64) {
    ((int64_t *)f->tile.results)[cell] = (int64_t)pk_exact_integer(value, 0, f->type);
  } else {
    ((double *)f->tile.results)[cell] = value;
  }
  if (f->tile.slopes) f->tile.slopes[cell] = 0;
}

static void divide(const finisher *f, const window *w) {
  double *results = f->tile.results, *slopes = f->tile.slopes;
  const double *counts = f->rules->divisor == POOLKIT_DIVISOR_FIXED ? NULL : f->tile.counts;
  const pk_tap_counts taps = w->taps;
  const double fixed = f->rules->fixed_divisor;
  const bool is_divided = f->placed->job->divides;
  for (int64_t cell = w->first_cell, end = w->end_cell; cell < end; cell++) {
    const double divisor = (taps.counted - (counts ? taps.real - counts[cell] : 0)) * fixed;
    if (!is_divided) results[cell] = results[cell] * taps.multiplier / divisor;
    if (slopes) slopes[cell] = taps.multiplier / divisor;
  }
}

static pk_int128 quotient_of(const finisher *f, const window *w, int64_t cell, pk_int128 sum) {
  const poolkit_pooling *rules = f->rules;
  const double gaps = f->tile.counts ? pk_uncounted_gaps(rules, &w->taps, f->tile.counts[cell]) : 0;
  const double all = w->taps.counted * rules->fixed_divisor;
  if (all == 1 && gaps == 0) return sum;
  if (fabs(all) >= 0x1p125) return 0;
  if (fabs(all) >= 0x1p51) {
    pk_int128 divisor = (pk_int128)rules->fixed_divisor;
    for (int a = 0; a < PK_AXES; a++) divisor *= (pk_int128)w->axes[a]->counted;
    return pk_rounded_quotient(sum, divisor - (pk_int128)gaps, rules->integer_average);
  }
  return pk_rounded_quotient(sum, (int64_t)(all - gaps), rules->integer_average);
}

// Each 64-bit result lands at or before the wide sum that it comes from.
static void divide_exactly(const finisher *f, const window *w) {
  const poolkit_pooling *rules = f->rules;
  const pk_int128 lowest = f->range.lowest, highest = f->range.highest;
  const double least = pk_least_cells(rules, &w->taps);
  for (int64_t cell = w->first_cell; cell < w->end_cell; cell++) {
    pk_int128 sum;
    __builtin_memcpy(&sum, (pk_int128 *)f->tile.results + cell, sizeof sum);
    const bool is_gap = f->tile.counts && f->tile.counts[cell] < least;
    const pk_int128 result = is_gap ? 0 : quotient_of(f, w, cell, sum);
    if (!rules->clamp && (result < lowest || result > highest)) f->worker->overflowed = true;
    const int64_t fitted = (int64_t)(result < lowest    ? lowest
                                     : result > highest ? highest
                                                        : result);
    __builtin_memcpy((int64_t *)f->tile.results + cell, &fitted, sizeof fitted);
  }
}

static bool padding_wins_tie(const finisher *f, const window *w, int64_t offset) {
  int64_t taps[PK_AXES], output[PK_AXES];
  pk_offset_taps(&f->placed->tile.offset_format, offset, taps);
  for (int a = 0; a < PK_AXES; a++)
    output[a] = f->placed->target.begin[PK_DEPTH + a] + (w->axes[a] - f->placed->tap_counts[a]);
  return pk_padding_wins_tie(f->worker->plan->problem, output, taps);
}

static void settle_extreme(const finisher *f, const window *w) {
  const bool zeros = pk_padding_zeros(f->rules, &w->taps) > 0,
             minimum = f->rules->reduction == POOLKIT_MIN;
  if (!zeros && w->taps.real > 0) return;
  const poolkit_dtype output = f->worker->plan->problem->output.dtype;
  const double nothing = f->rules->empty == POOLKIT_EMPTY_ZERO ? 0
                         : minimum                             ? pk_dtype_highest(output)
                                                               : pk_dtype_lowest(output);
  const int bytes = f->placed->tile.offset_format.bytes;
  char *offsets = f->tile.offsets.view.data;
  for (int64_t c = 0; c < w->end_cell - w->first_cell; c++) {
    const int64_t cell = w->first_cell + c, place = w->first_offset + c;
    const double value = result_at(f, cell);
    const bool beaten = !zeros || w->taps.real == 0 || (minimum ? value > 0 : value < 0);
    if (beaten) replace_result(f, cell, zeros ? 0 : nothing);
    if (offsets &&
        (beaten || (value == 0 && padding_wins_tie(f, w, pk_load_offset(offsets, bytes, place))))) {
      pk_store_offset(offsets, bytes, place, -1);
    }
  }
}

static void take_roots(const finisher *f) {
  const double order = f->rules->lp_order, *bands = f->tile.bands;
  double *results = f->tile.results;
  for (int64_t i = 0; i < f->count; i++)
    results[i] = pk_root((pk_scaled){results[i], bands ? bands[i] : 0}, order);
}

static void unscale(const finisher *f) {
  double *results = f->tile.results;
  for (int64_t i = 0; i < f->count; i++)
    results[i] = pk_unscaled((pk_scaled){results[i], f->tile.bands[i]});
}

static void round_to_integers(const finisher *f) {
  double *results = f->tile.results;
  const int64_t count = f->count;
  const poolkit_integer_average rule = f->rules->integer_average;
  for (int64_t i = 0; i < count; i++) results[i] = pk_rounded_average(results[i], rule);
}

static void clamp(const finisher *f) {
  const double low = f->rules->clamp_min, high = f->rules->clamp_max;
  const int64_t count = f->count;
  if (f->in_int64) {
    int64_t *results = f->tile.results;
    for (int64_t i = 0; i < count; i++) {
      const pk_int128 result = pk_integer_of(results[i], f->type);
      if (result < f->range.lowest) results[i] = (int64_t)f->range.lowest;
      if (result > f->range.highest) results[i] = (int64_t)f->range.highest;
    }
    return;
  }
  double *results = f->tile.results, *slopes = f->tile.slopes;
  for (int64_t i = 0; slopes && i < count; i++) {
    if (pk_is_clamped(results[i], low, high)) slopes[i] = 0;
  }
  for (int64_t i = 0; i < count; i++) results[i] = pk_clamped(results[i], low, high);
}

// A small fixed divisor can take an integer average out of its type's range.
static void check_range(const finisher *f, poolkit_dtype output) {
  double *results = f->tile.results;
  for (int64_t i = 0; i < f->count; i++) {
    if (results[i] >= pk_dtype_lowest(output) && results[i] <= pk_dtype_highest(output)) continue;
    f->worker->overflowed = true;
    results[i] = 0;
  }
}

// Gives a gap where too few cells are real, and nowhere else.
static void settle_gaps(const finisher *f, const window *w) {
  const pk_nodata_move *move = &f->worker->plan->problem->nodata_move;
  const double least = pk_least_cells(f->rules, &w->taps);
  const bool is_integer = !pk_is_float(f->worker->plan->problem->output.dtype);
  // The gradient needs the true result.
  const bool moves =
      move->applies && !f->tile.slopes && (least > 0 || pk_padding_zeros(f->rules, &w->taps) > 0);
  double *results = f->tile.results;
  uint64_t *whole = f->tile.results;
  char *offsets = f->tile.offsets.view.data;
  for (int64_t cell = w->first_cell; cell < w->end_cell; cell++) {
    if (f->tile.counts[cell] < least) {
      if (offsets) {
        pk_store_offset(offsets, f->placed->tile.offset_format.bytes,
                        w->first_offset + cell - w->first_cell, -1);
      }
      replace_result(f, cell, is_integer ? f->rules->nodata : pk_gap_result(f->rules));
      if (f->in_int64) whole[cell] = f->nodata;
    } else if (moves && f->in_int64) {
      if (whole[cell] == f->nodata) whole[cell] += (uint64_t)move->step;
    } else if (moves) {
      results[cell] = pk_off_nodata(move, results[cell]);
    }
  }
}

void pk_finish(pk_worker *worker, const pk_placed_tile *placed, const pk_unfinished *tile) {
  const pk_problem *problem = worker->plan->problem;
  const poolkit_pooling *rules = &problem->rules;
  const finisher f = {worker,
                      rules,
                      placed,
                      *tile,
                      pk_cell_count(placed->target.size),
                      pk_is_long(pk_finished_type(worker->plan, placed->job)),
                      (uint64_t)pk_nodata_bits(rules, problem->output.dtype),
                      problem->output.dtype,
                      pk_result_range(rules, problem->output.dtype)};
  const bool rounds =
      rules->reduction == POOLKIT_AVERAGE && !pk_is_float(problem->output.dtype) && !f.in_int64;
  if (pk_is_extreme(rules)) {
    for (int64_t i = 0; tile->slopes && i < f.count; i++) tile->slopes[i] = 1;
    if (rules->zero_padding || problem->has_empty_windows) for_each_window(&f, settle_extreme);
  } else if (worker->plan->in_limbs) {
    for_each_window(&f, divide_exactly);
  } else if (!placed->job->divides || tile->slopes) {
    for_each_window(&f, divide);
  }
  if (rules->reduction == POOLKIT_LP) {
    take_roots(&f);
  } else if (tile->bands) {
    unscale(&f);
  }
  if (rounds) round_to_integers(&f);
  if (rules->clamp) clamp(&f);
  if (tile->counts) for_each_window(&f, settle_gaps);
  if (rounds && rules->divisor == POOLKIT_DIVISOR_FIXED) check_range(&f, problem->output.dtype);
}
