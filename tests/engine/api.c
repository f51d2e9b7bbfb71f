// The C API's contract: defaults, refusals, and sizes at the limits.
#define _DEFAULT_SOURCE
#include <math.h>

#include "support.h"

static const poolkit_tensor SQUARE = {.rank = 2, .shape = {4, 4}};
static const poolkit_pooling HALVE = {.axes = {{.window = 2}, {.window = 2}}};
static const float COUNTING[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

// Programs that were built against an earlier release allocate these themselves.
_Static_assert(sizeof(void *) < 8 ||
                   (sizeof(poolkit_tensor) == 168 && sizeof(poolkit_axis) == 72 &&
                    sizeof(poolkit_pooling) == 456 && sizeof(poolkit_context) == 104),
               "a new field must take its place from the reserved ones");

TEST(a_struct_alone_describes_a_pooling) {
  poolkit_plan *plan = plan_pooling(&HALVE, &SQUARE);
  float y[4], unpooled[16];
  int64_t indices[4];
  assert_int_equal(poolkit_forward_indices(plan, COUNTING, y, indices, NULL, NULL), POOLKIT_OK);
  assert_memory_equal(y, ((float[]){5, 7, 13, 15}), sizeof y);
  assert_memory_equal(indices, ((int64_t[]){5, 7, 13, 15}), sizeof indices);
  indices[0] = -1;
  assert_int_equal(poolkit_unpool(plan, y, indices, unpooled, NULL), POOLKIT_OK);
  assert_memory_equal(unpooled, ((float[16]){[7] = 7, [13] = 13, [15] = 15}), sizeof unpooled);
  poolkit_error error;
  indices[3] = 16;
  assert_refused(poolkit_unpool(plan, y, indices, unpooled, &error), &error, "index 16");
  assert_true(unpooled[15] == 15);
  poolkit_plan_free(plan);
}

TEST(megengine_counts_padding_on_request) {
  poolkit_plan *plan =
      plan_layer("megengine.AvgPool2d(kernel_size=2, stride=2, padding=[1,0], mode=\"average\")",
                 (poolkit_tensor){.rank = 4, .shape = {1, 1, 3, 4}});
  float y[4];
  assert_int_equal(poolkit_forward(plan, COUNTING, y, NULL, NULL), POOLKIT_OK);
  assert_memory_equal(y, ((float[]){0.25F, 1.25F, 6.5F, 8.5F}), sizeof y);
  poolkit_plan_free(plan);
}

TEST(bad_poolings_name_their_fault) {
  const struct {
    poolkit_pooling pooling;
    const char *cause;
  } faults[] = {
      {{.reduction = POOLKIT_MAX}, "0 axes"},
      {{.reduction = (poolkit_reduction)9}, "reduction is 9"},
      {{.axes = {{.window = -2}}}, "window -2"},
      {{.axes = {{.window = 5}}}, "spans 5 cells"},
      {{.axes = {{.window = 2, .sizing = (poolkit_sizing)77}}}, "sizing is 77"},
      {{.axes = {{.window = 2, .output = 3}}}, "output size is 3"},
      {{.axes = {{.window = 2, .sizing = POOLKIT_SIZE_WHOLE}}}, "take no window"},
      {{.axes = {{.window = 2, .pad_after = 1, .sizing = POOLKIT_SIZE_SAME}}}, "'same'"},
      {{.axes = {{.window = 2, .reserved = {1}}}}, "reserved"},
      {{.axes = {{.window = 2}}, .reserved = {1}}, "reserved"},
      {{.axes = {{.window = 2}}, .min_count = -1}, "min_count is -1"},
      {{.axes = {{.window = 2}}, .reduction = POOLKIT_MODE}, "needs integers or bool"},
      {{.axes = {{.window = 2}}, .skipped_axes = {1}}, "no pooled axis follows"},
      {{.axes = {{.window = 2}, {.window = 2}}, .skipped_axes = {-1}}, "not be negative"},
      {{.axes = {{.window = 2}, {.window = 2}}, .skipped_axes = {INT32_MAX}}, "no room"},
      {{.axes = {{.window = 2}}, .where = (poolkit_where)3}, "where is 3"},
      {{.axes = {{.window = 2}}, .where_strides = {4, 1}}, "`where` is not set"},
      {{.axes = {{.window = 2}}, .where = POOLKIT_WHERE_GAP, .where_strides = {INT64_MIN}},
       "too large"},
      {{.axes = {{.window = 2}}, .trailing_axes = 2}, "no room"},
      {{.axes = {{.window = 2}}, .fixed_divisor = 3}, "fixed_divisor is 3"},
      {{.axes = {{.window = 2}}, .divisor = POOLKIT_DIVISOR_FIXED}, "divisor is 0"},
      {{.axes = {{.window = 2}}, .reduction = POOLKIT_LP, .lp_order = NAN}, "order is nan"},
      {{.axes = {{.window = 2}}, .clamp = true, .clamp_min = 0.5}, "clamp from 0.5 to 0"},
      {{.axes = {{.window = 1, .pad_before = 1}}, .empty = POOLKIT_EMPTY_REFUSE}, "only padding"},
      {{.axes = {{.window = INT64_MAX, .dilation = INT64_MAX}}}, "2^61"},
      {{.axes = {{.window = 1, .pad_before = INT64_MIN}}}, "2^61"},
      {{.axes = {{.window = 1, .stride = INT64_MAX, .sizing = POOLKIT_SIZE_CEIL}}}, "2^61"},
      {{.axes = {{.output = INT64_C(1) << 60, .sizing = POOLKIT_SIZE_ADAPTIVE}}},
       "too many elements"},
  };
  for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
    poolkit_plan *plan;
    poolkit_error error;
    assert_refused(poolkit_plan_create(&faults[i].pooling, &SQUARE, NULL, &plan, &error), &error,
                   faults[i].cause);
    assert_null(plan);
  }
}

