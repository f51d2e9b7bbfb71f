// Runs a plan on mapped arrays band by band, with a progress bar.
#pragma once

#include "poolkit.h"

typedef struct {
  const char *label;
  int threads;
  double bytes;  // of all the arrays that the run reads and writes
} bands;

// The context for one run; it points to `work`. A small run gets the library's own executor.
poolkit_context bands_begin(const poolkit_plan *, bands *work);
void bands_end(const bands *work);
