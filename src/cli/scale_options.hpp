#pragma once

// The options of the commands that measure at length.

#include "cli/command.hpp"
#include "measure/worker_pool.hpp"
#include "store/shards.hpp"

namespace tilewise::cli {

/// How the work is shared among GPUs and machines.
class ScaleOptions {
 public:
  void declare(Command& command);

  /// From now on an interrupt only sets the options' flag.
  PoolOptions pool() const;
  std::optional<Shard> shard() const;
  /// The store that was named or the user's own, or else the shard's file beside it.
  std::filesystem::path store(const std::optional<std::string>& named) const;

 private:
  PoolOptions pool_;
  std::optional<std::string> shard_;
};

}  // namespace tilewise::cli
