cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

find_package(tilewise 0.1 REQUIRED)

# Every installed header must compile with nothing but the standard library.
get_target_property(include_folder tilewise::tilewise INTERFACE_INCLUDE_DIRECTORIES)
file(GLOB includes RELATIVE ${include_folder} ${include_folder}/tilewise/*)
list(TRANSFORM includes REPLACE ".+" "#include <\\0>\n")
file(WRITE ${PROJECT_BINARY_DIR}/every_header.cpp ${includes})

add_executable(consumer main.cpp ${PROJECT_BINARY_DIR}/every_header.cpp)
target_link_libraries(consumer PRIVATE tilewise::tilewise)
