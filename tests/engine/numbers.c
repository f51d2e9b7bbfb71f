// Results at the edges of the types: nodata, huge and tiny cells, and the caller's float modes.
#include <fenv.h>
#include <float.h>
#include <math.h>

#include "support.h"

static void pool(const char *layer, poolkit_tensor input, const void *x, void *y) {
  poolkit_plan *plan = plan_layer(layer, input);
  assert_int_equal(poolkit_forward(plan, x, y, NULL, NULL), POOLKIT_OK);
  poolkit_plan_free(plan);
}

static poolkit_tensor row_of(poolkit_dtype dtype, int64_t count) {
  return (poolkit_tensor){.dtype = dtype, .rank = 1, .shape = {count}};
}

static void assert_near(double got, double wanted, double precision) {
  if (!(fabs(got - wanted) <= precision * fabs(wanted)))
    fail_msg("%.17g is not %.17g", got, wanted);
}

TEST(int64_nodata_and_clamps_keep_every_bit) {
  const int64_t x[] = {INT64_MIN + 2, INT64_MIN + 1, INT64_MIN + 2, INT64_MIN + 2};
  int64_t y[2];
  pool("poolkit.max(2, nodata=-9223372036854775806)", row_of(POOLKIT_INT64, 4), x, y);
  assert_true(y[0] == INT64_MIN + 1 && y[1] == INT64_MIN + 2);
  pool("poolkit.max(2, clamp=(9007199254740993, None))", row_of(POOLKIT_INT64, 4), x, y);
  assert_true(y[0] == 9007199254740993);

  const poolkit_pooling by_hand = {
      .reduction = POOLKIT_SUM, .axes = {{.window = 2}}, .has_nodata = true, .nodata_int64 = x[0]};
  const poolkit_tensor input = row_of(POOLKIT_INT64, 4);
  poolkit_plan *plan = plan_pooling(&by_hand, &input);
  assert_int_equal(poolkit_forward(plan, x, y, NULL, NULL), POOLKIT_OK);
  assert_true(y[0] == INT64_MIN + 1 && y[1] == INT64_MIN + 2);
  poolkit_plan_free(plan);
}

TEST(unsigned_integers_are_exact_at_their_limits) {
  const uint64_t top = UINT64_MAX, x[] = {top, top - 1, top - 2, 2};
  const poolkit_tensor longs = row_of(POOLKIT_UINT64, 4);
  uint64_t y[2];
  pool("poolkit.avg(2, integer='half_even')", longs, x, y);
  assert_true(y[0] == top - 1 && y[1] == top / 2 + 1);
  pool("poolkit.max(2, nodata=18446744073709551615)", longs, x, y);
  assert_true(y[0] == top - 1 && y[1] == top - 2);
  pool("poolkit.min(2, clamp=(9223372036854775809, 18446744073709551612))", longs, x, y);
  assert_true(y[0] == top - 3 && y[1] == top / 2 + 2);
  pool("poolkit.sum(2, nodata=18446744073709551615)", longs, x, y);
  assert_true(y[0] == top - 1 && y[1] == top - 1);
  poolkit_plan *plan = plan_layer("poolkit.sum(2)", longs);
  assert_int_equal(poolkit_forward(plan, x, y, NULL, NULL), POOLKIT_OVERFLOW);
  poolkit_plan_free(plan);
  pool("poolkit.sum(3, nodata=2, min_count=3)", row_of(POOLKIT_UINT64, 3), x + 1, y);
  assert_true(y[0] == 2);  // a gap does not overflow
  pool("poolkit.sum(2)", row_of(POOLKIT_UINT32, 2), (uint32_t[]){UINT32_MAX, UINT32_MAX}, y);
  assert_true(y[0] == 2 * (uint64_t)UINT32_MAX);
}

