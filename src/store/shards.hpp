#pragma once

// Work that is cut into fixed slices, each with a store of its own.

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tilewise {

/// Every `count`-th item, from the `index`-th. `index` counts from 1.
struct Shard {
  int index = 1;
  int count = 1;

  /// Reads "I/N".
  static Shard parse(std::string_view text);

  /// `item` counts from 0.
  bool takes(std::uint64_t item) const { return static_cast<int>(item % count) == index - 1; }
  /// all.shard-2-of-8.db, for all.db.
  std::filesystem::path file_for(const std::filesystem::path& store) const;
};

/// How far a shard has come.
struct ShardProgress {
  /// A digest of the whole of the work, and so the same in all its shards.
  std::string job;
  /// For people, as in "collect (problems)".
  std::string title;
  Shard shard;
  std::string device;
  std::int64_t planned = 0;
  std::int64_t done = 0;
};

/// A sentence for each thing that keeps these shards from adding up to their jobs.
std::vector<std::string> gaps_in(std::span<const ShardProgress> shards);

}  // namespace tilewise
