#pragma once

#include <span>

#include "blas/benchmark.hpp"
#include "report/table.hpp"
#include "tilewise/select.hpp"

namespace tilewise::report {

struct RankedPicks {
  Problem problem;
  std::vector<Pick> picks;
};

/// A row a pick. People get fewer columns than programs.
ResultTable picks_table(std::span<const RankedPicks> ranked, Format format);

struct BenchResult {
  Problem problem;
  Pick pick;
  blas::Comparison comparison;
};

ResultTable bench_table(std::span<const BenchResult> results, Format format);

/// The geometric means of cuBLASLt's time over ours, of the problems that both ran.
ResultTable bench_summary(std::span<const BenchResult> results);

}  // namespace tilewise::report
