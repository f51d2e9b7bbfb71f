// Lays out a thread's scratch. Jobs that no run uses together share theirs.
#include "cpu/plan/batch.h"
#include "cpu/plan/plan.h"
#include "cpu/plan/tables.h"

// Reserves `count` items, with a vector to spare.
static size_t reserve(pk_cpu_plan *plan, double count, size_t item_bytes) {
  const size_t place = plan->scratch;
  const double bytes = count * (double)item_bytes + PK_WIDEST_VECTOR;
  const bool absurd = (double)place + bytes > fmin(0x1p52, (double)(SIZE_MAX / 4));
  plan->scratch = absurd ? SIZE_MAX : place + (size_t)pk_round_up((int64_t)bytes, PK_WIDEST_VECTOR);
  return place;
}

// Kernels that keep nothing from tile to tile take turns in one place, the size of which this
// raises. A forward run has only the jobs for values, so these stand apart.
static void reserve_for_kernels(pk_cpu_plan *plan, pk_job *job, double *shared_bytes) {
  double cells = 1, bytes = 0;
  for (int d = 0; d < PK_DIMS; d++) cells *= (double)pk_max(job->tile[d], job->reach[d]);
  // The kernels' own arithmetic might overflow.
  if (cells > fmin(0x1p48, (double)(SIZE_MAX / 256))) plan->scratch = SIZE_MAX;
  if (plan->scratch == SIZE_MAX) return;
  for (int a = 0; a < PK_AXES; a++) job->own_tables[a] = reserve(plan, pk_table_bytes(job, a), 1);
  pk_tile shape = job->shape;
  job->prepared_bytes = job->kernel_scratch = 0;
  for (pk_step *step = job->steps; step < job->steps + PK_STEP_COUNT; step++) {
    shape.op = step->op;
    step->prepared = job->prepared_bytes;
    job->prepared_bytes += pk_prepared_bytes(step->kernel, &shape);
    bytes = fmax(bytes, (double)pk_scratch_bytes(step->kernel, &shape));
  }
  job->own_prepared = reserve(plan, (double)job->prepared_bytes, 1);
  if (shared_bytes && !pk_counts_gaps(job) &&
      pk_has_trait(job, PK_IS_GENERAL | PK_TRANSPOSES | PK_BUFFERS_ROWS)) {
    *shared_bytes = fmax(*shared_bytes, bytes);
    job->scratch_bytes += bytes;
  } else {
    job->kernel_scratch = reserve(plan, bytes, 1);
  }
}

static void reserve_bands(pk_cpu_plan *plan, pk_job *job) {
  job->source_bands = reserve(plan, pk_cells_in(job->reach), sizeof(double));
  job->target_bands = reserve(plan, pk_cells_in(job->tile), sizeof(double));
}

static void reserve_forward(pk_cpu_plan *plan, pk_job_id id, double *shared_bytes) {
  const pk_problem *problem = plan->problem;
  pk_job *job = &plan->jobs[id];
  const double sources = pk_cells_in(job->reach), targets = pk_cells_in(job->tile);
  const size_t size = poolkit_dtype_size(job->type);
  reserve_for_kernels(plan, job, shared_bytes);
  if (job->stages) job->staged = reserve(plan, sources, size);
  if (pk_counts_gaps(job) || plan->in_limbs || job->scales)
    job->staged_marks = reserve(plan, sources, sizeof(double));
  if (job->stages_mask) job->staged_mask = reserve(plan, sources, 1);
  if (job->scales) reserve_bands(plan, job);
  if (job->finishes || plan->backward_reads_x || pk_needs_copy(problem, job, false))
    job->target = reserve(plan, targets, size);
  if (job->finishes) {
    job->results = reserve(plan, targets, plan->in_limbs ? sizeof(pk_int128) : sizeof(double));
    job->slopes = reserve(plan, targets, sizeof(double));
  }
  // After the results of every part come two arrays that they are joined in.
  if (job->parts > 1) {
    const double outputs =
        (double)(problem->dims[PK_PLANE].y_size * problem->dims[PK_CHANNEL].y_size);
    job->partials =
        reserve(plan, (double)(job->parts * problem->outer_count + 2) * outputs, sizeof(double));
  }
  if (pk_counts_gaps(job)) job->counts = reserve(plan, targets, sizeof(double));
  if (id != PK_ARGMAX_JOB) return;
  job->offsets = reserve(plan, targets, (size_t)problem->offsets.bytes);
  int64_t whole[PK_DIMS];
  pk_side_sizes(problem, false, whole);
  const pk_array indices = pk_side_array(problem, false, NULL, POOLKIT_INT64);
  if (indices.transfer || !pk_view_is_flat(&indices.view, whole))
    job->indices = reserve(plan, targets, sizeof(int64_t));
}

