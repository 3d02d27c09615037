#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "store/store.hpp"

namespace tilewise {

/// Results that wait to be added to a store together, since they come faster than it can commit.
/// Each goes at once to a file beside the store, so that it outlives a killed process.
class PendingResults {
 public:
  explicit PendingResults(std::filesystem::path store) : store_(std::move(store)) {}

  /// Adds to `store`, which is at `path`, what processes that have ended left pending for it.
  static void recover(Store& store, const std::filesystem::path& path);

  /// `heading` has no records of its own.
  void add(const Results& heading, Record record);
  std::span<const Results> results() const { return results_; }

  /// Removes the file, once the store has the results.
  void release();

 private:
  void append(const std::string& line);

  std::filesystem::path store_;
  std::vector<Results> results_;
  std::filesystem::path path_;
  /// Locked, to show that its process lives.
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
};

}  // namespace tilewise
