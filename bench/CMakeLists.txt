# The benchmark's C parts, with poolkit as a dependency. bench/run configures and builds this.
cmake_minimum_required(VERSION 3.18)
project(poolkit_bench LANGUAGES C)

set(BENCH_PREFIX "" CACHE PATH "The prefix of the bench environment")
# poolkit shares the peers' OpenMP runtime, LLVM's, which also runs what GCC compiles.
foreach(runtime gomp omp)
  set(OpenMP_${runtime}_LIBRARY ${BENCH_PREFIX}/lib/libomp.so CACHE FILEPATH "" FORCE)
endforeach()
add_subdirectory(.. poolkit EXCLUDE_FROM_ALL)

set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${POOLKIT_WERROR}>:-Werror>)
find_package(OpenMP REQUIRED)

foreach(real float double)
  add_library(reference_${real} MODULE native/reference.c)
  target_compile_definitions(reference_${real} PRIVATE REAL=${real})
endforeach()

add_library(own MODULE native/own.c ../cli/floor.c)
target_include_directories(own PRIVATE ../cli ../include)
target_link_libraries(own PRIVATE OpenMP::OpenMP_C ${CMAKE_DL_LIBS})
add_dependencies(own poolkit_shared)

find_library(onednn_library dnnl PATHS ${BENCH_PREFIX}/lib NO_DEFAULT_PATH REQUIRED)
add_library(onednn MODULE native/onednn.c)
target_include_directories(onednn SYSTEM PRIVATE ${BENCH_PREFIX}/include)
target_link_libraries(onednn PRIVATE ${onednn_library} OpenMP::OpenMP_C)
