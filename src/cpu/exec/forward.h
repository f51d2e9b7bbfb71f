// The forward pass over part of a tensor.
#pragma once

#include "cpu/exec/finish.h"

// Where results go, each seen from the corner of the box being computed. Any but y may be absent.
typedef struct {
  pk_array y, offsets;
  pk_array slopes;  // the factor that each output's dy gets from the rarer rules; see pk_finish
  pk_array indices;
  int64_t first_index;  // that of x's first cell
} pk_sinks;

// The sinks of a part of their box.
pk_sinks pk_move_sinks(const pk_sinks *sinks, const pk_box *box, const pk_box *part);

// Computes a box of any size, tile by tile.
void pk_forward_box(pk_worker *worker, pk_job_id id, const pk_array *x, const pk_box *box,
                    const pk_sinks *sinks);

// Computes again, with a wider range, those results of PK_VALUES_JOB in a box that overflowed.
void pk_mend_overflows(pk_worker *worker, const pk_array *x, const pk_box *box,
                       const pk_sinks *sinks);

// Applies the rarer rules to a tile, and stores its results and slopes.
void pk_finish_into(pk_worker *worker, const pk_placed_tile *placed, const pk_unfinished *tile,
                    const pk_sinks *sinks);

// Cuts a tile's one window along an axis down to `span`, which starts at 0 and must outlive the
// tile.
void pk_narrow_window(pk_placed_tile *placed, int axis, int64_t first_tap, const pk_span *span);

// Joins the results for one piece of some windows to those for the pieces before.
void pk_join_pieces(const pk_tile *tile, double *totals, const double *piece, int64_t count);
