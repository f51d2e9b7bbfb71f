# For tests/cuda: the extension on the emulated back end, and the tests of CUDA arrays on that.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
set(site ${CMAKE_CURRENT_BINARY_DIR}/site)
file(GLOB sources CONFIGURE_DEPENDS ${root}/python/extension/*.c)
Python_add_library(emulated_python MODULE ${sources})
set_target_properties(emulated_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${site}/poolkit)
target_compile_definitions(emulated_python PRIVATE WITH_CUDA)
target_link_libraries(emulated_python PRIVATE back_end)
add_custom_target(emulated_package ALL
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${root}/python/poolkit ${site}/poolkit)

add_test(NAME cuda/python WORKING_DIRECTORY ${root}
         COMMAND Python::Interpreter -m pytest -q tests/python/test_cuda_arrays.py)
set_tests_properties(cuda/python PROPERTIES ENVIRONMENT "PYTHONPATH=${site};POOLKIT_EMULATED_CUDA=1")