// Each cell's gradient is at most the greatest dy, although the sum of its windows' dy overflows.
TEST(a_huge_dy_gives_a_finite_gradient) {
  enum { SIDE = 40, CELLS = SIDE * SIDE * 16 };
  static const char *const LAYERS[] = {
      "poolkit.avg(3, 1, 1, axes=(1, 2), divisor='window')", "poolkit.avg(3, 2, axes=(1, 2))",
      "poolkit.avg(3, 1, 1, axes=(1, 2))", "poolkit.avg(11, 1, axes=(1, 2))",
      "poolkit.avg(4, 1, axes=2)"};
  static const poolkit_tensor INPUTS[] = {{.rank = 3, .shape = {16, SIDE, SIDE}},
                                          {.rank = 4, .shape = {1, SIDE, SIDE, 16}}};
  static float dy[CELLS], dx[CELLS], wanted[CELLS];
  static double wide_dy[CELLS], wide_dx[CELLS];
  for (size_t i = 0; i < 2 * sizeof LAYERS / sizeof *LAYERS; i++) {
    poolkit_tensor input = INPUTS[i % 2];
    poolkit_plan *plan = plan_layer(LAYERS[i / 2], input);
    for (int at = 0; at < CELLS; at++) dy[at] = (float)(3 + at % 5) / 8;
    assert_int_equal(poolkit_backward(plan, NULL, NULL, dy, wanted, NULL, NULL), POOLKIT_OK);
    for (int at = 0; at < CELLS; at++)
      wide_dy[at] = ldexp(dy[at], 1024), dy[at] = ldexpf(dy[at], 128);
    assert_int_equal(poolkit_backward(plan, NULL, NULL, dy, dx, NULL, NULL), POOLKIT_OK);
    poolkit_plan_free(plan);
    input.dtype = POOLKIT_FLOAT64;
    plan = plan_layer(LAYERS[i / 2], input);
    assert_int_equal(poolkit_backward(plan, NULL, NULL, wide_dy, wide_dx, NULL, NULL), POOLKIT_OK);
    poolkit_plan_free(plan);
    for (int at = 0; at < CELLS; at++) {
      if (wanted[at] > 0.99) continue;  // near a border with small divisors, it does overflow
      assert_near(ldexpf(dx[at], -128), wanted[at], 4e-6);
      assert_near(ldexp(wide_dx[at], -1024), wanted[at], 2e-6);
    }
  }
}

TEST(too_few_real_cells_give_a_gap) {
  const float x[] = {1, NAN, 3, 4, 5};
  float y[5], dx[5];
  pool("poolkit.avg(3, 1, 1, nan='gap', min_count=2)", row_of(POOLKIT_FLOAT32, 5), x, y);
  assert_true(isnan(y[0]) && y[1] == 2 && y[2] == 3.5F && y[3] == 4 && y[4] == 4.5F);
  poolkit_plan *plan =
      plan_layer("poolkit.max(3, 1, 1, nan='skip', min_count=3)", row_of(POOLKIT_FLOAT32, 5));
  int64_t indices[5];
  assert_int_equal(poolkit_forward_indices(plan, x, y, indices, NULL, NULL), POOLKIT_OK);
  assert_memory_equal(indices, ((int64_t[]){-1, -1, -1, 4, -1}), sizeof indices);
  assert_int_equal(poolkit_backward(plan, x, NULL, (float[]){1, 2, 3, 4, 5}, dx, NULL, NULL),
                   POOLKIT_OK);
  assert_memory_equal(dx, ((float[]){0, 0, 0, 0, 4}), sizeof dx);
  poolkit_plan_free(plan);

  const poolkit_pooling unmarked = {.axes = {{.window = 2}}, .min_count = 2};
  const poolkit_tensor shorts = row_of(POOLKIT_INT16, 4);
  poolkit_error error;
  assert_refused(poolkit_plan_create(&unmarked, &shorts, NULL, &plan, &error), &error,
                 "min_count needs nodata");
}

