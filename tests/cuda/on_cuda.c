// Runs each plan on copies of its arrays in device memory, whether real or emulated: once with all
// of them aligned to 16 bytes, and once with some not.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mirror.h"
#include "reference.h"
#include "runner.h"

static const char *const KERNELS[] = {"unrolled", "sliding",  "long", "looped",
                                      "reduce",   "cellwise", NULL};

static bool misaligns;
static unsigned placed;  // how many arrays, since the way was chosen

static const char *choose_alignment(size_t index) {
  misaligns = index == 1;
  placed = 0;
  return index == 0 ? "CUDA, aligned" : index == 1 ? "CUDA, misaligned" : NULL;
}

static double most_taps(const poolkit_pooling *p, const poolkit_tensor *input) {
  double taps = 1;
  for (int a = 0; a < p->axis_count; a++) {
    const poolkit_axis *axis = &p->axes[a];
    const int64_t size = input->shape[poolkit_pooled_axis(p, input->rank, a)];
    const double bins = axis->sizing == POOLKIT_SIZE_ADAPTIVE ? fmax(1, (double)axis->output) : 1;
    taps *=
        axis->sizing < POOLKIT_SIZE_ADAPTIVE ? (double)axis->window : ceil((double)size / bins) + 1;
  }
  return taps;
}

static bool may_refuse(const poolkit_pooling *p, const poolkit_tensor *input,
                       const poolkit_error *error) {
  if (is_float_type(input->dtype) || !strstr(error->message, "CUDA")) return false;
  if (input->dtype == POOLKIT_INT64 || input->dtype == POOLKIT_UINT64) return true;
  const real low = lowest_of(input->dtype), high = highest_of(input->dtype);
  const real taps = most_taps(p, input);
  const bool averages = p->reduction == POOLKIT_AVERAGE;
  if ((averages || p->reduction == POOLKIT_SUM) && taps * fmaxl(high, -low) >= 0x1p53) return true;
  if (!averages || p->integer_average < POOLKIT_INTEGER_TRUNCATE ||
      p->divisor != POOLKIT_DIVISOR_FIXED || p->clamp) {
    return false;
  }
  const real a = low * taps / p->fixed_divisor, b = high * taps / p->fixed_divisor;
  return fminl(a, b) < low || fmaxl(a, b) > high;
}

enum { X, Y, INDICES, SAVED, DY, DX, SCRATCH, ARRAYS };
static const char *const NAMES[] = {"x", "y", "indices", "saved", "dy", "dx", "scratch"};

// The bytes that an array spans, which begin `lead` before its element zero.
typedef struct {
  size_t lead, bytes, alignment;
} span;

static span span_of(const poolkit_tensor *tensor, size_t element_size) {
  span s = {0, poolkit_tensor_count(tensor) > 0 ? element_size : 0, element_size};
  for (int i = 0; s.bytes > 0 && i < tensor->rank; i++) {
    const size_t reach =
        (size_t)(llabs(tensor->strides[i]) * (tensor->shape[i] - 1)) * element_size;
    s.bytes += reach;
    if (tensor->strides[i] < 0) s.lead += reach;
  }
  return s;
}

static span span_for(const poolkit_plan_info *info, int array, bool backward) {
  switch (array) {
    case X:
    case DX: return span_of(&info->input, poolkit_dtype_size(info->input.dtype));
    case Y:
    case DY: return span_of(&info->output, poolkit_dtype_size(info->output.dtype));
    case INDICES: return span_of(&info->output, sizeof(int64_t));
    case SAVED: return (span){0, info->saved_bytes, 16};
    default: return (span){0, backward ? info->scratch_bytes : info->forward_scratch_bytes, 1};
  }
}

// Depends on the trial alone, so that a failure repeats. One array in three stays aligned.
static size_t draw_shift(span s) {
  const uint64_t bits = (s.bytes * 64 + ++placed) * 0x9e3779b97f4a7c15U >> 40;
  return misaligns && bits % 3 ? bits / 3 * s.alignment % 16 : 0;
}

static poolkit_status call(const poolkit_plan *plan, int result, void *const *a,
                           const poolkit_context *context, poolkit_error *error) {
  switch (result) {
    case Y: return poolkit_forward(plan, a[X], a[Y], context, error);
    case INDICES:
      return a[SAVED] ? poolkit_forward_saving_indices(plan, a[X], a[Y], a[SAVED], a[INDICES],
                                                       context, error)
                      : poolkit_forward_indices(plan, a[X], a[Y], a[INDICES], context, error);
    case SAVED: return poolkit_forward_saving(plan, a[X], a[Y], a[SAVED], context, error);
    default: return poolkit_backward(plan, a[X], a[SAVED], a[DY], a[DX], context, error);
  }
}

