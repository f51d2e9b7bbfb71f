// The forward pass of a job that scans.
#pragma once

#include "cpu/exec/forward.h"
#include "cpu/exec/scan.h"

// Some windows, no more than the job's tile, and what their cells came to.
typedef struct {
  pk_worker *worker;
  const pk_job *job;
  pk_join join;
  pk_pair *pairs;
  const double *counts;  // of real cells, if the pairs have no room for them
} pk_scanned;

// `join` is PK_JOIN_SUMS for any sum, and may come back as a wider one. The weights of
// PK_JOIN_TIED count the cells that equal the result.
pk_scanned pk_scan_windows(pk_worker *worker, const pk_job *job, pk_join join, const pk_array *x,
                           const pk_box *box);

// Gives one batch of windows its tap counts and first cells.
void pk_place_batch(const pk_worker *worker, const pk_job *job, const pk_box *box,
                    pk_placed_tile *placed);

// Readies for pk_finish the batch that starts at window number `first`.
pk_unfinished pk_unpack_batch(const pk_scanned *scanned, const pk_placed_tile *placed,
                              int64_t first, bool with_slopes);

// Turns a batch's offsets into the sum of `origin` and each coordinate of the winner times its
// pitch, or -1. These take the place of the batch's cells.
const pk_word *pk_locate_winners(const pk_worker *worker, const pk_placed_tile *placed,
                                 const int64_t pitch[PK_DIMS], int64_t origin);

// Where each coordinate lies in a word that holds a cell's position in its plane.
void pk_position_shifts(const pk_problem *problem, int shifts[PK_AXES]);

// Computes one tile.
void pk_scan_forward(pk_worker *worker, const pk_job *job, const pk_array *x, const pk_box *box,
                     const pk_sinks *sinks);
