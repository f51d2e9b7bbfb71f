#define _DEFAULT_SOURCE
#include "guarded.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <tgmath.h>
#include <unistd.h>

enum { PATTERN = 0x7b };

guarded guarded_create(const poolkit_tensor *tensor, bool page_after) {
  guarded array = {.tensor = *tensor, .count = poolkit_tensor_count(tensor)};
  const int64_t size = (int64_t)poolkit_dtype_size(tensor->dtype);
  array.places = calloc((size_t)array.count + 1, sizeof *array.places);
  int64_t lowest = 0, highest = array.count > 0 ? 0 : -1, filled = 1;
  for (int i = tensor->rank - 1; i >= 0 && array.count > 0; i--) {
    for (int64_t at = filled; at < filled * tensor->shape[i]; at++) {
      array.places[at] = array.places[at - filled] + tensor->strides[i];
    }
    filled *= tensor->shape[i];
    *(tensor->strides[i] < 0 ? &lowest : &highest) += tensor->strides[i] * (tensor->shape[i] - 1);
  }
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  array.bytes = (size_t)((highest - lowest + 1) * size);
  const size_t usable = (array.bytes + page - 1) / page * page;
  array.mapped = usable + 2 * page;
  array.mapping = mmap(NULL, array.mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (array.mapping == MAP_FAILED ||
      (usable && mprotect(array.mapping + page, usable, PROT_READ | PROT_WRITE)))
    abort();
  array.begin = array.mapping + page + (page_after ? usable - array.bytes : 0);
  array.data = array.begin - lowest * size;
  guarded_scribble(&array);
  return array;
}

void guarded_free(guarded *array) {
  munmap(array->mapping, array->mapped);
  free(array->places);
}

void guarded_scribble(const guarded *array) { memset(array->begin, PATTERN, array->bytes); }

bool guarded_gaps_intact(const guarded *array) {
  const int64_t size = (int64_t)poolkit_dtype_size(array->tensor.dtype);
  if (array->bytes == (size_t)(array->count * size)) return true;
  for (int64_t i = 0; i < array->count; i++)
    memset(array->data + array->places[i] * size, PATTERN, (size_t)size);
  for (size_t i = 0; i < array->bytes; i++) {
    if (array->begin[i] != PATTERN) return false;
  }
  return true;
}

// Both half types have a sign, then 15 bits of exponent and fraction.
static double from_half(uint16_t bits, int fraction_bits) {
  const int top = (1 << (15 - fraction_bits)) - 1, exponent = (bits & 0x7fff) >> fraction_bits;
  const int fraction = bits & ((1 << fraction_bits) - 1);
  const double magnitude =
      exponent == top ? (fraction ? NAN : INFINITY)
      : exponent == 0 ? ldexp(fraction, 1 - top / 2 - fraction_bits)
                      : ldexp(fraction + (1 << fraction_bits), exponent - top / 2 - fraction_bits);
  return bits & 0x8000 ? -magnitude : magnitude;
}

// The greatest half that is no greater in magnitude, found bit by bit.
static uint16_t to_half(double value, int fraction_bits) {
  if (isnan(value)) return 0x7fff;
  uint16_t bits = 0;
  for (int bit = 0x4000; bit; bit >>= 1) {
    if (from_half((uint16_t)(bits | bit), fraction_bits) <= fabs(value)) bits |= (uint16_t)bit;
  }
  return signbit(value) ? bits | 0x8000 : bits;
}

real guarded_get(const guarded *array, int64_t element) {
  const int64_t at = array->places[element];
  const void *data = array->data;
  switch (array->tensor.dtype) {
    case POOLKIT_FLOAT32: return ((const float *)data)[at];
    case POOLKIT_FLOAT64: return ((const double *)data)[at];
    case POOLKIT_FLOAT16: return from_half(((const uint16_t *)data)[at], 10);
    case POOLKIT_BFLOAT16: return from_half(((const uint16_t *)data)[at], 7);
    case POOLKIT_INT8: return ((const int8_t *)data)[at];
    case POOLKIT_INT16: return ((const int16_t *)data)[at];
    case POOLKIT_UINT16: return ((const uint16_t *)data)[at];
    case POOLKIT_INT32: return ((const int32_t *)data)[at];
    case POOLKIT_INT64: return (real)((const int64_t *)data)[at];
    case POOLKIT_UINT32: return ((const uint32_t *)data)[at];
    case POOLKIT_UINT64: return (real)((const uint64_t *)data)[at];
    default: return ((const uint8_t *)data)[at];
  }
}

void guarded_set(const guarded *array, int64_t element, real value) {
  const int64_t at = array->places[element];
  void *data = array->data;
  switch (array->tensor.dtype) {
    case POOLKIT_FLOAT32: ((float *)data)[at] = (float)value; break;
    case POOLKIT_FLOAT64: ((double *)data)[at] = (double)value; break;
    case POOLKIT_FLOAT16: ((uint16_t *)data)[at] = to_half((double)value, 10); break;
    case POOLKIT_BFLOAT16: ((uint16_t *)data)[at] = to_half((double)value, 7); break;
    case POOLKIT_INT16:
    case POOLKIT_UINT16: ((uint16_t *)data)[at] = (uint16_t)(int64_t)value; break;
    case POOLKIT_INT32: ((int32_t *)data)[at] = (int32_t)value; break;
    case POOLKIT_INT64: ((int64_t *)data)[at] = (int64_t)value; break;
    case POOLKIT_UINT32: ((uint32_t *)data)[at] = (uint32_t)(int64_t)value; break;
    case POOLKIT_UINT64: ((uint64_t *)data)[at] = (uint64_t)fabs(value); break;
    default: ((uint8_t *)data)[at] = (uint8_t)(int64_t)value; break;
  }
}
