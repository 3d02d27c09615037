// The table of activations. The host includes this file too.
#pragma once

#include "tilewise/enums.hpp"

// X(name,
//   whether it multiplies a second half of the columns,
//   f(x) in the kernels,
//   f(x) in the reference, and how far the kernels' may be from that as a share of |x|,
//   CUTLASS's functor or nullptr, cuBLASLt's epilogue or -1)
// A kernel for an Activation that has no row doesn't compile. ReLU avoids fmaxf, which drops NaN.
// clang-format off
#define TILEWISE_ACTIVATIONS(X) \
  X(none,   false, x,             x,             0,     "Identity",    0) \
  X(relu,   false, x < 0 ? 0 : x, fmaxf(x, 0),   0,     "ReLu",        2) \
  X(gelu,   false, fast_gelu(x),  exact_gelu(x), 5e-4F, "GELU_taylor", 32) \
  X(silu,   false, fast_silu(x),  exact_silu(x), 1e-5F, nullptr,       -1) \
  X(swiglu, true,  fast_silu(x),  exact_silu(x), 1e-5F, nullptr,       -1)
// clang-format on

namespace tilewise::kernel {

struct ActivationFacts {
  const char* name;
  bool gated;
  float tolerance;
  const char* cutlass;
  int cublaslt;

  /// Only those that take the special function units are inexact.
  constexpr bool is_costly() const { return tolerance > 0; }
};

constexpr ActivationFacts facts_of(Activation activation) {
  switch (activation) {
#define TILEWISE_FACTS(name, gated, fast, exact, tolerance, cutlass, cublaslt) \
  case Activation::name: return {#name, gated, tolerance, cutlass, cublaslt};
    TILEWISE_ACTIVATIONS(TILEWISE_FACTS)
#undef TILEWISE_FACTS
  }
  return {};
}

}  // namespace tilewise::kernel
