// A contiguous grouped GEMM that ctypes can call.

#include <cstdio>
#include <exception>

#include "tilewise/matmul.hpp"

extern "C" int grouped_matmul(const void* a, const void* b, void* d, const std::int32_t* group_rows,
                              int m, int n, int k, int groups, int alignment,
                              tilewise::Stream stream) try {
  tilewise::matmul(
      {.m = m, .n = n, .k = k, .batch = groups, .grouping = tilewise::Grouping::contiguous},
      {.a = a, .b = b, .d = d, .group_rows = group_rows}, stream,
      {.constraints = {.group_alignment = alignment, .use_tuned = false}});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
