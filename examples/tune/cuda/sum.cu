// A sum in two launches: each block adds up a share, and one block adds up those.

template <int Threads>
__global__ void sum(float* sums, const float* values, int count) {
  __shared__ float warp_sums[Threads / 32];
  float total = 0;
  for (int i = blockIdx.x * Threads + threadIdx.x; i < count; i += gridDim.x * Threads) {
    total += values[i];
  }
  for (int step = 16; step > 0; step /= 2) total += __shfl_down_sync(~0U, total, step);
  if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = total;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (int warp = 1; warp < Threads / 32; ++warp) total += warp_sums[warp];
  sums[blockIdx.x] = total;
}
