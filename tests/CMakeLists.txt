find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

get_property(layers GLOBAL PROPERTY TILEWISE_LAYERS)

# Tests spend their time in the library, so optimising them would only slow the build.
add_compile_options(-O0)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(tilewise_test_support STATIC ${support_sources})
target_include_directories(tilewise_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tilewise_test_support PUBLIC tilewise_cuda GTest::gmock rapidcheck)

# One executable for each folder that has tests: tests/select/*_test.cpp make select_tests.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
foreach(folder IN LISTS folders)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  if(NOT sources)
    continue()
  endif()
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE tilewise_test_support)
  if(TARGET tilewise_${folder} AND NOT folder STREQUAL cli)
    target_link_libraries(${folder}_tests PRIVATE tilewise_${folder})
  else()
    target_link_libraries(${folder}_tests PRIVATE ${layers})
    add_dependencies(${folder}_tests tilewise_cli)
  endif()
  add_test(NAME ${folder} COMMAND ${folder}_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()
