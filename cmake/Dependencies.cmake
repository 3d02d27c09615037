# Third-party code is linked statically, so that the executable runs wherever it is copied.
find_package(Threads REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(CLI11 2.1 REQUIRED)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_path(BOOST_MATH_INCLUDE_DIR boost/math/distributions.hpp REQUIRED)
find_path(FMT_INCLUDE_DIR fmt/format-inl.h REQUIRED)

function(tilewise_import_static name header)
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  find_library(${name}_LIBRARY NAMES lib${name}.a ${name} REQUIRED)
  add_library(static::${name} UNKNOWN IMPORTED)
  set_target_properties(static::${name} PROPERTIES
                        IMPORTED_LOCATION ${${name}_LIBRARY}
                        INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endfunction()

tilewise_import_static(sqlite3 sqlite3.h)
tilewise_import_static(xxhash xxhash.h)
tilewise_import_static(z zlib.h)

add_library(tilewise_fmt STATIC ${CMAKE_CURRENT_LIST_DIR}/fmt_instances.cpp)
target_include_directories(tilewise_fmt SYSTEM PUBLIC ${FMT_INCLUDE_DIR})
