#include "cpu/exec/run.h"

#include <stdlib.h>

#include "core/float_mode.h"
#include "cpu/exec/backward.h"
#include "cpu/exec/fused.h"
#include "cpu/exec/mask.h"
#include "cpu/exec/mode.h"
#include "cpu/exec/parts.h"
#include "cpu/exec/threads.h"
#include "cpu/plan/tiling.h"
#include "cpu/tuning.h"

enum { MOST_THREADS = 1024, STACK_SCRATCH_BYTES = 8 << 10 };

typedef struct {
  const pk_cpu_plan *plan;
  pk_arrays arrays;
  const char *mask;
  pk_job_id job;
  pk_tiling tiling;  // of one setting of the outer axes
  int64_t parts;     // of each tile
  int64_t tiles, workers;
  int64_t x_bytes, y_bytes;
  char *scratch;
  size_t scratch_pitch;
  _Atomic bool overflowed, part_overflowed;
} run_state;

static pk_array side_at(const run_state *run, bool of_x, const void *data, poolkit_dtype dtype,
                        int64_t origin) {
  pk_array array = pk_side_array(run->plan->problem, of_x, data, dtype);
  if (data) array.view.data += origin * (int64_t)poolkit_dtype_size(dtype);
  return array;
}

// All of a dense tensor may be read.
static pk_array source_at(const run_state *run, bool of_x, const char *data, pk_origin origin) {
  const pk_problem *problem = run->plan->problem;
  pk_array array = side_at(run, of_x, data, problem->input.dtype, of_x ? origin.x : origin.y);
  if (data && (of_x ? problem->x_dense : problem->y_dense))
    array.view.begin = data, array.view.end = data + (of_x ? run->x_bytes : run->y_bytes);
  return array;
}

static pk_array saved_at(const run_state *run, int64_t outer) {
  const pk_problem *problem = run->plan->problem;
  int64_t size[PK_DIMS];
  pk_side_sizes(problem, false, size);
  char *saved = run->arrays.saved;
  if (saved) saved += outer * pk_cell_count(size) * problem->offsets.bytes;
  return pk_dense_array(saved, pk_offset_dtype(problem->offsets.bytes), size);
}

static void run_tile(const run_state *run, pk_worker *worker, int64_t outer, const pk_box *box,
                     int64_t part) {
  const pk_problem *problem = run->plan->problem;
  const pk_arrays *arrays = &run->arrays;
  const pk_origin origin = pk_outer_origin(problem, outer);
  const pk_array x = source_at(run, true, arrays->x, origin);
  worker->outer = outer;
  pk_attach_mask(worker, run->mask, origin);
  if (arrays->dx) {
    const pk_gradients gradients = {x, source_at(run, false, arrays->dy, origin),
                                    saved_at(run, outer),
                                    side_at(run, true, arrays->dx, problem->input.dtype, origin.x)};
    if (run->plan->jobs[PK_BACKWARD_JOB].scans) {
      pk_scan_backward(worker, &gradients, box);
    } else if (run->job == PK_FUSED_BACKWARD_JOB) {
      pk_fused_backward(worker, &gradients, box);
    } else if (run->plan->jobs[PK_BACKWARD_JOB].steps[PK_MAIN_STEP].kernel) {
      pk_backward_tile(worker, &gradients, box);
      pk_mend_gradient(worker, &gradients, box);
    } else {
      pk_clear(run->plan->isa, gradients.dx, box->size);  // there is no output
    }
    return;
  }
  if (run->parts > 1) {
    pk_reduce_part(worker, &x, box, outer, part, run->scratch);
    return;
  }
  pk_sinks sinks = {
      .y = pk_array_from(side_at(run, false, arrays->y, problem->output.dtype, origin.y),
                         box->begin)};
  if (run->job == PK_FUSED_JOB) {
    pk_fused_forward(worker, &x, box, sinks.y);
    return;
  }
  if (problem->rules.reduction == POOLKIT_MODE) {
    pk_mode_box(worker, &x, box, sinks.y);
    return;
  }
  if (arrays->saved) sinks.offsets = pk_array_from(saved_at(run, outer), box->begin);
  if (arrays->indices) {
    const pk_array indices = side_at(run, false, arrays->indices, POOLKIT_INT64, origin.y);
    sinks.indices = pk_array_from(indices, box->begin);
    sinks.first_index = origin.index;
  }
  pk_forward_box(worker, run->job, &x, box, &sinks);
}

// Each item is one worker: a range of neighbouring tiles, and scratch of its own.
static void run_workers(int64_t begin, int64_t end, void *work) {
  PK_DEFAULT_FLOAT_MODE;
  run_state *run = work;
  pk_worker worker;
  pk_worker_init(&worker, run->plan, run->scratch + (size_t)begin * run->scratch_pitch);
  const int64_t last = pk_scale(run->tiles, end, 0, run->workers);
  for (int64_t tile = pk_scale(run->tiles, begin, 0, run->workers); tile < last; tile++) {
    const int64_t number = tile / run->parts;
    const pk_box box = pk_tiling_at(&run->tiling, number % run->tiling.count);
    run_tile(run, &worker, number / run->tiling.count, &box, tile % run->parts);
  }
  if (worker.overflowed) run->overflowed = true;
  if (run->parts > 1 && pk_take_overflow_flag()) run->part_overflowed = true;
}

