// The small kernels that the GPU timer runs around the launches that it times.

/// Evicts what L2 holds by reading a larger buffer of zeros. Reading, unlike writing, leaves no
/// dirty lines for the timed kernel to write back.
extern "C" __global__ void flush_l2(const uint4* zeros, unsigned long long count, unsigned* sink) {
  const unsigned long long stride = gridDim.x * blockDim.x;
  unsigned bits = 0;
#pragma unroll 4
  for (unsigned long long i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += stride) {
    const uint4 value = __ldcg(zeros + i);
    bits |= value.x | value.y | value.z | value.w;
  }
  if (bits != 0) *sink = bits;  // Never, but the compiler has to keep the loads.
}

/// Stands for the activation or norm between two of a model's products. It knows nothing of
/// dependent launch, so it neither starts early nor lets the next kernel do so.
extern "C" __global__ void spacer(unsigned* counters) { counters[threadIdx.x] += 1; }

/// Keeps a stream busy while the host queues the work to be timed, so that it runs without gaps.
extern "C" __global__ void hold(unsigned long long nanoseconds) {
  const auto now = [] {
    unsigned long long time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
  };
  for (const unsigned long long start = now(); now() - start < nanoseconds;) {
  }
}
