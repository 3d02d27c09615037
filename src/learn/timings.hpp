#pragma once

// Kernels' timings, from tables and from the store. docs/rankers.md gives the tables' columns.

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ops/registry.hpp"
#include "store/read_results.hpp"

namespace tilewise::learn {

using ops::Family;
using ops::Kernel;
using ops::Task;

struct Timing {
  Kernel kernel;
  double microseconds = 0;
};

/// Kernels of one family, timed on one problem by one method, so that their times compare.
struct TimedProblem {
  const Family* family;
  Task task;
  DeviceDescription device;
  std::string method;
  std::vector<Timing> timings;
};

struct Timings {
  /// The files' names, without their folders.
  std::vector<std::string> origins;
  std::vector<TimedProblem> problems;

  const Family& family() const { return *problems.front().family; }
  std::size_t count() const;
  /// The same for the same problems, kernels and times.
  std::string digest() const;
};

struct ReadingOptions {
  /// The GPU that a table's timings came from. A store names its own, which may be this one.
  DeviceDescription device;
  /// Which to keep. It is needed only if the files have several.
  const Family* family = nullptr;
  /// What a table's `candidate` column refers to; by default, candidates.csv beside it.
  std::optional<std::filesystem::path> candidates;

  bool admits(const Family& one) const { return family == nullptr || family == &one; }
};

/// Reads stores and tables, of one family. Each problem has at least two kernels, fastest first,
/// and each kernel once, with the median of its times.
Timings read_timings(std::span<const std::string> files, const ReadingOptions& options);

/// Adds a table of timings to the store, or else any file that `import_results` takes.
ImportTally import_file(Store& store, const std::filesystem::path& path,
                        const ReadingOptions& options);

}  // namespace tilewise::learn
