#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <unordered_map>
#include <vector>

#include "store/results.hpp"
#include "store/shards.hpp"
#include "store/sqlite.hpp"

namespace tilewise {

/// Measurements in one SQLite file. A write is durable once it returns, and happens whole or not
/// at all. Any number of processes may share the file; each thread needs its own Store.
class Store {
 public:
  static constexpr int format_version = 1;

  /// TILEWISE_STORE, or else tilewise/results.db in the user's data folder.
  static std::filesystem::path default_path();
  static bool is_store(const std::filesystem::path& path);

  /// Creates the file and its folder if need be.
  static Store open(const std::filesystem::path& path);
  static Store open_existing(const std::filesystem::path& path);

  /// Adds the records that are not there already, and returns how many those were. A call costs a
  /// flush to disk, so bulk loads should pass many records or experiments at once.
  /// A shard's progress is written with the records that it counts.
  std::size_t add(std::span<const Results> batch,
                  const std::optional<ShardProgress>& progress = {});
  std::size_t add(const Results& results) { return add({&results, 1}); }

  /// An experiment's plain times, of which there may be millions. Records would cost twice as much.
  struct Times {
    /// Without records.
    Results results;
    /// Each configuration as `encode_variables` spells it, and its milliseconds.
    std::vector<std::pair<std::string, double>> times;
  };
  std::size_t add_times(std::span<const Times> batch);

  /// Adds all that `other` has and this lacks.
  std::size_t merge(Store& other);

  struct Entry {
    /// Means nothing outside this store.
    std::int64_t id = 0;
    /// Without its records.
    Results results;
    std::size_t count = 0;
  };
  /// Every experiment, oldest first.
  std::vector<Entry> list();

  /// An experiment's records in the order in which they were added. None, if it is unknown.
  std::vector<Record> records(const Experiment& experiment);
  Results load(const Entry& entry);

  /// An experiment starts afresh, as a new revision, when something that it depends on changes.
  /// From the second revision on, its `source` ends in ".r2", ".r3" and so on.
  struct Revision {
    Experiment experiment;
    Inputs inputs;
  };
  /// Oldest first.
  std::vector<Revision> revisions(const Experiment& experiment);
  /// The first revision that the store doesn't have.
  Experiment next_revision(const Experiment& experiment);
  /// Adds or replaces digests. `heading` needs no records.
  void add_inputs(const Results& heading, const Inputs& inputs);

  /// Of the shards that wrote to this store, or were merged into it.
  std::vector<ShardProgress> shards();

 private:
  Store(const std::filesystem::path& path, bool create);

  /// Calls `fill` with a writer of records, in one transaction. Returns how many were new.
  template <typename Fill>
  std::size_t write(const Fill& fill);
  Inputs inputs_of(std::int64_t experiment);
  /// The revision in which another store's results belong.
  Experiment revision_for(const Results& results, const Inputs& inputs);
  std::int64_t enter(const Results& results);
  void enter(const ShardProgress& progress);

  StoreFile database_;
  /// Of the configurations that have been committed, by their settings.
  std::unordered_map<std::string, std::int64_t> configuration_ids_;
};

}  // namespace tilewise
