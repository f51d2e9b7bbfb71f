#include "array.h"

#include <math.h>
#include <string.h>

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

static double from_float16(uint16_t bits) {
  const int exponent = bits >> 10 & 0x1f, fraction = bits & 0x3ff;
  double magnitude = exponent ? ldexp(fraction + 0x400, exponent - 25) : ldexp(fraction, -24);
  if (exponent == 0x1f) magnitude = fraction ? NAN : INFINITY;
  return bits >> 15 ? -magnitude : magnitude;
}

static void read_memory(poolkit_dtype dtype, const void *cells, int64_t stride, int64_t count,
                        double *values) {
#define READ(type, to_double)                                                                   \
  for (int64_t i = 0; i < count; i++) values[i] = to_double(((const type *)cells)[i * stride]); \
  break
  switch (dtype) {
    case POOLKIT_FLOAT32: READ(float, (double));
    case POOLKIT_FLOAT64: READ(double, (double));
    case POOLKIT_FLOAT16: READ(uint16_t, from_float16);
    case POOLKIT_INT8: READ(int8_t, (double));
    case POOLKIT_INT16: READ(int16_t, (double));
    case POOLKIT_UINT16: READ(uint16_t, (double));
    case POOLKIT_INT32: READ(int32_t, (double));
    case POOLKIT_INT64: READ(int64_t, (double));
    case POOLKIT_UINT32: READ(uint32_t, (double));
    case POOLKIT_UINT64: READ(uint64_t, (double));
    default: READ(uint8_t, (double));  // and bool; no file holds bfloat16
  }
#undef READ
}

void array_read(const array *source, int64_t first, int64_t stride, int64_t count, double *values) {
  const poolkit_dtype dtype = source->tensor.dtype;
  const int64_t size = (int64_t)poolkit_dtype_size(dtype);
  const char *cells = (const char *)source->data + first * size;
  if (!source->storage.mapped || count == 1) {  // one element is not worth a system call
    read_memory(dtype, cells, stride, count, values);
    return;
  }
  int64_t piece[PIECE];
  for (int64_t at = 0, step = (PIECE - 1) / stride + 1; at < count; at += step) {
    const int64_t taken = count - at < step ? count - at : step;
    storage_read(&source->storage, piece, cells + at * stride * size,
                 (size_t)(((taken - 1) * stride + 1) * size));
    read_memory(dtype, piece, stride, taken, values + at);
  }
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
  const size_t size = poolkit_dtype_size(to);
  if (source->storage.mapped || result.storage.mapped) progress_begin("converting", total);
  for (int64_t first = 0; first < total; first += PIECE) {
    const int64_t count = total - first < PIECE ? total - first : PIECE;
    double wide[PIECE];
    float narrow[PIECE];
    array_read(source, first, 1, count, wide);
    for (int64_t i = 0; to == POOLKIT_FLOAT32 && i < count; i++) narrow[i] = (float)wide[i];
    storage_write(&result.storage, (char *)result.data + (size_t)first * size,
                  to == POOLKIT_FLOAT32 ? (void *)narrow : wide, (size_t)count * size);
    progress_add(count);
  }
  progress_end();
  array_free(source);
  *source = result;
  return true;
}
