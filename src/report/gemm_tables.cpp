#include "report/gemm_tables.hpp"

#include <cmath>
#include <functional>

#include "base/text.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/tables.hpp"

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

/// A table about kernels for problems: the problem, `before`, the kernel, and `after`.
class KernelTable {
 public:
  KernelTable(Format format, const std::vector<Column>& before, const std::vector<Column>& after,
              std::string_view kernel_columns = gemm::config_columns)
      : for_people_(format == Format::table), table_(columns(before, kernel_columns, after)) {}

  template <typename Kernel>
  void add(const Problem& problem, const std::vector<Cell>& before, const Kernel& kernel,
           const std::vector<Cell>& after) {
    using gemm::csv_cells;
    using gemm::describe;
    std::vector<Cell> row;
    if (for_people_) row.emplace_back(gemm::describe(problem));
    if (!for_people_) add_cells(row, gemm::csv_cells(problem));
    row.insert(row.end(), before.begin(), before.end());
    if (for_people_)
      row.emplace_back(gemm::is_empty(problem) ? "nothing to launch" : describe(kernel));
    if (!for_people_) add_cells(row, csv_cells(kernel));
    row.insert(row.end(), after.begin(), after.end());
    table_.add_row(std::move(row));
  }

  ResultTable take() { return std::move(table_); }

 private:
  std::vector<Column> columns(const std::vector<Column>& before, std::string_view kernel_columns,
                              const std::vector<Column>& after) const {
    std::vector<Column> all;
    add_columns(all, for_people_ ? "problem" : gemm::problem_columns);
    all.insert(all.end(), before.begin(), before.end());
    add_columns(all, for_people_ ? "kernel" : kernel_columns);
    all.insert(all.end(), after.begin(), after.end());
    return all;
  }

  bool for_people_;
  ResultTable table_;
};

using Peer = std::optional<blas::Timing> blas::Comparison::*;
using Mode = double blas::Timing::*;
constexpr Peer first_pick = &blas::Comparison::cublaslt_first;
constexpr Peer best_pick = &blas::Comparison::cublaslt_best;
constexpr Mode back_to_back = &blas::Timing::back_to_back;
constexpr Mode spaced = &blas::Timing::spaced;
constexpr Mode sustained = &blas::Timing::sustained;

std::optional<double> peer_time(const BenchResult& result, Peer peer, Mode mode) {
  const std::optional<blas::Timing>& timing = result.comparison.*peer;
  return timing && *timing.*mode != 0 ? std::optional(*timing.*mode) : std::nullopt;
}

std::optional<double> speedup(const BenchResult& result, Peer peer, Mode mode) {
  const std::optional<double> theirs = peer_time(result, peer, mode);
  return theirs ? std::optional(*theirs / result.comparison.ours.*mode) : std::nullopt;
}

}  // namespace

ResultTable picks_table(std::span<const RankedPicks> ranked, Format format) {
  KernelTable table(format, {{"rank"}}, {{"predicted_us", 2, "predicted µs"}, {"selector"}});
  for (const auto& [problem, picks, selector] : ranked) {
    for (std::size_t i = 0; i < picks.size(); ++i) {
      table.add(problem, {i + 1}, picks[i].config,
                {picks[i].predicted_us, picks[i].tuned ? "tuned" : selector});
    }
  }
  return table.take();
}

ResultTable picks_table(std::span<const CutlassPicks> ranked, Format format) {
  const bool named = !ranked.empty() && !ranked.front().selection.picks.front().name.empty();
  std::vector<Column> before{{"rank"}};
  if (named) before.push_back({"candidate"});
  KernelTable table(format, before,
                    {{"scheduler"}, {"predicted_us", 2, "predicted µs"}, {"selector"}});
  for (const auto& [problem, selection] : ranked) {
    std::size_t rank = 0;
    for (const auto& [rated, name] : selection.picks) {
      std::vector<Cell> cells{++rank};
      if (named) cells.push_back(name_cell(name));
      table.add(problem, cells, rated.candidate.config,
                {gemm::cutlass::scheduler_name(rated.candidate.scheduler()), rated.microseconds(),
                 selection.selector});
    }
  }
  return table.take();
}

ResultTable picks_table(std::span<const TritonPicks> ranked, Format format) {
  KernelTable table(format, {{"rank"}, {"candidate"}},
                    {{"predicted_us", 2, "predicted µs"}, {"selector"}},
                    gemm::triton::candidate_columns);
  for (const auto& [problem, selection] : ranked) {
    std::size_t rank = 0;
    for (const selection::triton::Choice& pick : selection.picks) {
      table.add(problem, {++rank, name_cell(pick.name)}, pick.rated.candidate,
                {pick.rated.microseconds(), selection.selector});
    }
  }
  return table.take();
}

ResultTable bench_table(std::span<const BenchResult> results, Format format) {
  const bool detailed = format != Format::table;
  std::vector<Column> after;
  if (!results.empty() && results.front().scheduler) after.push_back({"scheduler"});
  if (detailed) {
    add_columns(after,
                "predicted_us,cublaslt_best_us,spaced_us,spaced_cublaslt_first_us,"
                "spaced_cublaslt_best_us,spaced_speedup_best,sustained_speedup,floor_us,"
                "over_floor,fault");
  }
  KernelTable table(format,
                    {{"us", 2, "µs"},
                     {"tflops", 0, "TFLOP/s"},
                     {"cublaslt_first_us", 2, "cuBLASLt µs"},
                     {"speedup", 3},
                     {"speedup_best", 3, "over its best"},
                     {"spaced_speedup", 3, "spaced"}},
                    after);
  for (const BenchResult& result : results) {
    const blas::Comparison& comparison = result.comparison;
    const auto ours = [&](double value) { return comparison.fault.empty() ? Cell(value) : Cell(); };
    std::vector<Cell> cells;
    if (result.scheduler) cells.emplace_back(gemm::cutlass::scheduler_name(*result.scheduler));
    if (detailed) {
      cells.insert(cells.end(),
                   {result.pick.predicted_us, peer_time(result, best_pick, back_to_back),
                    ours(comparison.ours.spaced), peer_time(result, first_pick, spaced),
                    peer_time(result, best_pick, spaced), speedup(result, best_pick, spaced),
                    speedup(result, first_pick, sustained), ours(comparison.floor_us),
                    ours(comparison.ours.back_to_back / comparison.floor_us), comparison.fault});
    }
    table.add(
        result.problem,
        {ours(comparison.ours.back_to_back),
         ours(1e-6 * gemm::operations(result.problem) / comparison.ours.back_to_back),
         peer_time(result, first_pick, back_to_back), speedup(result, first_pick, back_to_back),
         speedup(result, best_pick, back_to_back), speedup(result, first_pick, spaced)},
        result.pick.config, cells);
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
    return peer_time(result, first_pick, back_to_back) > blas::long_problem_us;
  };
  add("all, geometric mean", back_to_back, [](const BenchResult&) { return true; });
  add("m up to 256", back_to_back,
      [](const BenchResult& result) { return result.problem.m <= 256; });
  add("over 100 µs", back_to_back, is_long);
  add("over 100 µs, sustained", sustained, is_long);
  return table;
}

}  // namespace tilewise::report
