// How a tile lies in shared memory, and how it gets there.
#pragma once

#include "cuda/step.h"

namespace pk {

// Sets the pitches of one side of the step's tile, whose sizes are set, and returns its cells.
int lay_out_side(Step &step, bool source);

// Needs the side laid out. Leaves the copy's place to the caller.
Copy plan_copy(const Step &step, int slot);

// How many runs an array's box of these sizes has in global memory.
double count_runs(const Array &array, const int size[PK_DIMS]);

}  // namespace pk
