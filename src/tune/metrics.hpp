#pragma once

#include <functional>
#include <span>
#include <string>

#include "space/expression.hpp"
#include "store/results.hpp"

namespace tilewise {

struct Build;

/// A metric worked out from the parameters, the problem and the metrics before it.
struct DerivedMetric {
  std::string name;
  Expression formula;
  /// If set, it is called in place of the formula, which then only names the metrics that it reads.
  std::function<double(const Variables&)> function;
};

/// Adds them to a record that succeeded. It goes without one whose formula fails, as a division by
/// zero does, unless `check_names` is set and the fault is an unknown name.
void derive_metrics(Record& record, const Variables& problem,
                    std::span<const DerivedMetric> derived, bool check_names = false);

/// Whether an objective is `time`, or is worked out from it.
bool depends_on_time(std::span<const Objective> objectives, std::span<const DerivedMetric> derived);

/// Makes a failure of a time of zero or less that could win. Returns whether it did.
bool refuse_impossible_time(Measurement& measurement, std::span<const Objective> objectives,
                            std::span<const DerivedMetric> derived);

/// A CUDA kernel's registers, shared memory and occupancy as a strategy takes them, or nothing.
std::vector<double> resource_features(const Metrics& metrics);

/// Zero for anything but a CUDA kernel.
double spill_bytes(const Metrics& metrics);
/// Makes a build invalid if its kernel spills registers. Returns whether it did.
bool drop_if_it_spills(Build& build);

/// Throws InputError unless it is known whether a lower or a higher value is better.
void require_direction(const Objective& objective);

}  // namespace tilewise
