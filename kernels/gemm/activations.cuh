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
  X(none,           false, x,                    x,                     0,     "Identity",    0) \
  X(relu,           false, x < 0 ? 0 : x,        fmaxf(x, 0),           0,     "ReLu",        2) \
  X(gelu,           false, fast_gelu(x),         exact_gelu(x),         5e-4F, "GELU_taylor", 32) \
  X(silu,           false, fast_silu(x),         exact_silu(x),         1e-5F, nullptr,       -1) \
  X(swiglu,         true,  fast_silu(x),         exact_silu(x),         1e-5F, nullptr,       -1) \
  X(gelu_erf,       false, fast_erf_gelu(x),     exact_erf_gelu(x),     1e-5F, nullptr,       -1) \
  X(geglu,          true,  fast_gelu(x),         exact_gelu(x),         5e-4F, nullptr,       -1) \
  X(clamped_swiglu, true,  fast_clamped_silu(x), exact_clamped_silu(x), 1e-5F, nullptr,       -1)
// clang-format on

namespace tilewise::kernel {

// Of `clamped_swiglu`.
constexpr float gate_limit = 7;
constexpr float gate_slope = 1.702F;

/// What a gated activation multiplies by. The comparisons let NaN through.
constexpr float up_factor(Activation activation, float up) {
  if (activation != Activation::clamped_swiglu) return up;
  return (up > gate_limit ? gate_limit : up < -gate_limit ? -gate_limit : up) + 1;
}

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