TEST(bad_tensors_name_their_fault) {
  const struct {
    poolkit_tensor input, output;
    const char *cause;
  } faults[] = {
      {{.dtype = (poolkit_dtype)40}, {0}, "dtype is 40"},
      {{.rank = 9}, {0}, "rank 9"},
      {{.rank = 2, .shape = {4, -4}}, {0}, "4x-4"},
      {{.rank = 3, .shape = {0, INT64_MAX, 4}}, {0}, "too many"},
      {{.rank = 2, .shape = {4, 4}, .strides = {INT64_MAX / 20, 1}}, {0}, "strides"},
      {{.rank = 2, .shape = {4, 4}, .reserved = {1}}, {0}, "reserved"},
      {{.rank = 2, .shape = {4, 4}, .device = (poolkit_device)7}, {0}, "device is 7"},
      {{.rank = 2, .shape = {4, 4}, .transfer = &(poolkit_transfer){0}}, {0}, "transfer needs"},
      {{.rank = 2, .shape = {4, 4}, .device_index = 1}, {0}, "device_index is 1"},
      {SQUARE, {.rank = 2, .shape = {2, 2}, .device = POOLKIT_CUDA}, "output's device"},
      {SQUARE, {.rank = 2, .shape = {2, 3}}, "gives float32 2x2"},
      {SQUARE, {.rank = 2, .shape = {2, 2}, .strides = {1, 1}}, "overlap"},
  };
  for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
    poolkit_plan *plan;
    poolkit_error error;
    assert_refused(poolkit_plan_create(&HALVE, &faults[i].input, &faults[i].output, &plan, &error),
                   &error, faults[i].cause);
  }
}

TEST(bad_runs_name_their_fault) {
  poolkit_plan *plan = plan_pooling(&HALVE, &SQUARE);
  poolkit_error error;
  float y[20] = {0};
  assert_refused(poolkit_forward(NULL, COUNTING, y, NULL, &error), &error, "plan is NULL");
  assert_refused(poolkit_forward(plan, NULL, y, NULL, &error), &error, "x is NULL");
  assert_refused(poolkit_forward(plan, y, y + 15, NULL, &error), &error, "y overlaps x");
  assert_refused(poolkit_forward(plan, COUNTING, (char *)y + 1, NULL, &error), &error, "aligned");
  assert_refused(poolkit_backward(plan, NULL, NULL, COUNTING, y, NULL, &error), &error,
                 "x is NULL");
  assert_refused(poolkit_forward(plan, COUNTING, y, &(poolkit_context){.threads = -1}, &error),
                 &error, "threads is -1");
  assert_refused(poolkit_forward(plan, COUNTING, y, &(poolkit_context){.reserved = {1}}, &error),
                 &error, "reserved");
  assert_refused(poolkit_forward(plan, COUNTING, y,
                                 &(poolkit_context){.scratch = y, .scratch_bytes = 8}, &error),
                 &error, "scratch_bytes is 8");
  const poolkit_context masking_y = {.where = y};
  assert_refused(poolkit_forward(plan, COUNTING, y, &masking_y, &error), &error,
                 "`where` is not set");
  assert_refused(
      poolkit_forward_saving_indices(plan, COUNTING, y, NULL, (int64_t[4]){0}, NULL, &error),
      &error, "saved is NULL");
  poolkit_plan_free(plan);

  plan = plan_pooling(&(poolkit_pooling){.axes = {{.window = 2}}, .where = POOLKIT_WHERE_GAP},
                      &SQUARE);
  assert_refused(poolkit_forward(plan, COUNTING, y, NULL, &error), &error, "mask is NULL");
  assert_refused(poolkit_forward(plan, COUNTING, y, &masking_y, &error), &error, "overlaps");
  poolkit_plan_free(plan);

  int64_t indices[4];
  plan = plan_layer("poolkit.avg(2)",
                    (poolkit_tensor){.dtype = POOLKIT_INT32, .rank = 2, .shape = {4, 4}});
  assert_refused(poolkit_forward_indices(plan, COUNTING, y, indices, NULL, &error), &error,
                 "only max and min");
  assert_refused(poolkit_unpool(plan, COUNTING, indices, y, &error), &error, "only max and min");
  assert_refused(poolkit_backward(plan, NULL, NULL, COUNTING, y, NULL, &error), &error,
                 "only floats");
  poolkit_plan_free(plan);
}

