#pragma once

#include <string>

#include "select/scoring.hpp"

namespace tilewise::selection {

/// What bounds a kernel, its occupancy, waves, waste and traffic, and why each rival that is cut
/// up differently loses. Lines for people.
std::string explain(const gemm::Workload& workload, const DeviceDescription& device,
                    const Scored& pick, std::span<const Scored> rivals);

/// A kernel of any family, and what people call it.
struct Contender {
  Scored scored;
  std::string name;
};

// The two halves of `explain`, between which a family may add lines of its own. The first of the
// `contenders` is the pick.
std::string explain_pick(const gemm::Workload& workload, const DeviceDescription& device,
                         const Contender& contender);
std::string explain_rivals(std::span<const Contender> contenders);
std::string labelled(std::string_view label, std::string_view content);

/// "tensor cores", "DRAM" and so on.
std::string_view bound_of(const Prediction& prediction);

}  // namespace tilewise::selection
