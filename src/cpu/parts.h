// A few huge windows make too few tiles to keep threads busy, so each is cut into parts along one
// axis. The geometry fixes the parts and the order in which they are joined.
#pragma once

#include "cpu/forward.h"

// Sets the route's `parts`, which is 1 unless cutting pays.
void pk_plan_parts(const pk_cpu_plan *plan, pk_route *route);

// The results of every part are kept side by side, at the route's `partials` in one thread's
// scratch. This is how many doubles they need, with those that they are joined in.
double pk_partial_cells(const pk_cpu_plan *plan, const pk_route *route);

void pk_reduce_part(pk_worker *worker, const pk_source *x, const pk_box *box, int64_t outer,
                    int64_t part, char *shared_scratch);

// Gives y for one setting of the outer axes.
void pk_join_parts(const pk_cpu_plan *plan, int64_t outer, char *shared_scratch, pk_array y);
