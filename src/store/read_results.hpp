#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "store/store.hpp"

namespace tilewise {

/// Every experiment in a store, a Kernel Tuner cache, or a T4, KTT or CLTune result file. The
/// format is recognised by its content, and may be gzipped. A file that was cut short gives its
/// complete records and a warning. Times come back in milliseconds.
std::vector<Results> read_all_results(const std::filesystem::path& path);

/// The same, for a file that must hold exactly one experiment.
Results read_results(const std::filesystem::path& path);

/// The same, from JSON in memory. Errors begin with `source`.
std::vector<Results> parse_results(std::string_view json, std::string_view source);

struct ImportTally {
  std::size_t offered = 0;
  /// Those that the store did not have.
  std::size_t added = 0;
};

/// Adds any of those files to a store. Doing so again adds nothing.
ImportTally import_results(Store& store, const std::filesystem::path& path);

}  // namespace tilewise
