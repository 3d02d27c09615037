#include "tune/strategy.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "support/support.hpp"

namespace tilewise {
namespace {

using Costs = std::function<std::vector<double>(const Configuration&)>;

/// Searches with `ahead` suggestions in flight, checking that each is valid and new.
std::vector<Configuration> suggestions(Strategy& strategy, const Space& space, std::size_t runs,
                                       const Costs& costs, std::size_t ahead = 1) {
  std::vector<Configuration> asked;
  std::set<std::string> distinct;
  std::size_t told = 0;
  while (asked.size() < runs) {
    const auto next = strategy.ask();
    if (!next) break;
    EXPECT_TRUE(space.contains(*next));
    EXPECT_TRUE(distinct.insert(space.text(*next)).second) << space.text(*next);
    asked.push_back(*next);
    for (; told + ahead <= asked.size(); ++told) strategy.tell(asked[told], costs(asked[told]));
  }
  return asked;
}

std::vector<double> scrambled_cost(const Configuration& configuration) {
  const std::size_t hash = std::hash<std::string>()(Value(configuration).repr());
  if (hash % 5 == 0) return {};
  return {static_cast<double>(hash % 100)};
}

Space small_space() {
  return Space({Parameter::integer("a", 1, 6), Parameter::choice("b", {1, 2, 4, 8}),
                Parameter::choice("c", {"x", "y", "z"}), Parameter::choice("fixed", {1})},
               {Expression("a * b <= 16")});
}

Space grid_space() {
  return Space({Parameter::integer("a", 1, 20), Parameter::integer("b", 1, 20),
                Parameter::integer("c", 1, 20), Parameter::boolean("d")});
}

std::vector<double> bowl(const Configuration& x) {
  return {std::hypot(x[0].as_real() - 13, x[1].as_real() - 6, x[2].as_real() - 11) +
          (3 * x[3].as_real())};
}

double mean_best(std::string_view name, const Space& space, std::size_t runs, const Costs& costs,
                 StrategyOptions options = {}) {
  constexpr int seeds = 4;
  double total = 0;
  options.budget = runs;
  for (options.seed = 0; options.seed < seeds; ++options.seed) {
    double best = HUGE_VAL;
    for (const auto& x : suggestions(*make_strategy(name, space, options), space, runs, costs)) {
      best = std::min(best, costs(x)[0]);
    }
    total += best;
  }
  return total / seeds;
}

class EveryStrategy : public testing::TestWithParam<std::string_view> {
 protected:
  static std::vector<Configuration> run(const Space& space, std::size_t runs,
                                        const StrategyOptions& options = {}, std::size_t ahead = 1,
                                        const Costs& costs = scrambled_cost) {
    return suggestions(*make_strategy(GetParam(), space, options), space, runs, costs, ahead);
  }
};

TEST_P(EveryStrategy, VisitsAWholeSpaceOnceAndStops) {
  const Space space = small_space();
  for (const std::size_t ahead : {1, 7, 1'000})
    EXPECT_EQ(run(space, 1'000, {.budget = 10}, ahead).size(), space.size());
  EXPECT_EQ(run(Space({Parameter::choice("only", {1})}), 5).size(), 1);
  EXPECT_EQ(run(Space(std::vector<Parameter>()), 5).size(), 1);
}

TEST_P(EveryStrategy, CarriesOnWhenAllResultsFailOrTie) {
  for (const double cost : {1.0, std::nan("")}) {
    EXPECT_EQ(run(grid_space(), 25, {}, 1, [&](const auto&) { return std::vector{cost}; }).size(),
              25);
  }
}

TEST_P(EveryStrategy, SearchesEveryKindOfParameterInAnUnlistedSpace) {
  const Space space(
      {Parameter::real("r", 0.01, 100, Scale::log), Parameter::integer("n", -5, 1'000'000'000),
       Parameter::permutation("p", Expression("range(25)").evaluate().as_list()),
       Parameter::permutation("q", {"m", "n"}), Parameter::boolean("b"),
       Parameter::choice("c", {"x", 2, 0.5}), Parameter::choice("f", {0.5, 1.5, 4.0})},
      {Expression("n * r < 1e9 and p[0] < 20")});
  EXPECT_EQ(run(space, 30, {.budget = 30}, 3).size(), 30);
}

TEST(Strategy, FindsTheLastConfigurationsOfAnUnlistedSpace) {
  const Space space(
      {Parameter::integer("a", 1, 100'000'000), Parameter::integer("b", 1, 100'000'000)},
      {Expression("a + b <= 20")});
  ASSERT_FALSE(space.listed());
  constexpr std::size_t valid = 19 * 20 / 2;
  EXPECT_EQ(suggestions(*make_strategy("random", space), space, valid, scrambled_cost).size(),
            valid);
}

TEST_P(EveryStrategy, FollowsItsSeed) {
  const auto first = run(grid_space(), 25, {.seed = 1});
  EXPECT_TRUE(first == run(grid_space(), 25, {.seed = 1}));
  EXPECT_EQ(first == run(grid_space(), 25, {.seed = 2}), GetParam() == "exhaustive");
}

TEST_P(EveryStrategy, ResumesFromResultsThatItNeverAskedFor) {
  const Space space = small_space();
  const auto strategy = make_strategy(GetParam(), space);
  for (std::uint64_t i = 0; i < 40; ++i)
    strategy->tell(space.at(i / 2), scrambled_cost(space.at(i / 2)));
  strategy->tell({6, 8, "x", 1}, std::vector{0.0});
  strategy->tell({"nonsense"}, {});
  EXPECT_EQ(suggestions(*strategy, space, 1'000, scrambled_cost).size(), space.size() - 20);
}

TEST_P(EveryStrategy, StartsFromARanking) {
  const std::vector<Configuration> ranking = {{99, 1, 1, false}, {7, 7, 7, true}, {3, 2, 1, false}};
  const auto asked = run(grid_space(), 15, {.ranking = ranking});
  EXPECT_TRUE(asked[0] == ranking[1] && asked[1] == ranking[2]);
}

TEST_P(EveryStrategy, BeatsRandomSearchOnABowl) {
  if (GetParam() == "random" || GetParam() == "exhaustive") return;
  EXPECT_LT(mean_best(GetParam(), grid_space(), 70, bowl),
            0.7 * mean_best("random", grid_space(), 70, bowl));
}

INSTANTIATE_TEST_SUITE_P(Strategy, EveryStrategy, testing::ValuesIn(strategy_names()),
                         [](const auto& test) {
                           std::string name(test.param);
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

TEST(Strategy, GainsFromAPartialPriorAndSurvivesAMisleadingOne) {
  const Space space = grid_space();
  StrategyOptions helpful;
  StrategyOptions misleading;
  Random random(1);
  for (int i = 0; i < 300; ++i) {
    const Configuration x = space.sample(random);
    helpful.prior.push_back({x, 100 * bowl(x)[0]});
    misleading.prior.push_back({x, -bowl(x)[0]});
  }
  EXPECT_LT(mean_best("auto", space, 12, bowl, helpful), 0.5 * mean_best("auto", space, 12, bowl));
  EXPECT_LT(mean_best("auto", space, 60, bowl, misleading), 1);
}

TEST(Strategy, ClosesInOnARealOptimum) {
  const Space space({Parameter::real("x", -5, 5), Parameter::real("y", -5, 5)});
  const auto distance = [](const Configuration& x) {
    return std::vector{std::hypot(x[0].as_real() - 1.234, x[1].as_real() + 3)};
  };
  EXPECT_LT(mean_best("auto", space, 90, distance), 0.1);
}

TEST(Strategy, SpreadsAlongAParetoFront) {
  // The front is b = c = 1 with any a. Random search would meet it in one run of 400.
  const auto costs = [](const Configuration& x) {
    const double waste = x[1].as_real() + x[2].as_real();
    return std::vector{x[0].as_real() + waste, 1'000 * (20 - x[0].as_real() + waste)};
  };
  const Space space = grid_space();
  std::set<std::int64_t> front;
  for (const auto& x :
       suggestions(*make_strategy("auto", space, {.objectives = 2}), space, 60, costs)) {
    if (x[1] == 1 && x[2] == 1) front.insert(x[0].as_integer());
  }
  ASSERT_GE(front.size(), 8);
  EXPECT_GE(*front.rbegin() - *front.begin(), 15);
}

TEST(Strategy, KeepsSuggestingOnceTheModelHoldsOnlySomeRuns) {
  const Space space = grid_space();
  const auto strategy = make_strategy("auto", space);
  for (std::uint64_t i = 0; i < space.size(); i += 7)
    strategy->tell(space.at(i), bowl(space.at(i)));
  const auto asked = suggestions(*strategy, space, 15, bowl);
  EXPECT_TRUE(std::ranges::any_of(asked, [](const auto& x) { return bowl(x)[0] == 0; }));
}

TEST(Strategy, RejectsMisuse) {
  const Space space = small_space();
  EXPECT_REJECTED(make_strategy("genetik", space), "did you mean 'genetic'?");
  EXPECT_REJECTED(make_strategy("auto", space)->tell(space.at(0), std::vector{1.0, 2.0}),
                  "has 2 costs");
}

}  // namespace
}  // namespace tilewise
