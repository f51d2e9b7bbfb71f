// The library's allocations, seen through the linker's --wrap=malloc.
#define _DEFAULT_SOURCE
#include <math.h>

#include "support.h"

static int allocations, failing = -1;

void *__real_malloc(size_t bytes);
void *__wrap_malloc(size_t bytes) { return allocations++ == failing ? NULL : __real_malloc(bytes); }

static const poolkit_tensor INPUT = {.rank = 3, .shape = {3, 90, 90}};
static const poolkit_pooling WIDE = {
    .axes = {{.window = 9, .stride = 1}, {.window = 9, .stride = 1}}};
static float x[3 * 90 * 90], y[3 * 82 * 82], dx[3 * 90 * 90];
static int64_t indices[3 * 82 * 82];

static poolkit_status run_everything(const poolkit_plan *plan, const poolkit_context *context,
                                     poolkit_error *error) {
  poolkit_status status = poolkit_forward(plan, x, y, context, error);
  if (!status) status = poolkit_forward_indices(plan, x, y, indices, context, error);
  if (!status) status = poolkit_unpool(plan, y, indices, dx, error);
  if (!status) status = poolkit_forward_saving(plan, x, y, indices, context, error);
  return status ? status : poolkit_backward(plan, x, NULL, y, dx, context, error);
}

TEST(each_allocation_can_fail) {
  poolkit_status status;
  do {
    failing++;
    allocations = 0;
    poolkit_plan *plan;
    poolkit_error error;
    status = poolkit_plan_create(&WIDE, &INPUT, NULL, &plan, &error);
    if (!status) status = run_everything(plan, &(poolkit_context){.threads = 1}, &error);
    poolkit_plan_free(plan);
    assert_int_equal(status, allocations > failing ? POOLKIT_OUT_OF_MEMORY : POOLKIT_OK);
    if (status) assert_non_null(strstr(error.message, "could not allocate"));
  } while (status);
  assert_int_equal(failing, 6);
  failing = -1;
}

TEST(given_scratch_a_run_allocates_nothing) {
  poolkit_plan *plan = plan_pooling(&WIDE, &INPUT);
  const size_t bytes = poolkit_plan_describe(plan)->scratch_bytes;
  char *scratch = malloc(bytes + 1);
  allocations = 0;
  assert_int_equal(
      run_everything(plan, &(poolkit_context){.scratch = scratch + 1, .scratch_bytes = bytes},
                     NULL),
      POOLKIT_OK);
  assert_int_equal(allocations, 0);
  free(scratch);
  poolkit_plan_free(plan);
}

// Fewer planes than a full group are given another kernel, which must fit the same scratch. A
// forward run allocates no more than it needs, so a sanitizer sees any excess.
TEST(every_count_of_small_planes_fits_its_scratch) {
  enum { CELLS = 120, OUTPUTS = 60, MOST_PLANES = 40 };
  for (int i = 0; i < MOST_PLANES * CELLS; i++) x[i] = (float)i;
  for (int planes = 1; planes <= MOST_PLANES; planes++) {
    poolkit_plan *plan = plan_layer("torch.MaxPool1d(15, 2, 7)",
                                    (poolkit_tensor){.rank = 2, .shape = {planes, CELLS}});
    assert_int_equal(poolkit_forward(plan, x, y, NULL, NULL), POOLKIT_OK);
    for (int i = 0; i < planes * OUTPUTS; i++) {
      const int last = i % OUTPUTS * 2 + 7;
      assert_int_equal((int)y[i], i / OUTPUTS * CELLS + (last < CELLS ? last : CELLS - 1));
    }
    poolkit_plan_free(plan);
  }
}

// The inputs have over 50 MB, and the figure covers the backward pass too.
static void expect_scratch_far_below_the_tensor(void) {
  const char *layers[] = {"torch.MaxPool2d(3, 2, 1)",
                          "torch.MaxPool2d(3, 1, 1)",
                          "torch.MaxPool2d(13, 1, 6)",
                          "torch.AvgPool2d(31, 1, 15)",
                          "torch.AvgPool2d(3, 1, 1, count_include_pad=False)",
                          "torch.AdaptiveAvgPool2d(1)"};
  const poolkit_tensor inputs[] = {
      {.rank = 4, .shape = {64, 512, 20, 20}},
      {.rank = 4, .shape = {1, 1, 4000, 4000}},
      {.rank = 4, .shape = {1, 64, 500, 500}, .strides = {16000000, 1, 32000, 64}}};
  for (size_t i = 0; i < sizeof layers / sizeof *layers; i++) {
    for (size_t j = 0; j < sizeof inputs / sizeof *inputs; j++) {
      poolkit_plan *plan = plan_layer(layers[i], inputs[j]);
      const size_t bytes = poolkit_plan_describe(plan)->scratch_bytes;
      if (bytes > (j == 0 ? 400 : 2048) * 1024)
        fail_msg("%s needs %zu bytes on input %zu with %s", layers[i], bytes, j, poolkit_isa());
      poolkit_plan_free(plan);
    }
  }
}

