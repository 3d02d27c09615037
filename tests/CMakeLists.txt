find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

get_property(layers GLOBAL PROPERTY TILEWISE_LAYERS)

# Tests spend their time in the library, so optimising them would only slow the build.
add_compile_options(-O0)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(tilewise_test_support STATIC ${support_sources})
target_include_directories(tilewise_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tilewise_test_support PUBLIC tilewise_cuda GTest::gmock rapidcheck)

# Builds from nothing gain from a precompiled header. Everyday builds gain more from ccache.
if(CMAKE_UNITY_BUILD)
  file(CONFIGURE OUTPUT empty.cpp CONTENT "// The support library has main.\n")
  add_executable(tilewise_test_header EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  target_link_libraries(tilewise_test_header PRIVATE tilewise_test_support)
  target_precompile_headers(tilewise_test_header PRIVATE
                            <filesystem> <fmt/core.h> <gmock/gmock.h> <rapidcheck.h>)
  # After a precompiled fmt, GCC wrongly takes the optimised form of the intrinsics that Eigen uses.
  set_source_files_properties(doe/constrained_design_test.cpp PROPERTIES
                              SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
endif()

# One executable for each folder that has tests: tests/ops/*_test.cpp make ops_tests.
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
  elseif(folder STREQUAL threads)
    target_link_libraries(threads_tests PRIVATE tilewise_tune tilewise_learn)
  else()
    target_link_libraries(${folder}_tests PRIVATE ${layers})
    add_dependencies(${folder}_tests tilewise_cli)
  endif()
  if(CMAKE_UNITY_BUILD)
    target_precompile_headers(${folder}_tests REUSE_FROM tilewise_test_header)
  endif()
  add_test(NAME ${folder} COMMAND ${folder}_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()

file(GLOB cuda_wheels ${PROJECT_SOURCE_DIR}/.venv/lib/python3*/site-packages/nvidia/cu13)
find_path(TILEWISE_CUDA_INCLUDE_DIR cublasLt.h HINTS ENV CUDA_HOME PATHS /usr/local/cuda
          ${cuda_wheels} PATH_SUFFIXES include)
if(TILEWISE_CUDA_INCLUDE_DIR)
  target_include_directories(cuda_tests SYSTEM PRIVATE ${TILEWISE_CUDA_INCLUDE_DIR})
endif()

file(GLOB fuzz_targets CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/fuzz/targets/*.cpp)
target_sources(fuzz_tests PRIVATE ${fuzz_targets})
target_include_directories(fuzz_tests PRIVATE ${PROJECT_SOURCE_DIR}/fuzz/targets)

add_library(cuda_stub SHARED threads/stub/idle.cpp threads/stub/stub.cpp)
target_include_directories(cuda_stub PRIVATE ${PROJECT_SOURCE_DIR}/src)
set_target_properties(cuda_stub PROPERTIES OUTPUT_NAME cuda SOVERSION 1 UNITY_BUILD OFF
                      CXX_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stub)
add_dependencies(threads_tests cuda_stub)

add_dependencies(install_tests tilewise_shared)
target_compile_definitions(install_tests PRIVATE CMAKE_COMMAND="${CMAKE_COMMAND}"
                           BUILD_DIR="${PROJECT_BINARY_DIR}" GENERATOR="${CMAKE_GENERATOR}")
