# Adds the CUDA back end to `objects` and `dependencies`.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
endif()
enable_language(CXX)
enable_language(CUDA)
find_package(CUDAToolkit 12 REQUIRED)

include(${CMAKE_CURRENT_LIST_DIR}/units.cmake)
add_cuda_units(poolkit_cuda CUDA)
list(APPEND objects ${poolkit_cuda_objects})

# By file, so that a project in C alone can link the installed static library.
get_target_property(cuda_runtime CUDA::cudart_static IMPORTED_LOCATION)
list(APPEND dependencies ${cuda_runtime} ${CMAKE_DL_LIBS} rt pthread)
