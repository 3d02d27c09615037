// Doubles a vector, or fails in the way that FAULT names. The search survives each of them.

enum Fault { none, bad_syntax, wrong_answer, wild_write, endless_loop };

__global__ void twice(float* out, const float* in, int count) {
  static_assert(FAULT != bad_syntax, "this configuration does not compile");
  const int i = blockIdx.x * BLOCK + threadIdx.x;
  if (i >= count) return;

  // An illegal address spoils the CUDA context for good.
  if (FAULT == wild_write) out[i + (1LL << 44)] = 0;
  if (FAULT == endless_loop && i == 0) {
    while (*static_cast<const volatile float*>(in) >= 0) {
    }
  }
  out[i] = (FAULT == wrong_answer ? 3 : 2) * in[i];
}
