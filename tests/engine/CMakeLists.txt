add_library(engine_checker STATIC reference.c guarded.c draw.c check.c on_cpu.c)
target_include_directories(engine_checker PUBLIC .)
target_link_libraries(engine_checker PUBLIC poolkit::static m)

set(POOLKIT_TRIALS 5000 CACHE STRING "How many random poolings the property test tries")
add_executable(engine_property property.c)
target_link_libraries(engine_property PRIVATE engine_checker)
add_test(NAME engine/property COMMAND engine_property ${POOLKIT_TRIALS})

# These files take the place of the library's own: tiles are tiny, and each is asserted to be one
# that its kernel supports.
file(GLOB planner ${PROJECT_SOURCE_DIR}/src/cpu/plan/*.c)
add_library(tiny_tiles OBJECT ${planner} ${PROJECT_SOURCE_DIR}/src/cpu/cache.c
                              ${PROJECT_SOURCE_DIR}/src/cpu/exec/worker.c)
target_include_directories(tiny_tiles PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(tiny_tiles PRIVATE PK_TILE_SHRINK=256 PK_MOST_SCRATCH_BYTES=4e5 PK_CHECKED)
target_compile_options(tiny_tiles PRIVATE -UNDEBUG)

math(EXPR trials_for_each "${POOLKIT_TRIALS} / 40")
add_executable(engine_kernels kernels.c)
add_executable(engine_kernel_seams kernels.c $<TARGET_OBJECTS:tiny_tiles>)
foreach(name kernels kernel_seams)
  target_link_libraries(engine_${name} PRIVATE engine_checker)
  add_test(NAME engine/${name} COMMAND engine_${name} ${trials_for_each})
endforeach()

add_executable(engine_selection selection.c)
target_link_libraries(engine_selection PRIVATE poolkit::static)
add_test(NAME engine/selection COMMAND engine_selection ${CMAKE_CURRENT_SOURCE_DIR}/selection.tsv)

add_executable(engine_seams property.c $<TARGET_OBJECTS:tiny_tiles>)
target_link_libraries(engine_seams PRIVATE engine_checker)
add_test(NAME engine/seams COMMAND engine_seams ${POOLKIT_TRIALS} 1000000)

add_executable(engine_transfer property.c through_transfer.c $<TARGET_OBJECTS:tiny_tiles>)
target_link_libraries(engine_transfer PRIVATE engine_checker)
add_test(NAME engine/transfer COMMAND engine_transfer ${POOLKIT_TRIALS} 2000000)

# With hardly any scratch, nearly every job scans, in many tiles.
add_executable(engine_scans property.c ${PROJECT_SOURCE_DIR}/src/cpu/plan/budget.c)
target_include_directories(engine_scans PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(engine_scans PRIVATE PK_MOST_SCRATCH_BYTES=16e3)
target_link_libraries(engine_scans PRIVATE engine_checker)
math(EXPR scan_trials "${POOLKIT_TRIALS} / 4")
add_test(NAME engine/scans COMMAND engine_scans ${scan_trials} 3000000)
add_executable(engine_transferred_scans property.c through_transfer.c
                                        ${PROJECT_SOURCE_DIR}/src/cpu/plan/budget.c)
target_include_directories(engine_transferred_scans PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(engine_transferred_scans PRIVATE PK_MOST_SCRATCH_BYTES=16e3)
target_link_libraries(engine_transferred_scans PRIVATE engine_checker)
add_test(NAME engine/transferred_scans COMMAND engine_transferred_scans ${scan_trials} 4000000)

find_package(Threads REQUIRED)
foreach(name accuracy api large_windows memory mode numbers threads giant)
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
