// A 5 x 5 filter over an N x N image, whose input has a border of two pixels.
// Tilewise defines N and each parameter in blur.json as a macro.

constexpr int TAPS = 5;
constexpr int PITCH = N + TAPS - 1;

__constant__ float weights[TAPS * TAPS];

// A block makes BLOCK_X x (BLOCK_Y * ROWS) pixels. Each thread makes ROWS of them, one below the
// other, so that they share most of their loads.
__global__ void __launch_bounds__(BLOCK_X* BLOCK_Y)
    blur(float* __restrict__ out, const float* __restrict__ in) {
  const int left = blockIdx.x * BLOCK_X;
  const int top = blockIdx.y * BLOCK_Y * ROWS;
  const int x = threadIdx.x;
  const int y = threadIdx.y * ROWS;

#if USE_SHARED
  __shared__ float tile[BLOCK_Y * ROWS + TAPS - 1][BLOCK_X + TAPS - 1];
  for (int row = threadIdx.y; row < BLOCK_Y * ROWS + TAPS - 1; row += BLOCK_Y) {
    for (int column = x; column < BLOCK_X + TAPS - 1; column += BLOCK_X) {
      tile[row][column] = in[(top + row) * PITCH + left + column];
    }
  }
  __syncthreads();
#define PIXEL(row, column) tile[row][column]
#else
#define PIXEL(row, column) in[(top + (row)) * PITCH + left + (column)]
#endif

  float sums[ROWS] = {};
#pragma unroll
  for (int row = 0; row < ROWS; ++row) {
#pragma unroll
    for (int tap = 0; tap < TAPS * TAPS; ++tap) {
      sums[row] += weights[tap] * PIXEL(y + row + tap / TAPS, x + tap % TAPS);
    }
  }
#pragma unroll
  for (int row = 0; row < ROWS; ++row) out[(top + y + row) * N + left + x] = sums[row];
}

__global__ void plain_blur(float* out, const float* in) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  float sum = 0;
  for (int tap = 0; tap < TAPS * TAPS; ++tap) {
    sum += weights[tap] * in[(y + tap / TAPS) * PITCH + x + tap % TAPS];
  }
  out[y * N + x] = sum;
}
