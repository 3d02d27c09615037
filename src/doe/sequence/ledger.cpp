#include "doe/sequence/ledger.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/ranges.hpp"
#include "base/table.hpp"
#include "base/text.hpp"

namespace tilewise::doe {
namespace {

using State = RunStatus::State;

bool has_any(const ResponseValues& values) {
  return std::ranges::any_of(values, [](const auto& value) { return value.has_value(); });
}

/// A spreadsheet keeps 15 digits.
bool is_same_value(double a, double b) { return std::abs(a - b) <= 1e-14 * std::abs(a); }

/// Whether there is nothing in `given` that `known` lacks.
bool is_known(const ResponseValues& given, const ResponseValues& known) {
  return std::ranges::equal(given, known, [](const auto& a, const auto& b) {
    return !a || (b && is_same_value(*a, *b));
  });
}

/// People round what they dial in.
bool are_same_settings(const Study& study, const Settings& a, const Settings& b) {
  return std::ranges::all_of(indices(a.size()), [&](std::size_t f) {
    const Factor& factor = study.factors[f];
    const bool is_real = factor.continuous() && !factor.integer;
    return std::abs(a[f] - b[f]) <= (is_real ? 1e-4 * (factor.high() - factor.low()) : 0);
  });
}

/// Numbers that are no response of the study may be those of an earlier or a later one.
std::string result_text(const Study& study, const ResponseValues& values,
                        const std::optional<JsonView>& old) {
  JsonMembers members;
  for (std::size_t r = 0; r < values.size(); ++r) {
    if (values[r]) members.emplace_back(study.responses[r].name, fmt::format("{}", *values[r]));
  }
  if (!old) return json_object(members) + '\n';
  for (const auto& [name, value] : old->members()) {
    if (value.is_number() && std::ranges::count(study.responses, name, &Response::name) == 0)
      members.emplace_back(name, fmt::format("{}", value.real()));
  }
  return json_object(members) + '\n';
}

}  // namespace

RunStatus status_of(const Study& study, int run) {
  const ResultsFolder folder(study);
  RunStatus status{.values = ResponseValues(study.responses.size())};
  if (!folder.has_result(run)) {
    if (std::filesystem::exists(folder.failed_file(run))) status.state = State::failed;
    if (std::filesystem::exists(folder.unfinished_mark(run))) status.state = State::unfinished;
    return status;
  }
  try {
    status.values = folder.read_result(run);
    const bool is_whole = std::ranges::count(status.values, std::optional<double>()) == 0;
    status.state = is_whole ? State::done : State::incomplete;
  } catch (const InputError& damage) {
    status.state = State::damaged;
    status.fault = damage.what();
  }
  return status;
}

Ledger::Ledger(const Study& study, std::optional<std::int64_t> seed)
    : study_(study), folder_(study), lock_(folder_.lock()), design_(folder_.plan(seed)) {}

void Ledger::hand_out(Design design) {
  if (folder_.last_result() > std::ssize(design_.runs) &&
      design.runs.size() > design_.runs.size()) {
    reject(
        "{} is past the design's {} runs, and would be taken for a new run's result; move it away",
        folder_.result_file(folder_.last_result()).string(), design_.runs.size());
  }
  design_ = std::move(design);
  design_.handed_out |= folder_.last_result() == 0;
  write_file(folder_.order_file(), folder_.order_text(design_));
  is_order_saved_ = true;
}

Addition Ledger::undo_addition() {
  if (design_.additions.empty() || design_.additions.back().last_run != std::ssize(design_.runs))
    reject("the last runs in {} are the study's own, so there is nothing to undo",
           folder_.path().string());
  Design design = design_;
  Addition last = std::move(design.additions.back());
  if (folder_.last_result() >= last.first_run) {
    reject("the last runs that were added have a result, {}, so they stay",
           folder_.result_file(folder_.last_result()).string());
  }
  design.additions.pop_back();
  design.runs.resize(last.first_run - 1);
  hand_out(std::move(design));
  return last;
}

void Ledger::check(int run, const ResponseValues& values, bool replace) const {
  if (replace) return;
  const RunStatus status = status_of(study_, run);
  if (status.state == State::damaged) reject("{}; --replace puts that file aside", status.fault);
  for (std::size_t r = 0; r < values.size(); ++r) {
    if (!values[r] || !status.values[r] || is_same_value(*values[r], *status.values[r])) continue;
    reject("run {} has {} = {} already; to make it {}, add --replace", run,
           study_.responses[r].name, *status.values[r], *values[r]);
  }
}

bool Ledger::record(int run, const ResponseValues& values, bool replace) {
  check(run, values, replace);
  RunStatus status = status_of(study_, run);
  if (is_known(values, status.values)) return false;
  for (std::size_t r = 0; r < values.size(); ++r) {
    if (values[r]) status.values[r] = values[r];
  }
  // A result means nothing without the order, so that is saved first.
  if (!std::exchange(is_order_saved_, true))
    write_file(folder_.order_file(), folder_.order_text(design_));
  const std::filesystem::path file = folder_.result_file(run);
  std::optional<JsonView> old;
  if (status.state == State::done || status.state == State::incomplete)
    old = JsonDocument(file).root();
  if (std::filesystem::exists(file)) write_file(folder_.replaced_file(run), read_bytes(file));
  write_file(file, result_text(study_, status.values, old));
  std::filesystem::remove(folder_.unfinished_mark(run));
  return true;
}

std::vector<int> Ledger::runs_of_rows(const Table& sheet, const std::vector<SheetRow>& rows) const {
  std::vector<int> numbers(rows.size());
  std::set<int> taken;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const Run& run = rows[i].run;
    if (!rows[i].has_number || !has_any(rows[i].values)) continue;
    if (run.number > std::ssize(design_.runs))
      reject("{}: the study has no run {}, only {} runs", sheet.place(i), run.number,
             design_.runs.size());
    if (const Settings& planned = design_.runs[run.number - 1].settings;
        !are_same_settings(study_, run.settings, planned)) {
      reject("{}: run {} is {}, and this row has {}; correct it, or give the --seed of the sheet",
             sheet.place(i), run.number, study_.text(planned), study_.text(run.settings));
    }
    if (!taken.insert(run.number).second)
      reject("{}: run {} comes twice", sheet.place(i), run.number);
    numbers[i] = run.number;
  }
  // Rows that were recorded before find their runs first, so that a sheet can be read again.
  const auto known = transformed(
      design_.runs, [&](const Run& run) { return status_of(study_, run.number).values; });
  for (const bool seeks_known : {true, false}) {
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (numbers[i] != 0 || !has_any(rows[i].values)) continue;
      const auto match = std::ranges::find_if(design_.runs, [&](const Run& run) {
        const ResponseValues& has = known[run.number - 1];
        const bool agrees = is_known(has, rows[i].values) || is_known(rows[i].values, has);
        return (seeks_known ? has_any(has) && agrees : !has_any(has)) &&
               !taken.contains(run.number) &&
               are_same_settings(study_, rows[i].run.settings, run.settings);
      });
      if (match != design_.runs.end()) {
        taken.insert(numbers[i] = match->number);
      } else if (!seeks_known) {
        reject("{}: no run with {} lacks a result; to replace one, give the rows a 'run' column",
               sheet.place(i), study_.text(rows[i].run.settings));
      }
    }
  }
  return numbers;
}

int Ledger::record_sheet(const Table& sheet, bool replace) {
  const std::vector<SheetRow> rows = rows_of_sheet(study_, sheet);
  const std::vector<int> runs = runs_of_rows(sheet, rows);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (runs[i] != 0) check(runs[i], rows[i].values, replace);
  }
  int changed = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (runs[i] != 0 && record(runs[i], rows[i].values, replace)) ++changed;
  }
  return changed;
}

}  // namespace tilewise::doe
