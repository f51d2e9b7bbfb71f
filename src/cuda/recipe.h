// Cuts one fold over up to three axes into steps.
#pragma once

#include "cuda/plan.h"

namespace pk {

// The arrays at the two ends of a fold. Those between its steps are the recipe's business.
struct Ends {
  Array arrays[SLOTS];
  bool weighs;
};

Array caller_array(const pk_problem &problem, Home home);

// A dense array of the output's shape, or else of `size`, in the recipe's scratch.
Array scratch_array(const pk_problem &problem, Recipe &recipe, poolkit_dtype dtype,
                    const int64_t *size = nullptr);

// Appends the steps, or returns false and leaves the recipe as it was.
bool add_fold(const pk_problem &problem, Recipe &recipe, Fold fold, const Ends &ends);

}  // namespace pk
