// The public face of plans: checks each call's arguments, and hands it to the back end.
#include <inttypes.h>
#include <stdlib.h>

#include "core/float_mode.h"
#include "cpu/exec/run.h"
#include "cpu/plan/plan.h"
#include "cuda/backend.h"

struct poolkit_plan {
  pk_problem problem;
  pk_cpu_plan cpu;
  pk_cuda_plan *cuda;  // if not NULL, `cpu` is unused
  poolkit_plan_info info;
  int64_t x_count, y_count;
  char kernels[4][160];
};

const char *poolkit_version(void) { return POOLKIT_VERSION; }

static const char *describe_job(poolkit_plan *plan, pk_job_id id, bool with_indices) {
  char *buffer = plan->kernels[with_indices          ? 3
                               : id <= PK_VALUES_JOB ? 0
                               : id == PK_ARGMAX_JOB ? 1
                                                     : 2];
  pk_text text = pk_text_over(buffer, sizeof plan->kernels[0]);
  pk_describe_job(&plan->cpu, id, with_indices, &text);
  return buffer;
}

// Only a machine with 32-bit addresses can fail this.
static poolkit_status check_addressable(const char *name, const poolkit_tensor *layout,
                                        size_t element_size, poolkit_error *error) {
  const int64_t count = poolkit_tensor_count(layout);
  int64_t reach = 1;
  for (int i = 0; i < layout->rank; i++)
    reach += llabs(layout->strides[i]) * (layout->shape[i] - 1);
  const int64_t bytes = pk_max(count, reach) * (int64_t)element_size, most = PTRDIFF_MAX;
  if (count == 0 || bytes <= most) return POOLKIT_OK;
  return PK_REFUSE(error,
                   "%s would take %" PRId64 " bytes, more than the %" PRId64
                   " that this machine can address",
                   name, bytes, most);
}

static poolkit_status plan_for_cpu(poolkit_plan *plan, poolkit_error *error) {
  const pk_problem *problem = &plan->problem;
  const poolkit_tensor *x = &problem->input, *y = &problem->output;
  PK_TRY(check_addressable("the input", x, poolkit_dtype_size(x->dtype), error));
  PK_TRY(check_addressable("the output", y, poolkit_dtype_size(y->dtype), error));
  if (pk_is_float(x->dtype) && pk_has_one_winner(&problem->rules))
    PK_TRY(check_addressable("the saved state", y, (size_t)problem->offsets.bytes, error));
  PK_TRY(pk_cpu_plan_init(&plan->cpu, problem, error));
  poolkit_plan_info *info = &plan->info;
  info->kernel = describe_job(plan, pk_first_job(&plan->cpu, false), false);
  if (pk_is_extreme(&problem->rules)) {
    info->argmax_kernel = describe_job(plan, PK_ARGMAX_JOB, false);
    info->indices_kernel = describe_job(plan, PK_ARGMAX_JOB, true);
  }
  if (pk_is_float(problem->input.dtype))
    info->backward_kernel = describe_job(plan, pk_first_job(&plan->cpu, true), false);
  info->scratch_bytes = info->forward_scratch_bytes = pk_cpu_scratch_bytes(&plan->cpu);
  info->backward_reads_x = plan->cpu.backward_reads_x;
  return POOLKIT_OK;
}

static poolkit_status build(poolkit_plan *plan, const poolkit_pooling *pooling,
                            const poolkit_tensor *input, const poolkit_tensor *output,
                            poolkit_error *error) {
  PK_DEFAULT_FLOAT_MODE;
  const pk_problem *problem = &plan->problem;
  plan->cuda = NULL;
  plan->cpu.tables = NULL;
  PK_TRY(pk_problem_init(&plan->problem, pooling, input, output, error));
  const bool saves = pk_is_float(problem->input.dtype) && pk_has_one_winner(&problem->rules);
  plan->x_count = poolkit_tensor_count(&problem->input);
  plan->y_count = poolkit_tensor_count(&problem->output);
  plan->info = (poolkit_plan_info){
      .input = problem->input,
      .output = problem->output,
      .saved_bytes = saves ? (size_t)(plan->y_count * problem->offsets.bytes) : 0};
  const pk_nodata_move *move = &problem->nodata_move;
  const bool is_whole = !pk_is_float(problem->output.dtype);
  plan->info.nodata_replacement = is_whole ? move->nodata : move->replacement;
  plan->info.nodata_replacement_int64 = is_whole ? problem->rules.nodata_int64 + move->step : 0;
  return problem->input.device == POOLKIT_CUDA
             ? pk_cuda_plan_create(problem, &plan->cuda, &plan->info, error)
             : plan_for_cpu(plan, error);
}

