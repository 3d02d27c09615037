#pragma once

#include "tune/subject.hpp"

namespace tilewise {

struct BuiltConfiguration {
  Variables size;
  Variables configuration;
  /// "invalid" for one that a search would drop.
  Status status = Status::ok;
  std::string message;
  Metrics resources;
};

/// Builds configurations of `space` and runs none: all of them if the budget or the strategy
/// "exhaustive" allows, and else a sample. CUDA is compiled for `settings.described_gpu`.
std::vector<BuiltConfiguration> compile_only(const TuningSpec& spec, const Subject& subject,
                                             RunnerSettings settings, const SearchOptions& options);

}  // namespace tilewise
