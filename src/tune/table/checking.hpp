#pragma once

#include "tune/subject.hpp"
#include "tune/table/dispatch_table.hpp"

namespace tilewise {

/// How far, as a share, an entry's figure may move beyond the spread of its timings.
inline constexpr double default_table_tolerance = 0.1;

struct EntryCheck {
  Variables size;
  Variables configuration;
  double then = 0;
  std::optional<double> now;
  /// Why it is stale. Empty if it holds.
  std::string fault;
};

struct TableCheck {
  std::string device;
  std::string metric;
  std::vector<EntryCheck> entries;
  /// Whether it was interrupted, and has only some of the entries.
  bool is_cancelled = false;
};

/// Makes the subject for one of a table's sizes, timed as `DeviceTable::timing` says.
using SubjectMaker = std::function<Subject(const Variables& size, const Variables& timing)>;

/// Builds, checks and times each of this device's entries again. Nothing is stored. Throws Error if
/// the table lacks the device.
TableCheck check_table(const DispatchTable& table, const SubjectMaker& make_subject,
                       SearchOptions options, double tolerance = default_table_tolerance);

}  // namespace tilewise
