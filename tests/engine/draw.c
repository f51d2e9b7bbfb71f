// Draws trials that are rich in borders, vector tails, ties and special values.
#include <inttypes.h>
#include <stdio.h>
#include <tgmath.h>

#include "trial.h"

int64_t roll(dice *d, int64_t least, int64_t most) {
  d->state = d->state * 6364136223846793005U + 1442695040888963407U;
  uint64_t bits = (d->state ^ d->state >> 29) * 0xbf58476d1ce4e5b9U >> 16;
  if (d->byte_count > 0 && most - least < 256) {
    bits = *d->bytes++;
    d->byte_count--;
  }
  return least + (int64_t)(bits % (uint64_t)(most - least + 1));
}

static bool one_in(dice *d, int64_t odds) { return roll(d, 1, odds) == 1; }

static poolkit_axis draw_axis(dice *d, int64_t size) {
  if (one_in(d, 12)) {
    return (poolkit_axis){.sizing = POOLKIT_SIZE_ADAPTIVE,
                          .output = roll(d, 0, one_in(d, 3) ? 2 * size : 7)};
  }
  poolkit_axis axis = {.window = one_in(d, 4) ? roll(d, 1, size + 3) : roll(d, 1, 7),
                       .stride = one_in(d, 3)   ? 1
                                 : one_in(d, 6) ? 0
                                                : roll(d, 1, 4),
                       .dilation = one_in(d, 5) ? roll(d, 1, one_in(d, 6) ? size + 3 : 4) : 0,
                       .sizing = one_in(d, 2) ? POOLKIT_SIZE_FLOOR
                                              : (poolkit_sizing)roll(d, 0, POOLKIT_SIZE_STATED)};
  if (axis.sizing == POOLKIT_SIZE_STATED) axis.output = roll(d, 0, size + 2);
  if (axis.sizing == POOLKIT_SIZE_SAME || axis.sizing == POOLKIT_SIZE_SAME_LOWER) return axis;
  const int64_t extent = axis.window * (axis.dilation ? axis.dilation : 1);
  const bool odd = one_in(d, 5);
  axis.pad_before = odd ? roll(d, -2, extent + 2) : roll(d, 0, extent / 2);
  axis.pad_after = odd            ? roll(d, -2, extent + 2)
                   : one_in(d, 2) ? axis.pad_before
                                  : roll(d, 0, extent / 2);
  return axis;
}

static void draw_axes(dice *d, poolkit_pooling *p, const int64_t *sizes) {
  // The windows that networks use have kernels of their own, and get many of the trials.
  static const int64_t COMMON[][2] = {{2, 2}, {3, 2}, {3, 1}, {2, 1},
                                      {5, 1}, {4, 4}, {3, 3}, {7, 1}};
  const int64_t kind = roll(d, 0, 9), *common = COMMON[roll(d, 0, 7)];
  const int64_t most_pad = kind == 0 ? common[0] - 1 : common[0] / 2;
  for (int a = 0; a < p->axis_count; a++) {
    if (kind < 4) {
      p->axes[a] =
          (poolkit_axis){.window = common[0],
                         .stride = common[1],
                         .pad_before = roll(d, 0, most_pad),
                         .pad_after = roll(d, 0, most_pad),
                         .sizing = one_in(d, 4) ? POOLKIT_SIZE_CEIL_INSIDE : POOLKIT_SIZE_FLOOR};
    } else if (kind == 4) {
      p->axes[a] =
          (poolkit_axis){.sizing = one_in(d, 2) ? POOLKIT_SIZE_WHOLE : POOLKIT_SIZE_WHOLE_DROPPED};
    } else {
      p->axes[a] = draw_axis(d, sizes[a]);
    }
  }
}

