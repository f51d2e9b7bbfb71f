# For tests/cuda: the extension on the emulated back end, and the tests of CUDA arrays on that.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
set(site ${CMAKE_CURRENT_BINARY_DIR}/site)
file(GLOB sources CONFIGURE_DEPENDS ${root}/python/extension/*.c)
Python_add_library(emulated_python MODULE ${sources})
set_target_properties(emulated_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${site}/poolkit)
target_compile_definitions(emulated_python PRIVATE WITH_CUDA)
target_link_libraries(emulated_python PRIVATE back_end)
set_target_properties(back_end ${emulated_targets} PROPERTIES POSITION_INDEPENDENT_CODE ON)
add_custom_target(emulated_package ALL
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${root}/python/poolkit ${site}/poolkit)

add_test(NAME cuda/python WORKING_DIRECTORY ${root}
         COMMAND Python::Interpreter -m pytest -q --tb=short tests/python/test_cuda_arrays.py)
set(environment PYTHONPATH=${site} POOLKIT_EMULATED_CUDA=1)
if(POOLKIT_EMULATED_FLAGS MATCHES "address") # Python itself is built without the sanitizer
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so
                  OUTPUT_VARIABLE sanitizer OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(APPEND environment LD_PRELOAD=${sanitizer} ASAN_OPTIONS=detect_leaks=0)
endif()
set_tests_properties(cuda/python PROPERTIES ENVIRONMENT "${environment}")
