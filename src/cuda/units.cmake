# add_cuda_units(NAME LANGUAGE) compiles the back end, its kernels as CUDA or, for the tests that
# run them on the host, as CXX. It sets NAME_targets and NAME_objects.
function(add_cuda_units name language)
  set(folder ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  file(GLOB host_sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(${name}_host OBJECT ${host_sources})
    set(targets ${name}_host)
  # A name such as "native" gives no number, and leaves it to a launch to fail.
  string(REGEX MATCHALL "[0-9]+" architectures "${CMAKE_CUDA_ARCHITECTURES}")
  list(SORT architectures COMPARE NATURAL)
  list(APPEND architectures 0)
  list(GET architectures 0 oldest)
  target_compile_definitions(${name}_host PRIVATE PK_OLDEST_ARCHITECTURE=${oldest})
  set_source_files_properties(${folder}/kernels/set.cu PROPERTIES LANGUAGE ${language})
  foreach(family float32 float64 float16 bfloat16 bytes general)
    add_library(${name}_${family} OBJECT ${folder}/kernels/set.cu)
    target_compile_definitions(${name}_${family} PRIVATE PK_FAMILY=${family})
    list(APPEND targets ${name}_${family})
  endforeach()

  # With these flags, the library needs no C++ run time.
  set(plain -fno-exceptions -fno-rtti -fno-threadsafe-statics -ffp-contract=off -fno-strict-aliasing)
  list(JOIN plain , plain_by_commas)
  set(objects)
  foreach(target ${targets})
    set_target_properties(${target} PROPERTIES CXX_STANDARD 17 CUDA_STANDARD 17
                          CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
    target_include_directories(${target} PRIVATE ${folder}/.. ${folder}/../../include)
    target_include_directories(${target} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${plain}>"
      "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=${plain_by_commas};--fmad=false;--threads=0>"
      $<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${POOLKIT_WERROR}>>:--Werror=all-warnings>)
    list(APPEND objects $<TARGET_OBJECTS:${target}>)
  endforeach()
  set(${name}_targets ${targets} PARENT_SCOPE)
  set(${name}_objects ${objects} PARENT_SCOPE)
endfunction()