static void draw_rules(dice *d, poolkit_pooling *p, poolkit_dtype dtype) {
  static const poolkit_reduction REDUCTIONS[] = {POOLKIT_MAX,     POOLKIT_MAX,     POOLKIT_MAX,
                                                 POOLKIT_MIN,     POOLKIT_AVERAGE, POOLKIT_AVERAGE,
                                                 POOLKIT_AVERAGE, POOLKIT_SUM,     POOLKIT_LP};
  static const double ORDERS[] = {2, 1, 3, 1.5, INFINITY, -INFINITY};
  p->reduction = REDUCTIONS[roll(d, 0, 8)];
  p->empty = one_in(d, 2) ? POOLKIT_EMPTY_NATURAL : (poolkit_empty)roll(d, 0, POOLKIT_EMPTY_REFUSE);
  p->divisor = (poolkit_divisor)roll(d, 0, POOLKIT_DIVISOR_FIXED);
  if (p->divisor == POOLKIT_DIVISOR_FIXED)
    p->fixed_divisor = (double)(roll(d, 1, 9) * (one_in(d, 4) ? -1 : 1));
  if (dtype != POOLKIT_BOOL && !one_in(d, 4)) {
    p->integer_average =
        (poolkit_integer_average)roll(d, POOLKIT_INTEGER_TRUNCATE, POOLKIT_INTEGER_TO_FLOAT);
  }
  p->times_window = is_float_type(dtype) && one_in(d, 8);
  p->lp_order = ORDERS[roll(d, 0, 5)];
  p->lp_signed = one_in(d, 2);
  p->lp_mean = one_in(d, 2);
  p->nan = one_in(d, 10) ? POOLKIT_NAN_GAP : (poolkit_nan)roll(d, 0, POOLKIT_NAN_SKIP);
  p->has_nodata = one_in(d, 10);
  p->nodata = (double)roll(d, 0, 1);
  // Beside int64's least value, which the data hold too, and which a double would take it for.
  if (dtype == POOLKIT_INT64 && p->reduction != POOLKIT_LP && one_in(d, 2))
    p->nodata_int64 = INT64_MIN + 1;
  if (dtype >= POOLKIT_UINT32 && p->reduction != POOLKIT_LP && one_in(d, 2)) {
    p->nodata = ldexp(1, 8 * (int)poolkit_dtype_size(dtype) - (int)roll(d, 0, 1));
    p->nodata_int64 = roll(d, -2, -1);
  }
  p->ties = one_in(d, 2) ? POOLKIT_TIES_FIRST : (poolkit_ties)roll(d, 0, POOLKIT_TIES_SHARED);
  p->infinity_never_wins = one_in(d, 4);
  p->index_scope = (poolkit_index_scope)roll(d, 0, POOLKIT_INDEX_TENSOR);
  p->index_column_major = one_in(d, 4);
  p->zero_padding = one_in(d, 10);
  p->clamp = one_in(d, 12);
  // No result is this close to a bound unless it is past it, so rounding cannot switch a gradient.
  p->clamp_min = -0.730102539;
  p->clamp_max = one_in(d, 2) ? INFINITY : 1.310729980;
  if (dtype >= POOLKIT_UINT32 && p->reduction != POOLKIT_LP && one_in(d, 3)) {
    p->clamp_min = 2;
    p->clamp_max = ldexp(1, 8 * (int)poolkit_dtype_size(dtype));
    p->clamp_max_int64 = roll(d, -3, -1);
  }
}

