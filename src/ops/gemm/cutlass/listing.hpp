#pragma once

// Candidates in users' tables.

#include <filesystem>
#include <string>
#include <vector>

#include "base/table.hpp"
#include "ops/gemm/cutlass/rules.hpp"

namespace tilewise::gemm::cutlass {

/// A row of a table of candidates: a kernel, and the problems that it was compiled for.
struct Listed {
  /// The `candidate` cell, or the row's number from 0 where there is no such column.
  std::string name;
  /// Its sizes mean nothing.
  Problem kind;
  Candidate candidate;

  /// Whether the types, layouts and epilogue are the problem's.
  bool serves(const Problem& problem) const;
};

/// Throws InputError, naming the row, for a repeated name or a kernel that CUTLASS can't build.
std::vector<Listed> candidates_in(const Table& table);
std::vector<Listed> read_candidates(const std::filesystem::path& path);

constexpr std::string_view candidate_columns =
    "swap_ab,tile_m,tile_n,tile_k,cluster_m,cluster_n,stages,schedule,store,scheduler,raster,"
    "swizzle,split_k";
std::string csv_cells(const Candidate& candidate);

std::string_view scheduler_name(Scheduler scheduler);

/// One line for people.
std::string describe(const Candidate& candidate);

}  // namespace tilewise::gemm::cutlass
