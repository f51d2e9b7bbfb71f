// An array on its way to a file.
#pragma once

#include "array.h"
#include "files/image.h"
#include "files/output_file.h"

typedef enum { FORMAT_NPY, FORMAT_PNG } file_format;

typedef struct {
  output_file file;
  array array;  // for the caller to fill
  file_format format;
  png_format png;
} result;

// The format that the name asks for, or `fallback` if it names none. Refuses one that is not
// written, so that no file gets a name that misleads.
bool choose_format(const char *path, file_format fallback, file_format *);

// For .npy. A large array is the mapped file itself.
bool result_open_npy(result *, const char *path, const poolkit_tensor *);
bool result_open_png(result *, const char *path, bool from_image, const png_format *);
// Writes the arrays, and then gives all the files their names.
bool results_save(result results[], int count);
// Accepts a zeroed result.
void result_close(result *);
