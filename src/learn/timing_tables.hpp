#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "base/table.hpp"
#include "learn/timings.hpp"

namespace tilewise::learn {

/// Sorts timings into their problems, and checks each. `Place` spells where one came from.
class TimingSorter {
 public:
  using Place = std::function<std::string()>;

  /// Makes `like`, whose timings are ignored, the problem that `add` adds to.
  void open(const TimedProblem& like);
  /// Throws InputError for an impossible time. Skips a kernel that this release can't run.
  void add(const Timing& timing, const Place& place);
  void skip(std::string_view reason, const Place& place);

  /// Warns of what was skipped.
  std::vector<TimedProblem> finish();

 private:
  struct Skipped {
    std::size_t count = 0;
    std::string first;
  };

  std::vector<TimedProblem> problems_;
  std::unordered_map<std::string, std::size_t> known_;
  std::size_t current_ = 0;
  std::map<std::string, Skipped, std::less<>> skipped_;
};

/// Reads a table of any of the three kinds, told apart by their columns.
void sort_table(const Table& table, const ReadingOptions& options, TimingSorter& sorter);

}  // namespace tilewise::learn
