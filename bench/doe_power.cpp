// How often `doe analyze` finds planted effects, and how often it calls noise real.
// Usage: doe_power_bench [TRIALS]

#include <array>
#include <map>

#include "planted_effects.hpp"

namespace {

using tilewise::planted::Given;
using tilewise::planted::Score;

constexpr std::array<tilewise::planted::Sizes, 4> sizes{{{0, 0}, {5, 5}, {5, 20}, {20, 20}}};
using Scores = std::array<Score, sizes.size()>;

void print(const std::string& label, const Scores& scores) {
  tilewise::planted::Rate beside_effects;
  fmt::print("{:<58}", label);
  for (std::size_t i = 1; i < sizes.size(); ++i) {
    fmt::print("{:>8.1f}", 100 * scores[i].found.share());
    beside_effects += scores[i].false_calls;
  }
  fmt::print("{:>8.1f}{:>8.1f}\n", 100 * scores[0].false_calls.share(),
             100 * beside_effects.share());
}

}  // namespace

int main(int argc, char** argv) {
  using namespace tilewise;
  const int trials = argc > 1 ? static_cast<int>(parse_integer(argv[1], "TRIALS")) : 300;
  fmt::print("{:<58}{:>24}{:>16}\n{:<58}{:>8}{:>8}{:>8}{:>8}{:>8}\n", "", "% found",
             "% false calls", "", "5 se", "5-20 se", "20 se", "alone", "beside");
  std::map<std::string, Scores> totals;
  Random random(2);  // No prior was tuned on this seed.
  for (const planted::Scenario& scenario : planted::scenarios) {
    const planted::Simulation simulation(scenario);
    const int spare = std::min(simulation.spare(), analysis::enough_error_df);
    for (const Given given : {Given::study, Given::table}) {
      const char* form = given == Given::study ? "study" : "table";
      Scores scores;
      for (std::size_t i = 0; i < sizes.size(); ++i) {
        scores[i] = simulation.run(given, sizes[i], trials, random);
        totals[fmt::format("{}{} spare", spare,
                           spare == analysis::enough_error_df ? " or more" : "")][i] += scores[i];
        totals[fmt::format("every {}", form)][i] += scores[i];
      }
      print(fmt::format("{}, {} in {}, {} spare, {}", scenario.operation, scenario.factors,
                        simulation.runs(), simulation.spare(), form),
            scores);
    }
  }
  fmt::print("\n");
  for (const auto& [label, scores] : totals) print(label, scores);
}
