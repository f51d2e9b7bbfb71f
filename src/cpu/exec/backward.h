// The backward pass over one tile of dx.
#pragma once

#include "cpu/exec/forward.h"

// All are seen from their first cell at one setting of the outer axes. `saved` may be absent.
typedef struct {
  pk_array x, dy;
  pk_array saved, dx;
} pk_gradients;

void pk_backward_tile(pk_worker *worker, const pk_gradients *arrays, const pk_box *box);
