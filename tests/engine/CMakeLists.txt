add_library(engine_checker STATIC reference.c guarded.c draw.c check.c on_cpu.c)
target_include_directories(engine_checker PUBLIC .)
target_link_libraries(engine_checker PUBLIC poolkit::static m)

set(POOLKIT_TRIALS 5000 CACHE STRING "How many random poolings the property test tries")
add_executable(engine_property property.c)
target_link_libraries(engine_property PRIVATE engine_checker)
add_test(NAME engine/property COMMAND engine_property ${POOLKIT_TRIALS})

# The same with tiny tiles. These files take the place of the library's own.
add_executable(engine_seams property.c ${PROJECT_SOURCE_DIR}/src/cpu/tiling.c
                                       ${PROJECT_SOURCE_DIR}/src/cpu/route.c
                                       ${PROJECT_SOURCE_DIR}/src/cpu/parts.c)
target_include_directories(engine_seams PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(engine_seams PRIVATE PK_TILE_SHRINK=256)
target_link_libraries(engine_seams PRIVATE engine_checker)
add_test(NAME engine/seams COMMAND engine_seams ${POOLKIT_TRIALS} 1000000)

find_package(Threads REQUIRED)
foreach(name accuracy api memory numbers threads giant)
  add_executable(engine_${name} ${name}.c)
  target_link_libraries(engine_${name} PRIVATE poolkit::static PkgConfig::CMOCKA Threads::Threads m)
  add_test(NAME engine/${name} COMMAND engine_${name})
endforeach()
add_test(NAME engine/executor_alone COMMAND engine_threads an_executor_alone_is_enough)
set_tests_properties(engine/executor_alone PROPERTIES ENVIRONMENT OMP_NUM_THREADS=1)
target_link_options(engine_memory PRIVATE -Wl,--wrap=malloc)
set_tests_properties(engine/giant PROPERTIES LABELS slow)
set_tests_properties(engine/accuracy engine/threads PROPERTIES LABELS heavy)  # too slow under emulation

if(NOT POOLKIT_CUDA)
  add_executable(engine_no_gpu no_gpu.c)
  target_link_libraries(engine_no_gpu PRIVATE poolkit::static)
  add_test(NAME engine/no_gpu COMMAND engine_no_gpu "build it with")
endif()
