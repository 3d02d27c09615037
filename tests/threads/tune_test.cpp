// Searches and stores from many threads. scripts/test-threads adds the thread sanitizer.

#include "tilewise/tune.hpp"

#include <set>

#include "store/encoding.hpp"
#include "support/support.hpp"
#include "threads/together.hpp"
#include "tune/search.hpp"

namespace tilewise {
namespace {

using test::crowd;
using test::together;

const Space& tile_space() {
  static const Space space({Parameter::integer("tile_n", 1, 12), Parameter::integer("m", 1, 8)},
                           {Expression("tile_n + m != 9")});
  return space;
}

std::size_t distinct_configurations(const Results& results) {
  std::set<std::string> seen;
  for (const Record& record : results.records)
    seen.insert(configuration_text(record.configuration));
  return seen.size();
}

/// Its time is what its build wrote down. It is lost after `lifetime` runs.
struct BuildingRunner final : Runner {
  RunnerTraits describe() override { return {.experiment = {.kernel = "k"}, .compiles = true}; }
  Build build(const Trial& trial) override {
    return {.binaries = {{trial.configuration.at("m").text()}}};
  }

  Measurement run(const Trial& /*trial*/, const Build& build) override {
    if (lifetime-- == 0) throw WorkerLost("a worker was lost");
    return Measurement::of({{time_metric, std::stod(build.binaries.at(0).code)}});
  }

  int lifetime = 1000;
};

TEST(ThreadsOfASearch, LanesShareAStrategyAndAStoreWhileSomeAreLost) {
  const TempDir folder;
  std::vector<BuildingRunner> runners(4);
  runners[1].lifetime = 0;
  runners[2].lifetime = 3;
  std::vector<Runner*> lanes;
  for (BuildingRunner& runner : runners) lanes.push_back(&runner);
  SearchOptions options{{.budget = 30, .store = folder / "s.db"}};
  options.jobs = 3;
  options.show_progress = true;
  const Results results = run_search(tile_space(), lanes, options).results;
  EXPECT_EQ(distinct_configurations(results), 30);
  for (const Record& record : results.records) {
    EXPECT_EQ(record.measurement.metric(time_metric), record.configuration.at("m").as_real());
  }
}

TEST(ThreadsOfASearch, WorkersBuildRunAndCrashSideBySide) {
  const test::ScopedVariable worker("TILEWISE_WORKER",
                                    std::filesystem::absolute("tests/cli/stand_in_worker.py"));
  const test::ScopedVariable gpus("STAND_IN_GPUS", "G,G,G");
  const test::ScopedVariable faults("STAND_IN_FAULTS", "3:crash 4:compile_error");
  const auto job_on = [](std::optional<int> gpu) {
    return WorkerJob{"any", encode_variables({{"gpu", gpu.value_or(0)}})};
  };
  const WorkerPool pool(job_on, {});
  ASSERT_EQ(pool.members().size(), 3);
  const Space space({Parameter::integer("tile_n", 1, 20)});
  const SearchOutcome outcome = run_search(space, pool.runners(), {{.strategy = "exhaustive"}});
  EXPECT_EQ(distinct_configurations(outcome.results), 20);
  EXPECT_EQ(outcome.finalists.at(0).configuration.at("tile_n"), 20);
}

TEST(ThreadsOfASearch, SearchesShareASpaceAndAStoreAndOneCancelsAnother) {
  const TempDir folder;
  tuning::Space space;
  space.integer("x", 1, 1000).require("x % 7 != 0");
  std::atomic<bool> cancel = false;
  together([&](int thread) {
    const auto measure = [&](const tuning::Configuration& configuration) {
      if (thread == 1) cancel = true;
      return static_cast<double>(std::get<std::int64_t>(configuration.at("x")));
    };
    const tuning::Result result =
        tuning::tune(space, std::function<double(const tuning::Configuration&)>(measure),
                     {.strategy = "random",
                      .budget = thread == 0 ? 800 : 10,
                      .store = folder / "s.db",
                      .name = std::to_string(thread),
                      .retime_rounds = 0,
                      .cancel = thread == 0 ? &cancel : nullptr});
    if (thread > 0) {
      EXPECT_EQ(result.evaluations.size(), 10);
    }
  });
  EXPECT_GE(Store::open(folder / "s.db").list().size(), crowd - 1);
}

TEST(ThreadsOfAStore, EachWritesAndReadsThroughItsOwn) {
  const TempDir folder;
  together([&](int thread) {
    Store store = Store::open(folder / "s.db");
    for (int i = 0; i < 10; ++i) {
      const Record record{{{"x", 10 * thread + i}}, Measurement::of({{time_metric, 1}})};
      EXPECT_EQ(store.add(Results{
                    .experiment = {.kernel = "k"}, .parameters = {"x"}, .records = {record}}),
                1);
      EXPECT_GT(store.records({.kernel = "k"}).size(), i);
    }
  });
  EXPECT_EQ(Store::open(folder / "s.db").records({.kernel = "k"}).size(), 10 * crowd);
}

}  // namespace
}  // namespace tilewise