static const poolkit_tensor WIDE = {.dtype = POOLKIT_FLOAT32, .rank = 2, .shape = {4, 256}};

TEST(the_environment_caps_the_instruction_set) {
  for (size_t i = 0; poolkit_available_isa(i); i++) {
    setenv("POOLKIT_ISA", poolkit_available_isa(i), 1);
    assert_string_equal(poolkit_isa(), poolkit_available_isa(i));
    poolkit_plan *plan = plan_pooling(&HALVE, &WIDE);
    assert_non_null(strstr(poolkit_plan_describe(plan)->kernel, poolkit_isa()));
    poolkit_plan_free(plan);
  }
  setenv("POOLKIT_ISA", "mmx\n", 1);
  assert_null(poolkit_isa());
  poolkit_plan *plan;
  poolkit_error error;
  assert_refused(poolkit_plan_create(&HALVE, &SQUARE, NULL, &plan, &error), &error, "'mmx\\x0a'");
  unsetenv("POOLKIT_ISA");
}

TEST(avx512_is_the_default_and_leaves_narrow_rows_to_avx2) {
  int present = 0;
  for (size_t i = 0; poolkit_available_isa(i); i++)
    present += strncmp(poolkit_available_isa(i), "avx", 3) == 0;
  if (present < 2) skip();
  assert_string_equal(poolkit_isa(), "avx512");
  poolkit_plan *plan = plan_pooling(&HALVE, &SQUARE);
  assert_non_null(strstr(poolkit_plan_describe(plan)->kernel, "avx2"));
  poolkit_plan_free(plan);
}

TEST(work_follows_the_input_not_the_window) {
  const int64_t huge = INT64_C(1) << 59;
  const poolkit_axis axis = {
      .window = 2 * huge, .stride = huge / 2, .pad_before = huge, .pad_after = 2 * huge - 1};
  poolkit_pooling pooling = {.reduction = POOLKIT_AVERAGE, .axes = {axis, axis}};
  poolkit_plan *plan = plan_pooling(&pooling, &SQUARE);
  const poolkit_plan_info *info = poolkit_plan_describe(plan);
  assert_int_equal(poolkit_tensor_count(&info->output), 9);
  assert_true(info->scratch_bytes < 100000);
  float y[9], dx[16];
  assert_int_equal(poolkit_forward(plan, COUNTING, y, NULL, NULL), POOLKIT_OK);
  for (int i = 0; i < 9; i++) assert_true(y[i] == 7.5F);
  assert_int_equal(poolkit_backward(plan, NULL, NULL, y, dx, NULL, NULL), POOLKIT_OK);
  for (int i = 0; i < 16; i++) assert_true(dx[i] == 9 * 7.5F / 16);
  poolkit_plan_free(plan);

  pooling = (poolkit_pooling){.axes = {{.window = 2, .stride = INT64_MAX},
                                       {.window = 1, .dilation = INT64_MAX, .stride = 3}}};
  plan = plan_pooling(&pooling, &SQUARE);
  assert_int_equal(poolkit_forward(plan, COUNTING, y, NULL, NULL), POOLKIT_OK);
  assert_memory_equal(y, ((float[]){4, 7}), 2 * sizeof *y);
  poolkit_plan_free(plan);
}

