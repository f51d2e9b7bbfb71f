// Sizes that a 64-bit machine takes, and a 32-bit one must refuse.
#include "../engine/support.h"

static poolkit_status plan_for(const char *text, poolkit_tensor input, poolkit_error *error) {
  poolkit_layer *layer;
  poolkit_pooling pooling;
  poolkit_plan *plan = NULL;
  assert_int_equal(poolkit_layer_parse(text, &layer, NULL), POOLKIT_OK);
  assert_int_equal(poolkit_layer_pooling(layer, &input, &pooling, NULL), POOLKIT_OK);
  const poolkit_status status = poolkit_plan_create(&pooling, &input, NULL, &plan, error);
  poolkit_layer_free(layer);
  poolkit_plan_free(plan);
  return status;
}

static void assert_too_large(const char *text, poolkit_tensor input) {
  poolkit_error error;
  assert_refused(plan_for(text, input, &error), &error, "address");
}

TEST(arrays_past_the_address_space_are_refused) {
  const poolkit_tensor wraps_to_zero = {.rank = 2, .shape = {1 << 15, 1 << 15}};
  const poolkit_tensor far_apart = {.rank = 2, .shape = {2, 2}, .strides = {1 << 30, 1}};
  assert_too_large("poolkit.max(2)", wraps_to_zero);
  assert_too_large("poolkit.max(2)", far_apart);
  assert_too_large("poolkit.max(1, pad=20000)", (poolkit_tensor){.rank = 2, .shape = {1, 1}});
}

TEST(the_greatest_arrays_get_plans) {
  const poolkit_tensor plane = {.rank = 2, .shape = {1 << 14, (1 << 15) - 1}};
  const char *const layers[] = {"poolkit.max(2)", "poolkit.avg()", "poolkit.max(9001, 1, 'same')",
                                "poolkit.avg(9001, 1, 'same', nan='gap')"};
  for (size_t i = 0; i < sizeof layers / sizeof *layers; i++) {
    poolkit_plan *plan = plan_layer(layers[i], plane);
    assert_in_range(poolkit_plan_describe(plan)->scratch_bytes, 1, 1 << 26);
    poolkit_plan_free(plan);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(arrays_past_the_address_space_are_refused),
                                     cmocka_unit_test(the_greatest_arrays_get_plans)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
