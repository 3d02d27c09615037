#pragma once

// GEMM measurements, from tables and from the store. docs/rankers.md gives the tables' columns.

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ops/gemm/input.hpp"
#include "store/read_results.hpp"

namespace tilewise::learn {

enum class Family : std::uint8_t { native, cutlass, triton };

std::string_view family_name(Family family);
/// "native", "cutlass" or "triton".
Family parse_family(std::string_view name);

struct Timing {
  Config config;
  bool stream_k = false;
  double microseconds = 0;
  /// Of a Triton kernel; 0 in the other families.
  int warps = 0;

  static Timing of(const gemm::triton::Candidate& candidate, double microseconds = 0) {
    return {candidate.config(), candidate.stream_k, microseconds, candidate.warps};
  }
  gemm::triton::Candidate as_triton() const {
    return gemm::triton::Candidate::from(config, warps, stream_k);
  }
};

/// Kernels of one family, timed on one problem by one method, so that their times compare.
struct TimedProblem {
  Family family = Family::native;
  gemm::Workload workload;
  DeviceDescription device;
  std::string method;
  std::vector<Timing> timings;

  /// Why this release can't run the kernel, or null if it can.
  const char* objection(const Timing& timing) const;
  /// By the analytical model, of a legal kernel.
  double predicted_microseconds(const Timing& timing) const;
  /// One for each timing. All must be legal.
  std::vector<selection::RankerInput> inputs() const;
};

struct Timings {
  /// The files' names, without their folders.
  std::vector<std::string> origins;
  std::vector<TimedProblem> problems;

  std::size_t count() const;
  /// The same for the same problems, kernels and times.
  std::string digest() const;
};

struct ReadingOptions {
  /// The GPU that a table's timings came from. A store names its own, which may be this one.
  DeviceDescription device;
  /// Which to keep. It is needed only if the files have both.
  std::optional<Family> family;
  /// What a table's `candidate` column refers to; by default, candidates.csv beside it.
  std::optional<std::filesystem::path> candidates;
};

/// Reads stores and tables, of one family. Each problem has at least two kernels, fastest first,
/// and each kernel once, with the median of its times.
Timings read_timings(std::span<const std::string> files, const ReadingOptions& options);

/// Adds a table of GEMM timings to the store, or else any file that `import_results` takes.
ImportTally import_file(Store& store, const std::filesystem::path& path,
                        const ReadingOptions& options);

}  // namespace tilewise::learn
