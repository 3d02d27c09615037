# Each file is an executable: bench/table.cpp makes table_bench. The target `benchmarks` makes all.
find_package(benchmark QUIET)
if(NOT benchmark_FOUND)
  return()
endif()

get_property(layers GLOBAL PROPERTY TILEWISE_LAYERS)
add_custom_target(benchmarks)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  get_filename_component(name ${source} NAME_WE)
  string(REGEX REPLACE "_bench$" "" name ${name})
  add_executable(${name}_bench EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name}_bench PRIVATE ${layers} benchmark::benchmark_main)
  add_dependencies(benchmarks ${name}_bench)
endforeach()
