// The forward pass over part of a tensor.
#pragma once

#include "cpu/exec/worker.h"

// Where results go, each seen from the corner of the box being computed. Any but y may be absent.
typedef struct {
  pk_array y, offsets;
  pk_array slopes;  // the factor that each output's dy gets from the rarer rules; see pk_finish
} pk_sinks;

// Computes a box of any size, tile by tile.
void pk_forward_box(pk_worker *worker, pk_job_id id, const pk_array *x, const pk_box *box,
                    const pk_sinks *sinks);

// Computes again, with a wider range, those results of PK_VALUES_JOB in a box that overflowed.
void pk_mend_overflows(pk_worker *worker, const pk_array *x, const pk_box *box,
                       const pk_sinks *sinks);

// Computes one tile of PK_ARGMAX_JOB, with its indices. `origin` is the index of x's first cell.
// `saved` gets the offsets, unless it is absent.
void pk_forward_indices(pk_worker *worker, const pk_array *x, const pk_box *box, pk_array y,
                        pk_array indices, pk_array saved, int64_t origin);

// Cuts a tile's one window along an axis down to `span`, which starts at 0 and must outlive the
// tile.
void pk_narrow_window(pk_placed_tile *placed, int axis, int64_t first_tap, const pk_span *span);

// Joins the results for one piece of some windows to those for the pieces before.
void pk_join_pieces(const pk_tile *tile, double *totals, const double *piece, int64_t count);
