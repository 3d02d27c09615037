// C = A * B, all N x N and row-major. Tilewise defines N and each parameter in matmul.json as a
// macro.

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define VECTOR JOIN(float, WIDTH)

// A work-item makes ROWS x WIDTH elements of C.
__kernel void matmul(__global float* c, __global const float* a, __global const float* b) {
  const int column = get_global_id(0) * WIDTH;
  const int top = get_global_id(1) * ROWS;

  VECTOR sums[ROWS];
  for (int row = 0; row < ROWS; ++row) sums[row] = 0;
  for (int k = 0; k < N; ++k) {
    const VECTOR across = JOIN(vload, WIDTH)(0, b + k * N + column);
#pragma unroll
    for (int row = 0; row < ROWS; ++row) sums[row] += a[(top + row) * N + k] * across;
  }
  for (int row = 0; row < ROWS; ++row) JOIN(vstore, WIDTH)(sums[row], 0, c + (top + row) * N + column);
}

__kernel void plain_matmul(__global float* c, __global const float* a, __global const float* b) {
  const int column = get_global_id(0);
  const int row = get_global_id(1);
  float sum = 0;
  for (int k = 0; k < N; ++k) sum += a[row * N + k] * b[k * N + column];
  c[row * N + column] = sum;
}
