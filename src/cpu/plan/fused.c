#include "cpu/plan/fused.h"

#include "cpu/plan/plan.h"
#include "cpu/plan/select.h"
#include "cpu/plan/tiling.h"
#include "cpu/tuning.h"

// Whether a fused job can work on x or y in place, if it has the right type.
static bool has_layout(const pk_problem *problem, const pk_job *job, bool of_x) {
  int64_t size[PK_DIMS];
  pk_side_sizes(problem, of_x, size);
  const pk_array array = pk_side_array(problem, of_x, NULL, job->type);
  return pk_kernel_accepts(job, &array, size);
}

bool pk_mask_has_runs(const pk_problem *problem, bool by_pixel) {
  const pk_dim *width = &problem->dims[PK_WIDTH], *channel = &problem->dims[PK_CHANNEL];
  if (!problem->rules.where) return true;
  if (channel->x_size > 1 && channel->where_pitch != 1)
    return by_pixel && channel->where_pitch == 0 && channel->x_size >= MASK_LEAST_PIXEL_CELLS;
  return width->x_size == 1 || (width->where_pitch == width->x_pitch && width->x_pitch > 0);
}

// The size of a mask that has no holes, or else 0.
static int64_t dense_mask_bytes(const pk_problem *problem) {
  poolkit_tensor mask = problem->input;
  for (int i = 0; i < mask.rank; i++) {
    mask.strides[i] = problem->rules.where_strides[i];
    if (mask.strides[i] == 0) mask.shape[i] = 1;
  }
  return pk_tensor_is_dense(&mask) ? poolkit_tensor_count(&mask) : 0;
}

// Gives the job to the narrowest lanes that have a kernel for it. Planes are transposed as they are
// stored, and then go to those lanes.
static void choose_lanes(const pk_cpu_plan *plan, pk_job *job) {
  const poolkit_dtype input = plan->problem->input.dtype, stored = pk_widened(input);
  const poolkit_dtype types[] = {input, POOLKIT_UINT16, POOLKIT_INT32, POOLKIT_FLOAT32,
                                 POOLKIT_FLOAT64};
  pk_step *step = &job->steps[PK_MAIN_STEP];
  if (plan->isa->sets[stored]) pk_describe_whole(plan, job, PK_FUSED, stored);
  for (int i = 0; i < PK_COUNT(types) && plan->isa->sets[stored] && !step->kernel; i++) {
    job->inner_set = job->isa->sets[types[i]];
    if (job->inner_set) *step = pk_select_fused_transposition(plan, job, job->inner_set);
  }
  for (int i = 0; i < PK_COUNT(types) && !step->kernel; i++) {
    job->inner_set = NULL;
    if (!plan->isa->sets[types[i]] || poolkit_dtype_size(types[i]) < poolkit_dtype_size(input))
      continue;
    pk_describe_whole(plan, job, PK_FUSED, types[i]);
    if (stored != input && i == 0) job->shape.source_type = job->shape.target_type = input;
    *step = pk_select_step(plan, job, PK_FUSED, types[i]);
  }
}

