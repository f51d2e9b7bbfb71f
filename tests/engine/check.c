// Checks every entry point on one trial.
#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tgmath.h>

#include "runner.h"
#include "trial.h"

typedef struct {
  const trial *t;
  const char *way;
  reference expected;
  guarded x, y, dy, dx, indices, mask;
  poolkit_plan *plan;
  poolkit_context context;
  poolkit_error error;
} checker;

static bool fail(const checker *c, const char *what, const char *why) {
  const poolkit_plan_info *info = poolkit_plan_describe(c->plan);
  fprintf(stderr, "%s: %s (%s: %s; backward %s)\n", what, why, c->way,
          info ? info->kernel : "no plan",
          info && info->backward_kernel ? info->backward_kernel : "none");
  print_trial(c->t);
  return false;
}

// The error of storing a value in a type, relative to it and at least.
static real rounding_error(poolkit_dtype dtype, real value) {
  switch (dtype) {
    case POOLKIT_FLOAT16: return fmax(fabs(value) * 0x1p-11, 0x1p-25);
    case POOLKIT_BFLOAT16: return fmax(fabs(value) * 0x1p-8, 0x1p-134);
    case POOLKIT_FLOAT32: return 0x1p-150;
    default: return 0;
  }
}

static real greatest_of(poolkit_dtype dtype) {
  static const real GREATEST[] = {FLT_MAX, DBL_MAX, 65504, 0x1.fep127};
  return GREATEST[dtype];
}

// At least the gap between a value and the next.
static real last_place(poolkit_dtype dtype, real value) {
  static const real RELATIVE[] = {0x1p-23, 0x1p-52, 0x1p-10, 0x1p-7},
                    LEAST[] = {0x1p-149, 0x1p-1074, 0x1p-24, 0x1p-133};
  return fmax(fabs(value) * RELATIVE[dtype], LEAST[dtype]);
}

static bool is_close(poolkit_dtype dtype, real got, real wanted, real scale, real precision) {
  if (got == wanted || isnan(got) || isnan(wanted)) return isnan(got) == isnan(wanted);
  if (!is_float_type(dtype) || isinf(wanted)) return false;
  if (isinf(got)) return fabs(wanted) + scale * precision > greatest_of(dtype) && got * wanted > 0;
  const real allowed = scale * (dtype == POOLKIT_FLOAT64 ? precision * 1e-7 : precision);
  return fabs(got - wanted) <= allowed + rounding_error(dtype, fabs(wanted) + allowed);
}

static bool compare(const checker *c, const char *what, poolkit_status status, const guarded *array,
                    const real *wanted, const real *scales, real precision) {
  if (status != POOLKIT_OK) return fail(c, what, c->error.message);
  const poolkit_pooling *p = &c->t->pooling;
  // A max is exact unless the input's type or a clamp had to be rounded to the output's.
  const bool rounds = p->clamp || p->reduction > POOLKIT_MIN || array == &c->dx;
  for (int64_t i = 0; i < array->count; i++) {
    const poolkit_dtype dtype = array->tensor.dtype;
    const real scale = fmax(scales[i], fabs(wanted[i])), nodata = nodata_of(p);
    const real got = guarded_get(array, i);
    if (array == &c->y && is_float_type(dtype) && p->has_nodata && !c->expected.is_gap[i]) {
      if (got == nodata) return fail(c, what, "gave nodata for a window with a real cell");
      if (fabs(got - nodata) <= last_place(dtype, nodata) &&
          is_close(dtype, nodata, wanted[i], scale, precision))
        continue;
    }
    if (rounds ? is_close(dtype, got, wanted[i], scale, precision)
               : got == wanted[i] || (isnan(got) && isnan(wanted[i]))) {
      continue;
    }
    char why[128];
    snprintf(why, sizeof why, "element %" PRId64 " is %.19Lg, not %.19Lg", i, got, wanted[i]);
    return fail(c, what, why);
  }
  const bool intact = guarded_gaps_intact(array);
  guarded_scribble(array);
  return intact || fail(c, what, "wrote between the elements");
}

static bool check_y(const checker *c, const char *what, poolkit_status status) {
  return compare(c, what, status, &c->y, c->expected.y, c->expected.y_scale, 2e-6);
}

static bool check_dx(const checker *c, const char *what, poolkit_status status) {
  return compare(c, what, status, &c->dx, c->expected.dx, c->expected.dx_scale, 2e-6);
}

