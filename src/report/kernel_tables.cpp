#include "report/kernel_tables.hpp"

#include <cmath>
#include <functional>

#include "base/text.hpp"

namespace tilewise::report {
namespace {

void add_columns(std::vector<Column>& columns, std::string_view names) {
  for (const std::string_view name : split(names, ',')) columns.push_back({std::string(name)});
}

void add_cells(std::vector<Cell>& row, const std::string& cells) {
  for (const std::string_view cell : split(cells, ',')) {
    const std::optional<std::int64_t> number = to_integer(cell);
    row.push_back(number ? Cell(*number) : Cell(cell));
  }
}

/// A number only if that spells the name exactly: "007" stays text.
Cell name_cell(const std::string& name) {
  const std::optional<std::int64_t> number = to_integer(name);
  return number && std::to_string(*number) == name ? Cell(*number) : Cell(name);
}

using Peer = std::optional<bench::Timing> bench::Comparison::*;
using Mode = double bench::Timing::*;
constexpr Peer first_pick = &bench::Comparison::cublaslt_first;
constexpr Peer best_pick = &bench::Comparison::cublaslt_best;
constexpr Mode back_to_back = &bench::Timing::back_to_back;
constexpr Mode spaced = &bench::Timing::spaced;
constexpr Mode sustained = &bench::Timing::sustained;

std::optional<double> peer_time(const BenchResult& result, Peer peer, Mode mode) {
  const std::optional<bench::Timing>& timing = result.comparison.*peer;
  return timing && *timing.*mode != 0 ? std::optional(*timing.*mode) : std::nullopt;
}

std::optional<double> speedup(const BenchResult& result, Peer peer, Mode mode) {
  const std::optional<double> theirs = peer_time(result, peer, mode);
  return theirs ? std::optional(*theirs / result.comparison.ours.*mode) : std::nullopt;
}

}  // namespace

KernelTable::KernelTable(Format format, const ops::Family& family,
                         const std::vector<Column>& before,
                         const std::optional<std::vector<Column>>& after)
    : for_people_(format == Format::table), family_(&family) {
  std::vector<Column> all;
  add_columns(all, for_people_ ? "problem" : family.facts.operation.columns);
  all.insert(all.end(), before.begin(), before.end());
  if (after) {
    add_columns(all, for_people_ ? "kernel" : family.printed_columns());
    all.insert(all.end(), after->begin(), after->end());
  }
  table_ = ResultTable(std::move(all));
}

void KernelTable::add(const ops::Task& task, const std::vector<Cell>& before,
                      const ops::Rated* rated, const std::vector<Cell>& after) {
  std::vector<Cell> row;
  const ops::Task& problem = task.as_written ? *task.as_written : task;
  if (for_people_) row.emplace_back(problem.describe());
  if (!for_people_) add_cells(row, problem.cells());
  row.insert(row.end(), before.begin(), before.end());
  if (rated != nullptr && for_people_) {
    row.emplace_back(rated->microseconds == 0 ? "nothing to launch"
                                              : family_->describe(rated->kernel));
  }
  if (rated != nullptr && !for_people_) add_cells(row, family_->printed_cells(rated->kernel));
  row.insert(row.end(), after.begin(), after.end());
  table_.add_row(std::move(row));
}

ResultTable picks_table(const ops::Family& family, std::span<const ops::Selection> selections,
                        Format format) {
  const bool named = !selections.empty() && selections.front().picks.front().listed != nullptr;
  std::vector<Column> before{{"rank"}};
  if (named) before.push_back({"candidate"});
  KernelTable table(format, family, before,
                    std::vector<Column>{{"predicted_us", 2, "predicted µs"}, {"selector"}});
  for (const ops::Selection& selection : selections) {
    for (std::size_t i = 0; i < selection.picks.size(); ++i) {
      const ops::Rated& pick = selection.picks[i];
      std::vector<Cell> cells{i + 1};
      if (named) cells.push_back(name_cell(pick.listed->name));
      table.add(selection.task, cells, &pick, {pick.microseconds, selection.picked_by(i)});
    }
  }
  return table.take();
}

ResultTable bench_table(const ops::Family& family, std::span<const BenchResult> results,
                        Format format) {
  const bool detailed = format != Format::table;
  std::vector<Column> after;
  if (detailed) {
    add_columns(after,
                "predicted_us,cublaslt_best_us,spaced_us,spaced_cublaslt_first_us,"
                "spaced_cublaslt_best_us,spaced_speedup_best,sustained_speedup,floor_us,"
                "over_floor,fault");
  }
  KernelTable table(format, family,
                    {{"us", 2, "µs"},
                     {"tflops", 0, "TFLOP/s"},
                     {"cublaslt_first_us", 2, "cuBLASLt µs"},
                     {"speedup", 3},
                     {"speedup_best", 3, "over its best"},
                     {"spaced_speedup", 3, "spaced"}},
                    after);
  for (const BenchResult& result : results) {
    const bench::Comparison& comparison = result.comparison;
    const auto ours = [&](double value) { return comparison.fault.empty() ? Cell(value) : Cell(); };
    std::vector<Cell> cells;
    if (detailed) {
      cells.insert(cells.end(),
                   {result.pick.microseconds, peer_time(result, best_pick, back_to_back),
                    ours(comparison.ours.spaced), peer_time(result, first_pick, spaced),
                    peer_time(result, best_pick, spaced), speedup(result, best_pick, spaced),
                    speedup(result, first_pick, sustained), ours(comparison.floor_us),
                    ours(comparison.ours.back_to_back / comparison.floor_us), comparison.fault});
    }
    table.add(
        result.task,
        {ours(comparison.ours.back_to_back),
         ours(1e-6 * family.facts.operation.operations(result.task) / comparison.ours.back_to_back),
         peer_time(result, first_pick, back_to_back), speedup(result, first_pick, back_to_back),
         speedup(result, best_pick, back_to_back), speedup(result, first_pick, spaced)},
        &result.pick, cells);
  }
  return table.take();
}

ResultTable bench_summary(std::span<const BenchResult> results) {
  ResultTable table({{"problems", {}, "speedup over cuBLASLt"},
                     {"count"},
                     {"speedup", 3, "first pick"},
                     {"speedup_best", 3, "best of 8"},
                     {"spaced_speedup", 3, "spaced, first"},
                     {"spaced_speedup_best", 3, "spaced, best"},
                     {"worst", 3}});
  const auto add = [&](const char* title, Mode mode,
                       const std::function<bool(const BenchResult&)>& counts) {
    std::vector<const BenchResult*> rows;
    double worst = HUGE_VAL;
    for (const BenchResult& result : results) {
      const std::optional<double> ratio = speedup(result, first_pick, mode);
      if (!ratio || !counts(result)) continue;
      rows.push_back(&result);
      worst = std::min(worst, *ratio);
    }
    const auto mean = [&](Peer peer, Mode timed) {
      double logs = 0;
      for (const BenchResult* row : rows) logs += std::log(speedup(*row, peer, timed).value_or(1));
      return Cell(std::exp(logs / static_cast<double>(rows.size())));
    };
    const auto in_bursts = [&](Peer peer, Mode timed) {
      return mode == sustained ? Cell() : mean(peer, timed);
    };
    if (rows.empty()) return;
    table.add_row({title, rows.size(), mean(first_pick, mode), in_bursts(best_pick, back_to_back),
                   in_bursts(first_pick, spaced), in_bursts(best_pick, spaced), worst});
  };
  const auto is_long = [](const BenchResult& result) {
    return peer_time(result, first_pick, back_to_back) > bench::long_problem_us;
  };
  add("all, geometric mean", back_to_back, [](const BenchResult&) { return true; });
  add("m up to 256", back_to_back, [](const BenchResult& result) {
    return result.task.operation().sizes(result.task)[0] <= 256;
  });
  add("over 100 µs", back_to_back, is_long);
  add("over 100 µs, sustained", sustained, is_long);
  return table;
}

}  // namespace tilewise::report
