// Transposes an N × N matrix in tiles, whose best size depends on N and on the caches.

void transpose(float* restrict out, const float* restrict in) {
  for (int top = 0; top < N; top += ROWS) {
    for (int left = 0; left < N; left += COLUMNS) {
      const int bottom = top + ROWS < N ? top + ROWS : N;
      const int right = left + COLUMNS < N ? left + COLUMNS : N;
      for (int column = left; column < right; ++column) {
        for (int row = top; row < bottom; ++row) out[column * N + row] = in[row * N + column];
      }
    }
  }
}

void plain_transpose(float* out, const float* in) {
  for (int i = 0; i < N * N; ++i) out[i] = in[i % N * N + i / N];
}
