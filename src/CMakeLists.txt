include_directories(. ${PROJECT_SOURCE_DIR}/include)

file(GLOB sources CONFIGURE_DEPENDS *.c core/*.c layer/*.c dialects/*.c porting/*.c cpu/*.c)
add_library(poolkit_objects OBJECT ${sources})
set(objects $<TARGET_OBJECTS:poolkit_objects>)

set(dependencies m)

add_library(poolkit_static STATIC ${objects})
add_library(poolkit_shared SHARED ${objects})
foreach(kind static shared)
  target_include_directories(poolkit_${kind} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(poolkit_${kind} PRIVATE ${dependencies})
  set_target_properties(poolkit_${kind} PROPERTIES OUTPUT_NAME poolkit)
endforeach()
set_target_properties(poolkit_shared PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} EXPORT_NAME poolkit)
set_target_properties(poolkit_static PROPERTIES EXPORT_NAME static)
add_library(poolkit::poolkit ALIAS poolkit_shared)
add_library(poolkit::static ALIAS poolkit_static)
