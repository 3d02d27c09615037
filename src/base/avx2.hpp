#pragma once

namespace tilewise {

#ifdef __x86_64__
template <typename Work>
[[gnu::target("avx2,bmi,bmi2"), gnu::flatten]] auto run_with_avx2(const Work& work) {
  return work();
}
#endif

/// Runs `work`, compiled whole a second time for the x86 CPUs that have AVX2. Fused multiply-adds
/// are left out, so that each version gives the same bits.
template <typename Work>
auto with_avx2_if_present(const Work& work) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) return run_with_avx2(work);
#endif
  return work();
}

}  // namespace tilewise
