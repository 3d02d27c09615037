#pragma once

#include <string>
#include <unordered_map>

#include "measure/runner.hpp"
#include "space/space.hpp"

namespace tilewise {

/// Answers from earlier results, so that strategies can be compared without hardware.
class ReplayRunner final : public Runner {
 public:
  explicit ReplayRunner(Results results);

  /// The configurations that have a result.
  const Space& space() const { return space_; }
  const Results& results() const { return results_; }

  RunnerTraits describe() override { return {.experiment = results_.experiment, .noisy = false}; }
  Measurement run(const Trial& trial, const Build& build) override;

 private:
  Results results_;
  std::vector<Configuration> configurations_;
  Space space_;
  std::unordered_map<Point, std::size_t, PointHash> places_;
};

}  // namespace tilewise
