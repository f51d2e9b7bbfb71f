// Indices past 2^31, from a plane that repeats one row and so takes little memory.
#include "fake_runtime.h"
#include "support.h"

enum { SIDE = 50000, STRIDE = SIDE - 10, OUTPUTS = 2 * SIDE };

TEST(an_axis_that_is_left_alone_still_counts_in_an_index) {
  const poolkit_pooling pooling = {.axes = {{.window = 2, .stride = STRIDE}, {.window = 1}}};
  const poolkit_tensor input = {
      .rank = 2, .shape = {SIDE, SIDE}, .strides = {0, 1}, .device = POOLKIT_CUDA};
  poolkit_plan *plan = plan_pooling(&pooling, &input);
  void *x, *y, *indices;
  assert_int_equal(cudaMalloc(&x, SIDE * sizeof(float)), cudaSuccess);
  assert_int_equal(cudaMalloc(&y, OUTPUTS * sizeof(float)), cudaSuccess);
  assert_int_equal(cudaMalloc(&indices, OUTPUTS * sizeof(int64_t)), cudaSuccess);
  memset(x, 0, SIDE * sizeof(float));
  assert_int_equal(poolkit_forward_indices(plan, x, y, indices, NULL, NULL), POOLKIT_OK);
  assert_int_equal(((int64_t *)indices)[OUTPUTS - 1], (int64_t)STRIDE * SIDE + SIDE - 1);
  cudaFree(x);
  cudaFree(y);
  cudaFree(indices);
  poolkit_plan_free(plan);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(an_axis_that_is_left_alone_still_counts_in_an_index)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
