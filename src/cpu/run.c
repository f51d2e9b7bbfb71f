#include "cpu/run.h"

#include <stdlib.h>

#include "core/float_mode.h"
#include "cpu/backward.h"
#include "cpu/parts.h"
#include "cpu/threads.h"

// Less traffic than this for each thread takes about as long as waking it.
enum { THREAD_WORTH_BYTES = 160 << 10, MOST_THREADS = 1024, STACK_SCRATCH_BYTES = 8 << 10 };

typedef struct {
  const pk_cpu_plan *plan;
  pk_arrays arrays;
  pk_route_id route;
  pk_tiling tiling;  // of one setting of the outer axes
  int64_t parts;     // of each tile
  int64_t tiles, workers;
  int64_t x_bytes, y_bytes;
  char *scratch;
  size_t scratch_pitch;
  _Atomic bool overflowed, part_overflowed;
} job;

static pk_array side_at(const job *j, bool of_x, const void *data, poolkit_dtype dtype,
                        int64_t origin) {
  pk_array array = pk_side_array(j->plan->problem, of_x, data, dtype);
  if (data) array.view.data += origin * (int64_t)poolkit_dtype_size(dtype);
  return array;
}

static pk_source source_at(const job *j, bool of_x, const char *data, pk_origin origin) {
  const pk_problem *problem = j->plan->problem;
  const bool dense = data && (of_x ? problem->x_dense : problem->y_dense);
  return (pk_source){side_at(j, of_x, data, problem->input.dtype, of_x ? origin.x : origin.y),
                     dense ? data : NULL, dense ? data + (of_x ? j->x_bytes : j->y_bytes) : NULL};
}

static pk_array saved_at(const job *j, int64_t outer) {
  const pk_problem *problem = j->plan->problem;
  int64_t size[PK_DIMS];
  pk_side_sizes(problem, false, size);
  char *saved = j->arrays.saved;
  if (saved) saved += outer * pk_cell_count(size) * problem->offsets.bytes;
  return pk_dense_array(saved, pk_offset_dtype(&problem->offsets), size);
}

static void run_tile(const job *j, pk_worker *worker, int64_t outer, const pk_box *box,
                     int64_t part) {
  const pk_problem *problem = j->plan->problem;
  const pk_arrays *arrays = &j->arrays;
  const pk_origin origin = pk_outer_origin(problem, outer);
  const pk_source x = source_at(j, true, arrays->x, origin);
  if (arrays->dx) {
    const pk_gradients gradients = {x, source_at(j, false, arrays->dy, origin), saved_at(j, outer),
                                    side_at(j, true, arrays->dx, problem->input.dtype, origin.x)};
    if (j->plan->routes[PK_BACKWARD].kernel) {
      pk_backward_tile(worker, &gradients, box);
    } else {
      pk_clear(j->plan->isa, gradients.dx, box->size);  // there is no output
    }
    return;
  }
  if (j->parts > 1) {
    pk_reduce_part(worker, &x, box, outer, part, j->scratch);
    return;
  }
  pk_sinks sinks = {.y = pk_array_from(
                        side_at(j, false, arrays->y, problem->output.dtype, origin.y), box->begin)};
  if (arrays->indices) {
    const pk_array indices = side_at(j, false, arrays->indices, POOLKIT_INT64, origin.y);
    pk_forward_indices(worker, &x, box, sinks.y, pk_array_from(indices, box->begin), origin.index);
    return;
  }
  if (arrays->saved) sinks.offsets = pk_array_from(saved_at(j, outer), box->begin);
  pk_forward_box(worker, j->route, &x, box, &sinks);
}

// Each item is one worker: a stretch of neighbouring tiles, and scratch of its own.
static void run_workers(int64_t begin, int64_t end, void *work) {
  PK_DEFAULT_FLOAT_MODE;
  job *j = work;
  pk_worker worker;
  pk_worker_init(&worker, j->plan, j->scratch + (size_t)begin * j->scratch_pitch);
  const int64_t last = pk_scale(j->tiles, end, 0, j->workers);
  for (int64_t tile = pk_scale(j->tiles, begin, 0, j->workers); tile < last; tile++) {
    const int64_t number = tile / j->parts;
    const pk_box box = pk_tiling_at(&j->tiling, number % j->tiling.count);
    run_tile(j, &worker, number / j->tiling.count, &box, tile % j->parts);
  }
  if (worker.overflowed) j->overflowed = true;
  if (j->parts > 1 && pk_take_overflow_flag()) j->part_overflowed = true;
}

