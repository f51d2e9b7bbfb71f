find_package(PkgConfig REQUIRED)
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Each folder with a CMakeLists.txt holds the tests of one part.
file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
list(FILTER parts EXCLUDE REGEX /cuda/CMakeLists.txt$)  # a project of its own
foreach(part ${parts})
  get_filename_component(folder ${part} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
