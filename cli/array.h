// Arrays with their data.
#pragma once

#include "files/storage.h"
#include "poolkit.h"

// Always dense, row-major and in this processor's byte order. An image is height x width, or
// height x width x channels if it has several.
typedef struct {
  poolkit_tensor tensor;
  void *data;
  storage storage;  // holds `data`, perhaps after a header
  bool is_image;    // kept in memory, whatever its size
} array;

size_t tensor_bytes(const poolkit_tensor *);
// Gives the tensor explicit strides: dense, with its last axis fastest or with its first.
void set_row_major(poolkit_tensor *);
void set_column_major(poolkit_tensor *);

// `what` names the array in messages.
bool array_allocate(array *, const poolkit_tensor *, bool is_image, const char *what);
// Accepts a zeroed array, and leaves one.
void array_free(array *);

// Replaces the array by a dense copy of `view`, whose element 0 is `offset` bytes into its data.
bool array_rearrange(array *, const poolkit_tensor *view, int64_t offset, bool swap_bytes,
                     const char *what);
// Changes the array's type to float32 or float64.
bool array_convert(array *, poolkit_dtype to, const char *what);

// Reads `count` elements that lie `stride` apart, from the element `first` on.
void array_read(const array *, int64_t first, int64_t stride, int64_t count, double *values);
// Stores a value that the type can hold, which is uint8, uint16, float32 or float64.
void array_set(array *, int64_t index, double value);
