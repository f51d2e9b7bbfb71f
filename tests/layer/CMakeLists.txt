foreach(name text pasted errors dialects neutral)
  add_executable(layer_${name} ${name}.c support.c)
  target_link_libraries(layer_${name} PRIVATE poolkit::static PkgConfig::CMOCKA m)
  add_test(NAME layer/${name} COMMAND layer_${name})
endforeach()

# A locale with a decimal comma. Where none can be built, the test that needs it says it is skipped.
execute_process(COMMAND localedef --force --inputfile=${CMAKE_CURRENT_SOURCE_DIR}/comma.locale
                        ${CMAKE_CURRENT_BINARY_DIR}/comma
                OUTPUT_QUIET ERROR_QUIET)
set_tests_properties(layer/text PROPERTIES ENVIRONMENT LOCPATH=${CMAKE_CURRENT_BINARY_DIR})

# The tests of failing allocations put their own malloc between the library and libc.
add_executable(layer_memory memory.c)
target_link_libraries(layer_memory PRIVATE poolkit::static PkgConfig::CMOCKA)
target_link_options(layer_memory PRIVATE -Wl,--wrap=malloc)
add_test(NAME layer/memory COMMAND layer_memory)
