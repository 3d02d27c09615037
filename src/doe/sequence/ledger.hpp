#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "doe/observations.hpp"
#include "doe/results_folder.hpp"

/// Reads and changes a study's results by hand. Nothing here deletes a result.
namespace tilewise::doe {

using ResponseValues = std::vector<std::optional<double>>;

struct RunStatus {
  enum class State : std::uint8_t { done, incomplete, damaged, failed, unfinished, pending };

  State state = State::pending;
  /// One for each response.
  ResponseValues values;
  /// What is wrong with a damaged file.
  std::string fault;
};

constexpr std::array<std::string_view, 6> run_state_names{"done",   "incomplete", "damaged",
                                                          "failed", "unfinished", "pending"};

RunStatus status_of(const Study& study, int run);

/// A study's runs and results, which no other command can change while this lives.
class Ledger {
 public:
  /// `study` must outlive it. Throws InputError if a command is writing to the folder, or as
  /// `ResultsFolder::plan` does.
  Ledger(const Study& study, std::optional<std::int64_t> seed);

  const Design& design() const { return design_; }

  /// Saves a design that begins with these runs, so that it stands even before any result.
  void hand_out(Design design);
  /// Takes the last addition back. Throws InputError if there is none, or it has a result.
  Addition undo_addition();

  /// Throws InputError if `record` would change a value, or a damaged file, without `replace`.
  void check(int run, const ResponseValues& values, bool replace) const;
  /// Adds the values to those that the run has. A file that changes is kept under another name.
  /// Returns whether any was new.
  bool record(int run, const ResponseValues& values, bool replace);
  /// Records the filled-in rows of a sheet: all of them, or if any is at fault, none. A row belongs
  /// to the run with its number, or without one, to a run with its settings. Returns how many runs
  /// had news.
  int record_sheet(const Table& sheet, bool replace);

 private:
  std::vector<int> runs_of_rows(const Table& sheet, const std::vector<SheetRow>& rows) const;

  const Study& study_;
  ResultsFolder folder_;
  Descriptor lock_;
  Design design_;
  bool is_order_saved_ = false;
};

}  // namespace tilewise::doe