// The cells of a box, with its planes and channels side by side and filling at least one vector.
static double interleaved_cells(const pk_job *job, const int64_t size[PK_DIMS]) {
  const int64_t used = size[PK_PLANE] * size[PK_CHANNEL];
  return pk_cells_in(size) / (double)used * (double)pk_max(used, pk_job_lanes(job));
}

static void reserve_backward(pk_cpu_plan *plan, double *shared_bytes) {
  pk_job *job = &plan->jobs[PK_BACKWARD_JOB], *readers = &plan->jobs[PK_READERS_JOB];
  const size_t size = poolkit_dtype_size(job->type);
  const bool ties = job->shape.op == PK_TIES_GRAD;
  const double sources = ties ? interleaved_cells(job, job->reach) : pk_cells_in(job->reach);
  const double targets = ties ? interleaved_cells(job, job->tile) : pk_cells_in(job->tile);
  reserve_for_kernels(plan, job, shared_bytes);
  if (job->stages) job->staged = reserve(plan, sources, size);
  if (job->stages || pk_needs_copy(plan->problem, job, true))
    job->target = reserve(plan, targets, size);
  if (job->finishes) job->slopes = reserve(plan, sources, size);
  if (job->finishes || ties) {
    job->results = reserve(plan, sources, size);
    job->keys = reserve(plan, targets, size);
  }
  if (job->scales || ties) job->staged_marks = reserve(plan, sources, size);
  if (job->scales) reserve_bands(plan, job);
  if (job->shape.op == PK_ARGMAX_GRAD) {
    job->offsets = reserve(plan, sources, (size_t)plan->problem->offsets.bytes);
    // Finding the argmax again also gives y, whose rows may all go to one place.
    job->unused_y =
        reserve(plan, (double)job->reach[PK_WIDTH] * (double)job->reach[PK_CHANNEL], size);
  }
  if (!pk_main_kernel(readers)) return;
  readers->scratch_bytes = 0;
  reserve_for_kernels(plan, readers, shared_bytes);
  job->scratch_bytes += readers->scratch_bytes;
  readers->target = reserve(plan, sources, size);
  if (!ties) return;
  readers->staged = reserve(plan, interleaved_cells(job, readers->reach), size);
  readers->staged_marks = reserve(plan, interleaved_cells(job, readers->reach), size);
}

static void reserve_scan(pk_cpu_plan *plan, pk_job *job) {
  const bool counts_apart = !job->shape.backward && pk_scans_counts(plan);
  double cells = (double)job->scanned[PK_CHANNEL];
  for (int a = PK_AXES - 1; a >= pk_first_pooled_axis(job); a--) {
    job->own_tables[a] = reserve(plan, (double)job->scanned[PK_DEPTH + a], sizeof(pk_span));
    job->slices[a] = reserve(plan, 2 * cells, sizeof(pk_pair));
    cells *= (double)job->scanned[PK_DEPTH + a];
  }
  job->results = reserve(plan, cells, sizeof(pk_pair));
  if (job->block_cells) {
    const double blocks = (double)pk_block_count(plan->problem, job) * (counts_apart ? 2 : 1);
    job->blocks = reserve(plan, blocks * (double)job->scanned[PK_CHANNEL], sizeof(pk_pair));
    job->known_blocks = reserve(plan, blocks, sizeof(bool));
  }
  if (job->stages) job->staged = reserve(plan, cells, sizeof(double));
  if (counts_apart || (!job->shape.backward && pk_has_gaps(&plan->problem->rules) && job->scales))
    job->counts = reserve(plan, cells, sizeof(double));
}

