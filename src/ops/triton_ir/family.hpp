#pragma once

// Any Triton kernel as an operation. A task is one launch of somebody's kernel, with the counts of
// all its configurations, and the family's kernels are those configurations.

#include "ops/triton_ir/model.hpp"

namespace tilewise::triton_ir {

/// These only tell rows of timings apart. No estimate or feature reads them.
struct Labels {
  std::string kernel;
  /// Kernels that are nearly the same share this, and an evaluation leaves them out together.
  std::string twins;
  std::string problem;
};

const ops::Family& family();

ops::Task task_of(Labels labels, std::vector<Configuration> configurations);
std::span<const Configuration> configurations_of(const ops::Task& task);
const Labels& labels_of(const ops::Task& task);
/// A kernel's place among those.
inline std::size_t place_of(const ops::Kernel& kernel) { return kernel[0]; }

/// A table of timings lacks only its column of times: the header, and a row for each configuration.
std::string table_header();
std::vector<std::string> table_rows(const ops::Task& task);

/// `labelled` lines on what a configuration makes the hardware do.
std::string explain_counts(const Configuration& configuration, const DeviceDescription& device);

}  // namespace tilewise::triton_ir
