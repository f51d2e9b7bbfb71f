// The size of tiles. It follows from the geometry alone, never from the thread count or the
// machine, which is why results are the same on any number of threads.
#pragma once

#include "cpu/plan/job.h"

// The most source cells that `targets` adjacent targets can draw on.
int64_t pk_reach_of(const pk_axis *axis, bool backward, int64_t targets);

// A tile that is made smaller along a dimension stays a multiple of this.
int64_t pk_tile_grain(const pk_problem *problem, const pk_job *job, int d);

// Gives the job tiles of exactly this size.
void pk_set_tile(const pk_problem *problem, pk_job *job, const int64_t tile[PK_DIMS]);

// Whether the job's windows are too large to stage whole. If so, sets its `piece_taps`.
bool pk_cut_into_pieces(const pk_problem *problem, pk_job *job);

// Sets the job's tile and reach, and the sizes in its shape. `recomputes` says that each tile
// redoes the forward pass of the windows that reach it.
void pk_shape_tiles(const pk_cpu_plan *plan, pk_job *job, bool recomputes);

// A few huge windows make too few tiles to keep threads busy. This sets the job's `parts`, which
// is 1 unless it pays to cut each window along one axis.
void pk_cut_into_parts(const pk_problem *problem, pk_job *job);

// A box cut into tiles.
typedef struct {
  pk_box box;
  int64_t size[PK_DIMS], least_planes, least_channels;
  int64_t counts[PK_DIMS], count;
} pk_tiling;

pk_tiling pk_cut_box(const pk_box *box, const int64_t size[PK_DIMS]);
pk_tiling pk_tile_box(const pk_job *job, const pk_box *box);
pk_box pk_tiling_at(const pk_tiling *tiling, int64_t number);
