find_package(PkgConfig REQUIRED)
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

if(WIN32)
  include_directories(windows)
  add_compile_options(-include posix.h)
  add_library(windows_posix STATIC windows/posix.c)
  link_libraries(windows_posix)
endif()

# Each folder with a CMakeLists.txt holds the tests of one part.
file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
list(FILTER parts EXCLUDE REGEX /cuda/CMakeLists.txt$)  # a project of its own
foreach(part ${parts})
  get_filename_component(folder ${part} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
