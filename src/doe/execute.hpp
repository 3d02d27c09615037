#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "doe/results_folder.hpp"
#include "measure/tuning_spec.hpp"
#include "store/shards.hpp"

namespace tilewise::doe {

struct ExecuteOptions {
  /// These two are for a study that names a specification.
  RunnerSettings runner;
  /// A results store that gets each measurement too. Empty for none.
  std::filesystem::path store;
  /// Once this is true, the run under way is abandoned.
  const std::atomic<bool>* cancel = nullptr;
  /// Only this slice of the runs. Shards share the folder, and each has a store beside `store`, or
  /// else in the folder, that tells `tilewise merge` how far it has come.
  std::optional<Shard> shard;
};

/// The store that gets the measurements. Empty for none.
std::filesystem::path store_for(const Study& study, const ExecuteOptions& options);

struct ExecuteSummary {
  int made = 0;
  /// Those that already had a result.
  int skipped = 0;
  std::vector<int> failed;
  bool cancelled = false;
};

/// Saves the order, then makes each run that has no result. A run that fails doesn't stop the rest.
/// Killed at any moment, it loses only the run under way.
ExecuteSummary execute(const Study& study, const Design& design,
                       const ExecuteOptions& options = {});

/// What `execute` would do, a line for each run. It checks all that it can without running.
std::vector<std::string> rehearse(const Study& study, const Design& design,
                                  std::optional<Shard> shard = {});

}  // namespace tilewise::doe