void draw_strides(dice *d, poolkit_tensor *tensor) {
  int order[POOLKIT_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
  const int64_t kind = roll(d, 0, 9);
  for (int i = 1; i < tensor->rank; i++) {
    // Kind 0 is any order; kinds 1 and 2 carry axis 1 to the end, as channels-last does.
    const int other = kind == 0 ? (int)roll(d, 0, i) : kind <= 2 && i > 1 ? i - 1 : i;
    const int moved = order[other];
    order[other] = order[i];
    order[i] = moved;
  }
  const bool cropped = one_in(d, 6), strange = cropped && one_in(d, 3);
  int64_t stride = strange ? roll(d, 1, 2) : 1;
  for (int i = POOLKIT_MAX_RANK - 1; i >= 0; i--) {
    if (i >= tensor->rank) continue;
    tensor->strides[order[i]] = strange && one_in(d, 3) ? -stride : stride;
    stride *=
        tensor->shape[order[i]] + (tensor->shape[order[i]] == 0) + (cropped ? roll(d, 0, 2) : 0);
  }
}

void draw_mask(dice *d, trial *t) {
  poolkit_tensor mask = t->input;
  if (one_in(d, 2)) draw_strides(d, &mask);
  t->pooling.where = one_in(d, 2) ? POOLKIT_WHERE_REAL : POOLKIT_WHERE_GAP;
  for (int i = 0; i < POOLKIT_MAX_RANK; i++)
    t->pooling.where_strides[i] = one_in(d, 6) ? 0 : mask.strides[i];
}

static int64_t draw_size(dice *d, int64_t most) {
  return one_in(d, 200) ? 0 : one_in(d, 3) ? roll(d, 1, most) : roll(d, 1, most / 4 + 1);
}

// At least those of any window.
static double taps_of(const trial *t) {
  double taps = 1;
  for (int i = 0; i < t->input.rank; i++) {
    const int a = place_of(&t->pooling, t->input.rank, i);
    if (a < 0) continue;
    const poolkit_axis *axis = &t->pooling.axes[a];
    taps *= axis->window ? (double)axis->window
                         : (double)t->input.shape[i] / fmax(1, (double)axis->output) + 1;
  }
  return taps;
}

static double work_of(const trial *t) {
  const reference planned = reference_plan(&t->pooling, &t->input);
  if (planned.refused) return 0;
  return (taps_of(t) + 8) * (double)planned.count + 8 * (double)poolkit_tensor_count(&t->input);
}

// Takes sums, or the powers of a norm, out of the type's range.
static int draw_exponent(dice *d, const trial *t) {
  if (t->input.dtype == POOLKIT_FLOAT16 || t->style == DATA_WILD) return 0;
  if (t->pooling.reduction == POOLKIT_LP)
    return t->input.dtype == POOLKIT_FLOAT64 ? (int)roll(d, -900, 900) : 100;
  return t->input.dtype == POOLKIT_FLOAT64 ? 1021 : 125;
}

trial draw_trial(dice *d, int64_t work) {
  for (;;) {
    trial t = {.own_output_layout = one_in(d, 6)};
    poolkit_pooling *p = &t.pooling;
    t.input.dtype = one_in(d, 2) ? POOLKIT_FLOAT32 : (poolkit_dtype)roll(d, 0, POOLKIT_UINT64);
    p->axis_count = one_in(d, 2) ? 2 : (int)roll(d, 1, 3);
    p->trailing_axes = one_in(d, 20) ? 2 : (int)roll(d, 0, 1);
    const int leading = one_in(d, 2) ? 2 - (p->trailing_axes > 0) : (int)roll(d, 0, 3);
    const int64_t scale = work > 1000000 ? 4 : 1;
    const int64_t longest = p->axis_count == 1   ? 400 * scale * scale * scale
                            : p->axis_count == 2 ? 100 * scale
                                                 : 24 * scale;
    t.input.rank = leading + p->axis_count + p->trailing_axes;
    for (int i = 0; i < t.input.rank; i++) {
      const bool pooled = i >= leading && i < leading + p->axis_count;
      t.input.shape[i] = draw_size(d, pooled                  ? longest
                                      : i == 0 && leading > 1 ? 4
                                      : one_in(d, 4)          ? 150 * scale
                                                              : 40);
    }
    draw_axes(d, p, t.input.shape + leading);
    draw_rules(d, p, t.input.dtype);
    draw_strides(d, &t.input);
    // An ill-conditioned norm would test the tolerance, not the engine.
    const bool tame = p->reduction == POOLKIT_LP || (p->clamp && is_float_type(t.input.dtype));
    t.style = tame ? DATA_TIED : (data_style)roll(d, 0, DATA_WILD);
    t.special_odds = one_in(d, 2) ? 0 : one_in(d, 2) ? (int)roll(d, 1, 6) : 200;
    if (!p->clamp && one_in(d, 6)) t.exponent = draw_exponent(d, &t);
    const double needed = work_of(&t);
    if (needed <= (double)work && (scale == 1 || needed * 20 > (double)work)) return t;
  }
}

static void round_up(int64_t *size, int64_t multiple) {
  *size = (*size + multiple - 1) / multiple * multiple;
}

static void set_dense_strides(poolkit_tensor *tensor) {
  int64_t stride = 1;
  for (int i = tensor->rank - 1; i >= 0; i--) {
    tensor->strides[i] = stride;
    stride *= tensor->shape[i] + (tensor->shape[i] == 0);
  }
}

trial draw_network_trial(dice *d, int64_t work) {
  for (;;) {
    trial t = draw_trial(d, work);
    poolkit_pooling *p = &t.pooling;
    if (t.input.dtype > POOLKIT_INT32 || p->reduction == POOLKIT_LP) continue;
    t.own_output_layout = p->has_nodata = p->zero_padding = p->clamp = false;
    if (p->nan == POOLKIT_NAN_GAP) p->nan = POOLKIT_NAN_PROPAGATE;
    if (p->ties > POOLKIT_TIES_LAST && !one_in(d, 4)) p->ties = POOLKIT_TIES_FIRST;
    if (p->trailing_axes > 0 || one_in(d, 2)) {
      const int64_t lanes = 16 / (int64_t)poolkit_dtype_size(t.input.dtype);
      round_up(&t.input.shape[t.input.rank - 1], one_in(d, 4) ? 4 : lanes);
    }
    set_dense_strides(&t.input);
    if (work_of(&t) <= 2 * (double)work) return t;
  }
}

// A stretch of `size` cells with one long window, or a few, or one that slides.
static poolkit_axis draw_long_axis(dice *d, int64_t *size, bool slides) {
  if (!slides) {
    *size = roll(d, 50, one_in(d, 3) ? 6000 : 400);
    return one_in(d, 2) ? (poolkit_axis){.sizing = POOLKIT_SIZE_WHOLE}
                        : (poolkit_axis){.sizing = POOLKIT_SIZE_ADAPTIVE, .output = roll(d, 1, 3)};
  }
  const int64_t window = roll(d, 6, one_in(d, 2) ? 130 : 24);
  *size = roll(d, window / 2, window + (one_in(d, 3) ? 200 : 30));
  return (poolkit_axis){.window = window,
                        .stride = one_in(d, 5) ? roll(d, 2, 4) : 1,
                        .pad_before = one_in(d, 2) ? window / 2 : roll(d, 0, window - 1),
                        .pad_after = one_in(d, 2) ? window / 2 : roll(d, 0, window - 1)};
}

trial draw_long_trial(dice *d, int64_t work) {
  static const int64_t CHANNELS[] = {1, 1, 1, 2, 3, 4, 8, 17, 32, 67, 270};
  for (;;) {
    trial t = draw_network_trial(d, work / 100);
    poolkit_pooling *p = &t.pooling;
    const bool slides = !one_in(d, 3);
    p->axis_count = (int)roll(d, 1, 2);
    p->trailing_axes = 1;
    t.input = (poolkit_tensor){.dtype = t.input.dtype, .rank = p->axis_count + 2};
    t.input.shape[0] = one_in(d, 6) ? roll(d, 8, 40) : roll(d, 1, 2);
    t.input.shape[t.input.rank - 1] = CHANNELS[roll(d, 0, 10)];
    const int64_t long_axis = roll(d, 0, p->axis_count - 1);
    for (int a = 0; a < p->axis_count; a++) {
      int64_t *size = &t.input.shape[1 + a];
      *size = roll(d, 1, 20);
      p->axes[a] =
          a == long_axis || one_in(d, 3) ? draw_long_axis(d, size, slides)
          : slides
              ? (poolkit_axis){.window = roll(d, 1, 7), .stride = 1, .sizing = POOLKIT_SIZE_SAME}
              : (poolkit_axis){.sizing = POOLKIT_SIZE_WHOLE};
    }
    set_dense_strides(&t.input);
    if (one_in(d, 4)) draw_strides(d, &t.input);
    if (work_of(&t) <= (double)work) return t;
  }
}

trial draw_planes_trial(dice *d, int64_t work) {
  for (;;) {
    trial t = draw_network_trial(d, work / 100);
    poolkit_pooling *p = &t.pooling;
    p->trailing_axes = 0;
    t.input = (poolkit_tensor){.dtype = t.input.dtype, .rank = p->axis_count + 1};
    t.input.shape[0] = roll(d, 8, one_in(d, 2) ? 36 : 150);
    int64_t cells = one_in(d, 3) ? roll(d, 4000, 7000) : roll(d, 1, 600);
    for (int a = p->axis_count; a > 1; a--)
      cells /= t.input.shape[a] = roll(d, 2, one_in(d, 4) ? 70 : 18);
    t.input.shape[1] = cells + 1;
    draw_axes(d, p, t.input.shape + 1);
    set_dense_strides(&t.input);
    t.own_output_layout = one_in(d, 8);
    if (one_in(d, 8)) draw_strides(d, &t.input);
    if (work_of(&t) <= (double)work) return t;
  }
}

trial draw_raster_trial(dice *d, int64_t work) {
  static const int64_t CHANNELS[] = {1, 1, 1, 1, 2, 3, 4, 16, 37, 80};
  for (;;) {
    trial t = draw_trial(d, work / 100);
    poolkit_pooling *p = &t.pooling;
    const bool is_float = is_float_type(t.input.dtype);
    if (t.input.dtype == POOLKIT_FLOAT32 && one_in(d, 2)) continue;
    p->zero_padding = t.own_output_layout = false;
    p->has_nodata = p->reduction != POOLKIT_LP && one_in(d, 2);
    if (is_float && p->reduction != POOLKIT_LP && one_in(d, 2)) p->nan = POOLKIT_NAN_GAP;
    p->trailing_axes = 1;
    t.input = (poolkit_tensor){.dtype = t.input.dtype, .rank = p->axis_count + 2};
    for (int i = 0; i < p->axis_count; i++) t.input.shape[i] = roll(d, 1, i ? 24 : 2);
    const int64_t channels = t.input.shape[p->axis_count + 1] = CHANNELS[roll(d, 0, 9)];
    t.input.shape[p->axis_count] = roll(d, 2, (one_in(d, 4) ? 6000 : 400) / channels);
    draw_axes(d, p, t.input.shape + 1);
    if (one_in(d, 2)) {
      const int64_t window = one_in(d, 2) ? 2 : roll(d, 2, 8);
      for (int a = 0; a < p->axis_count; a++) p->axes[a] = (poolkit_axis){.window = window};
    }
    set_dense_strides(&t.input);
    if (one_in(d, 8)) draw_strides(d, &t.input);
    if (work_of(&t) <= (double)work) return t;
  }
}

void draw_mode(dice *d, trial *t) {
  poolkit_pooling *p = &t->pooling;
  if (is_float_type(t->input.dtype)) {
    t->input.dtype = (poolkit_dtype)roll(d, POOLKIT_INT8, POOLKIT_UINT64);
    p->has_nodata = one_in(d, 3);
  }
  p->reduction = POOLKIT_MODE;
  t->style = one_in(d, 3) ? DATA_TIED : one_in(d, 2) ? DATA_BLOCKY : DATA_WILD;
}

void draw_min_count(dice *d, trial *t) {
  poolkit_pooling *p = &t->pooling;
  const int64_t taps = (int64_t)taps_of(t);
  p->min_count = one_in(d, 3) ? taps : roll(d, 1, one_in(d, 2) ? 3 : taps);
  if (is_float_type(t->input.dtype)) {
    if (one_in(d, 2)) p->nan = POOLKIT_NAN_GAP;
  } else if (!p->where && !one_in(d, 10)) {
    p->has_nodata = true;
  }
}

void draw_skipped_axes(dice *d, trial *t) {
  poolkit_pooling *p = &t->pooling;
  const trial before = *t;
  const int rank = t->input.rank, first = rank - p->trailing_axes - p->axis_count;
  int pooled = 0, others = 0;
  for (int i = 0; i < rank; i++) {
    const bool is_pooled = roll(d, 1, rank - i) <= p->axis_count - pooled;
    const int from = is_pooled ? first + pooled++ : others + (others < first ? 0 : p->axis_count);
    others += !is_pooled;
    t->input.shape[i] = before.input.shape[from];
    t->input.strides[i] = before.input.strides[from];
    if (is_pooled) p->trailing_axes = rank - 1 - i;
    if (!is_pooled && pooled > 0 && pooled < p->axis_count) p->skipped_axes[pooled - 1]++;
  }
  if (!one_in(d, 4)) set_dense_strides(&t->input);
}

real draw_value(dice *d, const trial *t, real previous) {
  if (t->style == DATA_BLOCKY && !one_in(d, 24)) return previous;
  const poolkit_dtype dtype = t->input.dtype;
  const bool is_float = is_float_type(dtype);
  if (t->special_odds && one_in(d, t->special_odds)) {
    const bool finite = t->pooling.reduction == POOLKIT_LP;
    // Beside far larger cells, it would decide whether a norm's sum is 0, and so has a gradient.
    const real nodata = ldexpl(nodata_of(&t->pooling),
                               finite && !t->pooling.has_nodata && is_float ? t->exponent : 0);
    const real specials[] = {nodata,
                             is_float ? NAN : 0,
                             finite ? 0 : lowest_of(dtype),
                             finite ? 0 : lowest_of(dtype),
                             finite ? 0 : highest_of(dtype),
                             -0.0};
    return specials[roll(d, 0, 5)];
  }
  if (!is_float) {
    const real low = fmax(lowest_of(dtype), -4), high = fmin(highest_of(dtype), 4);
    if (t->style == DATA_TIED) return (real)roll(d, (int64_t)low, (int64_t)high);
    if (t->style == DATA_CONSTANT) return highest_of(dtype);
    const real share =
        ldexpl((real)roll(d, 0, UINT32_MAX), -32) + ldexpl((real)roll(d, 0, UINT32_MAX), -64);
    return floor(share * (highest_of(dtype) - lowest_of(dtype) + 1)) + lowest_of(dtype);
  }
  const real smooth = (real)roll(d, -1000000, 1000000) / 333333;
  switch (t->style) {
    case DATA_TIED: return ldexpl((real)roll(d, -6, 6) / 2, t->exponent);
    case DATA_SMOOTH: return ldexpl(smooth, t->exponent);
    case DATA_CONSTANT: return ldexpl(0.1, t->exponent);
    default:
      return ldexpl(smooth, (int)(dtype == POOLKIT_FLOAT16 ? roll(d, -22, 4) : roll(d, -40, 40)));
  }
}

void print_trial(const trial *t) {
  const poolkit_pooling *p = &t->pooling;
  fprintf(stderr, "  %s, size:stride", poolkit_dtype_name(t->input.dtype));
  for (int i = 0; i < t->input.rank; i++)
    fprintf(stderr, " %" PRId64 ":%" PRId64, t->input.shape[i], t->input.strides[i]);
  fprintf(stderr, ", %d and %d skipped axes, %d trailing\n", p->skipped_axes[0], p->skipped_axes[1],
          p->trailing_axes);
  for (const poolkit_axis *a = p->axes; a < p->axes + p->axis_count; a++) {
    fprintf(stderr,
            "  window %" PRId64 " stride %" PRId64 " dilation %" PRId64 " pad %" PRId64 ",%" PRId64
            " sizing %d output %" PRId64 "\n",
            a->window, a->stride, a->dilation, a->pad_before, a->pad_after, (int)a->sizing,
            a->output);
  }
  fprintf(stderr,
          "  reduction %d empty %d divisor %d times %d integer %d lp %g,%d,%d nan %d nodata %d "
          "ties %d never %d zeros %d clamp %d where %d min_count %" PRId64 "\n",
          (int)p->reduction, (int)p->empty, (int)p->divisor, p->times_window,
          (int)p->integer_average, p->lp_order, p->lp_signed, p->lp_mean, (int)p->nan,
          p->has_nodata, (int)p->ties, p->infinity_never_wins, p->zero_padding, p->clamp,
          (int)p->where, p->min_count);
}
