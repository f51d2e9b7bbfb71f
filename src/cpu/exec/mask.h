// The caller's mask. Its gaps are written into tiles of 8-byte cells that are already in scratch.
#pragma once

#include "cpu/exec/worker.h"

// Points the worker at the mask for one setting of the outer axes.
void pk_attach_mask(pk_worker *worker, const char *mask, pk_origin origin);

// Sets the masked cells of `box`, which `cells` holds, to `value`. Without a mask, does nothing.
void pk_fill_masked(const pk_worker *worker, pk_array cells, const pk_box *box, double value);

// Zeroes them, in a box whose pixels lie `step` apart along the width.
void pk_clear_masked(const pk_worker *worker, pk_array cells, const pk_box *box, int64_t step);

// Makes the masked cells of a dense tile nodata. If `rules` has none, it gets a value that the tile
// does not hold.
void pk_mask_as_nodata(const pk_worker *worker, pk_array cells, const pk_box *box,
                       poolkit_pooling *rules);
