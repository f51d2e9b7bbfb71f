add_executable(porting_reports reports.c)
target_link_libraries(porting_reports PRIVATE poolkit::static PkgConfig::CMOCKA)
target_link_options(porting_reports PRIVATE -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc)
add_test(NAME porting/reports COMMAND porting_reports)