static void join_parts(const run_state *run) {
  const pk_problem *problem = run->plan->problem;
  for (int64_t outer = 0; outer < problem->outer_count; outer++) {
    pk_join_parts(run->plan, outer, run->scratch,
                  side_at(run, false, run->arrays.y, problem->output.dtype,
                          pk_outer_origin(problem, outer).y));
  }
  if (!run->plan->jobs[PK_WIDE_VALUES_JOB].steps[PK_MAIN_STEP].kernel ||
      !(run->part_overflowed || pk_take_overflow_flag()))
    return;
  pk_worker worker;
  pk_worker_init(&worker, run->plan, run->scratch);
  for (int64_t outer = 0; outer < problem->outer_count; outer++) {
    const pk_origin origin = pk_outer_origin(problem, outer);
    const pk_array x = source_at(run, true, run->arrays.x, origin);
    const pk_sinks sinks = {
        .y = side_at(run, false, run->arrays.y, problem->output.dtype, origin.y)};
    pk_mend_overflows(&worker, &x, &run->tiling.box, &sinks);
  }
}

size_t pk_cpu_scratch_bytes(const pk_cpu_plan *plan) { return plan->scratch + PK_WIDEST_VECTOR; }

poolkit_status pk_cpu_run(const pk_cpu_plan *plan, const pk_arrays *arrays,
                          const poolkit_context *context, poolkit_error *error) {
  const pk_problem *problem = plan->problem;
  run_state run = {.plan = plan,
                   .arrays = *arrays,
                   .mask = context->where,
                   .job = !arrays->dx && (arrays->indices || arrays->saved)
                              ? PK_ARGMAX_JOB
                              : pk_first_job(plan, arrays->dx != NULL),
                   .x_bytes = pk_tensor_bytes(&problem->input),
                   .y_bytes = pk_tensor_bytes(&problem->output)};
  if ((arrays->dx ? run.x_bytes : run.y_bytes) == 0) return POOLKIT_OK;
  pk_box whole = {{0}, {0}};
  pk_side_sizes(problem, arrays->dx != NULL, whole.size);
  run.tiling = run.y_bytes > 0 ? pk_tile_box(&plan->jobs[run.job], &whole)
                               : (pk_tiling){.box = whole, .counts = {1, 1, 1, 1, 1}, .count = 1};
  run.parts = run.job == PK_VALUES_JOB ? plan->jobs[PK_VALUES_JOB].parts : 1;
  run.tiles = run.tiling.count * problem->outer_count * run.parts;
  const int64_t worthwhile = pk_min(run.tiles, (run.x_bytes + run.y_bytes) / THREAD_WORTH_BYTES);
  const int threads = worthwhile > 1 ? (int)pk_min(pk_allowed_threads(context), MOST_THREADS) : 1;
  run.workers = pk_max(1, pk_min(threads, worthwhile));
  run.scratch_pitch = run.job <= PK_VALUES_JOB ? plan->forward_scratch : plan->scratch;

  char on_stack[STACK_SCRATCH_BYTES];
  char *memory = context->scratch, *allocated = NULL;
  if (memory) {
    run.workers =
        pk_min(run.workers, (int64_t)(context->scratch_bytes / pk_cpu_scratch_bytes(plan)));
    if (run.workers == 0) {
      return PK_REFUSE(error, "scratch_bytes is %zu, but the plan needs %zu for each thread",
                       context->scratch_bytes, pk_cpu_scratch_bytes(plan));
    }
  } else {
    const size_t bytes = (size_t)run.workers * run.scratch_pitch + PK_WIDEST_VECTOR;
    memory = bytes <= sizeof on_stack ? on_stack : (allocated = malloc(bytes));
    if (!memory)
      return PK_FAIL(POOLKIT_OUT_OF_MEMORY, error, "could not allocate %zu bytes of scratch",
                     bytes);
  }
  run.scratch = memory + (0 - (uintptr_t)memory) % PK_WIDEST_VECTOR;

  if (run.workers == 1) {
    run_workers(0, 1, &run);
  } else if (context->executor) {
    context->executor(context->executor_data, run.workers, 1, run_workers, &run);
  } else {
    pk_run_on_team(threads, run.workers, run_workers, &run);
  }
  if (run.parts > 1) join_parts(&run);
  free(allocated);
  if (!run.overflowed) return POOLKIT_OK;
  return PK_FAIL(POOLKIT_OVERFLOW, error, "a window's result overflows %s",
                 poolkit_dtype_name(problem->output.dtype));
}
