// Windows that threads share (see pk_cut_into_parts). The geometry fixes the parts and the order in
// which they are joined.
#pragma once

#include "cpu/exec/forward.h"

// The results of every part are kept side by side, in one thread's scratch.
void pk_reduce_part(pk_worker *worker, const pk_array *x, const pk_box *box, int64_t outer,
                    int64_t part, char *shared_scratch);

// Gives y for one setting of the outer axes.
void pk_join_parts(const pk_cpu_plan *plan, int64_t outer, char *shared_scratch, pk_array y);
