# The library as WebAssembly, for the npm package. Configure it with Emscripten's emcmake.
# With -DPOOLKIT_TESTS=ON it also builds the C tests, which CTest runs under Node.
cmake_minimum_required(VERSION 3.18)
project(poolkit_js LANGUAGES C)
get_filename_component(root .. ABSOLUTE)
set(CMAKE_C_STANDARD 11)
set(POOLKIT_OPENMP OFF CACHE BOOL "Use OpenMP if the compiler has it")
add_compile_options(-msimd128)
# The compiler has optimised each object. A link at -O0 needs no Binaryen pass, and takes the C
# library that comes built with Emscripten.
add_link_options(-O0 -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=1MB)
if(POOLKIT_TESTS)
  enable_testing()
  set(ENV{PKG_CONFIG_PATH} ${root}/tests/wasm)
  add_link_options($<$<NOT:$<STREQUAL:$<TARGET_PROPERTY:NAME>,poolkit>>:-sNODERAWFS>)
endif()
add_subdirectory(${root} library)
if(POOLKIT_TESTS)
  target_sources(replay PRIVATE ${root}/tests/cuda/json/reader.c)
  target_sources(engine_checker PRIVATE ${root}/tests/wasm/libc.c)
  target_sources(layer_text PRIVATE ${root}/tests/wasm/libc.c)
  # These need threads, or more than 32 bits can address.
  set_target_properties(engine_threads engine_giant PROPERTIES EXCLUDE_FROM_ALL ON)
  add_executable(address_space ${root}/tests/wasm/address_space.c)
  target_include_directories(address_space PRIVATE ${root}/tests/wasm)
  target_link_libraries(address_space PRIVATE poolkit::static)
  add_test(NAME wasm/address_space COMMAND address_space)
endif()

add_executable(poolkit binding.c grid.c ${root}/cli/shape.c)
target_include_directories(poolkit PRIVATE ${root}/src)
set_target_properties(poolkit PROPERTIES SUFFIX .wasm)
target_compile_options(poolkit PRIVATE -Wall -Wextra $<$<BOOL:${POOLKIT_WERROR}>:-Werror>)
target_link_libraries(poolkit PRIVATE poolkit::static)
target_link_options(poolkit PRIVATE --no-entry -sSTANDALONE_WASM)
foreach(name memalign free poolkit_version poolkit_layer_name poolkit_layer_text
             poolkit_layer_signature poolkit_layer_free poolkit_plan_free poolkit_report_free)
  target_link_options(poolkit PRIVATE -Wl,--export=${name})
endforeach()
