// Extremely randomised trees. Their disagreement, and the spread within leaves, is the uncertainty.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tune/strategies/surrogate.hpp"

namespace tilewise::search {
namespace {

class Forest : public Surrogate {
 public:
  void fit(const FeatureRows& rows, std::span<const double> targets, Random& random) override {
    nodes_.assign(trees, {});
    std::vector<std::size_t> samples(targets.size());
    std::iota(samples.begin(), samples.end(), 0);
    for (std::size_t root = 0; root < trees; ++root)
      grow(root, samples, {rows, targets, random}, 0);
  }

  std::vector<Prediction> predict(const FeatureRows& rows) const override {
    std::vector<Prediction> predictions;
    for (std::size_t row = 0; row < rows.size(); ++row) {
      const std::span<const float> features = rows[row];
      double mean = 0;
      double square = 0;
      for (std::size_t root = 0; root < trees; ++root) {
        const TreeNode* node = &nodes_[root];
        while (node->children != 0) {
          node = &nodes_[node->children +
                         (features[node->split.feature] > node->split.threshold ? 1 : 0)];
        }
        mean += node->mean / trees;
        square += node->mean_square / trees;
      }
      predictions.push_back({mean, std::sqrt(std::max(square - (mean * mean), 1e-6))});
    }
    return predictions;
  }

 private:
  static constexpr std::size_t trees = 24;
  static constexpr int max_depth = 40;
  static constexpr std::size_t max_trial_splits = 12;

  struct Split {
    std::size_t feature = 0;
    float threshold = 0;
  };
  struct TreeNode {
    Split split;
    std::size_t children = 0;  // the first of two, or 0 for a leaf
    double mean = 0;
    double mean_square = 0;
  };
  struct Training {
    const FeatureRows& rows;
    std::span<const double> targets;
    Random& random;
  };

  /// The best of a few random splits, if any of them separates the samples.
  static std::optional<Split> choose_split(std::span<const std::size_t> samples, double total,
                                           const Training& data) {
    std::optional<Split> best;
    double highest = -1;
    std::size_t wanted = std::min(max_trial_splits, 1 + (data.rows.width / 2));
    for (std::size_t attempt = 0; wanted > 0 && attempt < 3 * data.rows.width; ++attempt) {
      const std::size_t feature = data.random.below(data.rows.width);
      const auto value = [&](std::size_t sample) { return data.rows[sample][feature]; };
      const auto [low, high] = std::ranges::minmax(samples, {}, value);
      const float threshold =
          std::lerp(value(low), value(high), static_cast<float>(data.random.uniform()));
      if (threshold >= value(high)) continue;
      --wanted;
      double left = 0;
      double count = 0;
      for (const std::size_t sample : samples) {
        const double on_left = value(sample) <= threshold ? 1 : 0;
        left += on_left * data.targets[sample];
        count += on_left;
      }
      const double gain = (left * left / count) + ((total - left) * (total - left) /
                                                   (static_cast<double>(samples.size()) - count));
      if (gain <= highest) continue;
      highest = gain;
      best = {feature, threshold};
    }
    return best;
  }

  void grow(std::size_t node, std::span<std::size_t> samples, const Training& data, int depth) {
    const auto count = static_cast<double>(samples.size());
    for (const std::size_t sample : samples) {
      nodes_[node].mean += data.targets[sample] / count;
      nodes_[node].mean_square += data.targets[sample] * data.targets[sample] / count;
    }
    if (samples.size() < 3 || depth == max_depth) return;
    const auto split = choose_split(samples, nodes_[node].mean * count, data);
    if (!split) return;
    const auto right = std::ranges::partition(samples, [&](std::size_t sample) {
      return data.rows[sample][split->feature] <= split->threshold;
    });
    const std::size_t children = nodes_.size();
    nodes_[node].split = *split;
    nodes_[node].children = children;
    nodes_.resize(children + 2);
    grow(children, samples.first(samples.size() - right.size()), data, depth + 1);
    grow(children + 1, samples.last(right.size()), data, depth + 1);
  }

  std::vector<TreeNode> nodes_;  // the roots come first
};

}  // namespace

std::unique_ptr<Surrogate> make_forest() { return std::make_unique<Forest>(); }

}  // namespace tilewise::search
