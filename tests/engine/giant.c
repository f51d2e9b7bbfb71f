// Planes of more than 2^31 cells. They take a few gigabytes and some seconds.
#include "support.h"

enum { SIDE = 48000, BIN = 4000, BINS = SIDE / BIN };

TEST(one_plane_holds_more_than_two_billion_cells) {
  const int64_t count = (int64_t)SIDE * SIDE, marked = count - SIDE - 5;
  const poolkit_tensor plane = {.dtype = POOLKIT_UINT8, .rank = 2, .shape = {SIDE, SIDE}};
  uint8_t *x = calloc((size_t)count, 1), *y = malloc((size_t)count);
  assert_true(x && y && marked > INT32_MAX);
  x[marked] = 200;

  poolkit_plan *plan = plan_layer("poolkit.max(3, 1, 1)", plane);
  assert_int_equal(poolkit_forward(plan, x, y, NULL, NULL), POOLKIT_OK);
  poolkit_plan_free(plan);
  int64_t sum = 0, indices[BINS * BINS];
  plan = plan_layer("poolkit.sum()", plane);
  assert_int_equal(poolkit_forward(plan, y, &sum, NULL, NULL), POOLKIT_OK);
  poolkit_plan_free(plan);
  assert_int_equal(sum, 9 * 200);
  assert_int_equal(y[marked + SIDE + 1], 200);

  plan = plan_layer("poolkit.max(4000)", plane);
  assert_int_equal(poolkit_forward_indices(plan, x, y, indices, NULL, NULL), POOLKIT_OK);
  poolkit_plan_free(plan);
  assert_int_equal(indices[BINS * BINS - 1], marked);
  assert_int_equal(indices[BINS * BINS - 2], (int64_t)(SIDE - BIN) * SIDE + SIDE - 2 * BIN);

  plan = plan_layer("poolkit.max(2)",
                    (poolkit_tensor){.dtype = POOLKIT_UINT8, .rank = 1, .shape = {count}});
  assert_int_equal(poolkit_forward(plan, x, y, NULL, NULL), POOLKIT_OK);
  poolkit_plan_free(plan);
  assert_int_equal(y[marked / 2], 200);
  free(x);
  free(y);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(one_plane_holds_more_than_two_billion_cells)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
