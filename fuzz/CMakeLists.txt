# libFuzzer targets, one for each source file here. fuzz/run builds them, with Clang, and runs one.
cmake_minimum_required(VERSION 3.22)
project(tilewise_fuzz LANGUAGES CXX)

set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
add_compile_options(-O1 -gline-tables-only -fsanitize=fuzzer-no-link ${sanitizers})
add_link_options(-fsanitize=fuzzer ${sanitizers})
set(CMAKE_CXX_STANDARD 20)
add_subdirectory(.. tilewise EXCLUDE_FROM_ALL)

# tilewise_fuzzer(<name> <layer>)
function(tilewise_fuzzer name layer)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE tilewise_${layer})
endfunction()

tilewise_fuzzer(expression space)
