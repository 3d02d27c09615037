#pragma once

// What a model's training data covered. Among tens of thousands of kernels, the highest score often
// belongs to one that only looks good because nothing like it was measured.

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "ops/gemm/features.hpp"

namespace tilewise::selection {

/// Which settings were measured together. Sizes count in coarse steps. A kernel is familiar if
/// each pair of its settings was seen in some measured kernel.
class KernelCoverage {
 public:
  static constexpr std::size_t settings = 14;
  /// A word for each pair of settings and each of the first's 16 values; a bit for the second's.
  static constexpr std::size_t words = settings * (settings - 1) / 2 * 16;

  void add(const Problem& problem, const RankerInput& input);
  bool is_familiar(const Problem& problem, const RankerInput& input) const;

  std::vector<std::uint16_t> seen = std::vector<std::uint16_t>(words);

  bool operator==(const KernelCoverage&) const = default;
};

/// The GPUs, kinds of problem and sizes that were measured.
struct ProblemCoverage {
  struct Range {
    std::int64_t low = gemm::max_extent;
    std::int64_t high = 0;

    bool operator==(const Range&) const = default;
  };

  /// As the driver names them.
  std::set<std::string> devices;
  /// Such as "bf16 inputs" and "row/col layouts".
  std::set<std::string> traits;
  Range m;
  Range n;
  Range k;

  void add(const gemm::Workload& workload, const DeviceDescription& device);
  /// Empty if the workload is covered. Sizes may lie a factor of two outside their ranges.
  std::string objection(const gemm::Workload& workload, const DeviceDescription& device) const;
  /// The same, whatever the GPU.
  std::string objection(const gemm::Workload& workload) const;

  bool operator==(const ProblemCoverage&) const = default;
};

}  // namespace tilewise::selection
