pkg_check_modules(CJSON REQUIRED IMPORTED_TARGET libcjson)

add_executable(replay replay.c array.c ../engine/on_cpu.c)
target_include_directories(replay PRIVATE ../engine)
target_compile_definitions(replay PRIVATE _POSIX_C_SOURCE=200809L)
target_link_libraries(replay PRIVATE poolkit::static PkgConfig::CJSON m)

set(cases ${PROJECT_SOURCE_DIR}/tests/cases)
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${cases} ${cases}/*.jsonl)
foreach(file ${files})
  add_test(NAME replay/${file} COMMAND replay ${cases}/${file})
endforeach()

# Each line of this file is wrong in one way, and the replay must notice every one.
add_test(NAME replay/notices_faults COMMAND replay ${CMAKE_CURRENT_SOURCE_DIR}/faults.jsonl)
set_tests_properties(replay/notices_faults PROPERTIES PASS_REGULAR_EXPRESSION ": 0 of 8 cases hold")
