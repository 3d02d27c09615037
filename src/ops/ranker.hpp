#pragma once

// A trained model, at work on a family's kernels. docs/rankers.md describes the models.

#include <map>

#include "ops/family.hpp"

namespace tilewise::ops {

struct Score {
  /// The logarithm of a speed, but for a constant that all of a task's kernels share.
  float log_speed = 0;
  /// Whether kernels like it were measured for training. If not, its score means little.
  bool familiar = true;
};

/// Immutable, and safe to use from any thread.
struct Ranker {
  using Shared = std::shared_ptr<const Ranker>;
  using Specialists = std::map<std::string_view, Shared>;

  const Family& family;
  const ranking::Model model;
  /// Names the model in messages.
  const std::string origin;
  /// A built-in one may leave some kinds of task to others, by `Family::specialty`.
  const Specialists specialists;
  /// The places of its features among the operation's. An unknown one throws InputError.
  const std::vector<std::size_t> columns = find_columns();

  /// Throws InputError, naming the file, if it is damaged, newer, or not for the family.
  static Shared load(const Family& family, const std::filesystem::path& path);
  /// The "mlp" or "gbdt" model that ships for a family, or null. It is unpacked on first use.
  static Shared built_in(const Family& family, std::string_view kind = "mlp");
  /// One of those, or else a file. Throws InputError if the family has no such model.
  static Shared named(const Family& family, const std::string& kind_or_file);

  const Ranker& serving(const Task& task, const DeviceDescription& device) const;

  /// A few microseconds for each kernel.
  std::vector<Score> scores(const Task& task, std::span<const Kernel> kernels,
                            const DeviceDescription& device) const;

 private:
  std::vector<std::size_t> find_columns() const;
};

}  // namespace tilewise::ops
