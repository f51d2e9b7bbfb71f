// Modes whose right values are known by construction, most of windows too large for the reference.
#include "support.h"

static void pool(const char *layer, poolkit_dtype dtype, int64_t count, const void *x, void *y) {
  poolkit_plan *plan =
      plan_layer(layer, (poolkit_tensor){.dtype = dtype, .rank = 1, .shape = {count}});
  assert_int_equal(poolkit_forward(plan, x, y, NULL, NULL), POOLKIT_OK);
  poolkit_plan_free(plan);
}

TEST(a_tie_gives_the_smallest_value) {
  uint64_t label;
  pool("poolkit.mode()", POOLKIT_UINT64, 5, (uint64_t[]){UINT64_MAX, 7, UINT64_MAX, 7, 1}, &label);
  assert_true(label == 7);
  int8_t small;
  pool("poolkit.mode()", POOLKIT_INT8, 4, (int8_t[]){3, -128, 127, 0}, &small);
  assert_true(small == -128);
  bool flags[2];
  pool("poolkit.mode(2)", POOLKIT_BOOL, 4, (bool[]){true, false, true, true}, flags);
  assert_true(!flags[0] && flags[1]);
}

TEST(gaps_do_not_vote_and_true_zeros_do) {
  const uint16_t x[] = {9, 9, 5, 9, 9, 9, 4};
  uint16_t y[3];
  pool("poolkit.mode(3, rounding='ceil', nodata=9)", POOLKIT_UINT16, 7, x, y);
  assert_memory_equal(y, ((uint16_t[]){5, 9, 4}), sizeof y);
  pool("poolkit.mode(3, pad=[[0, 2]], pad_value=0)", POOLKIT_UINT16, 7, x, y);
  assert_memory_equal(y, ((uint16_t[]){9, 9, 0}), sizeof y);
  pool("poolkit.mode(3, pad=[[0, 2]], pad_value=0, nodata=0)", POOLKIT_UINT16, 7, x, y);
  assert_memory_equal(y, ((uint16_t[]){9, 9, 4}), sizeof y);
}

TEST(a_mode_has_no_indices_and_no_gradient) {
  poolkit_plan *plan = plan_layer(
      "poolkit.mode()", (poolkit_tensor){.dtype = POOLKIT_INT64, .rank = 1, .shape = {1}});
  int64_t x = 0, y = 0, other;
  poolkit_error error;
  assert_refused(poolkit_forward_indices(plan, &x, &y, &other, NULL, &error), &error, "only max");
  assert_refused(poolkit_backward(plan, &x, NULL, &y, &other, NULL, &error), &error, "no gradient");
  poolkit_plan_free(plan);
}

TEST(a_window_may_hold_more_values_than_the_tally) {
  enum { CELLS = 700000 };
  uint64_t *x = malloc(CELLS * sizeof *x), y;
  for (int i = 0; i < CELLS; i++) x[i] = UINT64_MAX - ((uint64_t)i << 40);
  pool("poolkit.mode()", POOLKIT_UINT64, CELLS, x, &y);
  assert_true(y == x[CELLS - 1]);
  x[CELLS - 2] = x[3], x[CELLS - 3] = x[1234];
  pool("poolkit.mode()", POOLKIT_UINT64, CELLS, x, &y);
  assert_true(y == x[1234]);
  free(x);
}

// Counting each window afresh would take billions of steps.
TEST(long_windows_slide_over_distinct_values) {
  enum { CELLS = 150000, TWIN = 100000 };
  uint32_t *x = malloc(2 * CELLS * sizeof *x), *y = x + CELLS;
  for (uint32_t i = 0; i < CELLS; i++) x[i] = i - (i == TWIN + 1);
  const char *const layers[] = {"poolkit.mode(30000, 1)", "poolkit.mode(90000, 1)"};
  for (uint32_t k = 0, window = 30000; k < 2; k++, window *= 3) {
    pool(layers[k], POOLKIT_UINT32, CELLS, x, y);
    for (uint32_t i = 0; i + window <= CELLS; i++)
      assert_int_equal(y[i], i <= TWIN && i + window > TWIN + 1 ? TWIN : x[i]);
  }
  free(x);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_tie_gives_the_smallest_value),
                                     cmocka_unit_test(gaps_do_not_vote_and_true_zeros_do),
                                     cmocka_unit_test(a_mode_has_no_indices_and_no_gradient),
                                     cmocka_unit_test(a_window_may_hold_more_values_than_the_tally),
                                     cmocka_unit_test(long_windows_slide_over_distinct_values)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
