#pragma once

// No size is compiled into a binary, so a few can serve many workloads.

#include "ops/gemm/sm90/model.hpp"
#include "ops/selector.hpp"

namespace tilewise::gemm::sm90 {

/// As `Selector::select`, but among the ways to launch these binaries. It may have no picks.
ops::Selection select_compiled(const ops::Selector& selector, const Workload& workload,
                               const DeviceDescription& device, std::span<const Config> binaries,
                               std::size_t count);

/// The predicted time of a pick among some binaries, over that of the free pick.
double slowdown_of(const ops::Selector& selector, const Workload& workload,
                   const DeviceDescription& device, const Rated& held);

struct Cover {
  /// One for each binary, with a workload that it serves. The most useful come first.
  std::vector<std::pair<Workload, Config>> kernels;
  /// Predicted, against selecting freely: 0.02 is 2% slower.
  double mean_loss = 0;
  double worst_loss = 0;
};

/// Adds the binary that lowers the mean loss most, until there are `most` or it would take off less
/// than `least_gain`. It goes past `most` only to leave no workload unserved.
Cover cover(std::span<const Workload> workloads, const DeviceDescription& device, std::size_t most,
            double least_gain);

/// The binaries of the same, for those workloads that no companion serves best.
std::vector<Config> cover_own(std::vector<Workload> workloads, const DeviceDescription& device,
                              std::size_t most, double least_gain);

/// A few binaries that between them serve a problem at every m from `low` to `high`.
Cover cover_range(Problem problem, const Constraints& constraints, const DeviceDescription& device,
                  std::int64_t low, std::int64_t high);

}  // namespace tilewise::gemm::sm90
