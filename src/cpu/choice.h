// Which kernel does a job, and at which width of vector. `shape` is the whole job as one tile.
#pragma once

#include "cpu/kernel.h"

// The first that suits, or NULL.
const pk_kernel *pk_find_kernel(const pk_isa *isa, poolkit_dtype type, const pk_tile *shape,
                                bool general_only);

// `widest`, or its narrower set if the job would leave many of its lanes idle.
const pk_isa *pk_fitting_isa(const pk_isa *widest, poolkit_dtype type, const pk_tile *shape);
