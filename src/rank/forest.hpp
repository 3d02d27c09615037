#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tilewise::ranking {

/// Decision trees whose leaves are summed. Each is complete and stored level by level, so a walk
/// needs neither links nor branches: from split i it goes to 2i + 1 if the feature is below the
/// threshold, and otherwise to 2i + 2.
struct Forest {
  static constexpr int max_depth = 12;

  int depth = 0;
  std::vector<std::uint8_t> features;
  std::vector<float> thresholds;
  std::vector<float> leaves;

  std::size_t leaves_per_tree() const { return std::size_t{1} << depth; }
  std::size_t splits_per_tree() const { return leaves_per_tree() - 1; }
  std::size_t trees() const { return leaves.size() / leaves_per_tree(); }

  /// `rows` has a row of features for each score.
  void score(std::span<const float> rows, std::span<float> scores) const;
  bool operator==(const Forest&) const = default;
};

}  // namespace tilewise::ranking
