#include "array.h"

#include <math.h>
#include <string.h>

#include "files/resident.h"
#include "progress.h"

// A piece of this many elements stays in the cache.
enum { PIECE = 4096 };

size_t tensor_bytes(const poolkit_tensor *tensor) {
  return (size_t)poolkit_tensor_count(tensor) * poolkit_dtype_size(tensor->dtype);
}

static void set_strides(poolkit_tensor *tensor, int fastest, int step) {
  int64_t stride = 1;
  for (int i = fastest; i >= 0 && i < tensor->rank; i += step) {
    tensor->strides[i] = stride;
    if (tensor->shape[i] > 1) stride *= tensor->shape[i];
  }
}

void set_row_major(poolkit_tensor *tensor) { set_strides(tensor, tensor->rank - 1, -1); }
void set_column_major(poolkit_tensor *tensor) { set_strides(tensor, 0, 1); }

bool array_allocate(array *result, const poolkit_tensor *tensor, bool is_image, const char *what) {
  *result = (array){.tensor = *tensor, .is_image = is_image};
  set_row_major(&result->tensor);
  const size_t size = tensor_bytes(tensor);
  if (!(is_image ? storage_in_memory : storage_allocate)(&result->storage, size, what))
    return false;
  result->data = result->storage.data;
  return true;
}

void array_free(array *unwanted) {
  storage_free(&unwanted->storage);
  *unwanted = (array){0};
}

typedef struct {
  const int64_t *from_strides, *to_strides;
  int rank;
  int64_t size;  // of an element
  bool swap_bytes;
} copying;

// Inlined so that each size gets a loop of plain loads and stores.
static inline __attribute__((always_inline)) void copy_elements(unsigned char *to,
                                                                const unsigned char *from,
                                                                int64_t from_step, int64_t count,
                                                                int size, bool swap_bytes) {
  for (int64_t i = 0; i < count; i++, to += size) {
    const unsigned char *element = from + i * from_step;
    if (!swap_bytes) memcpy(to, element, (size_t)size);
    for (int b = 0; swap_bytes && b < size; b++) to[b] = element[size - 1 - b];
  }
}

static void copy_piece(const copying *job, unsigned char *to, const unsigned char *from,
                       const int64_t *shape, int axis) {
  const int64_t from_step = job->from_strides[axis] * job->size, count = shape[axis];
  if (axis < job->rank - 1) {
    const int64_t to_step = job->to_strides[axis] * job->size;
    for (int64_t i = 0; i < count; i++) {
      copy_piece(job, to + i * to_step, from + i * from_step, shape, axis + 1);
    }
    return;
  }
  switch (job->size) {
    case 1: copy_elements(to, from, from_step, count, 1, false); break;
    case 2: copy_elements(to, from, from_step, count, 2, job->swap_bytes); break;
    case 4: copy_elements(to, from, from_step, count, 4, job->swap_bytes); break;
    default: copy_elements(to, from, from_step, count, 8, job->swap_bytes); break;
  }
}

// Halves the box until it is a piece, so that a transposition works on few cache lines and few
// pages at a time. It cuts the axis that is widest in the layout where that axis is narrower.
static void copy_box(const copying *job, unsigned char *to, const unsigned char *from,
                     poolkit_tensor box) {
  const int64_t count = poolkit_tensor_count(&box);
  if (count <= PIECE) {
    copy_piece(job, to, from, box.shape, 0);
    progress_add(count);
    return;
  }
  int cut = 0;
  double widest = 0;
  for (int i = 0; i < box.rank; i++) {
    const double stride = fmin(fabs((double)job->from_strides[i]), (double)job->to_strides[i]);
    const double width = (double)(box.shape[i] - 1) * stride;
    if (width > widest) cut = i;
    widest = fmax(widest, width);
  }
  const int64_t whole = box.shape[cut], half = whole / 2;
  box.shape[cut] = half;
  copy_box(job, to, from, box);
  box.shape[cut] = whole - half;
  copy_box(job, to + half * job->to_strides[cut] * job->size,
           from + half * job->from_strides[cut] * job->size, box);
}