// Of each layer's windows, only one holds a cell, and it holds just the first.
TEST(distances_beyond_the_array_are_harmless) {
  const char *layers[] = {
      "poolkit.max(1, 576460752303423488, 1152921504606846976, axes=[1], ties='shared')",
      "poolkit.max(1, 576460752303423488, 1152921504606846976, axes=[1])",
      "poolkit.sum(1, 1152921504606846976, 1152921504606846976, axes=[1])",
      "poolkit.max(2, 8, [[1152921504606846976, 0]], axes=[1], dilation=1152921504606846976)",
      "poolkit.sum(2, 8, [[0, 1152921504606846976]], axes=[1], dilation=1152921504606846976)"};
  enum { CHANNELS = 40, CELLS = 4 * CHANNELS };
  float x[CELLS], y[2 * CELLS], dy[2 * CELLS], dx[CELLS];
  for (int i = 0; i < 2 * CELLS; i++) x[i / 2] = dy[i] = 1;
  for (size_t i = 0; i < sizeof layers / sizeof *layers; i++) {
    poolkit_plan *plan =
        plan_layer(layers[i], (poolkit_tensor){.rank = 3, .shape = {1, 4, CHANNELS}});
    assert_int_equal(poolkit_forward(plan, x, y, NULL, NULL), POOLKIT_OK);
    assert_int_equal(poolkit_backward(plan, x, NULL, dy, dx, NULL, NULL), POOLKIT_OK);
    for (int cell = 0; cell < CELLS; cell++) assert_true(dx[cell] == (cell < CHANNELS));
    poolkit_plan_free(plan);
  }
}

TEST(scratch_does_not_grow_with_the_tensor) {
  const char *layers[] = {"poolkit.max(3, 2, 1)", "poolkit.avg(31, 1, 15)", "poolkit.avg()",
                          "poolkit.avg(4, nodata=0)", "poolkit.sum(output_size=2)"};
  const poolkit_dtype types[] = {POOLKIT_FLOAT32, POOLKIT_UINT8, POOLKIT_INT16};
  for (int i = 0; i < 15; i++) {
    const int64_t side = sizeof(void *) < 8 ? 7000 : 50000;
    poolkit_plan *plan =
        plan_layer(layers[i / 3],
                   (poolkit_tensor){.dtype = types[i % 3], .rank = 3, .shape = {9, side, side}});
    assert_in_range(poolkit_plan_describe(plan)->scratch_bytes, 1, 8 << 20);
    poolkit_plan_free(plan);
  }
}

// Such a plane has no gaps, yet its lines are not in order.
TEST(small_planes_go_to_an_output_whose_axes_are_swapped) {
  enum { PLANES = 32, CELLS = 12 * 8 * 4, OUTPUTS = 3 * 2 };
  const poolkit_axis axis = {.window = 4, .stride = 4};
  const poolkit_pooling pooling = {.axis_count = 3, .axes = {axis, axis, axis}};
  const poolkit_tensor input = {.rank = 4, .shape = {PLANES, 12, 8, 4}};
  const poolkit_tensor output = {
      .rank = 4, .shape = {PLANES, 3, 2, 1}, .strides = {OUTPUTS, 1, 3, 1}};
  static float x[PLANES * CELLS], y[PLANES * OUTPUTS];
  for (int i = 0; i < PLANES * CELLS; i++) x[i] = (float)i;
  poolkit_plan *plan;
  assert_int_equal(poolkit_plan_create(&pooling, &input, &output, &plan, NULL), POOLKIT_OK);
  assert_int_equal(poolkit_forward(plan, x, y, NULL, NULL), POOLKIT_OK);
  for (int i = 0; i < PLANES * OUTPUTS; i++) {
    const int depth = i % 3 * 4 + 3, row = i % OUTPUTS / 3 * 4 + 3;
    assert_int_equal((int)y[i], i / OUTPUTS * CELLS + (depth * 8 + row) * 4 + 3);
  }
  poolkit_plan_free(plan);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(small_planes_go_to_an_output_whose_axes_are_swapped),
      cmocka_unit_test(a_struct_alone_describes_a_pooling),
      cmocka_unit_test(megengine_counts_padding_on_request),
      cmocka_unit_test(bad_poolings_name_their_fault),
      cmocka_unit_test(bad_tensors_name_their_fault),
      cmocka_unit_test(bad_runs_name_their_fault),
      cmocka_unit_test(the_environment_caps_the_instruction_set),
      cmocka_unit_test(avx512_is_the_default_and_leaves_narrow_rows_to_avx2),
      cmocka_unit_test(work_follows_the_input_not_the_window),
      cmocka_unit_test(distances_beyond_the_array_are_harmless),
      cmocka_unit_test(scratch_does_not_grow_with_the_tensor),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
