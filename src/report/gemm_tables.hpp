#pragma once

#include <span>

#include "blas/benchmark.hpp"
#include "ops/gemm/cutlass/selector.hpp"
#include "ops/gemm/triton/selector.hpp"
#include "report/table.hpp"
#include "tilewise/select.hpp"

namespace tilewise::report {

struct RankedPicks {
  Problem problem;
  std::vector<Pick> picks;
  std::string_view selector = "analytical";
};

/// A row a pick. People get fewer columns than programs.
ResultTable picks_table(std::span<const RankedPicks> ranked, Format format);

struct CutlassPicks {
  Problem problem;
  selection::cutlass::Selection selection;
};

/// As above, with CUTLASS's `scheduler`, and for picks from a list their `candidate`.
ResultTable picks_table(std::span<const CutlassPicks> ranked, Format format);

struct TritonPicks {
  Problem problem;
  selection::triton::Selection selection;
};

/// As above, with Triton's settings in place of the others'.
ResultTable picks_table(std::span<const TritonPicks> ranked, Format format);

struct BenchResult {
  Problem problem;
  Pick pick;
  blas::Comparison comparison;
  /// Only for a CUTLASS kernel. The table then has a column for it.
  std::optional<gemm::cutlass::Scheduler> scheduler;
};

ResultTable bench_table(std::span<const BenchResult> results, Format format);

/// The geometric means of cuBLASLt's time over ours, of the problems that both ran.
ResultTable bench_summary(std::span<const BenchResult> results);

}  // namespace tilewise::report
