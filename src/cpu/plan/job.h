// How a plan runs on the CPU: for each job, its kernels, the shape of its tiles, their tables, and
// its scratch. All of it is decided when the plan is made.
#pragma once

#include "cpu/array.h"

typedef enum {
  PK_FUSED_JOB,           // x to y, with the rarer rules in vectors; if there is one, runs use it
  PK_VALUES_JOB,          // x to y
  PK_WIDE_VALUES_JOB,     // the same in float64, for tiles whose sums overflowed
  PK_ARGMAX_JOB,          // x to y and offsets
  PK_GENERAL_ARGMAX_JOB,  // the same, for tiles that the faster kernel gives up on
  PK_BACKWARD_JOB,        // dy to dx
  PK_READERS_JOB,         // works on the windows that reach into one backward tile
  PK_FUSED_BACKWARD_JOB,  // dy to dx for an Lp norm or a sum with gaps, likewise
  PK_WIDE_BACKWARD_JOB,   // dy to dx in float64, for tiles whose sums overflowed
  PK_JOB_COUNT
} pk_job_id;

// The spans and divisors of some adjacent targets along one axis.
typedef struct {
  int64_t begin, size;            // the targets that it was made for
  int64_t source_begin, sources;  // the source cells that they draw on
  pk_span interior;               // those of the targets that padding does not affect
  pk_span *spans;
  int64_t *first_cells;
  double *divisors;
  float *float_divisors;
  pk_tap_counts *tap_counts;
} pk_table;

// A plan holds this many tables for an axis, which covers its two ends and its interior.
enum { PK_HELD_TABLES = 4 };

// A kernel that runs on a job's tiles.
typedef struct {
  const pk_kernel *kernel;  // NULL if there is no such step
  const char *name;
  pk_op op;
  size_t prepared;  // its place among what is prepared for a tile
} pk_step;

enum {
  PK_MAIN_STEP,
  PK_COUNT_STEP,    // sums the cells that are not gaps
  PK_INDICES_STEP,  // turns offsets into indices
  PK_STEP_COUNT
};

typedef struct {
  int64_t value, count;
} pk_frequency;

enum { PK_SLOTS_FOR_EACH_VALUE = 4 };

// What the job for a mode has of its own; see exec/mode.c.
typedef struct {
  int64_t room;   // the most entries of its tally; 0 in any other job
  int line_axis;  // windows are taken in lines along this axis
  bool slides;    // and share their tally along it
  size_t entries, slots, tree;
} pk_mode_job;

typedef struct {
  pk_step steps[PK_STEP_COUNT];
  const char *inner_name;          // of the kernel that takes transposed planes
  const pk_kernel_set *inner_set;  // its set, if that is not the job's own
  const pk_isa *isa;
  poolkit_dtype type;  // of the kernel's source and target
  pk_tile shape;       // the fields of a tile that never change, and its greatest sizes
  bool is_fallback;    // so it is seldom used, and saves scratch before time

  bool divides;        // whether the kernel's divisors are the windows' own, or all 1
  bool stages;         // the source is copied to `staged` first
  bool finishes;       // the target goes through `results`, and pk_finish
  bool scales;         // terms may need a wider exponent; see core/scaled.h
  bool copies_target;  // of a fused job
  bool marks_gaps;     // an argmax stages them as pk_gap_marker, and needs no finishing
  bool stages_mask;    // it is copied to `staged_mask`
  bool has_tap_counts;
  bool scans;  // it has no kernels or tables; see exec/scan.h and exec/mode.c

  int64_t tile[PK_DIMS], reach[PK_DIMS];  // the greatest target and source
  int64_t scanned[PK_DIMS];  // the targets of one scan: a tile, or backward a part of one
  int64_t block_cells;  // a scan keeps the totals of such blocks of a long row; 0 if it does not
  int64_t least_planes, least_channels;  // in any tile, if the tensor has that many
  // A window too large to stage is reduced in pieces of this many taps. 0 if it never is.
  int64_t piece_taps[PK_AXES];
  // Threads share each window, in this many parts along one axis, if that is more than 1.
  int64_t parts;
  int parted_axis;

  pk_mode_job mode;

  pk_table held[PK_AXES][PK_HELD_TABLES];
  int held_count[PK_AXES];
  char *prepared;  // for each combination of held tables; NULL if that would be too large
  size_t prepared_bytes;

  // Places in a thread's scratch. The first two are for tiles whose tables the plan does not hold.
  size_t own_tables[PK_AXES], own_prepared, kernel_scratch;
  size_t staged, staged_marks, target, results, counts, slopes, offsets, keys, partials, indices;
  size_t source_bands, target_bands, unused_y, staged_mask;
  size_t slices[PK_AXES], blocks, known_blocks, batch;
  double scratch_bytes;  // of all these but the batch
} pk_job;

