// The part of cmocka's interface that the tests use, for targets that have no package of it.
#pragma once

#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

struct CMUnitTest {
  const char *name;
  void (*run)(void **state);
};

enum { TEST_PASSED, TEST_FAILED, TEST_SKIPPED };
__attribute__((weak)) jmp_buf test_end;
__attribute__((weak)) const char *only_test;

#define skip() longjmp(test_end, TEST_SKIPPED)
#define fail() (printf("%s:%d: failed\n", __FILE__, __LINE__), longjmp(test_end, TEST_FAILED))
#define print_message printf
#define fail_msg(...) (printf(__VA_ARGS__), printf("\n"), fail())

#define assert_true(value) ((value) ? (void)0 : fail_msg("%s is false", #value))
#define assert_false(value) assert_true(!(value))
#define assert_null(pointer) assert_true((pointer) == NULL)
#define assert_non_null(pointer) assert_true((pointer) != NULL)
#define assert_ptr_equal(a, b) assert_true((const void *)(a) == (const void *)(b))
#define assert_int_equal(a, b) assert_true((uintmax_t)(a) == (uintmax_t)(b))
#define assert_int_not_equal(a, b) assert_true((uintmax_t)(a) != (uintmax_t)(b))
#define assert_in_range(value, low, high) \
  assert_true((uintmax_t)(value) - (uintmax_t)(low) <= (uintmax_t)(high) - (uintmax_t)(low))
#define assert_string_equal(a, b) assert_true(strcmp(a, b) == 0)
#define assert_memory_equal(a, b, size) assert_true(memcmp(a, b, size) == 0)

#define cmocka_set_test_filter(name) (only_test = (name))
#define cmocka_unit_test(function) \
  { #function, function }
#define cmocka_run_group_tests(tests, setup, teardown) \
  run_tests(tests, sizeof(tests) / sizeof(*(tests)))

static inline int run_test(const struct CMUnitTest *test) {
  switch (setjmp(test_end)) {
    case TEST_FAILED: return TEST_FAILED;
    case TEST_SKIPPED: return TEST_SKIPPED;
    default: test->run(NULL); return TEST_PASSED;
  }
}

static inline int run_tests(const struct CMUnitTest *tests, size_t count) {
  static const char *const words[] = {"passed", "FAILED", "skipped"};
  int failed = 0;
  for (size_t i = 0; i < count; i++) {
    if (only_test && strcmp(only_test, tests[i].name) != 0) continue;
    const int result = run_test(&tests[i]);
    printf("%s: %s\n", tests[i].name, words[result]);
    failed += result == TEST_FAILED;
  }
  return failed;
}
