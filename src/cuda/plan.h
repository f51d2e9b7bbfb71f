// A CUDA plan: for each kind of run, the steps that make it.
#pragma once

#include "cuda/step.h"

namespace pk {

// WINNERS finds again what SAVING would have saved, at the start of the scratch.
enum Purpose { VALUES, INDICES, SAVING, WINNERS, GRADIENT, PURPOSES };

constexpr size_t SCRATCH_ALIGNMENT = 256;

struct Recipe {
  // Two for each axis of a forward pass, and one for each of the gradient.
  static constexpr int MOST_STEPS = 3 * PK_AXES;

  int step_count;
  Step steps[MOST_STEPS];
  size_t scratch_bytes;
  char name[128];
};

}  // namespace pk

struct pk_cuda_plan {
  pk_problem problem;
  pk::Recipe recipes[pk::PURPOSES];
  bool backward_reads_x;
};

namespace pk {

size_t saved_room(const pk_cuda_plan &plan);

// With room to align it.
size_t scratch_needed(const pk_cuda_plan &plan, Purpose purpose, bool finds_winners);

}  // namespace pk
