// Element types and array layouts.
#pragma once

#include "core/text.h"

enum { PK_DTYPE_COUNT = POOLKIT_BOOL + 1 };

static inline bool pk_is_float(poolkit_dtype dtype) { return dtype <= POOLKIT_BFLOAT16; }

// The least and greatest value of a type: the infinities for floats.
double pk_dtype_lowest(poolkit_dtype dtype);
double pk_dtype_highest(poolkit_dtype dtype);

// The nearest value that a float type holds.
double pk_round_to_dtype(double value, poolkit_dtype dtype);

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
