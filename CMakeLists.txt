cmake_minimum_required(VERSION 3.18)

file(STRINGS include/poolkit.h version_line REGEX "define POOLKIT_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(poolkit VERSION ${version} DESCRIPTION "Exact, fast pooling" LANGUAGES C)

# Under add_subdirectory, only the library is built.
string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" top_level)
option(POOLKIT_CLI "Build the poolkit command" ${top_level})
option(POOLKIT_INSTALL "Have the install step take the library and its header" ${top_level})
option(POOLKIT_TESTS "Build the tests and examples" OFF)
option(POOLKIT_PYTHON "Build the Python extension" OFF)
option(POOLKIT_CUDA "Build the CUDA back end" OFF)
option(POOLKIT_OPENMP "Use OpenMP if the compiler has it" ON)
option(POOLKIT_WERROR "Treat warnings as errors" OFF)

if(top_level AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ${top_level})
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow;-Wvla>"
                    $<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes>
                    $<$<AND:$<COMPILE_LANGUAGE:C,CXX>,$<BOOL:${POOLKIT_WERROR}>>:-Werror>)

if(MINGW AND CMAKE_C_COMPILER_ID STREQUAL GNU)
  # Here GCC spills AVX registers as if the stack were aligned for them, which it is not. It also
  # checks formats against an older printf than the one that it links.
  add_compile_options(-Wa,-muse-unaligned-vector-move -Wno-format)
endif()

# Instrumented builds keep one copy of each kernel, which compiles in a fraction of the time.
set(POOLKIT_INSTRUMENT "" CACHE STRING "Compiler and linker flags, such as -fsanitize=address")
if(POOLKIT_INSTRUMENT)
  separate_arguments(flags UNIX_COMMAND "${POOLKIT_INSTRUMENT}")
  add_compile_options(${flags} -DPK_UNSPECIALISED -DPK_CHECKED)
  add_link_options(${flags})
endif()

include(GNUInstallDirs)
add_subdirectory(src)
if(MINGW AND CMAKE_C_COMPILER_ID STREQUAL GNU)  # a DLL knows nothing of visibility
  target_link_options(poolkit_shared PRIVATE
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
endif()
if(POOLKIT_CLI)
  add_subdirectory(cli)
endif()
if(POOLKIT_PYTHON)
  add_subdirectory(python)
endif()
if(POOLKIT_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
