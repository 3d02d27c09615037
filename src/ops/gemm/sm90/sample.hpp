#pragma once

#include <vector>

#include "ops/gemm/workload.hpp"

namespace tilewise::gemm::sm90 {

/// Workloads that differ from `form` only in their sizes: those of neural networks' layers at any
/// number of tokens, and arbitrary ones.
std::vector<Workload> broad_sample(const Workload& form, std::size_t count, std::uint64_t seed);

}  // namespace tilewise::gemm::sm90