TEST(real_cells_move_off_nodata) {
  int16_t whole[1];
  const poolkit_tensor shorts = row_of(POOLKIT_INT16, 2), floats = row_of(POOLKIT_FLOAT32, 2);
  pool("poolkit.avg(2, nodata=0, integer='half_away')", shorts, (int16_t[]){-1, 1}, whole);
  assert_int_equal(whole[0], 1);
  pool("poolkit.max(2, nodata=9, clamp=(0, 9))", shorts, (int16_t[]){3, 12}, whole);
  assert_int_equal(whole[0], 8);
  float y[1];
  pool("poolkit.avg(2, nodata=0)", floats, (float[]){-1, 1}, y);
  assert_true(y[0] == 0x1p-149F);
  pool("poolkit.avg(2, nodata=2)", floats, (float[]){1, 3}, y);
  assert_true(y[0] == nextafterf(2, 0));
  pool("poolkit.sum(2, nodata=-inf)", floats, (float[]){-FLT_MAX, -FLT_MAX}, y);
  assert_true(y[0] == -FLT_MAX);
  uint16_t half[1];  // 3, between 1 and 5
  pool("poolkit.avg(2, nodata=3)", row_of(POOLKIT_FLOAT16, 2), (uint16_t[]){0x3c00, 0x4500}, half);
  assert_int_equal(half[0], 0x4201);

  const poolkit_pooling stuck = {.axes = {{.window = 2}}, .has_nodata = true, .clamp = true};
  poolkit_tensor output;
  poolkit_error error;
  assert_refused(poolkit_pooling_output(&stuck, &shorts, &output, &error), &error, "only nodata");
}

// The sizes reach the small-window, large-window and global kernels, and a window cut into parts.
TEST(finite_cells_have_a_finite_average) {
  enum { SIDE = 700, CELLS = SIDE * SIDE };
  const char *layers[] = {"poolkit.avg(2)", "poolkit.avg(31, 1, 15)", "poolkit.avg()",
                          "poolkit.avg(3, clamp=(0, 1e308))"};
  float *x = malloc(CELLS * sizeof *x), *y = malloc(CELLS * sizeof *y);
  double *wide_x = malloc(CELLS * sizeof *wide_x), *wide_y = malloc(CELLS * sizeof *wide_y);
  for (int i = 0; i < CELLS; i++) x[i] = FLT_MAX, wide_x[i] = 9e307;
  for (size_t i = 0; i < sizeof layers / sizeof *layers; i++) {
    pool(layers[i], (poolkit_tensor){.rank = 2, .shape = {SIDE, SIDE}}, x, y);
    assert_near(y[0], FLT_MAX, 2e-6);
    pool(layers[i], (poolkit_tensor){.dtype = POOLKIT_FLOAT64, .rank = 2, .shape = {SIDE, SIDE}},
         wide_x, wide_y);
    assert_near(wide_y[0], 9e307, 1e-12);
  }
  free(x), free(y), free(wide_x), free(wide_y);
}

TEST(an_overflow_leaves_other_windows_their_bits) {
  enum { CELLS = 3000 };
  static float x[CELLS], clean[CELLS], y[CELLS];
  for (int i = 0; i < CELLS; i++) x[i] = 1 / (float)(i + 3);
  pool("poolkit.avg(7, 1, 3)", row_of(POOLKIT_FLOAT32, CELLS), x, clean);
  x[0] = x[1] = FLT_MAX;
  pool("poolkit.avg(7, 1, 3)", row_of(POOLKIT_FLOAT32, CELLS), x, y);
  assert_near(y[0], FLT_MAX / 2, 2e-6);
  assert_memory_equal(y + 5, clean + 5, (CELLS - 5) * sizeof *y);
}

TEST(norms_span_the_range_of_doubles) {
  const double x[] = {3e200, 4e200, 3e-200, 4e-200, 3, 4}, ones[] = {1, 1, 1};
  double y[3], dx[6];
  const double orders[] = {2, 128, -40, 1e5, 0.5};
  for (size_t i = 0; i < sizeof orders / sizeof *orders; i++) {
    const double p = orders[i], unit = 4 * pow(1 + pow(0.75, p), 1 / p);
    const poolkit_pooling pooling = {
        .reduction = POOLKIT_LP, .lp_order = p, .axes = {{.window = 2}}};
    const poolkit_tensor input = row_of(POOLKIT_FLOAT64, 6);
    poolkit_plan *plan = plan_pooling(&pooling, &input);
    assert_int_equal(poolkit_forward(plan, x, y, NULL, NULL), POOLKIT_OK);
    assert_int_equal(poolkit_backward(plan, x, NULL, ones, dx, NULL, NULL), POOLKIT_OK);
    for (int w = 0; w < 3; w++) {
      assert_near(y[w], unit * x[2 * w + 1] / 4, 1e-14);
      assert_near(dx[2 * w + 1], pow(4 / unit, p - 1), 1e-14 * fmax(10, fabs(p)));
    }
    poolkit_plan_free(plan);
  }
}