typedef struct {
  const pk_problem *problem;
  const pk_isa *isa;
  uint32_t forced;  // a bit for each kernel that POOLKIT_KERNEL names
  pk_job jobs[PK_JOB_COUNT];
  bool in_limbs;  // integer sums too long for a double
  bool backward_reads_x;
  int64_t mask_bytes;               // that vectors may read; 0 if the mask has holes
  size_t forward_scratch, scratch;  // for each thread
  void *tables;                     // the memory of the held tables
} pk_cpu_plan;

static inline const pk_kernel *pk_main_kernel(const pk_job *job) {
  return job->steps[PK_MAIN_STEP].kernel;
}

static inline bool pk_has_trait(const pk_job *job, unsigned traits) {
  return pk_main_kernel(job) && pk_main_kernel(job)->traits & traits;
}

static inline bool pk_counts_gaps(const pk_job *job) { return job->steps[PK_COUNT_STEP].kernel; }

static inline bool pk_ignores_spans(const pk_job *job, int axis) {
  return pk_has_trait(job, PK_IGNORES_SPANS | (axis == PK_AXES - 1 ? PK_IGNORES_WIDTH_SPANS : 0));
}

static inline int pk_first_pooled_axis(const pk_job *job) {
  return job->shape.axes[0].active ? 0 : job->shape.axes[1].active ? 1 : 2;
}

static inline int64_t pk_block_count(const pk_problem *problem, const pk_job *job) {
  const pk_axis *width = &problem->axes[PK_AXES - 1];
  return pk_ceil_div(job->shape.backward ? width->output : width->input, job->block_cells);
}

// Whether a forward scan needs a pass of its own to count the real cells.
static inline bool pk_scans_counts(const pk_cpu_plan *plan) {
  const poolkit_pooling *rules = &plan->problem->rules;
  return plan->in_limbs ? pk_has_gaps(rules) : pk_is_extreme(rules) && rules->min_count > 0;
}

static inline int64_t pk_job_lanes(const pk_job *job) { return job->isa->sets[job->type]->lanes; }

// The job that a run starts with.
static inline pk_job_id pk_first_job(const pk_cpu_plan *plan, bool backward) {
  const pk_job_id fused = backward ? PK_FUSED_BACKWARD_JOB : PK_FUSED_JOB;
  return pk_main_kernel(&plan->jobs[fused]) ? fused : backward ? PK_BACKWARD_JOB : PK_VALUES_JOB;
}

// Whether the job's kernel can work on the array in place.
static inline bool pk_kernel_accepts(const pk_job *job, const pk_array *array,
                                     const int64_t size[PK_DIMS]) {
  const bool wide = size[PK_CHANNEL] >= pk_job_lanes(job) && array->view.pitch[PK_CHANNEL] == 1;
  return !array->transfer && array->dtype == job->type &&
         (wide || pk_view_is_flat(&array->view, size));
}

// Whether the kernel cannot work on x or y, or on their gradients, in place.
static inline bool pk_needs_copy(const pk_problem *problem, const pk_job *job, bool of_x) {
  int64_t size[PK_DIMS];
  pk_side_sizes(problem, of_x, size);
  const pk_array array =
      pk_side_array(problem, of_x, NULL, (of_x ? &problem->input : &problem->output)->dtype);
  return !pk_kernel_accepts(job, &array, size);
}
