#include "ops/gemm/triton/listing.hpp"

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "gemm/spec.cuh"
#include "ops/columns.hpp"

namespace tilewise {

std::span<const EmbeddedFile> triton_candidate_files();

namespace gemm::triton {

bool lists_candidates(const Table& table) { return table.find("warps").has_value(); }

std::vector<Candidate> configs_in(const Table& table) {
  std::vector<Candidate> candidates(table.rows());
  read_column(table, "tile_m", &Candidate::tile_m, candidates, true);
  read_column(table, "tile_n", &Candidate::tile_n, candidates, true);
  read_column(table, "tile_k", &Candidate::tile_k, candidates, true);
  read_column(table, "warps", &Candidate::warps, candidates, true);
  read_column(table, "stages", &Candidate::stages, candidates, true);
  read_column(table, "group_m", &Candidate::group_m, candidates);
  read_column(table, "split_k", &Candidate::split_k, candidates);
  read_column(table, "stream_k", &Candidate::stream_k, candidates);
  return candidates;
}

std::vector<Listed> candidates_in(const Table& table) {
  const std::vector<Candidate> candidates = triton::configs_in(table);
  std::vector<std::string> names = candidate_names(table);
  std::vector<Listed> rows;
  rows.reserve(names.size());
  for (std::size_t row = 0; row < names.size(); ++row) {
    if (const char* reason = build_objection(candidates[row])) {
      reject("{}: this is no Triton kernel: {}", table.place(row), reason);
    }
    rows.push_back({std::move(names[row]), candidates[row]});
  }
  return rows;
}

std::vector<Listed> read_candidates(const std::filesystem::path& path) {
  return candidates_in(read_candidate_table(path));
}

std::vector<Listed> built_in_candidates(DType dtype) {
  static const std::vector<Listed> for_16_bits = candidates_in(
      Table::parse(triton_candidate_files().front().content, "the built-in candidates"));
  std::vector<Listed> rows = for_16_bits;
  for (Listed& row : rows) row.candidate.tile_k = 2 * row.candidate.tile_k / kernel::size_of(dtype);
  return rows;
}

std::string csv_cells(const Candidate& candidate) {
  return fmt::format("{},{},{},{},{},{},{},{:d}", candidate.tile_m, candidate.tile_n,
                     candidate.tile_k, candidate.warps, candidate.stages, candidate.group_m,
                     candidate.split_k, candidate.stream_k);
}

std::string describe(const Candidate& candidate) {
  std::string text =
      fmt::format("{}x{}x{}, {} warps, {} stages, groups of {}", candidate.tile_m, candidate.tile_n,
                  candidate.tile_k, candidate.warps, candidate.stages, candidate.group_m);
  if (candidate.split_k > 1) text += fmt::format(", split-K {}", candidate.split_k);
  return candidate.stream_k ? text + ", stream-K" : text;
}

}  // namespace gemm::triton
}  // namespace tilewise