TEST(a_cell_that_wins_many_windows_gets_all_their_gradients) {
  enum { SIDE = 301, CELLS = SIDE * SIDE };
  const char *layers[] = {"torch.MaxPool2d(301, 1, 150)",
                          "poolkit.max((1, 90601), 1, 'same', ties='last')"};
  float *x = calloc(CELLS, sizeof *x), *dy = malloc(CELLS * sizeof *dy),
        *dx = malloc(CELLS * sizeof *dx);
  x[CELLS / 2] = 1;
  for (int i = 0; i < CELLS; i++) dy[i] = 0.01F;
  for (int i = 0; i < 2; i++) {
    poolkit_plan *plan = plan_layer(
        layers[i], (poolkit_tensor){.rank = 3, .shape = {1, i ? 1 : SIDE, i ? CELLS : SIDE}});
    assert_int_equal(poolkit_backward(plan, x, NULL, dy, dx, NULL, NULL), POOLKIT_OK);
    assert_near(dx[CELLS / 2], CELLS * (double)0.01F, 2e-6);
    poolkit_plan_free(plan);
  }
  free(x), free(dy), free(dx);
}

static void flush_subnormals(void) {
#if defined(__x86_64__)
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#elif defined(__aarch64__)
  __asm__ volatile("mrs x0, fpcr\n\torr x0, x0, #0x1000000\n\tmsr fpcr, x0" : : : "x0");
#endif
}

#ifdef FE_UPWARD
static void read_modes(fenv_t *modes) {
  fegetenv(modes);
#if defined(__x86_64__)
  modes->__mxcsr = __builtin_ia32_stmxcsr();  // MinGW leaves it unset
#endif
}
#endif

TEST(the_callers_float_modes_change_nothing_and_stay) {
#ifndef FE_INEXACT
  (void)flush_subnormals, (void)read_modes;
  skip();  // WebAssembly has one rounding mode
#else
  enum { CELLS = 400000 };
  const char *layer = "poolkit.avg(3, nodata=0.1, clamp=(-0.3, 0.3))";
  static float x[CELLS], wanted[CELLS / 3], y[CELLS / 3];
  for (int i = 0; i < CELLS; i++)
    x[i] = i % 12 < 6 ? 1e-40F * (float)(i % 7) : 0.1F * (float)(i % 5);
  const int modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
  for (int i = 0; i < 6; i++) {
    if (i == 3) layer = "poolkit.avg(3)";
    pool(layer, row_of(POOLKIT_FLOAT32, CELLS), x, wanted);
    fenv_t usual, before, after;
    fegetenv(&usual);
    fesetround(modes[i % 3]);
    flush_subnormals();
    feraiseexcept(FE_INEXACT);
    read_modes(&before);
    pool(layer, row_of(POOLKIT_FLOAT32, CELLS), x, y);
    read_modes(&after);
    fesetenv(&usual);
    assert_memory_equal(y, wanted, sizeof y);
#if defined(__x86_64__)
    assert_int_equal(after.__mxcsr, before.__mxcsr);
    assert_int_equal(after.__control_word, before.__control_word);
#else
    assert_memory_equal(&after, &before, sizeof after);
#endif
  }
#endif
}

