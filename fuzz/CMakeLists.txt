# A libFuzzer executable for each target. fuzz/run builds them, with Clang, and runs them.
cmake_minimum_required(VERSION 3.22)
project(tilewise_fuzz LANGUAGES CXX)

set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
add_compile_options(-w -O1 -gline-tables-only -ffunction-sections -fdata-sections
                    -fsanitize=fuzzer-no-link ${sanitizers}
                    -fsanitize-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/ignored.txt)
add_compile_definitions(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION _GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=fuzzer ${sanitizers} -Wl,--gc-sections -Wl,-z,start-stop-gc)
set(CMAKE_CXX_STANDARD 20)
set(TILEWISE_EMBED_KERNELS OFF)
add_subdirectory(.. tilewise EXCLUDE_FROM_ALL)

foreach(target binary document line results spec table)
  add_executable(fuzz_${target} main.cpp targets/${target}.cpp targets/readers.cpp)
  target_compile_definitions(fuzz_${target} PRIVATE TILEWISE_READERS=${target}_readers)
  target_link_libraries(fuzz_${target} PRIVATE tilewise_report)
endforeach()
