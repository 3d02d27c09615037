// Tables, and all that is read from them.

#include "base/table.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/csv.hpp"
#include "base/encoding.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "doe/analysis/dataset.hpp"
#include "learn/timing_tables.hpp"
#include "ops/gemm/family.hpp"
#include "ops/gemm/sm90/winners.hpp"
#include "ops/gemm/tables.hpp"
#include "readers.hpp"
#include "tune/sizes/sizes.hpp"

namespace tilewise::fuzz {
namespace {

Table table_with(std::string_view input, const std::vector<std::string>& required) {
  static const std::string origin = scratch_folder() / "table.csv";
  return Table::parse(as_utf8(input), origin, required);
}

/// Spares a reader the tables that are for others.
void expect_word(std::string_view input, std::string_view word) {
  if (lower(input).find(word) == std::string::npos) reject("it lacks {}", word);
}

void read_table_cells(std::string_view input) {
  const Table table = table_with(input, {});
  for (std::size_t column = 0; column < table.names().size(); ++column) {
    if (table.rows() == 0) break;
    const std::string_view cell = table.text(table.rows() - 1, column);
    const std::string line = csv_cell(cell) + ",1";
    CsvScanner scanner(line, ',');
    require(scanner.next() && scanner.cells().front() == trim(cell), "a written cell reads back");
    if (table.is_number(0, column)) require(std::isfinite(table.real(0, column)), "it is finite");
  }
}

void read_table_problems(std::string_view input) {
  for (const Problem& problem : gemm::problems_in(table_with(input, {"n", "k"}))) {
    gemm::Workload::packed(problem, {.group_alignment = 8});
  }
}

void read_table_sizes(std::string_view input) {
  expect_word(input, "k");
  const std::vector<std::string> constants{"M", "N", "K", "dtype"};
  const SizeList list = SizeList::read(scratch_file("sizes.csv", input), constants);
  for (const Variables& size : list.sizes) {
    require(size.size() == list.names.size(), "a size sets each constant");
    require(size_distance(size, list.sizes.front()) >= 0, "sizes are some way apart");
  }
}

void read_table_timings(std::string_view input) {
  static const learn::ReadingOptions options{
      .device = find_device("h100"),
      .candidates = scratch_file("candidates.csv",
                                 "candidate,swap_ab,tile_m,tile_n,tile_k,stages,schedule\n"
                                 "a,0,128,128,64,4,cooperative\nb,1,64,64,64,4,pingpong\n")};
  learn::TimingSorter sorter;
  learn::sort_table(table_with(input, {"m", "n", "k"}), options, sorter);
  const std::vector<learn::TimedProblem> problems = sorter.finish();
  if (problems.empty()) reject("all were skipped");
  for (const learn::TimedProblem& timed : problems) {
    const ranking::Rows rows =
        timed.family->rows(timed.task, ops::kernels_of(timed.timings), timed.device, {});
    require(rows.settings.size() == timed.timings.size(), "a ranker can take each kernel");
  }
}

void read_table_winner(std::string_view input) {
  expect_word(input, "format");
  ::setenv("TILEWISE_WINNERS_DIR", scratch_folder().c_str(), 1);
  scratch_file("card/winner.csv", input);
  static const DeviceDescription device = find_device("h100");
  const gemm::Workload workload = gemm::Workload::packed({.m = 16, .n = 152, .k = 4592});
  if (gemm::sm90::Winners("card").find(workload, device) == nullptr) reject("it isn't used");
}

void read_table_dataset(std::string_view input) {
  expect_word(input, "time");
  const analysis::Dataset data = analysis::dataset_of(
      table_with(input, {"time"}), {.responses = {"time"}, .partial = input.size() % 2 == 0});
  for (const doe::Run& run : data.runs) {
    require(run.settings.size() == data.study.factors.size(), "a run sets each factor");
  }
}

void read_table_observations(std::string_view input) {
  using enum doe::Factor::Kind;
  static const doe::Study study{.factors = {{"size", continuous, {"1", "9"}, {1, 9}},
                                            {"unroll", ordinal, {"2", "4"}, {2, 4}},
                                            {"kind", categorical, {"fast", "1.0"}}},
                                .responses = {{"time"}}};
  expect_word(input, "unroll");
  const doe::Observations found = doe::load_observations(
      study, {.data = scratch_file("runs.csv", input), .partial = input.size() % 2 == 0});
  require(found.values.front().size() == found.runs.size(), "each run has its response");
  analysis::dataset_of(study, found);
}

constexpr Reader readers_of_tables[] = {
    {"cells", read_table_cells},
    {"problems", read_table_problems},
    {"sizes to tune", read_table_sizes},
    {"CUTLASS candidates",
     [](std::string_view input) {
       expect_word(input, "schedule");
       gemm::cutlass::family().candidates_in(table_with(input, {"tile_m"}));
     }},
    {"Triton candidates",
     [](std::string_view input) {
       expect_word(input, "warps");
       gemm::triton::family().candidates_in(table_with(input, {"tile_m"}));
     }},
    {"timings", read_table_timings},
    {"profiler's table",
     [](std::string_view input) {
       expect_word(input, "disposition");
       read_table_timings(input);
     }},
    {"winner", read_table_winner},
    {"data to analyse", read_table_dataset},
    {"observations", read_table_observations}};

}  // namespace

Readers table_readers() { return readers_of_tables; }

}  // namespace tilewise::fuzz
