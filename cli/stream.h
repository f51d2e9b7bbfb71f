// Runs a plan on arrays in files, of which only the library's scratch is ever in memory.
#pragma once

#include "array.h"

enum { STREAM_MOST_ARRAYS = 2 };

typedef struct {
  const char *label;                                                       // of the progress bar
  const array *sources[STREAM_MOST_ARRAYS], *results[STREAM_MOST_ARRAYS];  // unused ones are NULL
  bool counts_results;  // whether progress goes by the bytes written, or by those read
} stream;

// For the tensors of a plan that runs on the stream's arrays.
poolkit_transfer stream_transfer(stream *);

// Starts the progress bar of a large run. The context has as many of the threads as memory allows.
poolkit_context stream_begin(stream *, const poolkit_plan *, int threads);
