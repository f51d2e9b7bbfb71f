include_directories(. ${PROJECT_SOURCE_DIR}/include)

file(GLOB sources CONFIGURE_DEPENDS *.c core/*.c layer/*.c dialects/*.c porting/*.c
     porting/frameworks/*.c cpu/*.c cpu/plan/*.c cpu/exec/*.c)
add_library(poolkit_objects OBJECT ${sources})
set(objects $<TARGET_OBJECTS:poolkit_objects>)

set(dependencies m)

# Neither flag changes a result: nothing here reads errno or floating-point traps. Contraction
# would, by making results depend on the compiler's choices.
set(math_flags -fno-math-errno -fno-trapping-math -ffp-contract=off)
target_compile_options(poolkit_objects PRIVATE ${math_flags} $<$<CONFIG:Release>:-O2>)
set_source_files_properties(cpu/exec/finish.c cpu/exec/forward.c cpu/exec/backward.c cpu/exec/bands.c
  cpu/exec/ties.c cpu/exec/scan_forward.c
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)  # for the vectoriser

# What runs once for a layer is built for size.
file(GLOB seldom_run layer/*.c dialects/*.c porting/*.c porting/frameworks/*.c)
set_source_files_properties(${seldom_run} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)

if(POOLKIT_OPENMP)
  find_package(OpenMP COMPONENTS C)
  find_package(Threads)
endif()
if(POOLKIT_OPENMP AND OpenMP_C_FOUND)
  target_link_libraries(poolkit_objects PRIVATE OpenMP::OpenMP_C)
  # By file, because a project in C++ alone has no OpenMP::OpenMP_C.
  list(APPEND dependencies ${OpenMP_C_LIBRARIES} Threads::Threads)
  set(uses_openmp TRUE)
else()
  set(uses_openmp FALSE)
  message(STATUS "poolkit: no OpenMP, so runs use one thread unless given an executor")
endif()

# One line for each instruction set: its vector header, then its compiler flags.
set(isa_portable portable.h)
set(isa_portable512 portable512.h)
set(isa_sse2 sse2.h)
set(isa_avx2 avx2.h -mavx2 -mf16c)
set(isa_avx512 avx512.h -mavx512f -mavx512bw -mavx512dq -mavx512vl -mf16c)
set(isa_neon neon.h)
set(isa_wasm wasm.h -msimd128)
# Shuffling bytes across a whole AVX-512 vector takes VBMI, which many such processors lack.
# The other integers are bound by memory at that width too, and so share those kernels.
set(integer_sets bytes words int32)
foreach(element ${integer_sets})
  set(isa_avx512_${element} ${isa_avx2})
endforeach()
# The others convert the half types slowly, so they do it once, before the kernels of float32.
set(isas_with_halves avx2 avx512 neon)

if(EMSCRIPTEN)
  set(default_isas wasm)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(default_isas portable sse2 avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(default_isas portable neon)
else()
  set(default_isas portable)
endif()
set(POOLKIT_ISAS "${default_isas}" CACHE STRING "The instruction sets to compile kernels for")

function(add_kernel_unit name isa source)
  set(flags ${isa_${isa}})
  if(DEFINED isa_${name})
    set(flags ${isa_${name}})
  endif()
  list(POP_FRONT flags header)
  add_library(poolkit_${name} OBJECT cpu/kernels/${source})
  target_compile_definitions(poolkit_${name} PRIVATE PK_SIMD_HEADER="cpu/simd/${header}" ${ARGN})
  # Vectors never cross a library boundary, so notes on how they are passed do not matter.
  target_compile_options(poolkit_${name} PRIVATE ${math_flags} ${flags} -fopenmp-simd -Wno-psabi
    $<$<C_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)
  set(objects ${objects} $<TARGET_OBJECTS:poolkit_${name}> PARENT_SCOPE)
endfunction()

# Each type's kernel set, if it has one. The others are converted to float32 or float64.
set(set_types float32:FLOAT32 float64:FLOAT64 float16:FLOAT16 bfloat16:BFLOAT16 int64:INT64
              bytes:INT8 bytes:UINT8 bytes:BOOL words:INT16 words:UINT16 int32:INT32
              int32:UINT32 int64:UINT64)
set(all_types float32 float64 float16 bfloat16 int8 uint8 int16 uint16 int32 int64 bool
              uint32 uint64)
set(POOLKIT_TYPES all CACHE STRING "The types that get tuned kernels, or all")
if(POOLKIT_TYPES STREQUAL all)
  set(POOLKIT_TYPES ${all_types})
endif()
foreach(type ${POOLKIT_TYPES})
  if(NOT type IN_LIST all_types)
    message(FATAL_ERROR "POOLKIT_TYPES names ${type}; it must be among ${all_types}")
  endif()
  list(APPEND tuned_sets ${type})
  # Sums take the next wider lanes, and the half types compute in float32.
  if(type MATCHES "int8|bool")
    list(APPEND tuned_sets bytes words int32)
  elseif(type MATCHES "int16")
    list(APPEND tuned_sets words int32)
  elseif(type MATCHES "^u(int32|int64)$")
    list(APPEND tuned_sets ${CMAKE_MATCH_1})
  elseif(type MATCHES "float16")
    list(APPEND tuned_sets float32)
  endif()
endforeach()

# A build that leaves types out is meant to be small, so its general path is built for size too.
set(left_out ${all_types})
list(REMOVE_ITEM left_out ${POOLKIT_TYPES})
if(left_out)
  file(GLOB general core/*.c cpu/plan/*.c cpu/exec/*.c cpu/kernels/stages/convert.c)
  list(FILTER general EXCLUDE REGEX "/(run|worker|overflow)\\.c$")
  set_source_files_properties(${general} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
  add_compile_options($<$<CONFIG:Release>:-fno-asynchronous-unwind-tables>)
  target_compile_options(poolkit_objects PRIVATE $<$<CONFIG:Release>:-fno-asynchronous-unwind-tables>)
endif()

foreach(isa ${POOLKIT_ISAS})
  if(NOT DEFINED isa_${isa})
    message(FATAL_ERROR "POOLKIT_ISAS names ${isa}, which is no known instruction set")
  endif()
  set(tuned ${tuned_sets})
  # Every x86-64 and Arm processor has something better.
  if(isa STREQUAL portable AND (sse2 IN_LIST POOLKIT_ISAS OR neon IN_LIST POOLKIT_ISAS))
    set(tuned "")
  endif()
  if(NOT isa IN_LIST isas_with_halves)
    list(REMOVE_ITEM tuned float16 bfloat16)
  endif()
  set(definitions PK_ISA=pk_${isa}_isa PK_ISA_TEXT="${isa}")
  set(sets "")
  if(isa MATCHES "512$" AND avx2 IN_LIST POOLKIT_ISAS)
    list(APPEND definitions PK_NARROWER=pk_avx2_isa)
  endif()
  foreach(pair ${set_types})
    string(REPLACE ":" ";" pair ${pair})
    list(POP_FRONT pair element type)
    if(NOT element IN_LIST tuned AND NOT element MATCHES "^(float32|float64|int64)$")
      continue()
    endif()
    set(name ${isa}_${element})
    if(isa STREQUAL avx512 AND element IN_LIST integer_sets AND avx2 IN_LIST POOLKIT_ISAS)
      set(name avx2_${element})
    elseif(NOT TARGET poolkit_${name})
      add_kernel_unit(${name} ${isa} set.c PK_ELEMENT_${element} PK_SET_NAME=pk_${name}
                      PK_FLOAT32_PASS=pk_${isa}_float32_pass PK_FLOAT32_ACROSS=pk_${isa}_float32_across)
      if(NOT element IN_LIST tuned)
        target_compile_definitions(poolkit_${name} PRIVATE PK_UNSPECIALISED)
      else()
        target_compile_definitions(poolkit_${name} PRIVATE PK_TUNED)
      endif()
      # The loops are vectorised by hand; the compiler's own attempts only add code and build time.
      target_compile_options(poolkit_${name} PRIVATE $<$<CONFIG:Release>:-O2>)
      if(left_out AND NOT element IN_LIST tuned)
        target_compile_options(poolkit_${name} PRIVATE $<$<CONFIG:Release>:-Os>)
      endif()
    endif()
    string(APPEND sets "X(${type},pk_${name}) ")
  endforeach()
  add_kernel_unit(${isa} ${isa} stages/convert.c ${definitions})
  target_compile_options(poolkit_${isa} PRIVATE "-DPK_SETS=${sets}")
  string(APPEND built_isas "X(${isa}) ")
endforeach()
set_source_files_properties(cpu/isa.c PROPERTIES COMPILE_OPTIONS "-DPK_BUILT_ISAS=${built_isas}")

if(POOLKIT_CUDA)
  include(cuda/cuda.cmake)
else()
  target_sources(poolkit_objects PRIVATE cuda/absent.c)
endif()

function(add_poolkit_library kind type export_name)
  add_library(poolkit_${kind} ${type} ${objects})
  add_library(poolkit::${export_name} ALIAS poolkit_${kind})
  target_include_directories(poolkit_${kind} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(poolkit_${kind} PRIVATE ${dependencies})
  set_target_properties(poolkit_${kind} PROPERTIES OUTPUT_NAME poolkit EXPORT_NAME ${export_name})
endfunction()

add_poolkit_library(static STATIC static)
if(EMSCRIPTEN)  # It has no shared libraries.
  add_library(poolkit::poolkit ALIAS poolkit_static)
  return()
endif()
add_poolkit_library(shared SHARED poolkit)
# The dialects' tables are mostly pointers. Packing their relocations needs a recent loader.
if(left_out AND CMAKE_SYSTEM_NAME STREQUAL Linux AND NOT CMAKE_CROSSCOMPILING)
  include(CheckCSourceRuns)
  set(CMAKE_REQUIRED_LINK_OPTIONS -Wl,-z,pack-relative-relocs)
  check_c_source_runs("int main(void) { return 0; }" POOLKIT_PACKS_RELOCATIONS)
  if(POOLKIT_PACKS_RELOCATIONS)
    target_link_options(poolkit_shared PRIVATE ${CMAKE_REQUIRED_LINK_OPTIONS})
  endif()
endif()
set_target_properties(poolkit_shared PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

if(POOLKIT_INSTALL AND NOT SKBUILD)
  include(${PROJECT_SOURCE_DIR}/cmake/install.cmake)
endif()