poolkit_status poolkit_plan_create(const poolkit_pooling *pooling, const poolkit_tensor *input,
                                   const poolkit_tensor *output, poolkit_plan **plan,
                                   poolkit_error *error) {
  if (!plan) return PK_REFUSE(error, "the place for the plan is NULL");
  *plan = malloc(sizeof **plan);
  if (!*plan) return PK_FAIL(POOLKIT_OUT_OF_MEMORY, error, "could not allocate a plan");
  const poolkit_status status = build(*plan, pooling, input, output, error);
  if (status != POOLKIT_OK) {
    poolkit_plan_free(*plan);
    *plan = NULL;
  }
  return status;
}

void poolkit_plan_free(poolkit_plan *plan) {
  if (!plan) return;
  free(plan->cuda);
  pk_cpu_plan_free(&plan->cpu);
  free(plan);
}

const poolkit_plan_info *poolkit_plan_describe(const poolkit_plan *plan) {
  return plan ? &plan->info : NULL;
}

// One array of a call.
typedef struct {
  const char *name;
  const void *data;
  int64_t count;
  size_t element_size;
  bool dense, written;
} argument;

static argument like_x(const poolkit_plan *plan, const char *name, const void *data, bool written) {
  return (argument){name,
                    data,
                    plan->x_count,
                    poolkit_dtype_size(plan->problem.input.dtype),
                    plan->problem.x_dense,
                    written};
}

static argument like_y(const poolkit_plan *plan, const char *name, const void *data, bool written) {
  return (argument){name,
                    data,
                    plan->y_count,
                    poolkit_dtype_size(plan->problem.output.dtype),
                    plan->problem.y_dense,
                    written};
}

static argument as_indices(const poolkit_plan *plan, const int64_t *data, bool written) {
  return (argument){"indices", data, plan->y_count, sizeof *data, plan->problem.y_dense, written};
}

static argument as_saved(const poolkit_plan *plan, const void *data, bool written) {
  return (argument){"saved", data,   plan->y_count, (size_t)plan->problem.offsets.bytes,
                    true,    written};
}

// Arrays with gaps may interleave, as slices of one buffer do, so only dense ones are judged.
static bool overlap(const argument *a, const argument *b) {
  const uintptr_t a_begin = (uintptr_t)a->data, b_begin = (uintptr_t)b->data;
  if (!a->dense || !b->dense) return a_begin == b_begin;
  return a_begin < b_begin + (size_t)b->count * b->element_size &&
         b_begin < a_begin + (size_t)a->count * a->element_size;
}

static poolkit_status check_arguments(const argument *arguments, int count, poolkit_error *error) {
  for (int i = 0; i < count; i++) {
    const argument *a = &arguments[i];
    if (a->count == 0) continue;
    if (!a->data) return PK_REFUSE(error, "%s is NULL", a->name);
    if (((uintptr_t)a->data & (a->element_size - 1)) != 0) {
      return PK_REFUSE(error, "%s is not aligned to its %zu-byte elements", a->name,
                       a->element_size);
    }
    for (const argument *b = arguments; b < a; b++) {
      if (b->count > 0 && (a->written || b->written) && overlap(a, b)) {
        return PK_REFUSE(error, "%s overlaps %s; pooling cannot work in place", a->name, b->name);
      }
    }
  }
  return POOLKIT_OK;
}

static poolkit_status check_mask(const poolkit_plan *plan, const void *where,
                                 const argument *arguments, int count, poolkit_error *error) {
  if (!plan->problem.rules.where) {
    return where ? PK_REFUSE(error, "the context has a mask, but the pooling's `where` is not set")
                 : POOLKIT_OK;
  }
  for (int i = 0; i < count; i++) {
    const argument pair[] = {{"the context's mask", where, plan->x_count, 1, false, false},
                             arguments[i]};
    PK_TRY(check_arguments(pair, 2, error));
  }
  return POOLKIT_OK;
}

static poolkit_status run(const poolkit_plan *plan, pk_arrays arrays, const argument *arguments,
                          int count, const poolkit_context *context, poolkit_error *error) {
  static const poolkit_context DEFAULTS;
  static const int64_t NO_CELLS;
  if (!context) context = &DEFAULTS;
  if (context->threads < 0) {
    return PK_REFUSE(error, "threads is %d; it must be positive, or 0 for the default",
                     context->threads);
  }
  if (!pk_all_zero(context->reserved, PK_COUNT(context->reserved))) {
    return PK_REFUSE(error, "the context's reserved fields must be zero");
  }
  PK_TRY(check_arguments(arguments, count, error));
  PK_TRY(check_mask(plan, context->where, arguments, count, error));
  PK_DEFAULT_FLOAT_MODE;
  if (plan->cuda) return pk_cuda_run(plan->cuda, &arrays, context, error);
  if (plan->x_count == 0) arrays.x = &NO_CELLS;
  return pk_cpu_run(&plan->cpu, &arrays, context, error);
}

static poolkit_status check_x_is_writable(const poolkit_plan *plan, poolkit_error *error) {
  if (plan->problem.x_dense || pk_tensor_is_writable(&plan->problem.input)) return POOLKIT_OK;
  return PK_REFUSE(error,
                   "the input's strides make its elements overlap, so no result can have them");
}

