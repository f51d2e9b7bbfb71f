# The CUDA back end's tests. They are a project of their own, because a machine with a GPU need not
# have the other tests' libraries. With -DPOOLKIT_CUDA=ON they run on a GPU; without it, the same
# kernels run on the host.
cmake_minimum_required(VERSION 3.18)
project(poolkit_cuda_tests LANGUAGES C CXX)
get_filename_component(root ../.. ABSOLUTE)
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
enable_testing()

if(POOLKIT_CUDA)
  enable_language(CUDA)
  set(POOLKIT_INSTALL ON)  # check-build links programs to the installed library
else()
  set(POOLKIT_EMULATED_FLAGS "-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all"
      CACHE STRING "Compiler and linker flags for the kernels and tests on the host")
  separate_arguments(flags UNIX_COMMAND "${POOLKIT_EMULATED_FLAGS}")
  add_compile_options(${flags})
  add_link_options(${flags})
  # The Python tests compare with the CPU, for which its plainest kernels will do.
  set(POOLKIT_ISAS sse2 CACHE STRING "The instruction sets to compile kernels for")
  option(POOLKIT_OPENMP "Use OpenMP if the compiler has it" OFF)
  add_compile_definitions($<$<COMPILE_LANGUAGE:C>:PK_UNSPECIALISED>)
endif()
find_package(CUDAToolkit 12 REQUIRED)
add_subdirectory(${root} poolkit)
add_compile_options(-Wall -Wextra -Wshadow -Wvla $<$<BOOL:${POOLKIT_WERROR}>:-Werror>)

set(engine ${root}/tests/engine)
add_library(runner OBJECT on_cuda.c mirror.c ${engine}/reference.c)
target_include_directories(runner PUBLIC ${engine} ${root}/include)
target_include_directories(runner SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
add_library(trials OBJECT ${engine}/property.c ${engine}/check.c ${engine}/draw.c ${engine}/guarded.c)
target_link_libraries(trials PRIVATE runner)

include(${root}/src/cuda/units.cmake)
if(POOLKIT_CUDA)
  set(back_end poolkit::static)
else()
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90a 100-virtual)  # errors.c tries GPUs around these
  add_cuda_units(emulated CXX)
  foreach(target ${emulated_targets})
    target_include_directories(${target} BEFORE PRIVATE emulated)
    target_compile_options(${target} PRIVATE -xc++)
  endforeach()
  # Linked before the library, this displaces its refusing stand-in.
  add_library(back_end STATIC emulated/fake_runtime.c emulated/fake_threads.c ${emulated_objects})
  target_include_directories(back_end PUBLIC emulated)
  target_include_directories(back_end SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  target_link_options(back_end INTERFACE -Wl,--undefined=pk_cuda_plan_create,--undefined=pk_cuda_run,--undefined=poolkit_cuda_device_count)
  target_link_libraries(back_end PUBLIC poolkit::static)
  set(back_end back_end)
endif()

add_executable(property)
target_link_libraries(property PRIVATE trials runner ${back_end} m)

# The same with tiny tiles. This file takes the place of the library's own.
add_executable(seams ${root}/src/cuda/tiling.cpp)
target_compile_features(seams PRIVATE cxx_std_17)
target_compile_definitions(seams PRIVATE PK_TILE_SHRINK=16)
target_include_directories(seams PRIVATE ${root}/src)
target_link_libraries(seams PRIVATE trials runner ${back_end} m)

add_executable(replay ${root}/tests/replay/replay.c ${root}/tests/replay/array.c json/reader.c)
target_include_directories(replay PRIVATE json)
target_link_libraries(replay PRIVATE runner ${back_end} m)

if(POOLKIT_CUDA)
  add_executable(capture capture.c)
  target_include_directories(capture SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(capture PRIVATE poolkit::static)
  return()
endif()

set(POOLKIT_TRIALS 1000 CACHE STRING "How many random poolings the property test tries")
add_test(NAME cuda/property COMMAND property ${POOLKIT_TRIALS})
math(EXPR fewer "${POOLKIT_TRIALS} / 2")  # tiny tiles take twice as long
add_test(NAME cuda/seams COMMAND seams ${fewer} 1000000)

add_test(NAME cuda/replay/notices_faults COMMAND replay ${root}/tests/replay/faults.jsonl)
set_tests_properties(cuda/replay/notices_faults PROPERTIES PASS_REGULAR_EXPRESSION ": 0 of 8 cases hold")
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${root}/tests/cases ${root}/tests/cases/*.jsonl)
foreach(file ${files})
  add_test(NAME cuda/replay/${file} COMMAND replay ${root}/tests/cases/${file})
endforeach()

find_package(PkgConfig REQUIRED)
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
foreach(name errors far)
  add_executable(${name} ${name}.c)
  target_include_directories(${name} PRIVATE ${engine})
  target_link_libraries(${name} PRIVATE back_end PkgConfig::CMOCKA m)
  add_test(NAME cuda/${name} COMMAND ${name})
endforeach()

if(Python_EXECUTABLE)
  include(${root}/tests/python/emulated_cuda.cmake)
endif()
