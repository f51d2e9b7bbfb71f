# Installs the libraries, the header, a CMake package and a pkg-config file, all relocatable.
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/poolkit)

install(TARGETS poolkit_shared poolkit_static EXPORT poolkit-targets)
install(FILES ${PROJECT_SOURCE_DIR}/include/poolkit.h TYPE INCLUDE)
install(EXPORT poolkit-targets NAMESPACE poolkit:: DESTINATION ${package_folder})

configure_file(${PROJECT_SOURCE_DIR}/cmake/poolkit-config.cmake.in poolkit-config.cmake @ONLY)
write_basic_package_version_file(poolkit-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/poolkit-config.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/poolkit-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH prefix_to_include ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(private_libraries -lm)
if(uses_openmp)
  string(APPEND private_libraries " ${OpenMP_C_FLAGS} -pthread")
endif()
if(POOLKIT_CUDA)
  string(APPEND private_libraries " ${cuda_runtime} -ldl -lrt -pthread")
endif()
configure_file(${PROJECT_SOURCE_DIR}/cmake/poolkit.pc.in poolkit.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/poolkit.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
