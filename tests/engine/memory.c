// The library's allocations, seen through the linker's --wrap=malloc.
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
TEST(scratch_stays_far_below_the_tensor) {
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
        fail_msg("%s needs %zu bytes on input %zu", layers[i], bytes, j);
      poolkit_plan_free(plan);
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(each_allocation_can_fail),
                                     cmocka_unit_test(given_scratch_a_run_allocates_nothing),
                                     cmocka_unit_test(every_count_of_small_planes_fits_its_scratch),
                                     cmocka_unit_test(scratch_stays_far_below_the_tensor)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