TEST(wide_rows_of_int32_with_few_channels) {
  enum { WIDTH = 244, CHANNELS = 4 };
  static int32_t x[2][WIDTH][CHANNELS], y[WIDTH / 2][CHANNELS];
  for (int i = 0; i < 2 * WIDTH * CHANNELS; i++)
    x[i / CHANNELS / WIDTH][i / CHANNELS % WIDTH][i % CHANNELS] = -i;
  poolkit_plan *plan = plan_layer(
      "poolkit.min(2, axes=(0, 1))",
      (poolkit_tensor){.dtype = POOLKIT_INT32, .rank = 3, .shape = {2, WIDTH, CHANNELS}});
  assert_int_equal(poolkit_forward(plan, x, y, NULL, NULL), 0);
  for (int w = 0; w < WIDTH / 2; w++) assert_memory_equal(y[w], x[1][2 * w + 1], sizeof y[w]);
  poolkit_plan_free(plan);
}

TEST(what_scratch_held_changes_no_bit) {
  enum { SIDE = 61 };
  static float x[SIDE * SIDE], y[2][SIDE * SIDE];
  for (int i = 0; i < SIDE * SIDE; i++) x[i] = 1 / (float)(i % 97 + 1);
  const char *const layers[] = {"poolkit.avg(5, 1, 2, nan='gap')",
                                "poolkit.avg(7, 2, 3, nan='gap')", "poolkit.avg(11, 1, 5)",
                                "poolkit.avg(9, 4)", "torch.LPPool2d(2, 5, 1)"};
  for (size_t i = 0; i < sizeof layers / sizeof *layers; i++) {
    poolkit_plan *plan =
        plan_layer(layers[i], (poolkit_tensor){.rank = 3, .shape = {1, SIDE, SIDE}});
    poolkit_context context = {.scratch_bytes = poolkit_plan_describe(plan)->scratch_bytes};
    context.scratch = malloc(context.scratch_bytes);
    // The second byte makes floats that overflow when any two are added.
    for (int run = 0; run < 2; run++) {
      memset(context.scratch, run ? 0x7f : 0, context.scratch_bytes);
      assert_int_equal(poolkit_forward(plan, x, y[run], &context, NULL), 0);
    }
    assert_memory_equal(y[0], y[1], sizeof y[0]);
    free(context.scratch);
    poolkit_plan_free(plan);
  }
}

// The average of 1 and the next bfloat16 is past the clamp, though it would round to 1.
TEST(a_clamp_sees_the_average_before_it_is_rounded) {
  enum { CELLS = 1024, ONE = 0x3f80 };
  static uint16_t x[CELLS], dy[CELLS / 2], dx[CELLS];
  for (int i = 0; i < CELLS; i++) x[i] = (uint16_t)(ONE + i % 2), dy[i / 2] = ONE;
  poolkit_plan *plan =
      plan_layer("poolkit.avg(2, axes=(0, 1), clamp=(0, 1))",
                 (poolkit_tensor){.dtype = POOLKIT_BFLOAT16, .rank = 2, .shape = {2, CELLS / 2}});
  assert_int_equal(poolkit_backward(plan, x, NULL, dy, dx, NULL, NULL), 0);
  for (int i = 0; i < CELLS; i++) assert_int_equal(dx[i], 0);
  poolkit_plan_free(plan);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(what_scratch_held_changes_no_bit),
      cmocka_unit_test(a_clamp_sees_the_average_before_it_is_rounded),
      cmocka_unit_test(wide_rows_of_int32_with_few_channels),
      cmocka_unit_test(int64_nodata_and_clamps_keep_every_bit),
      cmocka_unit_test(unsigned_integers_are_exact_at_their_limits),
      cmocka_unit_test(a_huge_dy_gives_a_finite_gradient),
      cmocka_unit_test(too_few_real_cells_give_a_gap),
      cmocka_unit_test(real_cells_move_off_nodata),
      cmocka_unit_test(finite_cells_have_a_finite_average),
      cmocka_unit_test(an_overflow_leaves_other_windows_their_bits),
      cmocka_unit_test(norms_span_the_range_of_doubles),
      cmocka_unit_test(a_cell_that_wins_many_windows_gets_all_their_gradients),
      cmocka_unit_test(the_callers_float_modes_change_nothing_and_stay)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
