// Evaluates one long polynomial at many points, by Horner's rule.
//
// Each step waits for the last, so the kernel is only as fast as the latency that it can hide:
//   block_size, shared_mem  together decide how many warps an SM holds
//   unroll_factor           is how many points a thread works on at once, at a cost in registers
//   precision               sets the cost of a step, and how many coefficients fit a tile

using fp32 = float;
using fp64 = double;
using real = precision;

constexpr int tile_terms = shared_mem * 1024 / sizeof(real);
static_assert(TERMS % tile_terms == 0, "the polynomial must be a whole number of tiles");

__global__ void polynomial(float* y, const float* x, const float* coefficients) {
  extern __shared__ __align__(16) real tile[];
  const int start = blockIdx.x * block_size * unroll_factor + threadIdx.x;
  real point[unroll_factor];
  real sum[unroll_factor] = {};
#pragma unroll
  for (int u = 0; u < unroll_factor; ++u) point[u] = x[start + u * block_size];

  for (int first = 0; first < TERMS; first += tile_terms) {
    __syncthreads();
    for (int k = threadIdx.x; k < tile_terms; k += block_size) tile[k] = coefficients[first + k];
    __syncthreads();
    // Left to itself, the compiler would unroll this differently for each run of the study.
#pragma unroll 2
    for (int k = 0; k < tile_terms; ++k) {
#pragma unroll
      for (int u = 0; u < unroll_factor; ++u) sum[u] = sum[u] * point[u] + tile[k];
    }
  }
#pragma unroll
  for (int u = 0; u < unroll_factor; ++u) y[start + u * block_size] = sum[u];
}

__global__ void plain_polynomial(float* y, const float* x, const float* coefficients) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  double sum = 0;
  for (int k = 0; k < TERMS; ++k) sum = sum * x[i] + coefficients[k];
  y[i] = sum;
}
