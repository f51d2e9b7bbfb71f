if(NOT TARGET poolkit_cli)
  return()
endif()

if(WIN32)  # ../windows runs those that suit it
  return()
endif()

# The command as it is built where libpng and libjpeg are missing.
get_target_property(sources poolkit_cli SOURCES)
list(FILTER sources EXCLUDE REGEX "(png_read|png_write|jpeg)\\.c$")
add_executable(poolkit_without_images ${sources})
target_compile_definitions(poolkit_without_images PRIVATE _GNU_SOURCE _FILE_OFFSET_BITS=64)
target_link_libraries(poolkit_without_images PRIVATE poolkit::static poolkit_floor m)
set_target_properties(poolkit_without_images PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

if(NOT POOLKIT_TEST_PYTHON)
  message(STATUS "Leaving out the command's tests: set POOLKIT_TEST_PYTHON to a Python with "
                 "NumPy, Pillow and pytest")
  return()
endif()

file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
foreach(script ${scripts})
  get_filename_component(name ${script} NAME_WE)
  string(REPLACE "test_" "cli_" name ${name})
  add_test(NAME ${name} COMMAND ${POOLKIT_TEST_PYTHON} -B -m pytest -q -rs -p no:cacheprovider ${script})
  set_tests_properties(${name} PROPERTIES LABELS cli ENVIRONMENT
    "POOLKIT_COMMAND=$<TARGET_FILE:poolkit_cli>;POOLKIT_COMMAND_WITHOUT_IMAGES=$<TARGET_FILE:poolkit_without_images>")
endforeach()
