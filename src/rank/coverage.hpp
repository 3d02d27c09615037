#pragma once

// What a model's training data covered. Among tens of thousands of kernels, the highest score often
// belongs to one that only looks good because nothing like it was measured.

#include <array>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

namespace tilewise::ranking {

/// A kernel's settings in coarse steps, each from 0 to 15. Stored models depend on their meaning.
using CoarseSettings = std::array<int, 14>;

/// A kernel is familiar if each pair of its settings was seen in some measured kernel.
struct KernelCoverage {
  static constexpr std::size_t settings = std::tuple_size_v<CoarseSettings>;
  /// A word for each pair of settings and each of the first's 16 values; a bit for the second's.
  static constexpr std::size_t words = settings * (settings - 1) / 2 * 16;

  std::vector<std::uint16_t> seen = std::vector<std::uint16_t>(words);

  void add(const CoarseSettings& kernel);
  bool is_familiar(const CoarseSettings& kernel) const;
  bool operator==(const KernelCoverage&) const = default;
};

/// What a model needs to know of a problem, to say whether it has seen its like.
struct Profile {
  /// Such as "16-bit inputs" and "row/col layouts".
  std::vector<std::string> traits;
  std::vector<std::pair<std::string_view, std::int64_t>> sizes;
};

/// The GPUs, kinds of problem and sizes that were measured.
struct ProblemCoverage {
  struct Range {
    std::string size;
    std::int64_t low = 0;
    std::int64_t high = 0;

    bool operator==(const Range&) const = default;
  };

  /// As the driver names them.
  std::set<std::string> devices;
  std::set<std::string> traits;
  std::vector<Range> ranges;

  void add(const Profile& problem, const std::string& device);
  /// How a problem lies outside the data, or "". Sizes may exceed their ranges by a factor of two.
  std::string doubt(const Profile& problem) const;
  std::string doubt_about_device(const std::string& device) const;
  bool operator==(const ProblemCoverage&) const = default;
};

}  // namespace tilewise::ranking
