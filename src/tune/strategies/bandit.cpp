// OpenTuner's sliding-window bandit (Ansel et al., PACT 2014). A technique's credit is the area
// under the curve of its recent new bests, so the latest count most.
#include <cmath>
#include <deque>
#include <limits>

#include "tune/strategies/technique.hpp"

namespace tilewise::search {
namespace {

class AucBandit : public Technique {
 public:
  explicit AucBandit(const Context& context) : Technique(context) {
    for (const auto make : {greedy_mutation, differential_evolution, genetic_algorithm,
                            pattern_search, particle_swarm}) {
      arms_.push_back(make(context));
    }
  }

  std::optional<Point> propose() override {
    std::size_t chosen = 0;
    double highest = -1;
    const std::size_t first = history_.random().below(arms_.size());
    for (std::size_t turn = 0; turn < arms_.size(); ++turn) {
      const std::size_t arm = (first + turn) % arms_.size();
      if (const double value = score(arm); value > highest) {
        highest = value;
        chosen = arm;
      }
    }
    auto point = arms_[chosen]->propose();
    if (point) window_.push_back({chosen, *point});
    if (window_.size() > window_length) window_.pop_front();
    return point;
  }

  void observe(Run run) override {
    for (const TechniquePointer& arm : arms_) arm->observe(run);
    if (run != history_.best()) return;
    for (Pull& pull : window_) pull.new_best = pull.new_best || pull.point == history_.point(run);
  }

 private:
  static constexpr std::size_t window_length = 500;
  static constexpr double exploration = 0.05;

  struct Pull {
    std::size_t arm;
    Point point;
    bool new_best = false;
  };

  double score(std::size_t arm) const {
    double uses = 0;
    double area = 0;
    for (const Pull& pull : window_) {
      if (pull.arm != arm) continue;
      ++uses;
      if (pull.new_best) area += uses;
    }
    if (uses == 0) return std::numeric_limits<double>::infinity();
    return (2 * area / (uses * (uses + 1))) +
           (exploration * std::sqrt(2 * std::log2(window_.size()) / uses));
  }

  std::vector<TechniquePointer> arms_;
  std::deque<Pull> window_;
};

}  // namespace

TechniquePointer auc_bandit(const Context& context) { return std::make_unique<AucBandit>(context); }

}  // namespace tilewise::search
