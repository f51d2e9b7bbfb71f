if(NOT WIN32 OR NOT CMAKE_CROSSCOMPILING)
  return()
endif()
target_sources(replay PRIVATE ../cuda/json/reader.c)  # in place of cJSON

add_executable(windows_echo echo.c)

# The command's tests that need nothing of POSIX, and those of its files on Windows.
set(cli ${PROJECT_SOURCE_DIR}/tests/cli)
foreach(script ${cli}/test_images.py ${cli}/test_image_damage.py ${cli}/test_numbers.py
               ${cli}/test_porting.py ${CMAKE_CURRENT_SOURCE_DIR}/test_files.py)
  get_filename_component(name ${script} NAME_WE)
  add_test(NAME windows/${name}
           COMMAND ${POOLKIT_TEST_PYTHON} -B -m pytest -q -p no:cacheprovider ${script})
  set_tests_properties(windows/${name} PROPERTIES ENVIRONMENT
    "PYTHONPATH=${cli};POOLKIT_COMMAND=${CMAKE_CURRENT_SOURCE_DIR}/under-wine;POOLKIT_EXE=$<TARGET_FILE:poolkit_cli>;ECHO_EXE=$<TARGET_FILE:windows_echo>")
endforeach()
