#include "rank/training.hpp"

#include <algorithm>
#include <cmath>
#include "base/error.hpp"
#include "base/math.hpp"
#include "base/text.hpp"
#include "rank/dense.hpp"

namespace tilewise::ranking {
namespace {

/// One problem's part of each array.
struct LossTerms {
  std::span<const float> slowdowns;
  std::span<const float> scores;
  std::span<float> gradients;
  std::span<float> curvatures;
};

/// Squared error in the best time over the kernel's, weighted towards the leaders.
void regression_slopes(const LossTerms& terms) {
  for (std::size_t i = 0; i < terms.scores.size(); ++i) {
    const float efficiency = std::exp(-terms.slowdowns[i]);
    const float weight = 0.05F + efficiency * efficiency * efficiency * efficiency;
    terms.gradients[i] = weight * (terms.scores[i] - efficiency);
    terms.curvatures[i] = weight;
  }
}

void softmax(std::span<const float> values, float sharpness, std::vector<float>& shares) {
  const auto [low, high] = std::ranges::minmax(values);
  const float top = sharpness > 0 ? high : low;
  shares.resize(values.size());
  float sum = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    // The bound keeps subnormal numbers, which are slow, out of the gradients.
    shares[i] = std::exp(std::max(sharpness * (values[i] - top), -20.0F));
    sum += shares[i];
  }
  for (float& share : shares) share /= sum;
}

/// Cross-entropy between softmaxes of the scores and of the true log speeds. The cold one tells the
/// leaders apart, and the warm ones keep the rest in order. All are least where a score is the log
/// speed plus any constant, so a problem's own time never has to be learned.
void ranking_slopes(const LossTerms& terms) {
  std::vector<float> predicted;
  std::vector<float> actual;
  for (const float temperature : {0.04F, 0.2F}) {
    softmax(terms.scores, 1 / temperature, predicted);
    softmax(terms.slowdowns, -1 / temperature, actual);
    for (std::size_t i = 0; i < terms.scores.size(); ++i) {
      terms.gradients[i] += predicted[i] - actual[i];
      // The true curvature vanishes for a leader that is scored low, and Newton's step would soar.
      terms.curvatures[i] += (predicted[i] + actual[i]) / (2 * temperature);
    }
  }
}

}  // namespace

void TrainingOptions::check() const {
  const auto within = [](const char* name, double value, double low, double high) {
    if (value >= low && value <= high) return;
    reject("{}: expected {:g} to {:g}, got {:g}", name, low, high, value);
  };
  within("--rounds", rounds, 1, 20'000);
  within("--depth", depth, 1, Forest::max_depth);
  within("--learning-rate", learning_rate, 1e-6, 1);
  within("--leaders", leaders, 2, 1e9);
  within("--visit-size", visit_size, 0, 1e9);
  if (kind == Kind::gbdt && visit_size != 0) reject("--visit-size is only for --ranker mlp");
  if (kind == Kind::gbdt) return;
  within("--width", width, 32, 1024);
  if (width % dense_width_multiple != 0) {
    reject("--width: expected a multiple of 32, got {}", width);
  }
}

std::string_view loss_name(Loss loss) { return loss == Loss::ranking ? "ranking" : "regression"; }

Loss parse_loss(std::string_view name) {
  if (name == "ranking") return Loss::ranking;
  if (name == "regression") return Loss::regression;
  reject("expected the loss ranking or regression, got {}", in_quotes(name));
}

TrainingOptions TrainingOptions::defaults(Kind kind) {
  if (kind == Kind::gbdt) {
    return {.kind = kind, .rounds = 600, .depth = 6, .learning_rate = 0.4, .leaders = 32};
  }
  return {
      .kind = kind, .rounds = 40, .depth = 3, .width = 128, .learning_rate = 0.004, .leaders = 80};
}

void TrainingOptions::lengthen_for(std::size_t problems) {
  constexpr std::size_t fewest_visits = 1000;
  if (kind == Kind::mlp) rounds = std::max<int>(rounds, ceil_div(fewest_visits, problems));
}

void Examples::draw(const Examples& all, std::size_t problem, int leaders, Random& random) {
  const std::size_t first = all.bounds[problem];
  for (std::size_t row = first; row < all.bounds[problem + 1]; ++row) {
    if (random.below(row - first + 1) >= static_cast<std::uint64_t>(leaders)) continue;
    const float* features = &all.rows[row * width];
    rows.insert(rows.end(), features, features + width);
    slowdowns.push_back(all.slowdowns[row]);
  }
  bounds.push_back(size());
}

void Examples::clear() {
  rows.clear();
  slowdowns.clear();
  bounds.resize(1);
}

void loss_slopes(Loss loss, const Examples& examples, std::span<const float> scores,
                 Slopes& slopes) {
  slopes.gradients.assign(examples.size(), 0);
  slopes.curvatures.assign(examples.size(), 0);
  for (std::size_t problem = 0; problem < examples.problems(); ++problem) {
    const auto part = [&](auto& array) {
      const std::size_t first = examples.bounds[problem];
      return std::span(array).subspan(first, examples.bounds[problem + 1] - first);
    };
    const LossTerms terms{part(examples.slowdowns), part(scores), part(slopes.gradients),
                          part(slopes.curvatures)};
    loss == Loss::regression ? regression_slopes(terms) : ranking_slopes(terms);
  }
}

double score_difference(std::span<const float> ours, std::span<const float> theirs) {
  double largest = 0;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    const double difference = std::abs(ours[i] - theirs[i]);
    if (std::isnan(difference)) return difference;
    largest = std::max(largest, difference);
  }
  return largest;
}

}  // namespace tilewise::ranking
