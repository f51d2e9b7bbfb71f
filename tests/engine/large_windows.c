// Argmaxes of windows that are too large for the reference. The general kernel, which the reference
// does check, must agree with large_argmax.
#define _POSIX_C_SOURCE 200809L
#include "support.h"

// Returns y, followed by the indices.
static char *pooled_by(const char *kernel, const char *layer, poolkit_tensor input, const float *x,
                       size_t *bytes) {
  setenv("POOLKIT_KERNEL", kernel, 1);
  poolkit_plan *plan = plan_layer(layer, input);
  const poolkit_plan_info *info = poolkit_plan_describe(plan);
  assert_non_null(strstr(info->indices_kernel, kernel));
  const size_t count = (size_t)poolkit_tensor_count(&info->output);
  *bytes = count * (sizeof(int64_t) + sizeof *x);
  int64_t *indices = malloc(*bytes);
  assert_int_equal(poolkit_forward_indices(plan, x, indices + count, indices, NULL, NULL), 0);
  poolkit_plan_free(plan);
  return (char *)indices;
}

static void expect_agreement(const char *layer, poolkit_tensor input) {
  const size_t count = (size_t)poolkit_tensor_count(&input);
  float *x = malloc(count * sizeof *x);
  uint32_t state = 1;
  // So few values that the maximum of most windows is tied.
  for (size_t i = 0; i < count; i++) x[i] = (float)((state = state * 1664525 + 1013904223) >> 25);
  size_t bytes;
  char *expected = pooled_by("large_separable", layer, input, x, &bytes);
  char *found = pooled_by("large_argmax", layer, input, x, &bytes);
  if (memcmp(found, expected, bytes) != 0) fail_msg("%s differs", layer);
  free(x);
  free(expected);
  free(found);
}

TEST(the_first_maximum_wins_across_blocks_and_offset_sizes) {
  static const struct {
    const char *layer;
    poolkit_tensor input;
  } CASES[] = {{"torch.MaxPool2d(13, 1, 6)", {.rank = 4, .shape = {1, 3, 70, 300}}},
               {"torch.MaxPool2d(31, 1, 15)", {.rank = 4, .shape = {1, 19, 40, 150}}},
               {"torch.MaxPool2d(151, 1, 75)", {.rank = 4, .shape = {1, 1, 160, 700}}},
               {"torch.MaxPool2d(9, 2, 4, dilation=3)", {.rank = 4, .shape = {2, 2, 40, 600}}},
               {"torch.MaxPool3d(7, 1, 3)", {.rank = 5, .shape = {2, 9, 8, 9, 40}}},
               {"torch.MaxPool1d(51, 1, 25)", {.rank = 3, .shape = {1, 1, 70000}}},
               {"torch.MaxPool1d(300, 3, 7)", {.rank = 3, .shape = {2, 3, 9001}}},
               {"torch.AdaptiveMaxPool2d((30, 400))", {.rank = 4, .shape = {1, 2, 37, 290}}}};
  for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
    poolkit_tensor input = CASES[i].input;
    expect_agreement(CASES[i].layer, input);
    input.strides[1] = 1;
    input.strides[0] = input.shape[1];
    for (int a = input.rank - 1; a > 1; input.strides[0] *= input.shape[a--])
      input.strides[a] = input.strides[0];
    expect_agreement(CASES[i].layer, input);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_first_maximum_wins_across_blocks_and_offset_sizes)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
