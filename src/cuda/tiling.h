// Chooses the kernel of a step, and its launch geometry.
#pragma once

#include "cuda/step.h"

namespace pk {

inline bool is_general(Fold fold) {
  return fold == Fold::GENERAL || fold == Fold::GENERAL_GRADIENT;
}

// In floating point, since the count of a box that will be turned down may overflow.
template <class Size>
double cells_in(const Size *sizes) {
  double cells = 1;
  for (int d = 0; d < PK_DIMS; d++) cells *= static_cast<double>(sizes[d]);
  return cells;
}

// Each returns false if the step does not suit that kind of kernel.
bool choose_tiles(Step &step, int64_t outer_count);
bool choose_teams(Step &step, int64_t outer_count, bool aligned);
bool choose_cellwise(Step &step, int64_t outer_count);

// Into how many parts to cut a window that teams reduce, so that the GPU has enough of them.
int64_t window_parts(const Step &step, int64_t outer_count);

}  // namespace pk
