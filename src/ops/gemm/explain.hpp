#pragma once

#include <string>

#include "ops/gemm/sm90/scoring.hpp"

namespace tilewise::selection {

/// A kernel of any family, and what people call it.
struct Contender {
  Scored scored;
  std::string name;
};

// An explanation is lines for people. A family may add its own between these two halves.

/// What bounds a kernel, and its occupancy, waves, waste and traffic.
std::string explain_pick(const gemm::Workload& workload, const DeviceDescription& device,
                         const Contender& contender);
/// Why each rival that is cut up differently loses to the first of the `contenders`.
std::string explain_rivals(std::span<const Contender> contenders);
std::string labelled(std::string_view label, std::string_view content);

/// "tensor cores", "DRAM" and so on.
std::string_view bound_of(const Prediction& prediction);

}  // namespace tilewise::selection
