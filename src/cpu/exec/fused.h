// The jobs that apply the rarer rules in vectors, and leave to the others any tile that they
// cannot.
#pragma once

#include "cpu/exec/backward.h"

void pk_fused_forward(pk_worker *worker, const pk_array *x, const pk_box *box, pk_array y);

// One tile of a job that marks its gaps. False if it needs the general one.
bool pk_argmax_of_gaps(pk_worker *worker, pk_placed_tile *placed, const pk_array *x,
                       const pk_sinks *sinks);

// The gradient of an Lp norm, or of a sum with gaps.
void pk_fused_backward(pk_worker *worker, const pk_gradients *arrays, const pk_box *box);
