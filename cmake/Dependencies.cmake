# Third-party code is linked statically, so that the executable runs wherever it is copied.
find_package(Threads REQUIRED)
find_package(CLI11 2.1 REQUIRED)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_path(BOOST_MATH_INCLUDE_DIR boost/math/distributions.hpp REQUIRED)
find_path(DATE_INCLUDE_DIR date/date.h REQUIRED)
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
tilewise_import_static(SQLiteCpp SQLiteCpp/Database.h)
target_link_libraries(static::SQLiteCpp INTERFACE static::sqlite3)
tilewise_import_static(utf8proc utf8proc.h)
tilewise_import_static(xxhash xxhash.h)
tilewise_import_static(z zlib.h)

# Debian 12's RapidJSON has a line that Clang 19 and GCC 14 refuse, so a copy gets its later fix.
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/document.h REQUIRED)
set(RAPIDJSON_COPY ${PROJECT_BINARY_DIR}/third_party)
file(COPY ${RAPIDJSON_INCLUDE_DIR}/rapidjson DESTINATION ${RAPIDJSON_COPY} PATTERN document.h EXCLUDE)
file(READ ${RAPIDJSON_INCLUDE_DIR}/rapidjson/document.h document)
string(REPLACE "{ s = rhs.s; length = rhs.length; }" "= delete;" document "${document}")
file(GENERATE OUTPUT ${RAPIDJSON_COPY}/rapidjson/document.h CONTENT "${document}")

add_library(tilewise_fmt STATIC ${CMAKE_CURRENT_LIST_DIR}/fmt_instances.cpp)
target_include_directories(tilewise_fmt SYSTEM PUBLIC ${FMT_INCLUDE_DIR})
