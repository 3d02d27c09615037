#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "measure/sampling.hpp"
#include "space/space.hpp"

/// Which configuration to use, by device and size. docs/deployment.md gives the file's format.
namespace tilewise {

/// A size may be this many times beyond those that were tuned.
inline constexpr double table_reach = 2;
inline constexpr std::size_t most_table_sizes = 16;

/// One of the constants that a table is looked up by.
struct TableAxis {
  /// For a constant that must match exactly. Empty for a magnitude.
  std::vector<Value> values;
  /// The range of a magnitude that was tuned.
  double low = 0;
  double high = 0;
  /// Each step but the last ends at one of these, and includes it.
  std::vector<double> edges;

  bool is_exact() const { return !values.empty(); }
  std::size_t steps() const { return is_exact() ? values.size() : edges.size() + 1; }
};

/// A size that was tuned.
struct TableEntry {
  std::vector<Value> size;
  std::size_t configuration = 0;
  /// Of the table's metric.
  Estimate figure;
};

struct DeviceTable {
  std::string device;
  /// Of the driver and the compiler.
  std::string versions;
  std::string metric;
  /// The options that changed how it was timed.
  Variables timing;
  /// What a configuration and a size must satisfy together, and the other constants that it reads.
  std::vector<std::string> conditions;
  Variables constants;
  std::vector<Configuration> configurations;
  std::vector<TableEntry> entries;
  std::vector<TableAxis> axes;
  /// For each combination of the axes' steps, the last axis fastest, configurations to choose
  /// from: the first that the conditions allow.
  std::vector<std::vector<std::size_t>> cells;
};

struct DispatchTable {
  std::string kernel;
  /// The T1 file, relative to the table's folder, if there is one.
  std::string specification;
  std::vector<std::string> sizes;
  std::vector<std::string> parameters;
  std::vector<DeviceTable> devices;

  /// Reads JSON, or the copy of it in a header. Throws InputError if the file is damaged, or is no
  /// table, or a later release's.
  static DispatchTable read(const std::filesystem::path& path);
  static DispatchTable parse(std::string_view text, const std::string& origin);
  std::string json() const;

  /// Throws InputError, naming the devices that it has, unless it has this one.
  const DeviceTable& on(const std::string& device) const;
  /// The same for whichever of this machine's devices it has.
  const DeviceTable& on_this_machine() const;

  Variables size_of(const TableEntry& entry) const;
  Variables variables(const Configuration& configuration) const;
};

/// In a header, this starts each line of the JSON.
inline constexpr std::string_view table_copy_mark = "//| ";

}  // namespace tilewise