static poolkit_status fault(poolkit_error *error, const char *what, const char *array) {
  if (error) snprintf(error->message, sizeof error->message, "%s %s", what, array);
  return POOLKIT_DEVICE_ERROR;
}

// `result` is the array that tells the four calls apart.
static poolkit_status run(const poolkit_plan *plan, int result, const void *const host[ARRAYS],
                          poolkit_error *error) {
  mirror mirrors[ARRAYS] = {{0}};
  char *begins[ARRAYS] = {0};
  void *device[ARRAYS] = {0};
  for (int i = 0; i < ARRAYS; i++) {
    const span s = span_for(poolkit_plan_describe(plan), i, result == DX);
    if (s.bytes == 0 || (!host[i] && i != SCRATCH)) continue;
    if (host[i]) begins[i] = (char *)host[i] - s.lead;
    mirrors[i] = mirror_create(begins[i], s.bytes, draw_shift(s));
    device[i] = mirrors[i].data + s.lead;
  }
  const poolkit_context context = {.scratch = device[SCRATCH],
                                   .scratch_bytes = mirrors[SCRATCH].bytes,
                                   .stream = mirror_stream()};
  poolkit_status status = call(plan, result, device, &context, error);
  for (int i = 0; i < ARRAYS; i++) {
    const bool written = i == result || i == Y || i == SCRATCH || (i == SAVED && result == INDICES);
    if (!mirror_finish(&mirrors[i], written ? begins[i] : NULL, !written)) {
      status = fault(error, written ? "wrote outside" : "wrote to", NAMES[i]);
    }
  }
  return status;
}

static poolkit_status forward(const poolkit_plan *plan, const void *x, void *y,
                              const poolkit_context *context, poolkit_error *error) {
  (void)context;
  return run(plan, Y, (const void *[ARRAYS]){[X] = x, [Y] = y}, error);
}

static poolkit_status forward_indices(const poolkit_plan *plan, const void *x, void *y,
                                      int64_t *indices, const poolkit_context *context,
                                      poolkit_error *error) {
  (void)context;
  return run(plan, INDICES, (const void *[ARRAYS]){[X] = x, [Y] = y, [INDICES] = indices}, error);
}

static poolkit_status forward_saving(const poolkit_plan *plan, const void *x, void *y, void *saved,
                                     const poolkit_context *context, poolkit_error *error) {
  (void)context;
  return run(plan, SAVED, (const void *[ARRAYS]){[X] = x, [Y] = y, [SAVED] = saved}, error);
}

static poolkit_status forward_saving_indices(const poolkit_plan *plan, const void *x, void *y,
                                             void *saved, int64_t *indices,
                                             const poolkit_context *context, poolkit_error *error) {
  (void)context;
  return run(plan, INDICES,
             (const void *[ARRAYS]){[X] = x, [Y] = y, [SAVED] = saved, [INDICES] = indices}, error);
}

// Runs twice, placed alike, and the bits must agree.
static poolkit_status backward(const poolkit_plan *plan, const void *x, const void *saved,
                               const void *dy, void *dx, const poolkit_context *context,
                               poolkit_error *error) {
  (void)context;
  const span s = span_for(poolkit_plan_describe(plan), DX, true);
  char *begin = (char *)dx - s.lead, *again = malloc(s.bytes + 1);
  if (!again) abort();
  memcpy(again, begin, s.bytes);
  const void *host[ARRAYS] = {[X] = x, [SAVED] = saved, [DY] = dy, [DX] = dx};
  const unsigned placed_before = placed;
  poolkit_status status = run(plan, DX, host, error);
  placed = placed_before;
  host[DX] = again + s.lead;
  if (status == POOLKIT_OK) status = run(plan, DX, host, error);
  if (status == POOLKIT_OK && memcmp(again, begin, s.bytes) != 0) {
    status = fault(error, "two runs gave different bits in", "dx");
  }
  free(again);
  return status;
}

const plan_runner RUNNER = {.device = POOLKIT_CUDA,
                            .kernels = KERNELS,
                            .choose_way = choose_alignment,
                            .may_refuse = may_refuse,
                            .forward = forward,
                            .forward_indices = forward_indices,
                            .forward_saving = forward_saving,
                            .forward_saving_indices = forward_saving_indices,
                            .backward = backward};
