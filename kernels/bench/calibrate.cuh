// Microbenchmarks for a device's rates.
#pragma once

extern "C" __global__ void do_nothing() {}

/// Reads `vectors` vectors `passes` times, past L1. Each pass starts elsewhere, so that no two SMs
/// want a line at once.
extern "C" __global__ void read_all(const uint4* data, unsigned vectors, unsigned passes,
                                    unsigned* sink) {
  constexpr unsigned in_flight = 4;
  const unsigned threads = gridDim.x * blockDim.x;
  unsigned sum = 0;
  for (unsigned pass = 0; pass < passes; ++pass) {
    const unsigned first = (blockIdx.x + 7 * pass) % gridDim.x * blockDim.x + threadIdx.x;
    for (unsigned i = first; i < vectors; i += in_flight * threads) {
#pragma unroll
      for (unsigned j = 0; j < in_flight; ++j) {
        const uint4 value = __ldcg(data + i + j * threads);
        sum += value.x ^ value.y ^ value.z ^ value.w;
      }
    }
  }
  if (sum == 0x9e3779b9) *sink = sum;
}

/// Each load waits for the one before. The data are zeros, which the compiler can't know.
extern "C" __global__ void chase(const unsigned* data, unsigned lines, unsigned loads,
                                 unsigned* sink) {
  constexpr unsigned line_step = 67;
  unsigned line = 0;
  for (unsigned i = 0; i < loads; ++i)
    line = (line + line_step + __ldcg(data + line * 32)) & (lines - 1);
  *sink = line;
}
