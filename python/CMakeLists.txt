find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB sources CONFIGURE_DEPENDS extension/*.c)
if(Python_SOABI MATCHES "^cpython-[0-9]+t") # free-threaded Python has no limited API
  Python_add_library(poolkit_python MODULE WITH_SOABI ${sources})
else()
  Python_add_library(poolkit_python MODULE ${sources})
  set_target_properties(poolkit_python PROPERTIES SUFFIX .abi3.so)
  # By hand, since CMake's own USE_SABI needs version 3.26.
  target_compile_definitions(poolkit_python PRIVATE Py_LIMITED_API=0x030B0000)
endif()
set_target_properties(poolkit_python PROPERTIES OUTPUT_NAME _core)
target_link_libraries(poolkit_python PRIVATE poolkit::static)

if(POOLKIT_CUDA) # the library brings the run time with it
  find_package(CUDAToolkit REQUIRED)
  target_include_directories(poolkit_python SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(poolkit_python PRIVATE WITH_CUDA)
endif()

# Only the init symbol is exported, so another copy of poolkit in the process cannot interpose.
target_compile_definitions(poolkit_python PRIVATE POOLKIT_EMBEDDED)
if(APPLE)
  target_link_options(poolkit_python PRIVATE LINKER:-exported_symbol,_PyInit__core)
else()
  target_link_options(poolkit_python PRIVATE LINKER:--exclude-libs,ALL)
endif()

if(SKBUILD)
  install(TARGETS poolkit_python LIBRARY DESTINATION poolkit)
endif()
