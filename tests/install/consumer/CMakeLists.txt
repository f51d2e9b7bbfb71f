# An outside project: through find_package, or through add_subdirectory if given POOLKIT_SOURCE.
cmake_minimum_required(VERSION 3.18)
project(consumer LANGUAGES C)

if(POOLKIT_SOURCE)
  add_subdirectory(${POOLKIT_SOURCE} poolkit)
  if(TARGET poolkit_cli OR TARGET engine_property)
    message(FATAL_ERROR "add_subdirectory must build the library alone")
  endif()
else()
  find_package(poolkit 0.1 REQUIRED)
endif()

add_executable(with_shared pool.c)
target_link_libraries(with_shared PRIVATE poolkit::poolkit)
add_executable(with_static pool.c)
target_link_libraries(with_static PRIVATE poolkit::static)
