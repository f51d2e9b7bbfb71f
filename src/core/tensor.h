// Element types and array layouts.
#pragma once

#include <math.h>

#include "core/geometry.h"
#include "core/text.h"

enum { PK_DTYPE_COUNT = POOLKIT_UINT64 + 1 };

static inline bool pk_is_float(poolkit_dtype dtype) { return dtype <= POOLKIT_BFLOAT16; }

// The integers that a double cannot hold.
PK_SHARED bool pk_is_long(poolkit_dtype dtype) {
  return dtype == POOLKIT_INT64 || dtype == POOLKIT_UINT64;
}

PK_SHARED bool pk_is_signed_integer(poolkit_dtype dtype) {
  return dtype == POOLKIT_INT8 || dtype == POOLKIT_INT16 || dtype == POOLKIT_INT32 ||
         dtype == POOLKIT_INT64;
}

// The value of a cell that is held in 64 bits. Only those of uint64 are read as unsigned.
PK_SHARED pk_int128 pk_integer_of(int64_t bits, poolkit_dtype dtype) {
  return dtype == POOLKIT_UINT64 ? (pk_int128)(uint64_t)bits : (pk_int128)bits;
}

// The least and greatest value of a type: the infinities for floats. The greatest 64-bit integers
// round up to a power of two.
double pk_dtype_lowest(poolkit_dtype dtype);
double pk_dtype_highest(poolkit_dtype dtype);

// A float type's precision and least exponent, as frexp counts them. Zero for an integer type.
typedef struct {
  int digits, least_exponent;
} pk_float_format;

pk_float_format pk_format_of(poolkit_dtype dtype);

// The nearest value that a float type holds.
PK_SHARED_SELDOM double pk_round_to_format(double value, pk_float_format format) {
  if (!(fabs(value) < INFINITY)) return value;
  int exponent;
  (void)frexp(value, &exponent);
  const int last_place = (int)pk_max(exponent, format.least_exponent) - format.digits;
  const double rounded = ldexp(rint(ldexp(value, -last_place)), last_place);
  return fabs(rounded) / 2 >= ldexp(1.0, 2 - format.least_exponent) ? copysign(INFINITY, value)
                                                                    : rounded;
}

static inline double pk_round_to_dtype(double value, poolkit_dtype dtype) {
  return pk_round_to_format(value, pk_format_of(dtype));
}

// The next value of a type, above (1) or below (-1) one that it holds.
double pk_next_in_dtype(double value, int direction, poolkit_dtype dtype);

static inline int64_t pk_tensor_bytes(const poolkit_tensor *tensor) {
  return poolkit_tensor_count(tensor) * (int64_t)poolkit_dtype_size(tensor->dtype);
}

bool pk_all_zero(const int64_t *values, int count);

// Checks a caller's tensor, and copies it with its strides filled in. `role` is for messages.
poolkit_status pk_tensor_check(const poolkit_tensor *given, const char *role,
                               poolkit_tensor *checked, poolkit_error *error);

// The axes from the slowest in memory to the fastest.
void pk_memory_order(const poolkit_tensor *tensor, int order[POOLKIT_MAX_RANK]);

// Whether the elements fill one block of memory that starts at element zero.
bool pk_tensor_is_dense(const poolkit_tensor *tensor);

// Whether no two elements can share an address, so that the tensor can be written.
bool pk_tensor_is_writable(const poolkit_tensor *tensor);
