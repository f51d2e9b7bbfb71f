// The header of NumPy's .npy format, versions 1 to 3.
#pragma once

#include "poolkit.h"

#define NPY_MAGIC "\x93NUMPY"

typedef struct {
  poolkit_tensor tensor;  // row-major, whatever `fortran_order` says
  bool fortran_order;
  bool swapped;  // the bytes of an element are in the other order than this processor's
  size_t data_offset;
} npy_header;

// Reads the header of a whole file in memory, and checks that all the data follows it.
// The message completes a sentence that starts with the file's name.
bool npy_parse_header(const unsigned char *file, size_t size, npy_header *, poolkit_error *);

enum { NPY_MOST_WRITTEN = 320 };

// Returns the length, which keeps the data aligned. NumPy has no name for bfloat16.
size_t npy_format_header(const poolkit_tensor *, unsigned char header[NPY_MOST_WRITTEN]);
