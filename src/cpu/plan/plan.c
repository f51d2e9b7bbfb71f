// Decides each job's working type and stages, and has its kernels, tiles and tables chosen.
#include "cpu/plan/plan.h"

#include <stdlib.h>

#include "cpu/isa.h"
#include "cpu/plan/budget.h"
#include "cpu/plan/fused.h"
#include "cpu/plan/select.h"
#include "cpu/plan/tables.h"
#include "cpu/plan/tiling.h"
#include "cpu/tuning.h"

static bool needs_int64(const pk_problem *problem) {
  double distance = 0;
  for (const pk_dim *dim = problem->dims; dim < problem->dims + PK_DIMS; dim++)
    distance +=
        fmax(fmax(1, fabs((double)dim->x_pitch)), (double)dim->index_pitch) * (double)dim->x_size;
  return problem->offsets.bytes == 8 || distance > 0x1p30;
}

void pk_describe_whole(const pk_cpu_plan *plan, pk_job *job, pk_op op, poolkit_dtype type) {
  const pk_problem *problem = plan->problem;
  const bool backward =
      job == &plan->jobs[PK_BACKWARD_JOB] || job == &plan->jobs[PK_FUSED_BACKWARD_JOB];
  job->type = type;
  job->shape = (pk_tile){.op = op,
                         .backward = backward,
                         .ordering = pk_ordering_of(&problem->rules, type),
                         .problem = problem,
                         .source_type = pk_widened(problem->input.dtype),
                         .target_type = pk_widened(problem->output.dtype),
                         .flat = true,  // or else made so, unless there are many channels
                         .needs_int64 = needs_int64(problem),
                         .offset_format = problem->offsets};
  job->shape.ordering.has_nodata &= !job->marks_gaps;
  int64_t whole[PK_DIMS];
  pk_side_sizes(problem, backward, whole);
  for (int d = 0; d < PK_DIMS; d++) job->shape.index_pitch[d] = problem->dims[d].index_pitch;
  for (int a = 0; a < PK_AXES; a++) job->shape.axes[a] = pk_describe_axis(problem, a, backward);
  pk_set_tile(problem, job, whole);
  job->isa = pk_select_isa(plan, type, &job->shape);
}

// A target in scratch always stays in the cache.
static void weigh_against_cache(const pk_problem *problem, pk_job *job) {
  const double x = (double)pk_tensor_bytes(&problem->input),
               y = (double)pk_tensor_bytes(&problem->output), cache = (double)pk_last_cache_bytes();
  job->shape.is_large = x + y > LARGE_JOB_BYTES;
  job->shape.from_memory = x + y > cache / 2;
  job->shape.bypasses_cache =
      !job->target &&
      (job->shape.backward ? TRAINING_TRAFFIC * (x + y) > cache : y > cache || x + y > 1.5 * cache);
}

static poolkit_dtype forward_type(const pk_cpu_plan *plan, pk_op op) {
  const pk_problem *problem = plan->problem;
  const poolkit_dtype input = problem->input.dtype;
  if (op != PK_SUM && pk_is_long(problem->output.dtype)) return input;
  if (pk_has_gaps(&problem->rules) || pk_is_norm(&problem->rules)) return POOLKIT_FLOAT64;
  if (op == PK_ARGMAX && problem->offsets.bytes == 8) return POOLKIT_FLOAT64;
  if (op == PK_SUM && pk_greatest_divisor(problem) > 0x1p100) return POOLKIT_FLOAT64;
  // A clamp's gradient depends on the sum before a half type rounds it.
  if (op == PK_SUM && problem->rules.clamp && pk_is_float(input)) return pk_widened(input);
  if (plan->isa->sets[input] && (pk_is_float(input) || op == PK_EXTREME)) return input;
  // Below 2^22, a float32 quotient is still on the right side of every half.
  if (op == PK_SUM && !pk_is_float(input) && problem->output.dtype != POOLKIT_FLOAT32)
    return pk_greatest_sum(problem) < 0x1p22 ? POOLKIT_FLOAT32 : POOLKIT_FLOAT64;
  return poolkit_dtype_size(input) <= 2 ? POOLKIT_FLOAT32 : POOLKIT_FLOAT64;
}

