// What the analysis concludes when nobody names a model.
#include <cmath>

#include "doe/analysis/datasets.hpp"
#include "doe/analysis/inquiry.hpp"
#include "doe/analysis/optimum.hpp"
#include "space/random.hpp"
#include "store/results.hpp"
#include "support/support.hpp"

namespace tilewise::analysis {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::IsSupersetOf;
using testing::Pointwise;

std::string design_settings(std::string_view operation, std::string_view more = "") {
  return fmt::format(R"("settings": {{"operation": "{}", {}}})", operation, more);
}

/// The runs of a study and their first response, with nothing to say what design they are.
Dataset as_bare_table(const Dataset& data, const std::string& response = "y") {
  std::string csv;
  for (const doe::Factor& factor : data.study.factors) csv += factor.name + ",";
  csv += response;
  for (std::size_t i = 0; i < data.runs.size(); ++i) {
    csv += "\n";
    for (const double setting : data.runs[i].settings) csv += fmt::format("{:.8g},", setting);
    csv += fmt::format("{}", data.values[0][i]);
  }
  return dataset_of(Table::parse(csv, "runs.csv"), {.responses = {response}});
}

TEST(Screening, FindsEffectsWhereMostFactorsHaveOne) {
  Random random(1);
  for (const auto& [operation, factors] : {std::pair{"fractional_factorial", 5},
                                           {"fractional_factorial", 7},
                                           {"plackett_burman", 10},
                                           {"definitive_screening", 6}}) {
    const Dataset study = simulated(factors, design_settings(operation), [&](const doe::Run& run) {
      const doe::Settings& x = run.settings;
      return 100 + 10 * x[0] + 9 * x[1] + 8 * x[2] + 7 * x[3] + 0.1 * random.normal();
    });
    for (const Dataset& data : {study, as_bare_table(study)}) {
      const Analysis analysis = analyze(data, 0);
      EXPECT_THAT(significant_names(analysis), IsSupersetOf({"a", "b", "c", "d"})) << operation;
      EXPECT_NEAR(effect_named(analysis, "d").size, 14, 0.3) << operation;
    }
  }
}

TEST(Screening, FindsAnInteractionThatIsPartlyAliasedWithMainEffects) {
  Random random(2);
  const Dataset data = simulated(8, design_settings("plackett_burman"), [&](const doe::Run& run) {
    const doe::Settings& x = run.settings;
    return 10 * x[0] + 9 * x[1] + 6 * x[0] * x[1] + 0.05 * random.normal();
  });
  const Analysis analysis = analyze(data, 0);
  EXPECT_THAT(significant_names(analysis), IsSupersetOf({"a", "b", "a:b"}));
  for (const char* inert : {"c", "d", "e", "f", "g", "h"})
    EXPECT_NEAR(effect_named(analysis, inert).size, 0, 0.3);
}

TEST(Screening, CreditsTheAliasWhoseFactorsHaveEffects) {
  Random random(3);
  const Dataset data =
      simulated(4, design_settings("fractional_factorial", R"("min_resolution": 4)"),
                [&](const doe::Run& run) {
                  const doe::Settings& x = run.settings;
                  return 10 * x[2] + 9 * x[3] + 6 * x[2] * x[3] + 0.1 * random.normal();
                });
  const Analysis analysis = analyze(data, 0);
  EXPECT_THAT(effect_named(analysis, "c:d").aliases, ElementsAre("a:b"));
}

TEST(BareTables, GetTheAnalysisOfTheirStudy) {
  Random random(4);
  for (const std::string& design :
       {design_settings("central_composite"),
        design_settings("central_composite", R"("axial": "inscribed")"),
        design_settings("box_behnken"), design_settings("latin_hypercube", R"("lhs_samples": 24)"),
        design_settings("full_factorial", R"("replicate_center": 3)")}) {
    const Dataset study = simulated(3, design, [&](const doe::Run& run) {
      const doe::Settings& x = run.settings;
      return 3 * x[0] + 10 * x[0] * x[1] + 8 * x[1] * x[2] - 4 * x[2] * x[2] +
             0.1 * random.normal();
    });
    const Dataset table = as_bare_table(study);
    const Analysis expected = analyze(study, 0);
    const Analysis analysis = analyze(table, 0);
    ASSERT_EQ(effect_names(analysis), effect_names(expected)) << design;
    EXPECT_THAT(significant_names(analysis), IsSupersetOf({"a", "a:b", "b:c"})) << design;
    EXPECT_NEAR(analysis.r2, expected.r2, 1e-6) << design;
  }
}

TEST(BareTables, ACentreThatWasRoundedIsStillOne) {
  Dataset study =
      simulated(3, design_settings("central_composite"), [](const doe::Run&) { return 0.0; }, 1, 4);
  for (doe::Run& run : study.runs) {
    for (double& setting : run.settings) setting = std::floor(setting);
    study.values[0][run.number - 1] = run.settings[0] * run.settings[1] + std::sin(run.number);
  }
  const Dataset table = as_bare_table(study);
  EXPECT_THAT(effect_names(analyze(table, 0)),
              ElementsAre("a", "b", "c", "a:b", "a:c", "b:c", "a^2", "b^2", "c^2"));
}

TEST(Optimum, KeepsToTheBallThatTheRunsExplored) {
  const auto plane = [](const doe::Run& run) {
    return run.settings[0] + run.settings[1] + run.settings[2];
  };
  for (const auto& [design, radius] :
       {std::pair{design_settings("box_behnken"), std::sqrt(2.0)},
        {design_settings("central_composite", R"("axial": "inscribed")"),
         std::sqrt(3.0) / std::pow(8, 0.25)},
        {design_settings("central_composite"), std::sqrt(3.0)}}) {
    const Dataset study = simulated(3, design, plane);
    for (const Dataset& data : {study, as_bare_table(study, "yield")}) {
      const Analysis analysis = analyze(data, 0);
      EXPECT_THAT(optimize({&analysis}).predicted->settings,
                  Pointwise(DoubleNear(0.01), std::vector(3, radius / std::sqrt(3.0))))
          << design;
    }
  }
}

TEST(Optimum, KeepsTiedFactorsTied) {
  std::string csv = "a,b,c,heat,yield\n";
  for (int i = 0; i < 32; ++i) {
    const int a = i % 4;
    const int b = i / 4 % 4;
    if (a + b <= 3) csv += fmt::format("{},{},{},{},{}\n", a, b, 3 - a - b, i / 16, a * b + i / 16);
  }
  const Dataset data = dataset_of(Table::parse(csv, "runs.csv"), {{"yield"}});
  const Analysis analysis = analyze(data, 0);
  const doe::Settings best = optimize({&analysis}).predicted->settings;
  EXPECT_NEAR(best[0] + best[1] + best[2], 3, 1e-3);
}

TEST(Optimum, FollowsAPeakBeyondTheCube) {
  std::string csv = "a,b,yield\n0,0,-1.69\n";
  for (int i = 0; i < 25; ++i) {
    const int a = i % 5 - 2;
    const int b = i / 5 - 2;
    if (std::abs(a) + std::abs(b) == 2 || i == 12)
      csv += fmt::format("{},{},{}\n", a, b, -std::pow(a - 1.3, 2) - b * b);
  }
  const Dataset data = dataset_of(Table::parse(csv, "runs.csv"), {{"yield"}});
  const Analysis analysis = analyze(data, 0);
  EXPECT_THAT(optimize({&analysis}).predicted->settings, Pointwise(DoubleNear(1e-3), {1.3, 0.0}));
}

TEST(Optimum, NeverGuessesADirection) {
  const auto best_run = [](const std::string& response) {
    const Dataset data =
        dataset_of(Table::parse("a," + response + "\n1,5\n2,9\n", "runs.csv"), {{response}});
    const Analysis analysis = analyze(data, 0);
    return optimize({&analysis}).observed.front().run;
  };
  EXPECT_EQ(best_run("time"), 1);
  EXPECT_EQ(best_run("gflops"), 2);
  EXPECT_REJECTED(best_run("score"), "--goal 'score:max' or --goal 'score:min'");

  const Dataset study = simulated(2, R"("responses": [{"name": "time"}])",
                                  [](const doe::Run& run) { return run.settings[0] + 2; });
  const Analysis analysis = analyze(study, 0);
  EXPECT_REJECTED(optimize({&analysis}), "--goal 'time:min'");
}

TEST(Search, AFewSlowRunsDontHideWhatMatters) {
  Random random(5);
  Results results{.parameters = {"tile", "unroll", "pad"}};
  for (int i = 0; i < 60; ++i) {
    const int tile = 16 << random.below(3);
    const int unroll = 1 << random.below(3);
    const double time = 640.0 / tile / unroll * (i == 7 ? 200 : 1);
    results.records.push_back(
        {{{"tile", tile}, {"unroll", unroll}, {"pad", i % 2}}, Measurement::of({{"time", time}})});
  }
  const Dataset data = dataset_of(results, {});
  EXPECT_THAT(significant_names(analyze(data, 0)), ElementsAre("tile", "unroll"));
}

TEST(Search, IdleParametersDontStandInForTheOneThatMatters) {
  Random random(6);
  Results results{.parameters = {"pad", "shared"}};
  for (int i = 0; i < 20; ++i) {
    results.records.push_back({{{"pad", i == 0 ? 2 : i % 2 + i % 4 / 3 * 2}, {"shared", i % 2}},
                               Measurement::of({{"time", 20 - 8 * (i % 2) + random.normal()}})});
  }
  results.records[2].configuration["pad"] = 1;
  const Dataset data = dataset_of(results, {});
  const Analysis analysis = analyze(data, 0);
  EXPECT_THAT(significant_names(analysis), ElementsAre("shared"));
  EXPECT_GT(effect_named(analysis, "shared").percent, 80);
}

TEST(Transforms, AreFittedAndUndone) {
  const Dataset data = simulated(2, design_settings("central_composite"), [](const doe::Run& run) {
    return std::exp(1 + 2 * run.settings[0] - run.settings[1]);
  });
  const Analysis analysis = analyze_with(data, "log(response) ~ a + b");
  EXPECT_EQ(analysis.name, "log(response)");
  EXPECT_NEAR(effect_named(analysis, "a").size, 4, 1e-12);
  EXPECT_NEAR(optimize({&analysis}).predicted->responses.front().value, std::exp(4), 1e-6);
  for (const char* text : {"log10(y)", "log2(y)", "sqrt(y)", "1/y", "y^-0.5"}) {
    const auto [transform, name] = Transform::parse(text);
    EXPECT_EQ(transform.name(name), text);
    EXPECT_NEAR(transform.inverse(transform(7)), 7, 1e-12);
  }
  EXPECT_REJECTED(analyze_with(table_of("a,y\n1,2\n2,0\n"), "log(y) ~ a"), "y is 0 in run 2");
}

}  // namespace
}  // namespace tilewise::analysis
