#include <gtest/gtest.h>

#include <latch>
#include <set>

#include "measure/worker_protocol.hpp"
#include "support/support.hpp"
#include "tune/search.hpp"

namespace tilewise {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// Its time is `x`. All must be in their first run at once, and it is lost after `lifetime` runs.
struct MortalRunner final : Runner {
  MortalRunner(std::latch& all_running, int runs) : latch(all_running), lifetime(runs) {}

  RunnerTraits describe() override { return {.experiment = {.kernel = "line"}, .compiles = true}; }

  Measurement run(const Trial& trial, const Build& /*build*/) override {
    if (calls++ == 0) latch.arrive_and_wait();
    if (calls > lifetime) throw WorkerLost("a worker was lost");
    return Measurement::of({{time_metric, trial.configuration.at("x").as_real()}});
  }

  std::latch& latch;
  int lifetime;
  int calls = 0;
};

class SharedSearch : public testing::Test {
 protected:
  SearchOutcome search(const std::vector<int>& lifetimes) const {
    std::latch latch(std::ssize(lifetimes));
    std::deque<MortalRunner> runners;
    std::vector<Runner*> pointers;
    for (const int lifetime : lifetimes) pointers.push_back(&runners.emplace_back(latch, lifetime));
    return run_search(space, pointers, options);
  }

  std::multiset<std::int64_t> searched() const {
    std::multiset<std::int64_t> xs;
    for (const Record& record : Store::open(options.store).records({.kernel = "line"})) {
      if (record.run == 0) xs.insert(record.configuration.at("x").as_integer());
    }
    return xs;
  }

  TempDir folder;
  Space space{{Parameter::integer("x", 1, 9)}};
  SearchOptions options{{.strategy = "exhaustive", .store = folder / "s.db"}, 2};
};

TEST_F(SharedSearch, WhatALostRunnerHadIsRunOnceByAnother) {
  const SearchOutcome outcome = search({0, 1, 1000});
  EXPECT_THAT(searched(), ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 9));
  EXPECT_EQ(outcome.finalists.at(0).configuration.at("x"), 1);
  EXPECT_EQ(outcome.finalists.at(0).rounds, options.retime_rounds);
}

TEST_F(SharedSearch, LosingEveryRunnerKeepsWhatWasFinished) {
  EXPECT_THAT(test::error_of<Error>([&] { search({2, 3}); }), HasSubstr("it was the last"));
  EXPECT_EQ(searched().size(), 5);
  EXPECT_EQ(search({1000}).resumed, 5);
}

TEST_F(SharedSearch, AShardTakesItsSliceAndCountsIt) {
  options.shard = Shard{2, 3};
  options.budget = 2;
  search({1000});
  EXPECT_THAT(gaps_in(Store::open(options.store).shards()),
              ElementsAre(HasSubstr("shard 2/3 lacks 1 of its 3"), HasSubstr("missing: 1,3")));
  options.budget.reset();
  search({3});  // two are checks of what is stored
  EXPECT_THAT(searched(), ElementsAre(2, 5, 8));
  EXPECT_EQ(gaps_in(Store::open(options.store).shards()).size(), 1);
  options.strategy = "random";
  EXPECT_REJECTED(search({1}), "only an exhaustive search");
}

TEST(WorkerProtocol, CarriesAnyBytesAndPassesOverWhatItDoesNotKnow) {
  const Build build{Status::ok, "a\n\"b\"", {{std::string("\0\xff\n", 3), "entry"}}};
  const Trial trial{.configuration = {{"x", 0.1}, {"word", "it's"}}, .cutoff_ms = 2};
  const std::string line = protocol::run_request(trial, build).json();
  EXPECT_EQ(line.find('\n'), std::string::npos);
  const auto request = protocol::Message::parse(line);
  EXPECT_EQ(protocol::build_in(request).binaries.at(0).code, build.binaries[0].code);
  EXPECT_EQ(protocol::build_in(request).message, build.message);
  EXPECT_EQ(protocol::trial_in(request).configuration, trial.configuration);
  EXPECT_EQ(protocol::trial_in(request).cutoff_ms, 2);

  const auto status_of = [](std::string_view reply) {
    return protocol::measurement_in(protocol::Message::parse(reply)).status;
  };
  EXPECT_EQ(status_of(R"({"more": {"a": 1}, "metrics": {"time": 1}})"), Status::ok);
  EXPECT_EQ(status_of(R"({"metrics": {"time": NaN}})"), Status::runtime_error);
}

}  // namespace
}  // namespace tilewise