// Either a kernel for PK_FUSED does the whole job, or an ordinary one does and only a clamp is
// left.
void pk_plan_fused(pk_cpu_plan *plan) {
  const pk_problem *problem = plan->problem;
  const poolkit_pooling *rules = &problem->rules;
  const poolkit_dtype input = problem->input.dtype;
  const bool is_half = pk_widened(input) != input;
  const bool has_plain_cells =
      !pk_has_gaps(rules) && !pk_is_norm(rules) && (pk_is_float(input) || pk_is_extreme(rules));
  if (has_plain_cells ? !rules->clamp || is_half || pk_is_long(input) || rules->zero_padding ||
                            problem->has_empty_windows || pk_greatest_divisor(problem) > 0x1p100
                      : is_half && problem->nodata_move.applies)
    return;
  pk_job *job = &plan->jobs[PK_FUSED_JOB];
  if (!has_plain_cells) {
    choose_lanes(plan, job);
  } else if (plan->isa->sets[input]) {
    pk_describe_whole(plan, job, pk_is_extreme(rules) ? PK_EXTREME : PK_SUM, input);
    job->steps[PK_MAIN_STEP] = pk_select_step(plan, job, job->shape.op, input);
  }
  if (!pk_main_kernel(job)) return;
  const bool converts = job->shape.source_type != input;
  job->stages = converts || !has_layout(problem, job, true);
  job->copies_target = converts || !has_layout(problem, job, false);
  job->divides = !pk_is_extreme(rules);
  pk_shape_tiles(plan, job, false);
  if (rules->where && !pk_has_trait(job, PK_TAKES_ANY_MASK)) {
    plan->mask_bytes = dense_mask_bytes(problem);
    job->stages_mask = job->stages || !pk_mask_has_runs(problem, false);
    // The kernel needs both in one layout, and a staged mask is flat.
    const pk_dim *dims = problem->dims;
    job->stages |= job->stages_mask && dims[PK_WIDTH].x_pitch != job->tile[PK_CHANNEL];
  }
  // Staging would make scratch follow a long window.
  if ((job->stages || job->stages_mask) && pk_window_cells(problem) > FUSED_MOST_STAGED_CELLS)
    job->steps[PK_MAIN_STEP].kernel = NULL;
}

void pk_plan_fused_backward(pk_cpu_plan *plan) {
  const pk_problem *problem = plan->problem;
  const poolkit_pooling *rules = &problem->rules;
  const pk_job *forward = &plan->jobs[PK_FUSED_JOB];
  const poolkit_dtype type = pk_widened(problem->input.dtype);
  if (!pk_main_kernel(forward) || forward->shape.op != PK_FUSED || !pk_is_float(type) ||
      !plan->isa->sets[type]->weigh || pk_is_extreme(rules) || rules->clamp)
    return;
  // The gradient of a norm has y's error times the order.
  if (pk_is_norm(rules) &&
      (rules->lp_order > PK_MOST_VECTOR_ORDER / 2.0 || !pk_has_uniform_divisors(problem)))
    return;
  pk_job *job = &plan->jobs[PK_FUSED_BACKWARD_JOB];
  pk_describe_whole(plan, job, PK_SUM, type);
  job->steps[PK_MAIN_STEP] = pk_select_step(plan, job, PK_SUM, type);
  job->stages = true;
  job->divides = pk_is_norm(rules);
  job->copies_target = type != problem->input.dtype || !has_layout(problem, job, true);
  job->stages_mask = !pk_mask_has_runs(problem, true);
  pk_shape_tiles(plan, job, !pk_has_trait(forward, PK_TAKES_ANY_MASK));
}

bool pk_may_mark_gaps(const pk_cpu_plan *plan) {
  const pk_problem *problem = plan->problem;
  const poolkit_pooling *rules = &problem->rules;
  const poolkit_dtype type = pk_widened(problem->input.dtype);
  return pk_has_gaps(rules) && pk_is_float(type) && plan->isa->sets[type]->mark_gaps &&
         !pk_is_norm(rules) && !rules->clamp && !rules->zero_padding && !rules->min_count &&
         !problem->has_empty_windows && problem->offsets.bytes < 8;
}

void pk_describe_fused(const pk_cpu_plan *plan, const pk_job *job, pk_text *text) {
  const bool backward = job->shape.backward;
  pk_append(text, "%s %s ", job->isa->name, poolkit_dtype_name(job->type));
  const pk_job *forward = &plan->jobs[PK_FUSED_JOB];
  if (backward)
    pk_append(text, "%s + slopes + ",
              forward->inner_name ? forward->inner_name : forward->steps[PK_MAIN_STEP].name);
  pk_append(text, "%s%s", !backward && job->stages ? "convert + " : "",
            job->steps[PK_MAIN_STEP].name);
  if (job->inner_name) pk_append(text, " + %s", job->inner_name);
  if (job->shape.op != PK_FUSED)
    pk_append(text, " + %s",
              !backward                           ? "clamp"
              : pk_is_norm(&plan->problem->rules) ? "slopes"
                                                  : "clear_gaps");
  if (job->copies_target) pk_append(text, " + convert");
}
