// The spans and divisors of tiles. A plan holds those of its own tiles; a run makes only those of
// long adaptive axes, and of the windows that a backward tile computes again.
#pragma once

#include "cpu/plan/job.h"

// The parts of a tile's axis that hold for every tile.
pk_tile_axis pk_describe_axis(const pk_problem *problem, int axis, bool backward);

// The windows whose extent meets some cells, without looking at each cell.
pk_span pk_bound_readers(const pk_axis *axis, int64_t begin, int64_t size);

double pk_table_bytes(const pk_job *job, int axis);

// Makes the table for `size` targets from `begin` on, in pk_table_bytes of `memory`.
pk_table pk_make_table(const pk_problem *problem, const pk_job *job, int axis, int64_t begin,
                       int64_t size, char *memory);

// Whether a table serves those targets too, because it differs from theirs only by a shift.
bool pk_table_serves(const pk_table *table, const pk_axis *axis, bool backward, int64_t begin,
                     int64_t size);

void pk_attach_table(const pk_table *table, const pk_axis *axis, bool backward, pk_tile_axis *to);

// Has each of the job's kernels prepare for a tile, in the job's `prepared_bytes` of `memory`.
void pk_prepare_steps(const pk_job *job, const pk_tile *tile, char *memory);

// False if memory ran out.
bool pk_hold_tables(pk_cpu_plan *plan);
