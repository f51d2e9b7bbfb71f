// Reduces spans of any length in one pass over their source, which is never held: scratch follows
// the targets alone. This is slower than the kernels, and takes the jobs that they could not do in
// bounded memory or linear time. See plan/budget.h.
#pragma once

#include "cpu/exec/worker.h"
#include "cpu/plan/batch.h"
#include "cpu/plan/tiling.h"

// How two pairs become one.
typedef enum {
  PK_JOIN_SUMS,    // two doubles, each added
  PK_JOIN_COUNTS,  // the same, but with blocks of its own, so that it can alternate with any other
  PK_JOIN_SCALED,  // a pk_scaled, added
  PK_JOIN_INT128,  // the same for a pk_int128
  PK_JOIN_TIED,    // two doubles: the greater key, and the sum of the weights that have it
  PK_JOIN_BEST     // two integers: the greater key, and then the greater tag
} pk_join;

// What no cells come to.
static inline pk_pair pk_no_pair(pk_join join) {
  if (join == PK_JOIN_BEST) return (pk_pair){{.whole = INT64_MIN}, {.whole = INT64_MIN}};
  return (pk_pair){{join == PK_JOIN_TIED ? -INFINITY : 0}, {0}};
}

typedef struct {
  pk_join join;
  pk_box bounds;  // spans are clipped to this
  // Gives the pairs for part of one row, whose pixels lie `step` apart.
  void (*load)(void *data, const pk_box *row, int64_t step, pk_pair *pairs);
  void *data;
} pk_scan_source;

// What is known of the job's blocks: a pair for each channel of each.
typedef struct {
  int64_t cells;  // 0 if the job has none
  pk_pair *totals;
  bool *known;
} pk_blocks;

// They last while the job stays with one row and one join.
pk_blocks pk_blocks_of(pk_worker *worker, const pk_job *job, pk_join join, const pk_box *targets);

// Returns a pair for each of the targets, which lie in one plane, densely in the job's `results`.
pk_pair *pk_scan(pk_worker *worker, const pk_job *job, const pk_scan_source *source,
                 const pk_box *targets);

// A box cut into batches, which follow each other in a dense array.
pk_tiling pk_batches_of(const pk_box *box);

static inline pk_batch *pk_batch_of(const pk_worker *worker, const pk_job *job) {
  return (pk_batch *)(worker->scratch + job->batch);
}
