#include "array.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Noreturn void give_up(const char *cause) {
  fprintf(stderr, "replay: %s\n", cause);
  exit(2);
}

poolkit_dtype dtype_named(const cJSON *name) {
  for (poolkit_dtype dtype = 0; cJSON_IsString(name) && poolkit_dtype_name(dtype); dtype++) {
    if (strcmp(poolkit_dtype_name(dtype), name->valuestring) == 0) return dtype;
  }
  give_up("a case has an unknown dtype");
}

poolkit_tensor with_axis_moved(poolkit_tensor tensor, int from, int to) {
  int64_t stride = 1;
  for (int place = tensor.rank - 1, other = tensor.rank - 1; place >= 0; place--) {
    if (other == from) other--;
    const int axis = place == to ? from : other--;
    tensor.strides[axis] = stride;
    stride *= tensor.shape[axis] > 0 ? tensor.shape[axis] : 1;
  }
  return tensor;
}

poolkit_tensor recorded_layout(const cJSON *recorded, poolkit_dtype dtype) {
  const cJSON *own = cJSON_GetObjectItem(recorded, "dtype");
  const cJSON *shape = cJSON_GetObjectItem(recorded, "shape"), *size;
  if (!shape || cJSON_GetArraySize(shape) > POOLKIT_MAX_RANK) give_up("a tensor has a bad shape");
  poolkit_tensor tensor = {.dtype = own ? dtype_named(own) : dtype};
  cJSON_ArrayForEach(size, shape) tensor.shape[tensor.rank++] = (int64_t)size->valuedouble;
  return with_axis_moved(tensor, 0, 0);
}

array array_create(const poolkit_tensor *tensor) {
  array made = {*tensor, poolkit_tensor_count(tensor), NULL};
  if (made.count < 0) give_up("a tensor is too large");
  const size_t bytes = (size_t)made.count * poolkit_dtype_size(tensor->dtype);
  made.data = malloc(bytes ? bytes : 1);
  if (!made.data) give_up("out of memory");
  memset(made.data, 0x5b, bytes);
  return made;
}

// NaN and the infinities are recorded as strings.
static double recorded_number(const cJSON *item) {
  if (cJSON_IsString(item)) return strtod(item->valuestring, NULL);
  return cJSON_IsBool(item) ? cJSON_IsTrue(item) : item->valuedouble;
}

array array_from_record(const poolkit_tensor *tensor, const cJSON *recorded) {
  array made = array_create(tensor);
  const cJSON *fill = cJSON_GetObjectItem(recorded, "fill");
  const cJSON *data = cJSON_GetObjectItem(recorded, "data"), *item;
  if (fill && made.count > 0) {
    array_set(&made, 0, recorded_number(fill));
    const size_t size = poolkit_dtype_size(tensor->dtype), bytes = (size_t)made.count * size;
    for (size_t done = size; done < bytes; done *= 2) {
      memcpy((char *)made.data + done, made.data, done < bytes - done ? done : bytes - done);
    }
    return made;
  }
  if (cJSON_GetArraySize(data) != made.count) give_up("a tensor's data does not fit its shape");
  int64_t position = 0;
  cJSON_ArrayForEach(item, data) array_set(&made, position++, recorded_number(item));
  return made;
}

static int64_t offset_of(const poolkit_tensor *tensor, int64_t position) {
  int64_t offset = 0;
  for (int axis = tensor->rank - 1; axis >= 0; axis--) {
    offset += position % tensor->shape[axis] * tensor->strides[axis];
    position /= tensor->shape[axis];
  }
  return offset;
}

static int fraction_bits(poolkit_dtype dtype) { return dtype == POOLKIT_FLOAT16 ? 10 : 7; }

static double from_half(uint16_t bits, int fraction) {
  const int top = 0x7fff >> fraction, exponent = (bits & 0x7fff) >> fraction;
  const int digits = bits & ((1 << fraction) - 1), lowest = 1 - top / 2 - fraction;
  const double size = exponent == top ? (digits ? NAN : INFINITY)
                      : exponent == 0 ? ldexp(digits, lowest)
                                      : ldexp(digits + (1 << fraction), lowest + exponent - 1);
  return bits & 0x8000 ? -size : size;
}

// A carry out of the rounded digits lands in the exponent, where it belongs.
static uint16_t to_half(double value, int fraction) {
  const int top = 0x7fff >> fraction, infinity = top << fraction, least = 1 - top / 2;
  if (isnan(value)) return 0x7fff;
  int bits = infinity;
  if (isfinite(value)) {
    const int exponent = ilogb(value) > least ? ilogb(value) : least;
    bits = ((exponent - least) << fraction) + (int)rint(ldexp(fabs(value), fraction - exponent));
  }
  return (uint16_t)((signbit(value) ? 0x8000 : 0) | (bits < infinity ? bits : infinity));
}

double array_get(const array *values, int64_t position) {
  const int64_t at = offset_of(&values->tensor, position);
  const void *data = values->data;
  switch (values->tensor.dtype) {
    case POOLKIT_FLOAT32: return ((const float *)data)[at];
    case POOLKIT_FLOAT64: return ((const double *)data)[at];
    case POOLKIT_FLOAT16:
    case POOLKIT_BFLOAT16:
      return from_half(((const uint16_t *)data)[at], fraction_bits(values->tensor.dtype));
    case POOLKIT_INT8: return ((const int8_t *)data)[at];
    case POOLKIT_INT16: return ((const int16_t *)data)[at];
    case POOLKIT_UINT16: return ((const uint16_t *)data)[at];
    case POOLKIT_INT32: return ((const int32_t *)data)[at];
    case POOLKIT_INT64: return (double)((const int64_t *)data)[at];
    default: return ((const uint8_t *)data)[at];
  }
}

void array_set(array *values, int64_t position, double value) {
  const int64_t at = offset_of(&values->tensor, position);
  void *data = values->data;
  switch (values->tensor.dtype) {
    case POOLKIT_FLOAT32: ((float *)data)[at] = (float)value; break;
    case POOLKIT_FLOAT64: ((double *)data)[at] = value; break;
    case POOLKIT_FLOAT16:
    case POOLKIT_BFLOAT16:
      ((uint16_t *)data)[at] = to_half(value, fraction_bits(values->tensor.dtype));
      break;
    case POOLKIT_INT8: ((int8_t *)data)[at] = (int8_t)value; break;
    case POOLKIT_INT16: ((int16_t *)data)[at] = (int16_t)value; break;
    case POOLKIT_UINT16: ((uint16_t *)data)[at] = (uint16_t)value; break;
    case POOLKIT_INT32: ((int32_t *)data)[at] = (int32_t)value; break;
    // The JSON reader has only doubles, in which the greatest int64 rounds up out of range.
    case POOLKIT_INT64: ((int64_t *)data)[at] = value >= 0x1p63 ? INT64_MAX : (int64_t)value; break;
    default: ((uint8_t *)data)[at] = (uint8_t)value;
  }
}
