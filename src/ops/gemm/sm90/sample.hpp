#pragma once

// Random problems, for choosing kits and for collecting timings.

#include <array>
#include <vector>

#include "ops/gemm/workload.hpp"
#include "space/random.hpp"

namespace tilewise::gemm::sm90 {

/// Workloads that differ from `form` only in their sizes: those of neural networks' layers at any
/// number of tokens, and arbitrary ones.
std::vector<Workload> broad_sample(const Workload& form, std::size_t count, std::uint64_t seed);

/// A BF16 problem as any program might have: each size log-uniform from 1 to 2¹⁶, and k to 2¹⁸, in
/// any layouts. A third are batched, and a quarter unaligned.
Problem draw_any_problem(Random& random, double most_elements, double most_operations);

/// A transformer's layer, in a decoding step.
struct Decoder {
  std::int64_t tokens = 1;
  std::int64_t width = 0;
  /// Of its MLP.
  std::int64_t inner = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_size = 0;

  /// In BF16, and in their order: q, k and v; the output; gate and up; down.
  std::array<Problem, 4> gemms() const;
};

Decoder draw_decoder(Random& random);

}  // namespace tilewise::gemm::sm90
