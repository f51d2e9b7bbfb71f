// The mode of any window, under every rule.
#pragma once

#include "cpu/exec/worker.h"

// Computes a box of any size, by PK_VALUES_JOB. y is seen from its corner.
void pk_mode_box(pk_worker *worker, const pk_array *x, const pk_box *box, pk_array y);