static void reserve_fused(pk_cpu_plan *plan, pk_job *job) {
  const double sources = pk_cells_in(job->reach), targets = pk_cells_in(job->tile);
  const size_t size = poolkit_dtype_size(job->shape.source_type);
  const bool backward = job->shape.backward;
  reserve_for_kernels(plan, job, NULL);
  if (job->stages) job->staged = reserve(plan, sources, size);
  if (job->stages_mask) job->staged_mask = reserve(plan, backward ? targets : sources, 1);
  if (job->copies_target)
    job->target = reserve(plan, targets, poolkit_dtype_size(job->shape.target_type));
  if (backward) job->results = reserve(plan, sources, size);
  if (backward && job->copies_target) job->keys = reserve(plan, targets, size);
}

static void reserve_mode(pk_cpu_plan *plan, pk_job *job) {
  const double room = (double)job->mode.room;
  if (job->stages) job->staged = reserve(plan, pk_cells_in(job->reach), sizeof(int64_t));
  job->results = reserve(plan, pk_cells_in(job->tile), sizeof(int64_t));
  job->own_tables[0] =
      reserve(plan, (double)job->tile[PK_DEPTH + job->mode.line_axis], sizeof(pk_span));
  job->mode.entries = reserve(plan, room, sizeof(pk_frequency));
  job->mode.slots = reserve(plan, room * PK_SLOTS_FOR_EACH_VALUE, sizeof(uint32_t));
  job->mode.tree = reserve(plan, room, sizeof(uint32_t));
}

static void reserve_job(pk_cpu_plan *plan, pk_job_id id, double *shared_bytes) {
  pk_job *job = &plan->jobs[id];
  if (!pk_main_kernel(job)) return;
  const size_t before = plan->scratch;
  job->scratch_bytes = 0;
  if (job->mode.room) {
    reserve_mode(plan, job);
  } else if (job->scans) {
    reserve_scan(plan, job);
  } else if (id == PK_FUSED_JOB || id == PK_FUSED_BACKWARD_JOB) {
    reserve_fused(plan, job);
  } else if (id == PK_BACKWARD_JOB) {
    reserve_backward(plan, shared_bytes);
  } else {
    reserve_forward(plan, id, shared_bytes);
  }
  job->scratch_bytes += plan->scratch == SIZE_MAX ? INFINITY : (double)(plan->scratch - before);
  if (!job->scans) return;
  job->batch = reserve(plan, 1, sizeof(pk_batch));
  job->target = reserve(plan, PK_BATCH_CELLS, sizeof(double));
}

static size_t larger(size_t a, size_t b) { return a > b ? a : b; }

void pk_reserve_scratch(pk_cpu_plan *plan) {
  const pk_job *backward = &plan->jobs[PK_BACKWARD_JOB];
  size_t redone = plan->forward_scratch = 0;  // by the forward jobs that a backward one may call
  for (pk_job_id id = PK_FUSED_JOB; id <= PK_WIDE_VALUES_JOB; id++) {
    plan->scratch = 0;
    reserve_job(plan, id, NULL);
    plan->forward_scratch = larger(plan->forward_scratch, plan->scratch);
    if (id != PK_FUSED_JOB || pk_main_kernel(&plan->jobs[PK_FUSED_BACKWARD_JOB]))
      redone = larger(redone, plan->scratch);
  }
  // A backward job that scans calls on no job but its readers.
  plan->scratch = 0;
  for (pk_job_id id = PK_BACKWARD_JOB; backward->scans && id <= PK_READERS_JOB; id++)
    reserve_job(plan, id, NULL);
  reserve_job(plan, PK_WIDE_BACKWARD_JOB, NULL);
  const size_t least = larger(plan->scratch, plan->forward_scratch);
  plan->scratch = pk_redoes_values(plan) ? redone : 0;
  double shared_bytes = 0;
  reserve_job(plan, PK_ARGMAX_JOB, &shared_bytes);
  reserve_job(plan, PK_GENERAL_ARGMAX_JOB, &shared_bytes);
  if (!backward->scans) reserve_job(plan, PK_BACKWARD_JOB, &shared_bytes);
  reserve_job(plan, PK_FUSED_BACKWARD_JOB, NULL);
  const size_t shared = reserve(plan, shared_bytes, 1);
  for (pk_job *job = plan->jobs; job < plan->jobs + PK_JOB_COUNT; job++) {
    if (!job->kernel_scratch) job->kernel_scratch = shared;
  }
  plan->scratch = larger(plan->scratch, least);
}