// Whether a kernel's results need more than a conversion.
static bool needs_finishing(const pk_problem *problem) {
  const poolkit_pooling *rules = &problem->rules;
  const bool integer = !pk_is_float(problem->output.dtype);
  if (rules->clamp || pk_has_gaps(rules) || pk_is_norm(rules)) return true;
  if (!pk_is_extreme(rules)) return integer;
  return rules->zero_padding ||
         (problem->has_empty_windows && (integer || rules->empty == POOLKIT_EMPTY_ZERO));
}

static void plan_forward(pk_cpu_plan *plan, pk_job_id id, pk_op op) {
  const pk_problem *problem = plan->problem;
  const bool gaps = pk_has_gaps(&problem->rules), norm = pk_is_norm(&problem->rules);
  const bool is_wide = id == PK_WIDE_VALUES_JOB;
  pk_job *job = &plan->jobs[id];
  job->is_fallback = is_wide || id == PK_GENERAL_ARGMAX_JOB;
  job->marks_gaps = id == PK_ARGMAX_JOB && pk_may_mark_gaps(plan);
  job->stages_mask = job->marks_gaps && !pk_mask_has_runs(problem, true);
  pk_describe_whole(plan, job, op,
                    is_wide           ? POOLKIT_FLOAT64
                    : job->marks_gaps ? pk_widened(problem->input.dtype)
                                      : forward_type(plan, op));
  if (!job->is_fallback && pk_prefers_float32(plan, job)) job->type = POOLKIT_FLOAT32;
  job->stages = is_wide || gaps || norm || pk_needs_copy(problem, job, true);
  const bool pieces = job->stages && pk_cut_into_pieces(problem, job);
  if (pieces) job->type = POOLKIT_FLOAT64;
  job->finishes = job->has_tap_counts =
      is_wide || pieces || (needs_finishing(problem) && !job->marks_gaps);
  job->scales = op == PK_SUM && job->stages && job->finishes &&
                (norm || problem->input.dtype == POOLKIT_FLOAT64);
  if (!job->marks_gaps) job->shape.ordering = pk_ordering_of(&problem->rules, job->type);
  job->divides = op == PK_SUM && !gaps && !pieces && !plan->in_limbs;
  job->steps[PK_MAIN_STEP] = pk_select_step(plan, job, op, job->type);
  if (gaps && !job->marks_gaps)
    job->steps[PK_COUNT_STEP] = pk_select_step(plan, job, PK_SUM, POOLKIT_FLOAT64);
  if (id == PK_ARGMAX_JOB) {
    job->steps[PK_INDICES_STEP] = pk_select_step(
        plan, job, PK_INDICES, job->shape.needs_int64 ? POOLKIT_FLOAT64 : POOLKIT_FLOAT32);
  }
  pk_shape_tiles(plan, job, false);
  if (id == PK_VALUES_JOB) pk_cut_into_parts(problem, job);
}

// Whether a sum of finite cells can leave the range of the job's type.
static bool may_overflow(const pk_problem *problem, const pk_job *job) {
  const poolkit_dtype input = problem->input.dtype;
  return job->shape.op == PK_SUM && pk_is_float(input) && input != POOLKIT_FLOAT16 &&
         !job->scales && (job->type != POOLKIT_FLOAT64 || input == POOLKIT_FLOAT64);
}

