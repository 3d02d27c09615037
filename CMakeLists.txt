cmake_minimum_required(VERSION 3.22)
project(tilewise VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Picks the fastest GPU matrix-multiply kernel without running any")

option(TILEWISE_BUILD_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(TILEWISE_BUILD_PYTHON "Build the Python package" OFF)
option(TILEWISE_EMBED_KERNELS "Compile the usual GEMM kernels into the library" ON)
option(TILEWISE_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Layer.cmake)

# Each layer uses only those before it.
foreach(layer base space store device cuda measure rank ops jit api bench tune learn doe report cli)
  add_subdirectory(src/${layer})
endforeach()

include(cmake/Install.cmake)

if(TILEWISE_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(TILEWISE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
