#pragma once

// Choosing among one launch's configurations, and saying why.

#include <map>
#include <mutex>
#include <set>

#include "ops/selector.hpp"
#include "ops/triton_ir/family.hpp"

namespace tilewise::triton_ir {

/// A program, with all that is worked out once for it. Safe to use from any thread.
class Code {
 public:
  explicit Code(Program program) : tracer(std::move(program)) {}

  const Tracer tracer;

  const Plan& plan(int warps, int stages, const DeviceDescription& device) const;

 private:
  mutable std::mutex mutex_;
  mutable std::map<std::array<int, 3>, Plan> plans_;
};

/// Sampling makes configurations differ a little in the bytes that they find the problem to have.
/// This gives all those near the median the same.
void even_out_footprints(std::span<Configuration> all);

class Choice {
 public:
  /// There must be a configuration. Without a ranker, the analytical model decides.
  Choice(std::vector<Configuration> configurations, DeviceDescription device,
         ops::Ranker::Shared ranker);

  /// The configurations' places, best first. After the others come those that count the same as a
  /// better one, since timing them would tell little, and then those that seem not to fit.
  const std::vector<std::size_t>& order() const { return order_; }
  double microseconds(std::size_t place) const { return forecast(at(place), device_).total(); }
  bool seems_to_fit(std::size_t place) const {
    return Occupancy(at(place), device_).blocks_per_sm > 0;
  }
  const Configuration& at(std::size_t place) const { return configurations_.at(place); }

  /// Takes what the compiler gave a configuration. Its error also corrects the estimates of the
  /// others. If that sets it back against them, this ranks again and returns true.
  bool correct(std::size_t place, double registers, double spilled_registers);

  /// For people: what bounds the `pick`, and why the next lose. `names` has one for each place.
  std::string explain(std::size_t pick, std::span<const std::string> names) const;

  std::vector<std::string> table_rows(Labels labels) const;

 private:
  void rank();
  void defer();
  /// By the analytical model, against the fastest.
  double slowdown(std::size_t place) const;

  std::vector<Configuration> configurations_;
  DeviceDescription device_;
  ops::Selector selector_;
  std::vector<std::size_t> order_;
  std::set<std::size_t> compiled_;
  std::set<std::size_t> repeats_;
  /// What ranked, and why that.
  std::string account_;
};

}  // namespace tilewise::triton_ir
