// The twin of ../cuda/polynomial.cu: one long polynomial at many points, by Horner's rule.

#pragma OPENCL EXTENSION cl_khr_fp64 : enable

typedef float fp32;
typedef double fp64;
typedef precision real;

enum { tile_terms = shared_mem * 1024 / sizeof(real) };

__kernel void polynomial(__global float* y, __global const float* x,
                         __global const float* coefficients) {
  __local real tile[tile_terms];
  const int start = get_group_id(0) * block_size * unroll_factor + get_local_id(0);
  real point[unroll_factor];
  real sum[unroll_factor] = {0};
#pragma unroll
  for (int u = 0; u < unroll_factor; ++u) point[u] = x[start + u * block_size];

  for (int first = 0; first < TERMS; first += tile_terms) {
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = get_local_id(0); k < tile_terms; k += block_size) tile[k] = coefficients[first + k];
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 2
    for (int k = 0; k < tile_terms; ++k) {
#pragma unroll
      for (int u = 0; u < unroll_factor; ++u) sum[u] = sum[u] * point[u] + tile[k];
    }
  }
#pragma unroll
  for (int u = 0; u < unroll_factor; ++u) y[start + u * block_size] = sum[u];
}

__kernel void plain_polynomial(__global float* y, __global const float* x,
                               __global const float* coefficients) {
  const int i = get_global_id(0);
  double sum = 0;
  for (int k = 0; k < TERMS; ++k) sum = sum * x[i] + coefficients[k];
  y[i] = sum;
}