// Wider vectors need more.
TEST(scratch_stays_far_below_the_tensor) {
  for (size_t i = 0; poolkit_available_isa(i); i++) {
    setenv("POOLKIT_ISA", poolkit_available_isa(i), 1);
    expect_scratch_far_below_the_tensor();
  }
  unsetenv("POOLKIT_ISA");
}

static void assert_bounded(const poolkit_pooling *pooling, const poolkit_tensor *input) {
  poolkit_plan *plan = plan_pooling(pooling, input);
  const poolkit_plan_info *info = poolkit_plan_describe(plan);
  if (info->scratch_bytes > 16 << 20) {
    fail_msg("window %lld on %lld %s cells needs %zu bytes for %s",
             (long long)pooling->axes[0].window, (long long)poolkit_tensor_count(input),
             poolkit_dtype_name(input->dtype), info->scratch_bytes, info->kernel);
  }
  poolkit_plan_free(plan);
}

// Windows that slide, that barely overlap, that are dilated, and that are bins or global.
static poolkit_axis extreme_axis(int kind, int64_t size) {
  const int64_t windows[] = {31, 127, 1001, size / 2, size / 3, size / 40};
  if (kind >= 6)
    return (poolkit_axis){.sizing = POOLKIT_SIZE_ADAPTIVE,
                          .output = kind == 6   ? 1
                                    : kind == 7 ? 7
                                                : 2 * size + 1};
  return (poolkit_axis){.window = windows[kind],
                        .stride = kind == 4 ? size / 4 : 1,
                        .dilation = kind == 5 ? 19 : 1,
                        .sizing = POOLKIT_SIZE_SAME};
}

static void count_read(void *bytes_read, void *to, const void *address, size_t bytes) {
  *(size_t *)bytes_read += bytes;
  memcpy(to, address, bytes);
}

static void plain_write(void *data, void *address, const void *from, size_t bytes) {
  (void)data;
  memcpy(address, from, bytes);
}

TEST(scratch_has_a_limit_whatever_the_window) {
  const poolkit_pooling rules[] = {
      {.reduction = POOLKIT_MAX},
      {.reduction = POOLKIT_MIN, .has_nodata = true, .clamp = true, .clamp_max = 9},
      {.reduction = POOLKIT_MAX, .ties = POOLKIT_TIES_SHARED},
      {.reduction = POOLKIT_AVERAGE},
      {.reduction = POOLKIT_MODE},
      {.reduction = POOLKIT_MAX, .has_nodata = true, .min_count = 2},
      {.reduction = POOLKIT_SUM, .where = POOLKIT_WHERE_GAP},
      {.reduction = POOLKIT_LP, .lp_order = 3, .nan = POOLKIT_NAN_GAP}};
  const poolkit_dtype types[] = {POOLKIT_FLOAT32, POOLKIT_FLOAT64, POOLKIT_FLOAT16, POOLKIT_UINT8,
                                 POOLKIT_INT64};
  const poolkit_transfer transfer = {count_read, plain_write, NULL};
  const poolkit_tensor inputs[] = {{.rank = 3, .shape = {1, INT64_C(1) << 40, 1}},
                                   {.rank = 3, .shape = {40, 3000000, 3}},
                                   {.rank = 4, .shape = {1, 40000, 40000, 1}},
                                   {.rank = 4, .shape = {2, 640, 65536, 200}},
                                   {.rank = 5, .shape = {9, 900, 900, 900, 1}}};
  for (size_t i = 0; i < sizeof inputs / sizeof *inputs; i++) {
    poolkit_tensor input = inputs[i];
    // With 32-bit addresses, even the widest output must fit.
    for (int a = 0; poolkit_tensor_count(&input) > PTRDIFF_MAX / 128; a = (a + 1) % input.rank)
      input.shape[a] /= input.shape[a] > 80 ? 2 : 1;
    for (size_t r = 0; r < sizeof rules / sizeof *rules; r++) {
      poolkit_pooling pooling = rules[r];
      pooling.trailing_axes = 1;
      for (int kind = 0; kind < 9; kind++) {
        for (int a = 0; a < input.rank - 2; a++)
          pooling.axes[a] = extreme_axis(kind, input.shape[1 + a]);
        for (size_t t = 0; t < sizeof types / sizeof *types; t++) {
          input.dtype = types[t];
          // In memory, the mode of a huge window of wide integers may take more.
          const bool is_mode = pooling.reduction == POOLKIT_MODE;
          input.transfer = is_mode && types[t] == POOLKIT_INT64 ? &transfer : NULL;
          if (!is_mode || types[t] > POOLKIT_BFLOAT16) assert_bounded(&pooling, &input);
        }
      }
    }
  }
}

