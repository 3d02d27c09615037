// Fits the CUTLASS family's analytical model, and prints its costs as the lines of
// src/ops/gemm/cutlass/costs.hpp. FOLDER holds candidates.csv, SET_problems.csv and
// SET_times.csv.gz.
//
//     cutlass_costs_bench fit FOLDER         on the training set; a fifth of it is reported apart
//     cutlass_costs_bench report FOLDER SET  the regret of the present costs on that set

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.hpp"
#include "cost_fitting.hpp"
#include "ops/gemm/cutlass/listing.hpp"
#include "ops/gemm/cutlass/model.hpp"
#include "ops/gemm/tables.hpp"

namespace tilewise::selection::cutlass {
namespace {

#define TILEWISE_CUTLASS_COST(name, value) {#name, &Costs::name},
constexpr NamedConstant<Costs> constants[] = {TILEWISE_CUTLASS_COSTS(TILEWISE_CUTLASS_COST)};
#undef TILEWISE_CUTLASS_COST

const DeviceDescription& h100() {
  static const DeviceDescription device = find_device("h100");
  return device;
}

using Race = fitting::Race<Costs>;

std::vector<Race> read_races(const std::filesystem::path& folder, const std::string& set) {
  std::map<std::string, Candidate, std::less<>> candidates;
  for (const auto& listed : gemm::cutlass::read_candidates(folder / "candidates.csv")) {
    candidates[listed.name] = listed.candidate;
  }
  const std::vector<Problem> problems =
      gemm::problems_in(Table::read(folder / (set + "_problems.csv")));
  std::map<std::array<std::int64_t, 3>, std::size_t> by_size;
  for (std::size_t i = 0; i < problems.size(); ++i)
    by_size[{problems[i].m, problems[i].n, problems[i].k}] = i;
  std::vector<Race> races(problems.size());
  const Table times = Table::read(folder / (set + "_times.csv.gz"));
  const std::array columns = {times.column("m"), times.column("n"), times.column("k"),
                              times.column("candidate"), times.column("time_us")};
  for (std::size_t row = 0; row < times.rows(); ++row) {
    const std::size_t index =
        by_size.at({times.integer(row, columns[0]), times.integer(row, columns[1]),
                    times.integer(row, columns[2])});
    const Problem& problem = problems[index];
    const Candidate& candidate = candidates.at(std::string(times.text(row, columns[3])));
    const auto predict_us = [=,
                             counts = estimate({problem}, candidate, h100())](const Costs& costs) {
      return predict(problem, candidate, counts, h100(), costs).total();
    };
    races[index].runs.push_back({predict_us, times.real(row, columns[4])});
  }
  for (Race& race : races) std::ranges::sort(race.runs, {}, &fitting::Run<Costs>::measured_us);
  return races;
}

}  // namespace
}  // namespace tilewise::selection::cutlass

int main(int argc, char** argv) try {
  namespace cutlass = tilewise::selection::cutlass;
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 2 && words[0] == "fit") {
    tilewise::fitting::fit<cutlass::Costs>(cutlass::read_races(words[1], "train"),
                                           cutlass::constants, /*sampling=*/24);
  } else if (words.size() == 3 && words[0] == "report") {
    tilewise::fitting::print_regret(words[2], cutlass::read_races(words[1], words[2]),
                                    cutlass::Costs{});
  } else {
    tilewise::reject("usage: cutlass_costs_bench fit FOLDER | report FOLDER SET");
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