bool pk_has_uniform_divisors(const pk_problem *problem) {
  if (problem->has_empty_windows) return false;
  for (int a = 0; a < PK_AXES; a++) {
    const pk_axis *axis = &problem->axes[a];
    if (axis->output == 1 ||
        (problem->rules.divisor == POOLKIT_DIVISOR_FIXED && !problem->rules.times_window))
      continue;
    if (axis->adaptive) return false;
    // If the first and last windows count every tap, so do those between.
    const int64_t full = problem->rules.divisor == POOLKIT_DIVISOR_FIXED ? 1 : axis->window;
    if (pk_counted_taps(&problem->rules, axis, 0) != full ||
        pk_counted_taps(&problem->rules, axis, axis->output - 1) != full) {
      return false;
    }
  }
  return true;
}

static void plan_backward(pk_cpu_plan *plan) {
  const pk_problem *problem = plan->problem;
  const poolkit_pooling *rules = &problem->rules;
  const poolkit_dtype input = problem->input.dtype;
  const pk_op op = pk_has_one_winner(rules) ? PK_ARGMAX_GRAD
                   : pk_is_extreme(rules)   ? PK_TIES_GRAD
                                            : PK_SUM;
  pk_job *job = &plan->jobs[PK_BACKWARD_JOB], *readers = &plan->jobs[PK_READERS_JOB];
  // The slopes from pk_finish include the divisors. No offset names a gap.
  job->finishes = rules->clamp || (pk_has_gaps(rules) && op != PK_ARGMAX_GRAD) ||
                  pk_is_norm(rules) || (op == PK_TIES_GRAD && rules->zero_padding);
  job->scales = rules->reduction == POOLKIT_LP;
  const bool divides_first = op == PK_SUM && !job->finishes && !pk_has_uniform_divisors(problem);
  job->divides = op == PK_SUM && !job->finishes && !divides_first;

  const bool counts_ties = op == PK_TIES_GRAD && rules->ties == POOLKIT_TIES_SHARED;
  // Ties are counted by the same kernel, whose float32 form takes only short sums.
  const bool wide = (counts_ties && pk_window_cells(problem) > PK_FLOAT32_CHAIN) || job->finishes ||
                    input == POOLKIT_FLOAT64 || pk_greatest_divisor(problem) > 0x1p100;
  const poolkit_dtype full_type = wide ? POOLKIT_FLOAT64 : POOLKIT_FLOAT32;
  const bool converts = wide || divides_first || op == PK_TIES_GRAD || !plan->isa->sets[input];
  const poolkit_dtype types[] = {converts ? full_type : input, full_type, POOLKIT_FLOAT64};
  for (int i = 0; i < PK_COUNT(types) && !pk_main_kernel(job); i++) {
    pk_describe_whole(plan, job, op, types[i]);
    job->steps[PK_MAIN_STEP] = pk_select_step(plan, job, op, job->type);
  }
  job->stages = job->finishes || op == PK_TIES_GRAD || pk_needs_copy(problem, job, false);
  pk_shape_tiles(plan, job, op != PK_SUM || job->finishes);
  if (!divides_first && !counts_ties) return;

  pk_describe_whole(plan, readers, divides_first ? PK_DIVIDE : PK_TIES_GRAD, job->type);
  readers->isa = job->isa;
  pk_set_tile(problem, readers, job->reach);
  readers->divides = divides_first;
  readers->has_tap_counts = counts_ties;
  readers->steps[PK_MAIN_STEP] = pk_select_step(plan, readers, readers->shape.op, job->type);
}

