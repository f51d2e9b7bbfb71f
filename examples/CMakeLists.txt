add_executable(example_pool pool.c)
target_link_libraries(example_pool PRIVATE poolkit::poolkit)
add_test(NAME example COMMAND example_pool)
set_tests_properties(example PROPERTIES PASS_REGULAR_EXPRESSION
  "^average: 3 4.5 7.5 9\ngradient: 0 0 0 0 1 1 0 1 1\n$")
