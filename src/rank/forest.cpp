#include "rank/forest.hpp"

#include <algorithm>
#include <array>

namespace tilewise::ranking {
namespace {

/// One walk is a chain of dependent loads. Several at once keep the core busy.
constexpr std::size_t walks_at_once = 8;

std::array<float, walks_at_once> walk_forest(const Forest& forest,
                                             const std::array<const float*, walks_at_once>& rows) {
  const std::size_t splits = forest.splits_per_tree();
  const std::size_t trees = forest.trees();
  std::array<float, walks_at_once> sums{};
  for (std::size_t tree = 0; tree < trees; ++tree) {
    const std::uint8_t* features = &forest.features[tree * splits];
    const float* thresholds = &forest.thresholds[tree * splits];
    const float* leaves = &forest.leaves[tree * (splits + 1)];
    std::array<std::size_t, walks_at_once> nodes{};
    for (int level = 0; level < forest.depth; ++level) {
#pragma GCC unroll 8
      for (std::size_t i = 0; i < walks_at_once; ++i) {
        const bool right = rows[i][features[nodes[i]]] >= thresholds[nodes[i]];
        nodes[i] = 2 * nodes[i] + 1 + static_cast<std::size_t>(right);
      }
    }
#pragma GCC unroll 8
    for (std::size_t i = 0; i < walks_at_once; ++i) sums[i] += leaves[nodes[i] - splits];
  }
  return sums;
}

}  // namespace

void Forest::score(std::span<const float> rows, std::span<float> scores) const {
  for (std::size_t first = 0; first < scores.size(); first += walks_at_once) {
    const std::size_t width = rows.size() / scores.size();
    const std::size_t count = std::min(walks_at_once, scores.size() - first);
    std::array<const float*, walks_at_once> batch{};
    for (std::size_t i = 0; i < walks_at_once; ++i) {
      batch[i] = &rows[(first + std::min(i, count - 1)) * width];
    }
    std::copy_n(walk_forest(*this, batch).begin(), count, &scores[first]);
  }
}

}  // namespace tilewise::ranking
