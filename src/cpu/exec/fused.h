// The jobs that apply the rarer rules in vectors, and leave to the others any tile that they
// cannot.
#pragma once

#include "cpu/exec/backward.h"

void pk_fused_forward(pk_worker *worker, const pk_array *x, const pk_box *box, pk_array y);

// The gradient of an Lp norm.
void pk_fused_backward(pk_worker *worker, const pk_gradients *arrays, const pk_box *box);
