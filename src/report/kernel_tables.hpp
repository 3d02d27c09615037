#pragma once

#include <span>

#include "bench/benchmark.hpp"
#include "ops/selector.hpp"
#include "report/table.hpp"

namespace tilewise::report {

/// A table with a problem in each row, then some cells, and then perhaps a kernel and more cells.
/// People get the problem and the kernel as a phrase each, and programs get their columns.
class KernelTable {
 public:
  KernelTable(Format format, const ops::Family& family, const std::vector<Column>& before,
              const std::optional<std::vector<Column>>& after = std::nullopt);

  void add(const ops::Task& task, const std::vector<Cell>& before,
           const ops::Rated* rated = nullptr, const std::vector<Cell>& after = {});
  ResultTable take() { return std::move(table_); }

 private:
  bool for_people_;
  const ops::Family* family_;
  ResultTable table_{std::vector<Column>()};
};

/// A row for each pick.
ResultTable picks_table(const ops::Family& family, std::span<const ops::Selection> selections,
                        Format format);

struct BenchResult {
  ops::Task task;
  ops::Rated pick;
  bench::Comparison comparison;
};

ResultTable bench_table(const ops::Family& family, std::span<const BenchResult> results,
                        Format format);

/// The geometric means of cuBLASLt's time over ours, of the problems that both ran.
ResultTable bench_summary(std::span<const BenchResult> results);

}  // namespace tilewise::report
