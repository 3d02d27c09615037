#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <condition_variable>
#include <mutex>

#include "measure/callback_runner.hpp"
#include "support/support.hpp"
#include "tilewise/tune.hpp"
#include "tune/analysis.hpp"
#include "tune/spec_options.hpp"

namespace tilewise {
namespace {

/// The best, the middle and the worst of the stored results are run again.
constexpr int spot_checks = 3;

Space line_space(int last = 20) { return Space({Parameter::integer("x", 1, last)}); }

std::int64_t x_of(const Variables& configuration) { return configuration.at("x").as_integer(); }

/// Searches a function whose time is `x`, and counts its calls.
struct CountedSearch {
  SearchOutcome run(const Space& space = line_space()) {
    calls = 0;
    CallbackRunner runner(experiment, [&](const Variables& at) {
      if (++calls == cancel_at) throw Cancelled();
      return Metrics{{"time", x_of(at)}};
    });
    return run_search(space, runner, options);
  }

  TempDir folder;
  Experiment experiment{.kernel = "line"};
  SearchOptions options{{.strategy = "random", .budget = 10, .store = folder / "s.db"}, {}, 0};
  int calls = 0;
  int cancel_at = 0;
};

TEST(SearchLoop, ResumesAndCountsWhatItResumed) {
  CountedSearch search;
  search.cancel_at = 5;
  const SearchOutcome first = search.run();
  EXPECT_EQ(first.stop, StopReason::cancelled);
  EXPECT_EQ(first.results.records.size(), 4U);

  search.cancel_at = 0;
  const SearchOutcome second = search.run();
  EXPECT_EQ(search.calls, spot_checks + 6);
  EXPECT_EQ(second.stop, StopReason::budget);
  EXPECT_EQ(second.results.records.front(), first.results.records.front());

  search.options.retime_rounds = 3;
  EXPECT_EQ(search.run().finalists.at(0).rounds, 3);
  EXPECT_EQ(search.run().finalists.at(0).rounds, 3);
  EXPECT_EQ(search.calls, spot_checks);
}

TEST(SearchLoop, ALongSearchResumesToItsWholeBudget) {
  CountedSearch search;
  Results earlier{search.experiment};
  Session first(line_space(100'000), search.experiment, {.strategy = "random", .budget = 1000});
  while (const auto next = first.ask())
    earlier.records.push_back({*next, Measurement::of({{"time", x_of(*next)}})});
  Store::open(search.options.store).add(earlier);
  search.options.budget = 1003;
  search.run(line_space(100'000));
  EXPECT_THAT(search.calls - 3, testing::AllOf(testing::Ge(spot_checks), testing::Le(6)));
}

TEST(SearchLoop, ReusesNothingStale) {
  CountedSearch search;
  search.run();
  EXPECT_EQ(search.run(line_space(30)).resumed, 10U);
  EXPECT_EQ(
      search.run(Space({Parameter::integer("x", 1, 20), Parameter::choice("y", {1})})).resumed, 0U);
  search.experiment.device = "another";
  EXPECT_EQ(search.run().resumed, 0U);
  search.options.resume = false;
  EXPECT_EQ(search.run().resumed, 0U);
}

TEST(SearchLoop, NoiseAloneSeldomDiscardsStoredResults) {
  const TempDir folder;
  Random random(1);
  int discarded = 0;
  for (int trial = 0; trial < 20; ++trial) {
    CallbackRunner runner({.kernel = std::to_string(trial)}, [&](const Variables& at) {
      return Metrics{{"time", (10 + at.at("x").as_real()) * (1 + (0.25 * random.uniform()))}};
    });
    const SearchOptions options{{.strategy = "exhaustive", .store = folder / "s.db"}, {}, 2};
    run_search(line_space(5), runner, options);
    if (run_search(line_space(5), runner, options).resumed == 0) ++discarded;
  }
  EXPECT_LE(discarded, 1);
}

TEST(SearchLoop, NamesNoWinnerFromResultsThatItHasNotChecked) {
  CountedSearch search;
  search.run();
  search.cancel_at = 1;
  EXPECT_THAT(search.run().finalists, testing::IsEmpty());
}

TEST(SearchLoop, StartsFromARankingAndStopsAtItsTarget) {
  CountedSearch search;
  search.options.strategy = "auto";
  search.options.ranking = {{2}, {7}};
  search.options.target = 2;
  EXPECT_EQ(search.run().stop, StopReason::target);
  EXPECT_EQ(search.calls, 1);
}

TEST(SearchLoop, DerivesMetricsAndRefusesAnUnknownObjective) {
  CountedSearch search;
  search.experiment.problem = {{"N", 100}};
  search.options.budget = 20;
  search.options.metrics = {parse_derived_metric("odd = N / (time - 5)")};
  search.options.objectives = {Objective::parse("max:odd")};
  EXPECT_EQ(search.run().finalists.at(0).estimate.median, 100);
  search.options.objectives = {Objective::parse("min:tim")};
  EXPECT_REJECTED(search.run(), "did you mean 'time'");
}

TEST(SearchLoop, TheWinnerIsChosenByTheRepeats) {
  std::map<std::int64_t, int> calls;
  // 1 is lucky once, 2 fails when it is run again, and 3 is truly the best.
  CallbackRunner runner({}, [&](const Variables& at) {
    const bool again = calls[x_of(at)]++ > 0;
    if (x_of(at) == 2 && again) throw std::runtime_error("flaky");
    return Metrics{{"time", x_of(at) == 1 && again ? 200 : 100 + x_of(at)}};
  });
  const SearchOutcome outcome = run_search(line_space(3), runner, {});
  ASSERT_EQ(outcome.finalists.size(), 2U);
  EXPECT_EQ(x_of(outcome.finalists[0].configuration), 3);
  EXPECT_EQ(outcome.results.records.size(), 3U);
}

/// Its builds finish only once three are under way together.
class MeetingRunner final : public Runner {
 public:
  RunnerTraits describe() override { return {.compiles = true, .noisy = false}; }
  Build build(const Trial& /*trial*/) override {
    std::unique_lock lock(mutex_);
    ++arrived_;
    all_here_.notify_all();
    const bool met =
        all_here_.wait_for(lock, std::chrono::seconds(20), [&] { return arrived_ >= 3; });
    return {met ? Status::ok : Status::timeout};
  }
  Measurement run(const Trial& /*trial*/, const Build& /*build*/) override {
    return Measurement::of({{"time", 1}});
  }

 private:
  std::mutex mutex_;
  std::condition_variable all_here_;
  int arrived_ = 0;
};

TEST(SearchLoop, BuildsInParallel) {
  MeetingRunner runner;
  EXPECT_EQ(ranked_records(run_search(line_space(), runner, {{.budget = 5}, 3}).results).size(),
            5U);
}

RC_GTEST_PROP(Analysis, TheFrontIsExactlyTheUnbeatenPoints,
              (const std::set<std::pair<std::int8_t, std::int8_t>>& points)) {
  Results results{.objectives = {{"a", false}, {"b", true}}};
  for (const auto& [a, b] : points)
    results.records.push_back({{}, {.metrics = {{"a", a}, {"b", b}}}});
  const std::vector<const Record*> front = pareto_front(results);
  const Record* record = results.records.data();
  for (const auto& point : points) {
    const bool beaten = std::ranges::any_of(points, [&](const auto& other) {
      return other != point && other.first <= point.first && other.second >= point.second;
    });
    const bool on_front = std::ranges::count(front, record++) == 1;
    RC_ASSERT(on_front != beaten);
  }
}

TEST(Analysis, ImportanceIsNotFooledByAParameterThatMovesInStep) {
  Results results{.parameters = {"follower", "cause", "fixed"}};
  for (int i = 0; i < 200; ++i) {
    const int cause = i % 2;
    results.records.push_back(
        {{{"cause", cause}, {"follower", i % 5 == 0 ? 1 - cause : cause}, {"fixed", 1}},
         Measurement::of({{"time", 1 + cause}})});
  }
  const std::vector<Importance> shares = parameter_importance(results);
  ASSERT_EQ(shares.size(), 2U);
  EXPECT_EQ(shares[0].parameter, "cause");
  EXPECT_GT(shares[0].share, 0.99);
}

TEST(TuningApi, TunesAFunction) {
  const auto space =
      tuning::Space().integer("x", 0, 9).choice("mode", {"a", "b"}).require("x != 4");
  const auto cost = [](const tuning::Configuration& at) {
    if (std::get<std::string>(at.at("mode")) == "a") throw std::runtime_error("no a");
    return std::abs(static_cast<double>(std::get<std::int64_t>(at.at("x"))) - 4.25);
  };
  const tuning::Result result = tuning::tune(space, cost);
  EXPECT_EQ(result.best.value().configuration, (tuning::Configuration{{"x", 5}, {"mode", "b"}}));
  EXPECT_EQ(result.evaluations.size(), 18U);
  EXPECT_EQ(std::ranges::count(result.evaluations, "no a", &tuning::Evaluation::message), 9);
  EXPECT_REJECTED(tuning::tune(space, cost, {.store = "s.db"}), "needs Options::name");
}

TEST(TuningApi, AResumedTunerAsksAgainForWhatFailed) {
  const TempDir folder;
  const auto space = tuning::Space().integer("x", 1, 3);
  const tuning::Options options{.store = folder / "s.db", .name = "f"};
  tuning::Tuner first(space, options);
  const tuning::Configuration failed = first.ask().value();
  first.tell(failed, 0.0);
  while (const auto next = first.ask()) first.tell(*next, 2.0);
  EXPECT_NE(first.result().best.value().configuration, failed);

  tuning::Tuner second(space, options);
  EXPECT_EQ(second.ask(), failed);
  EXPECT_FALSE(second.ask());
  second.tell(failed, 1.0);
  EXPECT_EQ(second.result().best.value().configuration, failed);
}

TEST(TuningApi, AsksAndIsTold) {
  tuning::Tuner tuner(tuning::Space().permutation("order", 4).real("r", 0, 1), {.budget = 3});
  const std::vector asked{tuner.ask().value(), tuner.ask().value(), tuner.ask().value()};
  EXPECT_FALSE(tuner.ask());
  tuner.tell(asked[2], 2.0);
  tuner.tell_failure(asked[0], "broke");
  tuner.tell(asked[1], 1.0);
  EXPECT_EQ(tuner.result().best.value().configuration, asked[1]);
  EXPECT_REJECTED(tuner.tell({{"r", 7.0}}, 1.0), "is not in the space");
}

}  // namespace
}  // namespace tilewise
