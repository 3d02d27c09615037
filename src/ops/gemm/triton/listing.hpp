#pragma once

// Candidates in tables: the built-in one, and users'.

#include <filesystem>
#include <string>
#include <vector>

#include "base/table.hpp"
#include "ops/gemm/triton/rules.hpp"

namespace tilewise::gemm::triton {

struct Listed {
  /// The `candidate` cell, or the row's number from 0 where there is no such column.
  std::string name;
  Candidate candidate;
};

/// Whether its rows are this family's: only they have `warps`.
bool lists_candidates(const Table& table);

/// A candidate for each row, unchecked.
std::vector<Candidate> configs_in(const Table& table);

/// Throws InputError, naming the row, for a repeated name or a kernel that Triton can't compile.
std::vector<Listed> candidates_in(const Table& table);
std::vector<Listed> read_candidates(const std::filesystem::path& path);

/// What `tilewise.triton.matmul` chooses from. Steps span the same bytes whatever the type.
std::vector<Listed> built_in_candidates(DType dtype);

constexpr std::string_view candidate_columns =
    "tile_m,tile_n,tile_k,warps,stages,group_m,split_k,stream_k";
std::string csv_cells(const Candidate& candidate);

/// One line for people.
std::string describe(const Candidate& candidate);

}  // namespace tilewise::gemm::triton