static void begin_replacing(const array *old, const array *new, const char *label) {
  if (!old->storage.mapped && !new->storage.mapped) return;
  progress_begin(label, poolkit_tensor_count(&new->tensor));
  resident_watch();
}

static void replace(array *old, const array *new) {
  if (old->storage.mapped || new->storage.mapped) resident_unwatch();
  progress_end();
  array_free(old);
  *old = *new;
}

bool array_rearrange(array *source, const poolkit_tensor *view, int64_t offset, bool swap_bytes,
                     const char *what) {
  array result;
  if (!array_allocate(&result, view, source->is_image, what)) return false;
  const copying job = {view->strides, result.tensor.strides, view->rank,
                       (int64_t)poolkit_dtype_size(view->dtype), swap_bytes};
  const unsigned char *from = (const unsigned char *)source->data + offset;
  const int64_t count = poolkit_tensor_count(view);
  begin_replacing(source, &result, "reordering");
  if (view->rank == 0) {
    copy_elements(result.data, from, 0, 1, (int)job.size, swap_bytes);
  } else if (count > 0) {
    copy_box(&job, result.data, from, *view);
  }
  replace(source, &result);
  return true;
}

static double from_float16(uint16_t bits) {
  const int exponent = bits >> 10 & 0x1f, fraction = bits & 0x3ff;
  double magnitude = exponent ? ldexp(fraction + 0x400, exponent - 25) : ldexp(fraction, -24);
  if (exponent == 0x1f) magnitude = fraction ? NAN : INFINITY;
  return bits >> 15 ? -magnitude : magnitude;
}

void array_read(const array *source, int64_t first, int64_t stride, int64_t count, double *values) {
#define READ(type, to_double)                                                \
  for (int64_t i = 0; i < count; i++) {                                      \
    values[i] = to_double(((const type *)source->data)[first + i * stride]); \
  }                                                                          \
  break
  switch (source->tensor.dtype) {
    case POOLKIT_FLOAT32: READ(float, (double));
    case POOLKIT_FLOAT64: READ(double, (double));
    case POOLKIT_FLOAT16: READ(uint16_t, from_float16);
    case POOLKIT_INT8: READ(int8_t, (double));
    case POOLKIT_INT16: READ(int16_t, (double));
    case POOLKIT_UINT16: READ(uint16_t, (double));
    case POOLKIT_INT32: READ(int32_t, (double));
    case POOLKIT_INT64: READ(int64_t, (double));
    default: READ(uint8_t, (double));  // and bool; no file holds bfloat16
  }
#undef READ
}

void array_set(array *target, int64_t index, double value) {
  switch (target->tensor.dtype) {
    case POOLKIT_UINT8: ((uint8_t *)target->data)[index] = (uint8_t)value; break;
    case POOLKIT_UINT16: ((uint16_t *)target->data)[index] = (uint16_t)value; break;
    case POOLKIT_FLOAT32: ((float *)target->data)[index] = (float)value; break;
    default: ((double *)target->data)[index] = value; break;
  }
}

bool array_convert(array *source, poolkit_dtype to, const char *what) {
  if (source->tensor.dtype == to) return true;
  poolkit_tensor tensor = source->tensor;
  tensor.dtype = to;
  array result;
  if (!array_allocate(&result, &tensor, source->is_image, what)) return false;
  const int64_t total = poolkit_tensor_count(&tensor);
  begin_replacing(source, &result, "converting");
  for (int64_t first = 0; first < total; first += PIECE) {
    const int64_t count = total - first < PIECE ? total - first : PIECE;
    if (to == POOLKIT_FLOAT64) {
      array_read(source, first, 1, count, (double *)result.data + first);
    } else {
      double values[PIECE];
      array_read(source, first, 1, count, values);
      for (int64_t i = 0; i < count; i++) ((float *)result.data)[first + i] = (float)values[i];
    }
    progress_add(count);
  }
  replace(source, &result);
  return true;
}
