#include "alpha.h"

#include <math.h>

#include "nodata.h"

// One colour's weighted sums. Each array is two planes: colour * alpha, then alpha. A cell that is
// nodata has no weight. The sums are int64, so they are exact for any window.
typedef struct {
  const job *work;
  poolkit_context context;
  int64_t channels, pixels, windows;
  array cells, sums;
  poolkit_plan *plan;
} weighting;

static bool has_weights(const job *work) {
  const poolkit_tensor *x = &work->x.tensor;
  return work->x.is_image && x->rank == 3 && x->shape[2] % 2 == 0 &&
         work->pooling.reduction == POOLKIT_AVERAGE;
}

static double sample(const array *image, int64_t pixel, int64_t channel) {
  double value;
  array_read(image, pixel * image->tensor.shape[2] + channel, 1, 1, &value);
  return value;
}

// For a result, the NaN of an empty window counts too.
static bool is_gap(const poolkit_pooling *rules, const array *image, int64_t pixel,
                   int64_t channel) {
  const double value = sample(image, pixel, channel);
  return isnan(value) || is_nodata(rules, image->tensor.dtype, value);
}

static double weight(const weighting *state, int64_t pixel, int64_t channel) {
  const array *x = &state->work->x;
  return is_gap(&state->work->pooling, x, pixel, channel) ? 0
                                                          : sample(x, pixel, state->channels - 1);
}

// Allocates the planes, and plans their sum over the job's windows.
static bool open_weighting(weighting *state, const job *work, int threads, poolkit_dtype type) {
  const int64_t *x = work->x.tensor.shape, *y = work->y.shape;
  *state = (weighting){.work = work,
                       .context = {.threads = threads},
                       .channels = x[2],
                       .pixels = x[0] * x[1],
                       .windows = y[0] * y[1]};
  const poolkit_tensor cells = {.dtype = type, .rank = 3, .shape = {2, x[0], x[1]}};
  const poolkit_tensor sums = {.dtype = type, .rank = 3, .shape = {2, y[0], y[1]}};
  const poolkit_pooling sum = {.reduction = POOLKIT_SUM,
                               .axis_count = 2,
                               .axes = {work->pooling.axes[0], work->pooling.axes[1]}};
  poolkit_error error;
  return array_allocate(&state->cells, &cells, true, "the image") &&
         array_allocate(&state->sums, &sums, true, "the result") &&
         succeeded(poolkit_plan_create(&sum, &cells, NULL, &state->plan, &error), &error);
}

static void close_weighting(weighting *state) {
  poolkit_plan_free(state->plan);
  array_free(&state->cells);
  array_free(&state->sums);
}

static bool sum_channel(weighting *state, int64_t channel) {
  int64_t *products = state->cells.data, *weights = products + state->pixels;
  for (int64_t i = 0; i < state->pixels; i++) {
    weights[i] = (int64_t)weight(state, i, channel);
    products[i] = weights[i] * (int64_t)sample(&state->work->x, i, channel);
  }
  poolkit_error error;
  return succeeded(
      poolkit_forward(state->plan, products, state->sums.data, &state->context, &error), &error);
}

// The colour of a window, rounded as the job's average is. It is 0 if all is transparent.
static double weighted_mean(const weighting *state, int64_t window) {
  const int64_t *sums = state->sums.data;
  const int64_t total = sums[window], weights = sums[state->windows + window];
  if (weights == 0) return 0;
  const int64_t whole = total / weights, rest = total % weights;
  const poolkit_dtype type = state->work->y.dtype;
  if (type == POOLKIT_FLOAT32 || type == POOLKIT_FLOAT64) {
    return (double)whole + (double)rest / (double)weights;
  }
  const poolkit_integer_average rule = state->work->pooling.integer_average;
  const bool half_goes_up = rule == POOLKIT_INTEGER_HALF_AWAY || whole % 2 == 1;
  const bool goes_up = rule != POOLKIT_INTEGER_TRUNCATE && 2 * rest + half_goes_up > weights;
  return (double)(whole + goes_up);
}

static void store_channel(const weighting *state, int64_t channel, array *y) {
  const poolkit_pooling *rules = &state->work->pooling;
  const poolkit_dtype type = y->tensor.dtype;
  for (int64_t i = 0; i < state->windows; i++) {
    if (is_gap(rules, y, i, channel)) continue;
    const double colour = limit_result(rules, type, weighted_mean(state, i));
    array_set(y, i * state->channels + channel, avoid_nodata(rules, type, colour));
  }
}

bool weight_by_alpha(const job *work, int threads, array *y) {
  if (!has_weights(work)) return true;
  weighting state;
  bool ok = open_weighting(&state, work, threads, POOLKIT_INT64);
  for (int64_t channel = 0; ok && channel < state.channels - 1; channel++) {
    ok = sum_channel(&state, channel);
    if (ok) store_channel(&state, channel, y);
  }
  close_weighting(&state);
  return ok;
}

// Takes dy back through the quotient, the sums and the products in turn. `slopes` holds the
// gradient of each plane of `state`.
static bool differentiate_channel(const weighting *state, weighting *slopes, int64_t channel,
                                  const array *y, const array *dy, array *dx) {
  const poolkit_pooling *rules = &state->work->pooling;
  const array *x = &state->work->x;
  const int64_t *weights = (const int64_t *)state->sums.data + state->windows;
  double *at_sums = slopes->sums.data, *at_cells = slopes->cells.data;
  for (int64_t i = 0; i < state->windows; i++) {
    const double colour = weighted_mean(state, i);
    const bool is_flat = weights[i] == 0 || is_gap(rules, y, i, channel) ||
                         limit_result(rules, POOLKIT_FLOAT64, colour) != colour;
    at_sums[i] = is_flat ? 0 : sample(dy, i, channel) / (double)weights[i];
    at_sums[state->windows + i] = -at_sums[i] * colour;
  }
  poolkit_error error;
  const poolkit_status status =
      poolkit_backward(slopes->plan, NULL, NULL, at_sums, at_cells, &slopes->context, &error);
  if (!succeeded(status, &error)) return false;
  const int64_t alpha = state->channels - 1;
  for (int64_t i = 0; i < state->pixels; i++) {
    const double colour = sample(x, i, channel);
    array_set(dx, i * state->channels + channel, at_cells[i] * weight(state, i, channel));
    if (is_nodata(rules, x->tensor.dtype, colour)) continue;
    const double at_alpha = at_cells[i] * colour + at_cells[state->pixels + i];
    array_set(dx, i * state->channels + alpha, sample(dx, i, alpha) + at_alpha);
  }
  return true;
}

bool weight_gradient_by_alpha(const job *work, int threads, const array *dy, array *dx) {
  if (!has_weights(work)) return true;
  weighting state, slopes = {0};
  array y = {0};  // shows which windows are gaps
  poolkit_error error;
  bool ok =
      open_weighting(&state, work, threads, POOLKIT_INT64) &&
      open_weighting(&slopes, work, threads, POOLKIT_FLOAT64) &&
      array_allocate(&y, &work->y, true, "the result") &&
      succeeded(poolkit_forward(work->plan, work->x.data, y.data, &state.context, &error), &error);
  for (int64_t channel = 0; ok && channel < state.channels - 1; channel++) {
    ok =
        sum_channel(&state, channel) && differentiate_channel(&state, &slopes, channel, &y, dy, dx);
  }
  close_weighting(&state);
  close_weighting(&slopes);
  array_free(&y);
  return ok;
}
