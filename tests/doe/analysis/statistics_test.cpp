#include <fmt/core.h>
#include <rapidcheck.h>

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "doe/analysis/datasets.hpp"
#include "doe/analysis/inquiry.hpp"
#include "doe/analysis/optimum.hpp"
#include "space/random.hpp"
#include "store/results.hpp"
#include "support/support.hpp"

namespace tilewise::analysis {
namespace {

using testing::Contains;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pointwise;

/// Unbalanced, with a of three levels, b of four and c of two.
std::string random_table(std::uint64_t seed, int rows) {
  Random random(seed);
  std::string csv = "a,b,c,y\n";
  for (int i = 0; i < rows; ++i) {
    const auto a = i < 24 ? i % 3 : random.below(3);
    const auto b = i < 24 ? i / 3 % 4 : random.below(a + 2);
    const auto c = i < 24 ? i / 12 : random.below(2);
    csv += fmt::format("p{},{},{},{}\n", a, 16 << b, c,
                       static_cast<double>(a * b + c) + random.normal());
  }
  return csv;
}

TEST(Statistics, TypeTwoSumsAreDifferencesOfNestedFits) {
  EXPECT_TRUE(rc::check([](std::uint64_t seed) {
    const Dataset data = table_of(random_table(seed, 50));
    const auto residual = [&](const char* model) {
      return analyze_with(data, model).fit->residual().sum;
    };
    const Analysis full = analyze_with(data, "a*C(b) + c");
    RC_ASSERT(std::abs(effect_named(full, "a").squares.sum -
                       (residual("C(b) + c") - residual("a + C(b) + c"))) < 1e-9);
    RC_ASSERT(std::abs(effect_named(full, "c").squares.sum -
                       (residual("a*C(b)") - residual("a*C(b) + c"))) < 1e-9);
    RC_ASSERT(effect_named(full, "a:b").squares.df == 6);
  }));
}

TEST(Statistics, PredictedR2IsThatOfLeavingEachRunOut) {
  const Dataset data = table_of(random_table(1, 40));
  double press = 0;
  for (std::size_t i = 0; i < data.runs.size(); ++i) {
    Dataset others = data;
    others.values[0][i] = unknown;
    press +=
        std::pow(data.values[0][i] - analyze(others, 0).fit->value_at(data.runs[i].settings), 2);
  }
  const Analysis analysis = analyze(data, 0);
  EXPECT_NEAR(analysis.predicted_r2, 1 - press / analysis.sample->total.sum, 1e-12);
}

TEST(Statistics, AManyLevelEffectIsTheRangeOfAdjustedMeans) {
  const Dataset data =
      table_of("a,b,y\nx,1,0\nx,1,0\nx,1,0\nx,2,10\nw,1,3\nw,2,13\nw,2,13\nz,1,-4\nz,2,6\nz,2,6\n");
  const Analysis analysis = analyze(data, 0);
  EXPECT_NEAR(effect_named(analysis, "a").size, 7, 1e-12);
  EXPECT_NEAR(analysis.levels.front().adjusted_mean, 8, 1e-12);
  EXPECT_TRUE(std::isnan(effect_named(analysis, "a").p_value));
  EXPECT_THAT(analysis.notes, Contains(HasSubstr("fits exactly")));
}

TEST(Statistics, LargeProblemsAreSolvedAsWellAsSmallOnes) {
  Random random(2);
  std::string csv = "a,b,y\n";
  for (int i = 0; i < 6000; ++i) {
    const auto a = random.below(200);
    const auto b = random.below(150);
    csv += fmt::format("{},{},{}\n", a, b, a * a + 3 * b);
  }
  const Dataset data = table_of(csv);
  const Analysis analysis = analyze(data, 0);
  EXPECT_NEAR(effect_named(analysis, "a").size, 199 * 199, 1e-8);
  EXPECT_NEAR(effect_named(analysis, "b").size, 3 * 149, 1e-8);
  EXPECT_THAT(analysis.notes, Contains(HasSubstr("fits exactly")));
  double leverage = 0;
  for (std::size_t i = 0; i < data.runs.size(); ++i) leverage += analysis.fit->leverage(i);
  EXPECT_NEAR(leverage, 349, 1e-8);
}

TEST(Statistics, LevelsThatOccurOnlyTogetherHaveNoEffect) {
  const Dataset data = table_of("a,b,y\np,s,1\np,t,2\nq,s,4\nq,t,5.5\nr,u,9\nr,u,9.5\n");
  const Analysis analysis = analyze(data, 0);
  for (const Effect& effect : analysis.effects) {
    EXPECT_TRUE(std::isnan(effect.size));
    EXPECT_EQ(effect.squares.df, 1);
  }
  EXPECT_NEAR(effect_named(analysis, "a").squares.sum, 3.25 * 3.25, 1e-12);
  EXPECT_TRUE(std::isnan(analysis.fit->value_at({2, 0})));
  EXPECT_THAT(analysis.notes, Contains(HasSubstr("only together")));
  EXPECT_THAT(analysis.notes, Contains(HasSubstr("terms overlap")));
}

TEST(Designs, BlocksTakeUpWhatDiffersBetweenThem) {
  const Dataset data = simulated(2, R"("settings": {"block_count": 3})", [](const doe::Run& run) {
    return run.settings[0] + 10 * run.block;
  });
  const Analysis analysis = analyze(data, 0);
  EXPECT_THAT(effect_names(analysis), ElementsAre("(blocks)", "a", "b", "a:b"));
  EXPECT_NEAR(analysis.r2, 1, 1e-12);
  EXPECT_NEAR(analysis.fit->value_at({1, 1}), 21, 1e-12);
}

TEST(Designs, WholePlotFactorsAreTestedAgainstWholePlots) {
  Random random(3);
  const Dataset data =
      simulated(3, R"("settings": {"operation": "split_plot", "whole_plot_replicates": 3})",
                [&](const doe::Run& run) {
                  return run.settings[1] + 5 * std::sin(run.whole_plot) + 0.1 * random.normal();
                });
  // The whole-plot stratum is the analysis of the plots' means.
  std::map<int, std::pair<double, double>> plots;
  for (std::size_t i = 0; i < data.runs.size(); ++i) {
    auto& [a, mean] = plots[data.runs[i].whole_plot];
    a = data.runs[i].settings[0];
    mean += data.values[0][i] / 4;
  }
  std::string csv = "a,y\n";
  for (const auto& [number, plot] : plots) csv += fmt::format("{},{}\n", plot.first, plot.second);
  const Dataset means = table_of(csv);
  const Effect expected = analyze(means, 0).effects.front();

  const Analysis analysis = analyze(data, 0);
  EXPECT_NEAR(effect_named(analysis, "a").std_error, expected.std_error, 1e-10);
  EXPECT_NEAR(effect_named(analysis, "a").p_value, expected.p_value, 1e-10);
  EXPECT_LT(effect_named(analysis, "a:b").std_error, 0.1);
  EXPECT_EQ(analysis.fit->subplot_error().df, 13);
}

TEST(Designs, AMixtureGetsScheffesModel) {
  const Dataset data = simulated(
      3, R"("settings": {"operation": "mixture_simplex_centroid"})",
      [](const doe::Run& run) {
        const doe::Settings& x = run.settings;
        return (10 * x[0] + 10 * x[1] + 4 * x[2]) / 100 + 8 * x[0] * x[1] / 1e4;
      },
      0, 100);
  const Analysis analysis = analyze(data, 0);
  std::vector<double> coefficients;
  for (const Coefficient& coefficient : analysis.equation)
    coefficients.push_back(coefficient.estimate.value);
  EXPECT_THAT(coefficients, Pointwise(DoubleNear(1e-3), {10, 10, 4, 8, 0, 0}));
  EXPECT_NEAR(effect_named(analysis, "a:b").size, 2, 1e-3);
  EXPECT_THAT(optimize({&analysis}).predicted->settings, Pointwise(DoubleNear(1e-2), {50, 50, 0}));
}

TEST(Designs, AFractionNamesItsAliases) {
  const Dataset data =
      simulated(4, R"("settings": {"operation": "fractional_factorial", "min_resolution": 4})",
                [](const doe::Run& run) { return std::sqrt(run.number); });
  const Analysis analysis = analyze(data, 0);
  EXPECT_THAT(effect_named(analysis, "a:b").aliases, ElementsAre("c:d"));
  EXPECT_EQ(analysis.shortfall.runs.size(), 3);
}

TEST(Designs, CentrePointsShowCurvatureButNoSquares) {
  const Dataset data =
      simulated(3, R"("settings": {"replicate_center": 3})",
                [](const doe::Run& run) { return 5 * run.settings[1] * run.settings[1]; });
  for (const Analysis& analysis : {analyze(data, 0), analyze_with(data, "quadratic")}) {
    EXPECT_THAT(effect_names(analysis),
                ElementsAre("a", "b", "c", "a:b", "a:c", "b:c", "(curvature)"));
    EXPECT_NEAR(effect_named(analysis, "(curvature)").size, -5, 1e-12);
    EXPECT_FALSE(analysis.stationary);
  }
}

TEST(Shortfall, TheRunsThatItNamesMakeEveryTermEstimable) {
  Dataset data =
      simulated(3, R"("settings": {})", [](const doe::Run& run) { return std::sqrt(run.number); });
  const Shortfall shortfall = analyze_with(data, "quadratic").shortfall;
  EXPECT_THAT(shortfall.terms, ElementsAre("a^2", "b^2", "c^2"));
  ASSERT_EQ(shortfall.runs.size(), 3);
  for (const doe::Settings& settings : shortfall.runs) {
    data.runs.push_back({.settings = settings});
    data.values[0].push_back(1);
  }
  EXPECT_THAT(analyze_with(data, "quadratic").shortfall.terms, testing::IsEmpty());
}

double bowl(const doe::Run& run) {
  const double a = run.settings[0] - 30;
  const double b = run.settings[1] - 60;
  return 5000 - a * a - b * b - a * b;
}

TEST(Surface, HasTheRightStationaryPoint) {
  const std::string design = R"("settings": {"operation": "central_composite"})";
  const Dataset hill = simulated(2, design, bowl, 0, 100);
  const StationaryPoint top = analyze(hill, 0).stationary.value();
  EXPECT_EQ(top.kind, StationaryPoint::Kind::maximum);
  EXPECT_THAT(top.settings, Pointwise(DoubleNear(1e-8), {30, 60}));
  EXPECT_NEAR(top.value, 5000, 1e-8);
  EXPECT_TRUE(top.inside);
  const auto kind_of = [&](double bb) {
    const Dataset data = simulated(2, design, [&](const doe::Run& run) {
      return std::pow(run.settings[0], 2) + bb * std::pow(run.settings[1], 2);
    });
    return name_of(analyze(data, 0).stationary.value().kind);
  };
  EXPECT_EQ(kind_of(1), "minimum");
  EXPECT_EQ(kind_of(-1), "saddle point");
  EXPECT_EQ(kind_of(0), "ridge");
}

TEST(Optimum, StaysWithinBoundsAndConstraints) {
  Dataset data = simulated(2, R"("settings": {"operation": "central_composite"})", bowl, 0, 100);
  const Analysis analysis = analyze(data, 0);
  EXPECT_THAT(optimize({&analysis}).predicted->settings, Pointwise(DoubleNear(1e-3), {30, 60}));
  data.study.constraints.emplace_back("a + b <= 70");
  EXPECT_THAT(optimize({&analysis}).predicted->settings, Pointwise(DoubleNear(0.1), {20, 50}));
  data.study.constraints.clear();
  apply_goal("min", data.study.responses[0]);
  EXPECT_THAT(optimize({&analysis}).predicted->settings, ElementsAre(100, 100));
}

TEST(Optimum, ItsIntervalsAreStudents) {
  Dataset data = table_of("a,y\nx,1\nx,2\nx,3\nz,7\nz,8\nz,9\n");
  data.undirected.clear();
  apply_goal("max", data.study.responses[0]);
  const Analysis analysis = analyze(data, 0);
  const Outcome best = optimize({&analysis}).predicted->responses.front();
  EXPECT_NEAR(best.of_mean.high, 8 + 2.776445 * std::sqrt(1.0 / 3), 1e-5);
  EXPECT_NEAR(best.of_run.low, 8 - 2.776445 * std::sqrt(4.0 / 3), 1e-5);
}

TEST(Optimum, DesirabilityFollowsItsGoalAndExponents) {
  Dataset data = table_of("a,y\n1,0\n2,10\n");
  const Analysis analysis = analyze(data, 0);
  const auto score = [&](const char* goal, double value) {
    apply_goal(goal, data.study.responses[0]);
    return Desirability(analysis)(value);
  };
  EXPECT_DOUBLE_EQ(score("max", 10), 10.5 / 11);
  EXPECT_DOUBLE_EQ(score("min,low=0,high=4", 1), 0.75);
  EXPECT_DOUBLE_EQ(score("min", -1), 1);
  EXPECT_DOUBLE_EQ(score("target=2,exponent=2,exponent_above=3", 1), 0.25);
  EXPECT_DOUBLE_EQ(score("target=2", 3), 0.125);
  EXPECT_DOUBLE_EQ(score("target=2", 5), 0);
  EXPECT_REJECTED(score("target=9", 0), "between 0 and 4");
  EXPECT_REJECTED(score("most", 0), "'most'");
}

TEST(Search, IsFlaggedAsAdaptiveAndNeverRecommendsAFailure) {
  Results results{.parameters = {"tile", "unroll", "fixed"}};
  for (const int tile : {16, 32, 64}) {
    for (const int unroll : {1, 2, 4}) {
      results.records.push_back({{{"tile", tile}, {"unroll", unroll}, {"fixed", 1}},
                                 tile * unroll == 256
                                     ? Measurement::failure(Status::crash, "")
                                     : Measurement::of({{"time", 200.0 - tile - unroll}})});
    }
  }
  const Dataset data = dataset_of(results, {});
  EXPECT_THAT(data.warnings, ElementsAre(HasSubstr("p-values"), HasSubstr("1 of 9 runs failed")));
  const Analysis analysis = analyze(data, 0);
  EXPECT_NEAR(effect_named(analysis, "tile").size, 48, 1e-10);
  EXPECT_THAT(optimize({&analysis}).predicted->settings, ElementsAre(64, 2));
}

TEST(Formulas, ExpandAsInR) {
  const Dataset data = table_of(random_table(4, 60));
  const auto terms = [&](const char* model) {
    return join(effect_names(analyze_with(data, model)), " ");
  };
  EXPECT_EQ(terms("y ~ (a + b + c)^2 - a:c"), "a b c a:b b:c");
  EXPECT_EQ(terms(".**2"), "a b c a:b a:c b:c");
  EXPECT_EQ(terms("1 + c*`b` + I(b**2) + b^2:c"), "b c b:c b^2 b^2:c");
  EXPECT_REJECTED(terms("a +"), "expected a name at column 4");
  EXPECT_REJECTED(terms("a + bb"), "'bb' is not among the factors");
  EXPECT_REJECTED(terms("a^2"), "a factor that is a number");
  EXPECT_REJECTED(terms("log(b)"), "C(...) or I(...)");
  EXPECT_REJECTED(terms("b - 1"), "intercept");
  EXPECT_REJECTED(Formula(std::string(10000, '(')), "fewer brackets");
  EXPECT_REJECTED(Formula("a*b*c*d*e*f*g*h*i*j*k*l*m*n*o*p*q*r*s*t"), "more than 2000 terms");
}

TEST(Tables, SayWhatTheyTakeForAFactor) {
  std::string csv = "run,kind,x,power,y\n";
  for (int i = 0; i < 20; ++i)
    csv += fmt::format("{},{},{},{},{}\n", i,
                       i == 7       ? "cl"
                       : i % 2 == 0 ? "row"
                                    : "col",
                       i * 7 % 20, 100 * (i % 2) + i, i * i);
  const Dataset data = table_of(csv);
  EXPECT_EQ(data.study.text(data.runs[1].settings), "kind=col, x=7");
  EXPECT_THAT(data.warnings, ElementsAre(HasSubstr("line 9, column 'kind': 'cl' occurs only here"),
                                         HasSubstr("'power' looks like another response")));
}

TEST(BadInput, GetsAMessageAndNoNumber) {
  EXPECT_REJECTED(table_of("a,y\n1,1\n2,NaN\n1,3\n"),
                  "line 3, column 'y': expected a value, got 'NaN'");
  EXPECT_REJECTED(table_of("a,y\n1,1\n2,fast\n1,3\n"),
                  "line 3, column 'y': expected a finite number");
  EXPECT_REJECTED(table_of("a,y\n1,1\n2,inf\n1,3\n"), "line 3, column 'y'");
  EXPECT_REJECTED(table_of("a,y\n1,1\n2,2\n1,3\n2,4\nl,5\n"),
                  "line 6, column 'a': expected a number");
  EXPECT_REJECTED(table_of("a,y\nfp32,1\nFP32,2\nfp64,3\nfp64,4\n"), "differ only in case");
  EXPECT_REJECTED(table_of("a,y\n1,1\n1,2\n"), "no factor varies");
  EXPECT_REJECTED(analyze_all(table_of("a,y\n1,0.1\n2,0.1\n3,0.1\n")), "y is constant");
  EXPECT_THAT(table_of("a,y\n1,1\n2,\n2,3\n", true).warnings,
              ElementsAre(HasSubstr("1 of 3 rows")));

  const Dataset two_runs = table_of("a,y\n1,1\n2,3\n");
  const Analysis saturated = analyze(two_runs, 0);
  EXPECT_THAT(saturated.notes, Contains(HasSubstr("saturated")));
  EXPECT_DOUBLE_EQ(saturated.effects.front().size, 2);
  EXPECT_TRUE(std::isnan(saturated.effects.front().std_error));
  EXPECT_TRUE(std::isnan(saturated.effects.front().p_value));
}

}  // namespace
}  // namespace tilewise::analysis
