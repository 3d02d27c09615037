#include "ops/gemm/tables.hpp"

#include <algorithm>
#include "base/error.hpp"
#include "base/text.hpp"
#include "ops/gemm/columns.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/variants.hpp"
#include "ops/gemm/workload.hpp"

namespace tilewise::gemm {
namespace {

/// What other tools call our columns. Case, spaces and underscores don't count.
constexpr std::pair<std::string_view, std::string_view> other_names[] = {
    {"batch", "b,bs,batches,batch_size,batch_count,groups,num_groups"},
    {"dtype", "data_type,precision,in_dtype,input_dtype,a_dtype,dtype_a"},
    {"b_dtype", "dtype_b,weight_dtype"},
    {"out_dtype", "output_dtype,d_dtype,dtype_d,dtype_out"},
    {"a_layout", "layout_a"},
    {"b_layout", "layout_b"},
    {"fast_accumulation", "fast_accum,use_fast_accum,use_fast_acc"},
    {"bias", "has_bias,use_bias"},
    {"activation", "act"}};

/// The names under which the table has one of our columns. Ours shuts the others out.
std::vector<std::string_view> names_for(const Table& table, std::string_view ours) {
  if (table.find(ours)) return {ours};
  std::vector<std::string_view> names;
  for (const auto& [name, others] : other_names) {
    if (name == ours) names = split(others, ',');
  }
  // Beside an A, a B is the other matrix.
  std::erase_if(names,
                [&](auto name) { return !table.find(name) || (name == "b" && table.find("a")); });
  return names;
}

/// For a column whose cells set several members, which `read` does.
using CellReader = void (*)(std::string_view text, std::string_view what, Problem& problem);

using gemm::read_column;

void read_column(const Table& table, std::string_view name, CellReader read,
                 std::vector<Problem>& problems) {
  const std::optional<std::size_t> column = table.find(name);
  if (!column) return;
  // Tables of timings have hundreds of rows for each problem.
  std::tuple<std::string_view, Problem, Problem> last;
  for (std::size_t row = 0; row < problems.size(); ++row) {
    auto& [cell, before, after] = last;
    const std::string_view text = table.text(row, *column);
    if (text.empty()) continue;
    if (text != cell || problems[row] != before) {
      last = {text, problems[row], problems[row]};
      read(text, table.place(row, *column), after);
    }
    problems[row] = after;
  }
}

/// Where A's type isn't given, an unpacked B's serves for both.
void read_only_dtype(std::string_view text, std::string_view what, Problem& problem) {
  (names_packed_integers_or_fp4(text) ? read_b_dtype : read_dtype)(text, what, problem);
}

template <typename Record, typename Target>
void read_known(const Table& table, std::string_view ours, Target member,
                std::vector<Record>& records) {
  const std::vector<std::string_view> names = names_for(table, ours);
  for (const std::string_view name : names) {
    const std::vector<Record> before = name == names.front() ? std::vector<Record>() : records;
    read_column(table, name, member, records);
    const auto differs = std::ranges::mismatch(before, records).in1;
    if (differs == before.end()) continue;
    reject("{}: '{}' and '{}' differ, but both give the {}; keep one, or name it so",
           table.place(differs - before.begin()), names.front(), name, ours);
  }
}

void read_kinds(const Table& table, std::vector<Problem>& problems) {
  read_known(table, "dtype", read_dtype, problems);
  read_known(table, "b_dtype", names_for(table, "dtype").empty() ? read_only_dtype : read_b_dtype,
             problems);
  read_known(table, "a_layout", &Problem::a_layout, problems);
  read_known(table, "b_layout", &Problem::b_layout, problems);
  read_known(table, "epilogue", &Problem::epilogue, problems);
  read_known(table, "out_dtype", &Problem::out_dtype, problems);
  read_known(table, "scaling", read_scaling, problems);
  read_known(table, "grouping", read_grouping, problems);
  read_known(table, "fast_accumulation", &Problem::fast_accumulation, problems);

  std::vector<Epilogue> steps(problems.size());
  std::ranges::transform(problems, steps.begin(), &Problem::epilogue);
  read_known(table, "bias", &Epilogue::bias, steps);
  read_known(table, "activation", &Epilogue::activation, steps);
  read_known(table, "residual", &Epilogue::residual, steps);
  for (std::size_t row = 0; row < steps.size(); ++row) problems[row].epilogue = steps[row];

  std::vector<WeightFormat> formats(problems.size());
  std::ranges::transform(problems, formats.begin(), &Problem::weights);
  read_known(table, "group_size", &WeightFormat::group_size, formats);
  read_known(table, "zero_points", &WeightFormat::zero_points, formats);
  for (std::size_t row = 0; row < formats.size(); ++row) {
    if (is_packed(problems[row])) problems[row].weights = formats[row];
  }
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
  read_known(table, "batch", &Problem::batch, problems);
  read_column(table, "top_k", &Problem::top_k, problems);
  read_column(table, "expected_m", &Problem::expected_m, problems);
  validate_rows(table, problems);
  return problems;
}

std::vector<std::string> unread_columns(const Table& table) {
  constexpr std::string_view remarks =
      "name,id,index,label,model,layer,source,note,notes,comment,count,time,us,ms,tflops,gflops";
  std::vector<std::string> unread = table.names();
  const std::string known =
      fmt::format("{},bias,activation,residual,b_dtype,group_size,zero_points,top_k,{}",
                  problem_columns, remarks);
  for (const std::string_view ours : split(known, ',')) {
    for (const std::string_view name : names_for(table, ours))
      std::erase(unread, table.names()[table.column(name)]);
  }
  std::erase_if(unread,
                [](const std::string& name) { return name.empty() || name.ends_with("_us"); });
  return unread;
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
                     dtype_text(problem), name_of(problem.a_layout), name_of(problem.b_layout),
                     epilogue_text(problem.epilogue), name_of(output_type(problem)),
                     scaling_text(problem), problem.fast_accumulation, problem.batch,
                     grouping_text(problem), problem.expected_m);
}

std::string csv_cells(const Config& config) {
  return fmt::format("{:d},{},{},{},{},{},{},{},{},{:d},{},{},{}", config.swap_ab, config.tile_m,
                     config.tile_n, config.tile_k, config.stages, name_of(config.schedule),
                     config.cluster_m, config.cluster_n, config.split_k, config.persistent,
                     name_of(config.store), name_of(config.raster), config.swizzle);
}

}  // namespace tilewise::gemm