poolkit_status poolkit_forward(const poolkit_plan *plan, const void *x, void *y,
                               const poolkit_context *context, poolkit_error *error) {
  if (!plan) return PK_REFUSE(error, "the plan is NULL");
  const argument arguments[] = {like_x(plan, "x", x, false), like_y(plan, "y", y, true)};
  return run(plan, (pk_arrays){.x = x, .y = y}, arguments, 2, context, error);
}

static poolkit_status run_with_indices(const poolkit_plan *plan, pk_arrays arrays, bool saves,
                                       const poolkit_context *context, poolkit_error *error) {
  if (!plan) return PK_REFUSE(error, "the plan is NULL");
  if (!pk_is_extreme(&plan->problem.rules))
    return PK_REFUSE(error, "only max and min pooling have indices");
  PK_TRY(check_addressable("indices", &plan->problem.output, sizeof *arrays.indices, error));
  saves &= plan->info.saved_bytes > 0;
  if (!saves) arrays.saved = NULL;
  const argument arguments[] = {
      like_x(plan, "x", arrays.x, false), like_y(plan, "y", arrays.y, true),
      as_indices(plan, arrays.indices, true), as_saved(plan, arrays.saved, true)};
  return run(plan, arrays, arguments, 3 + saves, context, error);
}

poolkit_status poolkit_forward_indices(const poolkit_plan *plan, const void *x, void *y,
                                       int64_t *indices, const poolkit_context *context,
                                       poolkit_error *error) {
  return run_with_indices(plan, (pk_arrays){.x = x, .y = y, .indices = indices}, false, context,
                          error);
}

poolkit_status poolkit_forward_saving_indices(const poolkit_plan *plan, const void *x, void *y,
                                              void *saved, int64_t *indices,
                                              const poolkit_context *context,
                                              poolkit_error *error) {
  return run_with_indices(plan, (pk_arrays){.x = x, .y = y, .saved = saved, .indices = indices},
                          true, context, error);
}

poolkit_status poolkit_forward_saving(const poolkit_plan *plan, const void *x, void *y, void *saved,
                                      const poolkit_context *context, poolkit_error *error) {
  if (!plan || plan->info.saved_bytes == 0) return poolkit_forward(plan, x, y, context, error);
  const argument arguments[] = {like_x(plan, "x", x, false), like_y(plan, "y", y, true),
                                as_saved(plan, saved, true)};
  return run(plan, (pk_arrays){.x = x, .y = y, .saved = saved}, arguments, 3, context, error);
}

poolkit_status poolkit_backward(const poolkit_plan *plan, const void *x, const void *saved,
                                const void *dy, void *dx, const poolkit_context *context,
                                poolkit_error *error) {
  if (!plan) return PK_REFUSE(error, "the plan is NULL");
  if (plan->problem.rules.reduction == POOLKIT_MODE)
    return PK_REFUSE(error, "a mode has no gradient");
  if (!plan->info.backward_kernel) {
    return PK_REFUSE(error, "the input is %s; only floats have gradients",
                     poolkit_dtype_name(plan->problem.input.dtype));
  }
  if (plan->x_count == 0) return POOLKIT_OK;
  PK_TRY(check_x_is_writable(plan, error));
  if (plan->info.saved_bytes == 0) saved = NULL;
  argument arguments[4] = {like_y(plan, "dy", dy, false), like_x(plan, "dx", dx, true)};
  int count = 2;
  if (saved) arguments[count++] = as_saved(plan, saved, false);
  if (plan->info.backward_reads_x || (plan->info.saved_bytes > 0 && !saved)) {
    arguments[count++] = like_x(plan, "x", x, false);
  }
  return run(plan, (pk_arrays){.x = x, .saved = (void *)saved, .dy = dy, .dx = dx}, arguments,
             count, context, error);
}

poolkit_status poolkit_unpool(const poolkit_plan *plan, const void *y, const int64_t *indices,
                              void *x, poolkit_error *error) {
  if (!plan) return PK_REFUSE(error, "the plan is NULL");
  if (!pk_is_extreme(&plan->problem.rules))
    return PK_REFUSE(error, "only max and min pooling can be unpooled");
  if (plan->cuda) return PK_REFUSE(error, "unpooling runs on the CPU only; this is a CUDA plan");
  if (pk_has_transfer(&plan->problem))
    return PK_REFUSE(error, "unpooling needs its arrays in memory; this plan has a transfer");
  PK_TRY(check_x_is_writable(plan, error));
  PK_TRY(check_addressable("indices", &plan->problem.output, sizeof *indices, error));
  const argument arguments[] = {like_y(plan, "y", y, false), as_indices(plan, indices, false),
                                like_x(plan, "x", x, true)};
  PK_TRY(check_arguments(arguments, 3, error));
  return pk_unpool(&plan->problem, y, indices, x, error);
}