static bool check_indices(checker *c, const char *what, poolkit_status status) {
  const int64_t *indices = (int64_t *)c->indices.data;
  if (!check_y(c, what, status)) return false;
  for (int64_t i = 0; i < c->indices.count; i++) {
    if (indices[c->indices.places[i]] == c->expected.indices[i]) continue;
    char why[128];
    snprintf(why, sizeof why, "element %" PRId64 " is %" PRId64 ", not %" PRId64, i,
             indices[c->indices.places[i]], c->expected.indices[i]);
    return fail(c, "indices", why);
  }
  const bool intact = guarded_gaps_intact(&c->indices);
  guarded_scribble(&c->indices);
  return intact || fail(c, "indices", "wrote between the elements");
}

// For a linear pooling, backward is the transpose of forward: y . dy = x . dx.
static bool check_transpose(checker *c) {
  const poolkit_pooling *p = &c->t->pooling;
  if (p->reduction == POOLKIT_LP || p->clamp || p->has_nodata || p->where || p->min_count ||
      c->t->special_odds || c->t->exponent ||
      (p->reduction <= POOLKIT_MIN && p->ties == POOLKIT_TIES_ALL) ||
      c->x.tensor.dtype > POOLKIT_FLOAT64) {
    return true;
  }
  RUNNER.forward(c->plan, c->x.data, c->y.data, &c->context, NULL);
  RUNNER.backward(c->plan, c->x.data, NULL, c->dy.data, c->dx.data, &c->context, NULL);
  real difference = 0, scale = 0;
  for (int64_t i = 0; i < c->y.count; i++) {
    const real y = guarded_get(&c->y, i);
    if (isfinite(y)) difference += y * guarded_get(&c->dy, i);  // else its window is empty
  }
  for (int64_t i = 0; i < c->x.count; i++) {
    difference -= guarded_get(&c->x, i) * guarded_get(&c->dx, i);
    scale += fabs(guarded_get(&c->x, i)) * c->expected.dx_scale[i];
  }
  return fabs(difference) <= 1e-5 * scale || fail(c, "backward", "is not the transpose of forward");
}

static bool check_saved(checker *c, const guarded *saved) {
  const void *x = poolkit_plan_describe(c->plan)->backward_reads_x ? c->x.data : NULL;
  const poolkit_status status =
      RUNNER.backward(c->plan, x, saved->data, c->dy.data, c->dx.data, &c->context, &c->error);
  guarded_scribble(saved);
  return check_dx(c, "backward from saved state", status);
}

static bool check_saving_indices(checker *c, const guarded *saved) {
  return check_indices(
             c, "forward_saving_indices",
             RUNNER.forward_saving_indices(c->plan, c->x.data, c->y.data, saved->data,
                                           (int64_t *)c->indices.data, &c->context, &c->error)) &&
         check_saved(c, saved);
}

static bool check_gradients(checker *c) {
  const poolkit_plan_info *info = poolkit_plan_describe(c->plan);
  guarded saved = guarded_create(
      &(poolkit_tensor){
          .dtype = POOLKIT_UINT8, .rank = 1, .shape = {(int64_t)info->saved_bytes}, .strides = {1}},
      true);
  const void *x = c->x.data;
  const bool ok =
      check_dx(c, "backward",
               RUNNER.backward(c->plan, x, NULL, c->dy.data, c->dx.data, &c->context, &c->error)) &&
      check_y(c, "forward_saving",
              RUNNER.forward_saving(c->plan, x, c->y.data, saved.data, &c->context, &c->error)) &&
      check_saved(c, &saved) &&
      (c->t->pooling.reduction > POOLKIT_MIN || check_saving_indices(c, &saved)) &&
      check_transpose(c);
  guarded_free(&saved);
  return ok;
}

static bool check_runs(checker *c) {
  const poolkit_status status =
      RUNNER.forward(c->plan, c->x.data, c->y.data, &c->context, &c->error);
  if (c->expected.overflows)
    return status == POOLKIT_OVERFLOW || fail(c, "forward", "did not report an overflow");
  return check_y(c, "forward", status) &&
         (c->t->pooling.reduction > POOLKIT_MIN ||
          check_indices(
              c, "forward_indices",
              RUNNER.forward_indices(c->plan, c->x.data, c->y.data, (int64_t *)c->indices.data,
                                     &c->context, &c->error))) &&
         (!is_float_type(c->x.tensor.dtype) || check_gradients(c));
}

