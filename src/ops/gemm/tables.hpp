#pragma once

// Problems and configurations in users' tables.

#include <vector>

#include "base/table.hpp"
#include "tilewise/config.hpp"
#include "tilewise/problem.hpp"

namespace tilewise::gemm {

/// A problem for each row. The table needs n and k. Columns named as Problem's other members,
/// or as other tools name them, override `defaults` unless the cell is empty.
std::vector<Problem> problems_in(const Table& table, const Problem& defaults = {});

/// The columns that `problems_in` passes over, unless they only name a row or hold its results.
std::vector<std::string> unread_columns(const Table& table);

/// As `problems_in`, but only the types, layouts, epilogue and grouping. The sizes stay 0.
std::vector<Problem> kinds_in(const Table& table);

/// A configuration for each row, from columns named as Config's members.
std::vector<Config> configs_in(const Table& table);

/// The reverse of `csv_cells`.
Config parse_config(std::string_view cells);

/// The columns that those two read, and a CSV row's cells for them.
constexpr std::string_view problem_columns =
    "m,n,k,dtype,a_layout,b_layout,epilogue,out_dtype,scaling,fast_accumulation,batch,grouping,"
    "expected_m";
constexpr std::string_view config_columns =
    "swap_ab,tile_m,tile_n,tile_k,stages,schedule,cluster_m,cluster_n,split_k,persistent,store,"
    "raster,swizzle";
std::string csv_cells(const Problem& problem);
std::string csv_cells(const Config& config);

}  // namespace tilewise::gemm