poolkit_status pk_cpu_plan_init(pk_cpu_plan *plan, const pk_problem *problem,
                                poolkit_error *error) {
  const poolkit_pooling *rules = &problem->rules;
  const bool extreme = pk_is_extreme(rules), is_float = pk_is_float(problem->input.dtype);
  const bool is_mode = rules->reduction == POOLKIT_MODE;
  *plan = (pk_cpu_plan){.problem = problem};
  PK_TRY(pk_choose_isa(&plan->isa, error));
  PK_TRY(pk_read_forced_kernels(&plan->forced, error));
  plan->in_limbs = !extreme && !is_mode && !pk_is_float(problem->output.dtype) &&
                   pk_greatest_sum(problem) >= 0x1p51;
  plan->backward_reads_x = is_float && (rules->clamp || pk_has_gaps(rules) || pk_is_norm(rules) ||
                                        (extreme && !pk_has_one_winner(rules)));
  if (poolkit_tensor_count(&problem->output) == 0) return POOLKIT_OK;

  if (is_mode) {
    pk_plan_mode(plan);
  } else {
    plan_forward(plan, PK_VALUES_JOB, extreme ? PK_EXTREME : PK_SUM);
  }
  pk_plan_fused(plan);
  const bool fuses_floats = pk_main_kernel(&plan->jobs[PK_FUSED_JOB]) && is_float && !extreme;
  if (fuses_floats || may_overflow(problem, &plan->jobs[PK_VALUES_JOB]))
    plan_forward(plan, PK_WIDE_VALUES_JOB, PK_SUM);
  if (extreme) plan_forward(plan, PK_ARGMAX_JOB, PK_ARGMAX);
  const pk_job *argmax = &plan->jobs[PK_ARGMAX_JOB];
  if (extreme && (argmax->marks_gaps || !pk_has_trait(argmax, PK_IS_GENERAL)))
    plan_forward(plan, PK_GENERAL_ARGMAX_JOB, PK_ARGMAX);
  if (is_float && poolkit_tensor_count(&problem->input) > 0) plan_backward(plan);
  pk_plan_fused_backward(plan);
  for (pk_job *job = plan->jobs; job < plan->jobs + PK_JOB_COUNT; job++) {
    if (pk_has_trait(job, PK_TRANSPOSES)) pk_select_transposition(plan, job);
  }
  pk_fit_budget(plan);
  for (int id = 0; id < PK_JOB_COUNT; id++) weigh_against_cache(problem, &plan->jobs[id]);
  return pk_hold_tables(plan) ? POOLKIT_OK
                              : PK_FAIL(POOLKIT_OUT_OF_MEMORY, error, "could not allocate a plan");
}

void pk_cpu_plan_free(pk_cpu_plan *plan) { free(plan->tables); }

void pk_describe_job(const pk_cpu_plan *plan, pk_job_id id, bool with_indices, pk_text *text) {
  const pk_problem *problem = plan->problem;
  const pk_job *job = &plan->jobs[id];
  if (!pk_main_kernel(job)) {
    pk_append(text, "none");
    return;
  }
  if (job->scans) {
    pk_append(text, "%s %s %s", job->isa->name, poolkit_dtype_name(job->type),
              job->steps[PK_MAIN_STEP].name);
    return;
  }
  if (id == PK_FUSED_JOB || id == PK_FUSED_BACKWARD_JOB) {
    pk_describe_fused(plan, job, text);
    return;
  }
  const bool backward = job->shape.backward, norm = pk_is_norm(&problem->rules);
  const char *const stages[] = {
      backward && (job->finishes || job->shape.op == PK_TIES_GRAD) ? "forward" : NULL,
      job->marks_gaps ? "mark_gaps"
      : job->stages   ? "convert"
                      : NULL,
      pk_counts_gaps(job) ? "count_gaps" : NULL,
      norm && !backward ? "power" : NULL,
      backward ? plan->jobs[PK_READERS_JOB].steps[PK_MAIN_STEP].name : NULL,
      job->steps[PK_MAIN_STEP].name,
      job->inner_name,
      job->parts > 1 ? "join_parts" : NULL,
      job->finishes                           ? "finish"
      : pk_needs_copy(problem, job, backward) ? "convert"
                                              : NULL,
      with_indices ? job->steps[PK_INDICES_STEP].name : NULL};
  pk_append(text, "%s %s", job->isa->name, poolkit_dtype_name(job->type));
  for (int i = 0, count = 0; i < PK_COUNT(stages); i++) {
    if (stages[i]) pk_append(text, count++ ? " + %s" : " %s", stages[i]);
  }
}
