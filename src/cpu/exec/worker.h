// One thread's state in a run, and how it gives a tile its tables and runs a kernel on it.
#pragma once

#include "cpu/plan/job.h"

// What a job's last tile left in scratch.
typedef struct {
  pk_box box;
  const pk_table *tables[PK_AXES];
  pk_table own_tables[PK_AXES];
  int64_t outer;  // this, the box and the join say what a scan's blocks are the totals of
  int join;
} pk_last_tile;

typedef struct {
  const pk_cpu_plan *plan;
  char *scratch;
  pk_last_tile last[PK_JOB_COUNT];
  int64_t outer;    // the current setting of the outer axes
  pk_array where;   // the mask, at that setting; may be absent
  bool overflowed;  // an integer result did
} pk_worker;

// A tile with its tables in place, and no data yet.
typedef struct {
  const pk_job *job;
  pk_tile tile;
  pk_box target, source;
  const char *prepared;
  const pk_tap_counts *tap_counts[PK_AXES];  // if the job has them
} pk_placed_tile;

void pk_worker_init(pk_worker *worker, const pk_cpu_plan *plan, char *scratch);

// For a job whose scratch another has overwritten.
void pk_forget_last_tile(pk_worker *worker, pk_job_id id);

// The tables stay valid until the same job is placed again.
void pk_place_tile(pk_worker *worker, pk_job_id id, const pk_box *target, pk_placed_tile *placed);

// Runs one of the job's steps between two arrays, each seen from its box's corner.
bool pk_run_step(int step, pk_placed_tile *placed, pk_array source, pk_array target);

static inline pk_array pk_scratch_array(const pk_worker *worker, size_t place, poolkit_dtype dtype,
                                        const int64_t size[PK_DIMS]) {
  return pk_dense_array(worker->scratch + place, dtype, size);
}
