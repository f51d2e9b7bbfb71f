// The backward pass over one tile of dx.
#pragma once

#include "cpu/exec/forward.h"

// All are seen from their first cell at one setting of the outer axes. `saved` may be absent.
typedef struct {
  pk_array x, dy;
  pk_array saved, dx;
} pk_gradients;

void pk_backward_tile(pk_worker *worker, const pk_gradients *arrays, const pk_box *box);

// The same, for a job that scans.
void pk_scan_backward(pk_worker *worker, const pk_gradients *arrays, const pk_box *box);

// ---- What backward.c and ties.c share ----

typedef struct {
  pk_worker *worker;
  const pk_isa *isa;
  const poolkit_pooling *rules;
  const pk_job *job, *readers;
  const pk_gradients *arrays;
  double *bands;          // of the weights; NULL if all are 0
  pk_placed_tile placed;  // its target is the box of dx, and its source that of dy
} pk_backward_state;

static inline pk_array pk_working_array(const pk_backward_state *b, size_t place,
                                        const pk_box *box) {
  return pk_scratch_array(b->worker, place, b->job->type, box->size);
}

// dy in the working type, times the slopes if the rarer rules apply. These also leave y in results.
pk_array pk_load_weights(pk_backward_state *b);

void pk_gradient_of_ties(pk_backward_state *b, pk_array dx);

// Computes again those gradients of a tile of PK_BACKWARD_JOB that have just overflowed.
void pk_mend_gradient(pk_worker *worker, const pk_gradients *arrays, const pk_box *box);