static void join_parts(const job *j) {
  const pk_problem *problem = j->plan->problem;
  for (int64_t outer = 0; outer < problem->outer_count; outer++) {
    pk_join_parts(
        j->plan, outer, j->scratch,
        side_at(j, false, j->arrays.y, problem->output.dtype, pk_outer_origin(problem, outer).y));
  }
  if (!j->plan->routes[PK_WIDE_VALUES].kernel || !(j->part_overflowed || pk_take_overflow_flag()))
    return;
  pk_worker worker;
  pk_worker_init(&worker, j->plan, j->scratch);
  for (int64_t outer = 0; outer < problem->outer_count; outer++) {
    const pk_origin origin = pk_outer_origin(problem, outer);
    const pk_source x = source_at(j, true, j->arrays.x, origin);
    const pk_sinks sinks = {.y = side_at(j, false, j->arrays.y, problem->output.dtype, origin.y)};
    pk_mend_overflows(&worker, &x, &j->tiling.box, &sinks);
  }
}

size_t pk_cpu_scratch_bytes(const pk_cpu_plan *plan) { return plan->scratch + PK_WIDEST_VECTOR; }

poolkit_status pk_cpu_run(const pk_cpu_plan *plan, const pk_arrays *arrays,
                          const poolkit_context *context, poolkit_error *error) {
  const pk_problem *problem = plan->problem;
  job j = {.plan = plan,
           .arrays = *arrays,
           .route = arrays->dx                         ? PK_BACKWARD
                    : arrays->indices || arrays->saved ? PK_WINNERS
                                                       : PK_VALUES,
           .x_bytes = poolkit_tensor_count(&problem->input) *
                      (int64_t)poolkit_dtype_size(problem->input.dtype),
           .y_bytes = poolkit_tensor_count(&problem->output) *
                      (int64_t)poolkit_dtype_size(problem->output.dtype)};
  if ((arrays->dx ? j.x_bytes : j.y_bytes) == 0) return POOLKIT_OK;
  pk_box whole = {{0}, {0}};
  pk_side_sizes(problem, arrays->dx != NULL, whole.size);
  j.tiling = j.y_bytes > 0 ? pk_tile_box(&plan->routes[j.route], &whole)
                           : (pk_tiling){.box = whole, .counts = {1, 1, 1, 1, 1}, .count = 1};
  j.parts = j.route == PK_VALUES ? plan->routes[PK_VALUES].parts : 1;
  j.tiles = j.tiling.count * problem->outer_count * j.parts;
  const int64_t worthwhile = pk_min(j.tiles, (j.x_bytes + j.y_bytes) / THREAD_WORTH_BYTES);
  const int threads = worthwhile > 1 ? (int)pk_min(pk_allowed_threads(context), MOST_THREADS) : 1;
  j.workers = pk_max(1, pk_min(threads, worthwhile));
  j.scratch_pitch = j.route == PK_VALUES ? plan->forward_scratch : plan->scratch;

  char on_stack[STACK_SCRATCH_BYTES];
  char *memory = context->scratch, *allocated = NULL;
  if (memory) {
    j.workers = pk_min(j.workers, (int64_t)(context->scratch_bytes / pk_cpu_scratch_bytes(plan)));
    if (j.workers == 0) {
      return PK_REFUSE(error, "scratch_bytes is %zu, but the plan needs %zu for each thread",
                       context->scratch_bytes, pk_cpu_scratch_bytes(plan));
    }
  } else {
    const size_t bytes = (size_t)j.workers * j.scratch_pitch + PK_WIDEST_VECTOR;
    memory = bytes <= sizeof on_stack ? on_stack : (allocated = malloc(bytes));
    if (!memory)
      return PK_FAIL(POOLKIT_OUT_OF_MEMORY, error, "could not allocate %zu bytes of scratch",
                     bytes);
  }
  j.scratch = memory + (0 - (uintptr_t)memory) % PK_WIDEST_VECTOR;

  if (j.workers == 1) {
    run_workers(0, 1, &j);
  } else if (context->executor) {
    context->executor(context->executor_data, j.workers, 1, run_workers, &j);
  } else {
    pk_run_on_team(threads, j.workers, run_workers, &j);
  }
  if (j.parts > 1) join_parts(&j);
  free(allocated);
  if (!j.overflowed) return POOLKIT_OK;
  return PK_FAIL(POOLKIT_OVERFLOW, error, "a window's result overflows %s",
                 poolkit_dtype_name(problem->output.dtype));
}
