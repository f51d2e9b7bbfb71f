option(POOLKIT_IMAGES "Let the command use libpng and libjpeg if they are found" ON)

if(POOLKIT_OPENMP)
  find_package(OpenMP QUIET COMPONENTS C)
endif()

# The benchmarks link this too. An unoptimised floor would flatter every kernel.
add_library(poolkit_floor STATIC floor.c)
target_include_directories(poolkit_floor PUBLIC .)
target_compile_options(poolkit_floor PRIVATE -O2)
if(POOLKIT_OPENMP AND OpenMP_C_FOUND)
  target_link_libraries(poolkit_floor PUBLIC OpenMP::OpenMP_C)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c commands/*.c files/*.c)
list(FILTER sources EXCLUDE REGEX "/(floor|png|jpeg)\\.c$")
add_executable(poolkit_cli ${sources})
set_target_properties(poolkit_cli PROPERTIES
  OUTPUT_NAME poolkit RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_definitions(poolkit_cli PRIVATE _GNU_SOURCE _FILE_OFFSET_BITS=64)
target_link_libraries(poolkit_cli PRIVATE poolkit::static poolkit_floor m
                      $<$<PLATFORM_ID:Linux>:rt>)

foreach(format PNG JPEG)
  string(TOLOWER ${format} name)
  if(POOLKIT_IMAGES)
    find_package(${format} QUIET)
  endif()
  if(POOLKIT_IMAGES AND ${format}_FOUND)
    target_sources(poolkit_cli PRIVATE files/${name}.c)
    target_compile_definitions(poolkit_cli PRIVATE POOLKIT_HAVE_${format})
    target_link_libraries(poolkit_cli PRIVATE ${format}::${format})
  else()
    message(STATUS "Building without lib${name}: the poolkit command will not handle ${format}")
  endif()
endforeach()

if(SKBUILD)
  install(TARGETS poolkit_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
  install(FILES poolkit.1 DESTINATION ${SKBUILD_DATA_DIR}/share/man/man1 COMPONENT python)
else()
  install(TARGETS poolkit_cli RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
  install(FILES poolkit.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()