// Runs forward and then backward from x, with ones for dy, on cells that count from 1. Each reads
// the row only a few times for each scan, however long the window.
static void expect_few_reads(const char *layer, int scans, float first_y, float last_dx) {
  enum { CELLS = 3000000, MOST_READS = 12 };
  size_t bytes_read = 0;
  const poolkit_transfer transfer = {count_read, plain_write, &bytes_read};
  poolkit_plan *plan =
      plan_layer(layer, (poolkit_tensor){.rank = 2, .shape = {1, CELLS}, .transfer = &transfer});
  float *cells = malloc(3 * CELLS * sizeof *cells), *results = cells + CELLS,
        *gradients = results + CELLS;
  for (int i = 0; i < CELLS; i++) cells[i] = (float)(i + 1);
  const poolkit_context one_thread = {.threads = 1};
  assert_int_equal(poolkit_forward(plan, cells, results, &one_thread, NULL), POOLKIT_OK);
  assert_in_range(bytes_read / sizeof *cells / CELLS, 1, 3 * scans);
  assert_true(results[0] == first_y);
  for (int i = 0; i < CELLS; i++) results[i] = 1;
  bytes_read = 0;
  assert_int_equal(poolkit_backward(plan, cells, NULL, results, gradients, &one_thread, NULL),
                   POOLKIT_OK);
  assert_in_range(bytes_read / sizeof *cells / CELLS, 1, MOST_READS * scans);
  assert_true(gradients[CELLS - 1] == last_dx);
  free(cells);
  poolkit_plan_free(plan);
}

TEST(little_scratch_does_not_mean_many_reads) {
  expect_few_reads("poolkit.avg([3000000], nodata=0)", 1, 1500000.5F, (float)(1 / 3e6));
  expect_few_reads("poolkit.sum([3000001], 1, 'same', nodata=0)", 1, (float)(1500001 * 750001.0),
                   1500001);
  expect_few_reads("poolkit.max([3000001], 1, 'same')", 1, 1500001, 1500001);
  expect_few_reads("poolkit.max([3000001], 1, 'same', ties='shared')", 1, 1500001, 1500001);
  expect_few_reads("poolkit.max([3000001], 1, 'same', min_count=9)", 2, 1500001, 1500001);
}

// The backward job and the fallbacks of such a plan pass the limit long before the fused job does.
TEST(long_rolling_windows_keep_their_vector_kernel) {
  enum { CELLS = 400000, WINDOW = 86400 };
  const poolkit_tensor input = {.rank = 1, .shape = {CELLS}};
  float *cells = malloc(2 * CELLS * sizeof *cells), *results = cells + CELLS;
  for (int i = 0; i < CELLS; i++) cells[i] = i % 2 ? NAN : (float)i;
  const char *layers[] = {"poolkit.avg([86400], 1, nan='gap')",
                          "poolkit.max([86400], 1, nan='gap')"};
  for (int is_max = 0; is_max < 2; is_max++) {
    poolkit_plan *plan = plan_layer(layers[is_max], input);
    assert_non_null(strstr(poolkit_plan_describe(plan)->kernel, "fused_lines"));
    assert_in_range(poolkit_plan_describe(plan)->scratch_bytes, 1, 16 << 20);
    assert_int_equal(poolkit_forward(plan, cells, results, NULL, NULL), POOLKIT_OK);
    for (int i = 0; i <= CELLS - WINDOW; i++) {
      const int first = i + i % 2, last = first + WINDOW - 2;
      assert_int_equal((int)results[i], is_max ? last : (first + last) / 2);
    }
    poolkit_plan_free(plan);
  }
  free(cells);
}

// Its sums overflow, so the wide job must have stayed too.
TEST(a_long_rolling_mean_of_huge_cells_is_finite) {
  enum { CELLS = 300000, WINDOW = 86400 };
  double *cells = malloc(2 * CELLS * sizeof *cells), *results = cells + CELLS;
  for (int i = 0; i < CELLS; i++) cells[i] = i % 2 ? NAN : 0x1p1023;
  poolkit_plan *plan =
      plan_layer("poolkit.avg([86400], 1, nan='gap')",
                 (poolkit_tensor){.dtype = POOLKIT_FLOAT64, .rank = 1, .shape = {CELLS}});
  assert_int_equal(poolkit_forward(plan, cells, results, NULL, NULL), POOLKIT_OK);
  for (int i = 0; i <= CELLS - WINDOW; i++) assert_true(results[i] == 0x1p1023);
  poolkit_plan_free(plan);
  free(cells);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_allocation_can_fail),
      cmocka_unit_test(given_scratch_a_run_allocates_nothing),
      cmocka_unit_test(every_count_of_small_planes_fits_its_scratch),
      cmocka_unit_test(scratch_has_a_limit_whatever_the_window),
      cmocka_unit_test(little_scratch_does_not_mean_many_reads),
      cmocka_unit_test(long_rolling_windows_keep_their_vector_kernel),
      cmocka_unit_test(a_long_rolling_mean_of_huge_cells_is_finite),
      cmocka_unit_test(scratch_stays_far_below_the_tensor)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
