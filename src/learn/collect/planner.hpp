#pragma once

// Choosing which kernels to time on a problem.

#include <unordered_set>

#include "learn/timings.hpp"
#include "ops/ranker.hpp"

namespace tilewise::learn {

struct PlanOptions {
  const Family* family = ops::families().front();
  DeviceDescription device;
  /// For each problem.
  std::int64_t kernels = 100;
  /// By the last draw, a kernel that is predicted to be this much slower is e times less likely.
  double spread = 0.15;
  std::int64_t seed = 1;
  /// Its favourites, and the promising kernels that it has seen nothing like, come first.
  ops::Ranker::Shared model;
  /// If there are any, only these kernels.
  std::vector<ops::Listed> candidates;
};

/// Takes the kernels that the analytical model ranks first, and a sample of others that thins out
/// with their predicted time. A compile takes a hundred times as long as a timing, so it favours
/// the binaries that it has planned before. The same options and calls give the same plan.
class Planner {
 public:
  explicit Planner(PlanOptions options) : options_(std::move(options)) {}

  /// Distinct legal kernels, with their predicted times. None, if the family can't run the problem.
  TimedProblem plan(const Task& task);

 private:
  struct Prospect;

  std::vector<Prospect> prospects_for(const Task& task, Random& random) const;
  Prospect& draw(std::span<Prospect> prospects, std::size_t turn) const;

  PlanOptions options_;
  const Family* family_ = options_.family;
  std::unordered_set<std::string> binaries_;
  /// The first kernel of each binary, where those are carried to later problems.
  std::vector<ops::Listed> carried_;
};

}  // namespace tilewise::learn
