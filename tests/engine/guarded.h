// Arrays of any layout that touch an inaccessible page, so that a stray access faults.
#pragma once

#include "reference.h"

typedef struct {
  poolkit_tensor tensor;  // with explicit strides
  char *data;             // element zero
  char *begin, *mapping;
  size_t bytes, mapped;
  int64_t count, *places;  // of each element in row-major order, from `data`
} guarded;

// The page is just after the last byte, or else just before the first.
guarded guarded_create(const poolkit_tensor *tensor, bool page_after);
void guarded_free(guarded *array);

real guarded_get(const guarded *array, int64_t element);
void guarded_set(const guarded *array, int64_t element, real value);

// Fills the array and the gaps between its elements with a pattern.
void guarded_scribble(const guarded *array);

// Whether the gaps still hold the pattern. Scribbles over the elements.
bool guarded_gaps_intact(const guarded *array);
