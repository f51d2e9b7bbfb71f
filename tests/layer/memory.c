// Each allocation of the parser may fail. The sanitizers watch for leaks.
#include <string.h>

#include "support.h"

static int allocations_left = -1;

void *__real_malloc(size_t bytes);
void *__wrap_malloc(size_t bytes) { return allocations_left-- == 0 ? NULL : __real_malloc(bytes); }

TEST(each_failed_allocation_is_a_status) {
  poolkit_layer *layer = NULL;
  poolkit_error error;
  int failures = 0;
  for (;; failures++) {
    allocations_left = failures;
    const poolkit_status status = poolkit_layer_parse("torch.MaxPool2d(3)", &layer, &error);
    if (status == POOLKIT_OK) break;
    assert_int_equal(status, POOLKIT_OUT_OF_MEMORY);
    assert_non_null(strstr(error.message, "no memory"));
    assert_null(layer);
  }
  allocations_left = -1;
  assert_true(failures > 0);
  poolkit_layer_free(layer);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_failed_allocation_is_a_status),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
