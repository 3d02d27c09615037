// Selection for norms and attention.

#include <fmt/core.h>

#include <cmath>
#include <set>

#include "ops/attention/attention.hpp"
#include "ops/norm/norm.hpp"
#include "ops/selector.hpp"
#include "support/support.hpp"

namespace tilewise::ops {
namespace {

class EachSmallFamily : public testing::TestWithParam<const SmallFamily*> {
 protected:
  const SmallFamily& family = *GetParam();
  const Operation& operation = family.facts.operation;
  const DeviceDescription h100 = find_device("h100");

  std::vector<Task> drawn_tasks() const {
    Random random(1);
    std::vector<Task> tasks;
    while (tasks.size() < 100) {
      const Task kind = family.binaries().front().task;
      if (auto task = operation.draw(kind, {draw_size(random, 1, 4000, {1})}, random))
        tasks.push_back(*task);
    }
    return tasks;
  }
};

TEST_P(EachSmallFamily, PicksBuiltInKernelsThatSurviveATable) {
  std::set<std::string> built_in;
  for (const Job& job : family.binaries()) built_in.insert(family.binary(job.task, job.kernel));
  for (const Task& task : drawn_tasks()) {
    const Rated pick = Selector{&family}.select(task, h100, 1).picks.at(0);
    EXPECT_EQ(family.objection(task, pick.kernel, h100), nullptr);
    EXPECT_GT(pick.microseconds, operation.least_microseconds(task, h100.rates) / 2);
    EXPECT_TRUE(built_in.contains(family.binary(task, pick.kernel)));
    const Table table =
        Table::parse(fmt::format("{},{}\n{},{}\n", operation.columns, family.facts.columns,
                                 task.cells(), family.cells(pick.kernel)),
                     "the pick");
    EXPECT_EQ(&family_of(table), &family);
    EXPECT_EQ(family.kernels_in(table).at(0), pick.kernel);
    EXPECT_EQ(operation.tasks_in(table).at(0).cells(), task.cells());

    const std::vector<double> features = family.features(task, pick.kernel, h100);
    EXPECT_EQ(features.size(), operation.features(ranking::FeatureSet::hardware).size());
    EXPECT_TRUE(std::ranges::all_of(features, [](double value) { return std::isfinite(value); }));
  }
}

TEST_P(EachSmallFamily, ExplainsItsPickOrWhyItHasNone) {
  const Selector selector{&family};
  const Task task = drawn_tasks().front();
  const std::string text = selector.explain(selector.select(task, h100, 50), h100);
  for (const char* label : {"predicted", "limits", "occupancy", "waves", "traffic", "runners-up"})
    EXPECT_THAT(text, testing::HasSubstr(fmt::format("\n  {} ", label)));
  EXPECT_REJECTED(selector.select(task, find_device("a100"), 1), "needs a Hopper GPU");
  EXPECT_REJECTED(selector.select(family.binaries().front().task, h100, 1), "it is empty");
}

INSTANTIATE_TEST_SUITE_P(Fused, EachSmallFamily,
                         testing::Values(&norm::family(), &attention::family()));

attention::Config attention_pick(const attention::Workload& workload) {
  const Selector selector{&attention::family()};
  return attention::Config::of(
      selector.select(task_of(workload), find_device("h100"), 1).picks.at(0).kernel);
}

TEST(Attention, TakesASecondLaunchOnlyWhereAClusterIsTooLittle) {
  EXPECT_EQ(attention_pick({{1, 1000, 32, 8}}).parts, 1);
  EXPECT_GT(attention_pick({{1, 1000, 32, 8}}).cluster, 1);
  EXPECT_GT(attention_pick({{1, 100'000, 8, 1}}).parts, 1);
  EXPECT_EQ(attention_pick({{1, 100'000, 8, 1}, /*has_workspace=*/false}).parts, 1);
}

TEST(Attention, AGrowingContextIsSeldomSelectedForAgain) {
  std::set<attention::Workload> usual;
  std::set<attention::Workload> invariant;
  for (std::int64_t context = 1024; context <= 32768; ++context) {
    usual.insert(attention::stand_in({1, context, 32, 8}, true, {}));
    invariant.insert(attention::stand_in({context % 9, context, 32, 8}, context % 2 == 0,
                                         {.batch_invariant = true}));
  }
  EXPECT_EQ(usual.size(), 41);
  EXPECT_EQ(invariant.size(), 1);
}

TEST(Attention, RefusesACacheThatItCouldNotAddress) {
  alignas(16) static char memory[32];
  const AttentionProblem problem{1, 1, 8, 8};
  const auto refusal_of = [&](const KvCache& cache) {
    const char* reason = attention::refusal(problem, {{memory}, cache, {}, memory});
    return std::string(reason != nullptr ? reason : "");
  };
  EXPECT_EQ(refusal_of({memory, memory, 1 << 24}), "");
  EXPECT_THAT(refusal_of({memory, memory, 1 << 26}), testing::HasSubstr("under 64 GiB"));
  EXPECT_THAT(refusal_of({memory, memory, 0}), testing::HasSubstr("must have room"));
  EXPECT_THAT(refusal_of({memory, memory + 8, 1}), testing::HasSubstr("start on 16 bytes"));
}

}  // namespace
}  // namespace tilewise::ops
