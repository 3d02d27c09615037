// A short run of the simulation in bench/doe_power.cpp.
#include "../../../bench/planted_effects.hpp"
#include "support/support.hpp"

namespace tilewise::planted {
namespace {

TEST(PlantedEffects, AreFoundAndNoiseIsNot) {
  constexpr int trials = 12;
  Random random(1);
  Score total;
  for (const Scenario& scenario : scenarios) {
    const Simulation simulation(scenario);
    Rate found;
    for (const Given given : {Given::study, Given::table}) {
      found += simulation.run(given, {5, 20}, trials, random).found;
      total.false_calls += simulation.run(given, {}, trials, random).false_calls;
    }
    // No test can be sure of the noise when every column but one holds an effect. For the other
    // designs, the bound allows for two or three unlucky trials.
    if (simulation.spare() > 1) {
      EXPECT_GE(found.share(), 0.8) << scenario.operation << " of " << scenario.factors;
    }
    total.found += found;
  }
  EXPECT_GE(total.found.share(), 0.9);
  // The calls within a trial go together, so their share has a standard error of about 0.4%.
  EXPECT_LE(total.false_calls.share(), analysis::significance_level + 0.008);
}

}  // namespace
}  // namespace tilewise::planted
