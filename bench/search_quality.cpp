// How close each strategy comes to the optimum of fully measured spaces, and what it costs to ask.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <unordered_map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "store/read_results.hpp"
#include "tune/strategy.hpp"

namespace tilewise {
namespace {

constexpr std::string_view usage = R"(Usage: search_quality [OPTION VALUE]... RESULTS...
Prints the mean of optimum / best found, for each strategy in each fully measured space.
  --strategy NAME  only this one
  --budgets LIST   50,100 by default
  --seeds N        seeds 0 to N - 1; 30 by default
  --prior RESULTS  start from these
  --latency N      instead, the CPU time of a suggestion after N runs
)";

struct Settings {
  std::vector<std::string_view> strategies = strategy_names();
  std::vector<std::size_t> budgets = {50, 100};
  std::uint64_t seeds = 30;
  std::string prior;
  std::size_t latency_runs = 0;
  std::vector<std::filesystem::path> files;
};

Settings read_settings(std::span<char*> words) {
  Settings settings;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    if (!word.starts_with('-')) {
      settings.files.emplace_back(word);
      continue;
    }
    if (++i == words.size()) reject("{}", usage);
    if (word == "--strategy") {
      settings.strategies = {words[i]};
    } else if (word == "--budgets") {
      settings.budgets.clear();
      for (const auto budget : split(words[i], ','))
        settings.budgets.push_back(parse_integer(budget, word));
    } else if (word == "--seeds") {
      settings.seeds = parse_integer(words[i], word);
    } else if (word == "--prior") {
      settings.prior = words[i];
    } else if (word == "--latency") {
      settings.latency_runs = parse_integer(words[i], word);
    } else {
      reject("{}", usage);
    }
  }
  if (settings.files.empty()) reject("{}", usage);
  return settings;
}

Space space_of(const Results& results) {
  std::vector<Configuration> rows;
  for (const Record& record : results.records) {
    Configuration& row = rows.emplace_back();
    for (const std::string& name : results.parameters) row.push_back(record.configuration.at(name));
  }
  return Space::from_list(results.parameters, rows);
}

std::vector<PriorResult> costs_in(const Space& space, const Results& results) {
  std::vector<PriorResult> costs;
  for (const Record& record : results.records) {
    if (auto match = space.match(record.configuration))
      costs.push_back({*match, Objective().cost(record.measurement)});
  }
  return costs;
}

class MeasuredSpace {
 public:
  MeasuredSpace(const Results& results, const std::string& prior) : space_(space_of(results)) {
    for (const auto& [configuration, cost] : costs_in(space_, results)) {
      costs_[Value(configuration).repr()] = cost;
      optimum_ = std::min(optimum_, cost);
    }
    if (!prior.empty()) prior_ = costs_in(space_, read_results(prior));
  }

  double quality(std::string_view name, std::size_t budget, std::uint64_t seeds) const {
    double total = 0;
    for (std::uint64_t seed = 0; seed < seeds; ++seed) {
      const auto strategy =
          make_strategy(name, space_, {.seed = seed, .budget = budget, .prior = prior_});
      double best = HUGE_VAL;
      for (std::size_t run = 0; run < budget && best > optimum_; ++run)
        best = std::min(best, step(*strategy));
      total += optimum_ / best;
    }
    return total / static_cast<double>(seeds);
  }

  /// Milliseconds to ask and tell, over the last 50 of `runs` runs.
  double latency(std::string_view name, std::size_t runs) const {
    constexpr std::size_t timed = 50;
    const auto strategy = make_strategy(name, space_, {.budget = runs, .prior = prior_});
    for (std::size_t run = timed; run < runs; ++run) step(*strategy);
    const std::clock_t start = std::clock();
    for (std::size_t run = 0; run < timed; ++run) step(*strategy);
    return 1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC / timed;
  }

 private:
  double step(Strategy& strategy) const {
    const auto configuration = strategy.ask();
    if (!configuration) return HUGE_VAL;
    const double cost = costs_.at(Value(*configuration).repr());
    strategy.tell(*configuration, std::array{cost});
    return cost;
  }

  Space space_;
  std::unordered_map<std::string, double> costs_;
  double optimum_ = HUGE_VAL;
  std::vector<PriorResult> prior_;
};

/// One row of a Markdown table: a cell for each space, and one for their mean.
void print_row(std::string_view name, std::span<const MeasuredSpace> spaces,
               const Settings& settings) {
  const std::size_t figures = settings.latency_runs > 0 ? 1 : settings.budgets.size();
  std::vector<double> means(figures);
  fmt::print("| `{}` |", name);
  for (const MeasuredSpace& space : spaces) {
    for (std::size_t i = 0; i < figures; ++i) {
      const double figure = settings.latency_runs > 0
                                ? space.latency(name, settings.latency_runs)
                                : space.quality(name, settings.budgets[i], settings.seeds);
      means[i] += figure / static_cast<double>(spaces.size());
      fmt::print(" {:.3f} {}", figure, i + 1 < figures ? '/' : '|');
    }
  }
  for (std::size_t i = 0; i < figures; ++i)
    fmt::print(" {:.3f} {}", means[i], i + 1 < figures ? '/' : '|');
  fmt::print("\n");
}

void print_table(const Settings& settings) {
  std::vector<MeasuredSpace> spaces;
  fmt::print("| Strategy |");
  for (const auto& file : settings.files) {
    spaces.emplace_back(read_results(file), settings.prior);
    fmt::print(" {} |", file.stem().stem().string());
  }
  fmt::print(" Mean |\n");
  for (const std::string_view name : settings.strategies) print_row(name, spaces, settings);
}

}  // namespace
}  // namespace tilewise

int main(int argc, char** argv) try {
  tilewise::print_table(tilewise::read_settings(std::span(argv, argc).subspan(1)));
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  std::fputc('\n', stderr);
  return 2;
}