static bool check_plan(checker *c, dice *d, void (*note_kernel)(const char *name)) {
  poolkit_tensor input = c->t->input, output = c->y.tensor;
  input.transfer = output.transfer = RUNNER.transfer;
  if (poolkit_plan_create(&c->t->pooling, &input, &output, &c->plan, &c->error)) {
    return (RUNNER.may_refuse && RUNNER.may_refuse(&c->t->pooling, &c->t->input, &c->error)) ||
           fail(c, "plan", c->error.message);
  }
  const poolkit_plan_info *info = poolkit_plan_describe(c->plan);
  if (note_kernel) note_kernel(info->kernel);
  if (note_kernel && info->indices_kernel) note_kernel(info->indices_kernel);
  if (note_kernel && info->backward_kernel) note_kernel(info->backward_kernel);
  // Scratch of exactly the stated size, full of NaN that no result may pick up.
  c->context = (poolkit_context){.threads = (int)roll(d, 1, 2), .where = c->mask.data};
  if (roll(d, 0, 1)) {
    c->context.scratch_bytes = info->scratch_bytes;
    c->context.scratch = malloc(info->scratch_bytes);
    memset(c->context.scratch, 0xff, info->scratch_bytes);
  }
  const bool ok = check_runs(c);
  free(c->context.scratch);
  poolkit_plan_free(c->plan);
  c->plan = NULL;
  return ok;
}

static real *fill(dice *d, const trial *t, const guarded *array) {
  real *values = calloc((size_t)array->count + 1, sizeof *values);
  for (int64_t i = 0; i < array->count; i++) {
    guarded_set(array, i,
                t ? draw_value(d, t, values[i - (i > 0)])
                  : (real)roll(d, 1, 16) / 4 * (roll(d, 0, 1) ? 1 : -1));
    values[i] = guarded_get(array, i);
  }
  return values;
}

// Returns which cells are gaps.
static bool *fill_mask(dice *d, checker *c) {
  poolkit_tensor tensor = c->t->input;
  tensor.dtype = POOLKIT_UINT8;
  memcpy(tensor.strides, c->t->pooling.where_strides, sizeof tensor.strides);
  c->mask = guarded_create(&tensor, roll(d, 0, 1));
  const int64_t percent = roll(d, 1, 99);
  for (int64_t i = 0; i < c->mask.count; i++)
    guarded_set(&c->mask, i, roll(d, 1, 100) <= percent ? (real)roll(d, 1, 255) : 0);
  bool *masked = malloc((size_t)c->mask.count + 1);
  for (int64_t i = 0; i < c->mask.count; i++)
    masked[i] = (guarded_get(&c->mask, i) != 0) == (c->t->pooling.where == POOLKIT_WHERE_GAP);
  return masked;
}

static bool has_expected_shape(const checker *c, const poolkit_tensor *output) {
  const poolkit_pooling *p = &c->t->pooling;
  int rank = 0;
  for (int i = 0; i < c->t->input.rank; i++) {
    const int a = place_of(p, c->t->input.rank, i);
    if (a >= 0 && p->axes[a].sizing == POOLKIT_SIZE_WHOLE_DROPPED) continue;
    if (output->shape[rank++] != c->expected.shape[i]) return false;
  }
  return rank == output->rank && output->dtype == c->expected.dtype;
}

bool check_trial(dice *d, const trial *t, void (*note_kernel)(const char *name)) {
  checker c = {.t = t, .way = "any", .expected = reference_plan(&t->pooling, &t->input)};
  poolkit_tensor output;
  if (poolkit_pooling_output(&t->pooling, &t->input, &output, &c.error)) {
    return c.expected.refused || fail(&c, "refused", c.error.message);
  }
  if (c.expected.refused) return fail(&c, "accepted", "what must be refused");
  if (!has_expected_shape(&c, &output)) return fail(&c, "output", "has the wrong shape or type");
  if (t->own_output_layout) draw_strides(d, &output);
  c.x = guarded_create(&t->input, roll(d, 0, 1));
  c.dx = guarded_create(&t->input, roll(d, 0, 1));
  c.y = guarded_create(&output, roll(d, 0, 1));
  c.dy = guarded_create(&output, roll(d, 0, 1));
  output.dtype = POOLKIT_INT64;
  c.indices = guarded_create(&output, roll(d, 0, 1));
  real *x = fill(d, t, &c.x), *dy = fill(d, NULL, &c.dy);
  bool *masked = t->pooling.where ? fill_mask(d, &c) : NULL;
  reference_run(&c.expected, &t->pooling, &t->input, x, dy, masked);

  bool ok = true;
  for (size_t i = 0; ok && RUNNER.choose_way(i); i++) {
    c.way = RUNNER.choose_way(i);
    ok = check_plan(&c, d, note_kernel);
  }
  free(x);
  free(dy);
  if (masked) guarded_free(&c.mask);
  free(masked);
  reference_free(&c.expected);
  guarded *arrays[] = {&c.x, &c.dx, &c.y, &c.dy, &c.indices};
  for (int i = 0; i < 5; i++) guarded_free(arrays[i]);
  return ok;
}
