// Arrays of any type and layout, read and written by their row-major position.
#pragma once

#include <cJSON.h>

#include "poolkit.h"

typedef struct {
  poolkit_tensor tensor;  // dense, with its strides filled in
  int64_t count;
  void *data;
} array;

// Ends the program: a case file that cannot be read is no failure of the library's.
_Noreturn void give_up(const char *cause);

poolkit_dtype dtype_named(const cJSON *name);

// The row-major layout of a recorded tensor. Its own "dtype" overrides `dtype`.
poolkit_tensor recorded_layout(const cJSON *recorded, poolkit_dtype dtype);

// The same shape, with axis `from` stored at position `to` of the memory order.
poolkit_tensor with_axis_moved(poolkit_tensor tensor, int from, int to);

// Filled with a pattern that no case expects, so that an unwritten element shows.
array array_create(const poolkit_tensor *tensor);
array array_from_record(const poolkit_tensor *tensor, const cJSON *recorded);

double array_get(const array *values, int64_t position);
void array_set(array *values, int64_t position, double value);
