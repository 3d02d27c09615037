#include "ops/gemm/tables.hpp"

#include <limits>

#include "base/error.hpp"
#include "ops/columns.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/workload.hpp"

namespace tilewise::gemm {
namespace {

void read_kinds(const Table& table, std::vector<Problem>& problems) {
  read_column(table, "dtype", &Problem::dtype, problems);
  read_column(table, "a_layout", &Problem::a_layout, problems);
  read_column(table, "b_layout", &Problem::b_layout, problems);
  read_column(table, "epilogue", &Problem::epilogue, problems);
  read_column(table, "out_dtype", &Problem::out_dtype, problems);
  read_column(table, "scaling", &Problem::scaling, problems);
  read_column(table, "fast_accumulation", &Problem::fast_accumulation, problems);
}

void validate_rows(const Table& table, const std::vector<Problem>& problems) {
  for (std::size_t row = 0; row < problems.size(); ++row) {
    try {
      validate(problems[row], {.group_alignment = 8});
    } catch (const InputError& error) {
      reject("{}: {}", table.place(row), error.what());
    }
  }
}

}  // namespace

std::vector<Problem> problems_in(const Table& table, const Problem& defaults) {
  std::vector<Problem> problems(table.rows(), defaults);
  read_column(table, "m", &Problem::m, problems, table.find("m").has_value());
  read_column(table, "n", &Problem::n, problems, true);
  read_column(table, "k", &Problem::k, problems, true);
  read_kinds(table, problems);
  read_column(table, "batch", &Problem::batch, problems);
  read_column(table, "grouping", &Problem::grouping, problems);
  read_column(table, "expected_m", &Problem::expected_m, problems);
  validate_rows(table, problems);
  return problems;
}

std::vector<Problem> kinds_in(const Table& table) {
  std::vector<Problem> kinds(table.rows());
  read_kinds(table, kinds);
  validate_rows(table, kinds);
  return kinds;
}

std::vector<Config> configs_in(const Table& table) {
  std::vector<Config> configs(table.rows());
  read_column(table, "swap_ab", &Config::swap_ab, configs, true);
  read_column(table, "tile_m", &Config::tile_m, configs, true);
  read_column(table, "tile_n", &Config::tile_n, configs, true);
  read_column(table, "tile_k", &Config::tile_k, configs, true);
  read_column(table, "stages", &Config::stages, configs, true);
  read_column(table, "schedule", &Config::schedule, configs, true);
  read_column(table, "cluster_m", &Config::cluster_m, configs);
  read_column(table, "cluster_n", &Config::cluster_n, configs);
  read_column(table, "split_k", &Config::split_k, configs);
  read_column(table, "persistent", &Config::persistent, configs);
  read_column(table, "store", &Config::store, configs);
  read_column(table, "raster", &Config::raster, configs);
  read_column(table, "swizzle", &Config::swizzle, configs);
  return configs;
}

Config parse_config(std::string_view cells) {
  const std::vector<Config> configs =
      configs_in(Table::parse(fmt::format("{}\n{}\n", config_columns, cells), "a configuration"));
  if (configs.size() != 1) reject("'{}' is not one configuration", cells);
  return configs.front();
}

std::string csv_cells(const Problem& problem) {
  return fmt::format("{},{},{},{},{},{},{},{},{},{:d},{},{},{}", problem.m, problem.n, problem.k,
                     name_of(problem.dtype), name_of(problem.a_layout), name_of(problem.b_layout),
                     epilogue_text(problem.epilogue), name_of(output_type(problem)),
                     name_of(problem.scaling), problem.fast_accumulation, problem.batch,
                     name_of(problem.grouping), problem.expected_m);
}

std::string csv_cells(const Config& config) {
  return fmt::format("{:d},{},{},{},{},{},{},{},{},{:d},{},{},{}", config.swap_ab, config.tile_m,
                     config.tile_n, config.tile_k, config.stages, name_of(config.schedule),
                     config.cluster_m, config.cluster_n, config.split_k, config.persistent,
                     name_of(config.store), name_of(config.raster), config.swizzle);
}

}  // namespace tilewise::gemm
