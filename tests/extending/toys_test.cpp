// A family and an operation that the product has never heard of, each one folder here and one line
// in the registry. docs/extending.md walks through them.

#include "extending/toy_family/family.hpp"
#include "extending/toy_operation/family.hpp"
#include "jit/precompile.hpp"
#include "learn/collect/planner.hpp"
#include "learn/collect/problems.hpp"
#include "learn/stored_timings.hpp"
#include "learn/training.hpp"
#include "report/kernel_tables.hpp"
#include "report/regret_report.hpp"
#include "support/support.hpp"

namespace tilewise::toy {
namespace {

using testing::HasSubstr;

template <typename Family>
const ops::Family& registered() {
  static const Family family;
  if (std::ranges::count(ops::families(), &family) == 0) ops::families().push_back(&family);
  return ops::find_family(family.facts.name);
}

const DeviceDescription h100 = find_device("h100");

std::string picks_csv(const ops::Selector& selector, const ops::Task& task, std::size_t count) {
  const ops::Selection selection = selector.select(task, h100, count);
  return report::picks_table(*selector.family, {&selection, 1}, report::Format::csv)
      .render(report::Format::csv);
}

TEST(ToyFamily, IsSelectedFromAndExplained) {
  const ops::Selector selector{&registered<SquareTiles>()};
  const auto task = [](const Problem& problem) {
    return gemm::task_of(gemm::Workload::packed(problem));
  };
  EXPECT_THAT(picks_csv(selector, task({64, 64, 4096}), 1), HasSubstr(",1,small,32,"));
  EXPECT_THAT(picks_csv(selector, task({4096, 4096, 4096}), 1), HasSubstr(",1,large,128,"));
  EXPECT_THAT(selector.explain(selector.select(task({4096, 4096, 4096}), h100, 2), h100),
              testing::AllOf(HasSubstr("pick       squares of 128"), HasSubstr("1024 blocks' work"),
                             HasSubstr("runners-up squares of 32"), HasSubstr("from SM feed")));
  EXPECT_REJECTED(selector.select(task({64, 64, 64, DType::e4m3}), h100, 1),
                  "the square family can't run 64x64x64 e4m3 row/col on h100: it has no FP8");
}

TEST(ToyFamily, IsToldFromItsTablesAndLearnsFromAnotherFamilysRanker) {
  const ops::Family& family = registered<SquareTiles>();
  const TempDir folder;
  EXPECT_EQ(ops::read_candidates(folder.write("sides.csv", "side\n48\n64\n")).family, &family);

  const std::string file =
      folder.write("times.csv", "m,n,k,side,us\n512,512,512,32,5\n512,512,512,128,9\n");
  const learn::Timings timings = learn::read_timings({&file, 1}, {h100});
  ASSERT_EQ(&timings.family(), &family);
  const auto start = learn::find_start("cutlass-mlp", family);
  const auto ranker = std::make_shared<ops::Ranker>(ops::Ranker{
      family, learn::train(timings, learn::fine_tuning_options(*start, family), start.get()).model,
      "it"});
  EXPECT_EQ(regrets_of(timings, learn::ranker_ordering(ranker)).at(0).first, 0);
}

TEST(ToyOperation, IsPrecompiledOnceForEachBinary) {
  jit::CompileBatch batch(
      Device(std::make_shared<Device::State>(h100, ops::Selector{&registered<BlockPerRow>()})));
  for (const std::int64_t rows : {8, 800}) batch.add(ops::Task(row_sum, Matrix{rows, 4096}));
  batch.compile();
  EXPECT_THAT(NotingBackend::compiled, testing::ElementsAre("sum_1024"));
}

/// Plans a collection, invents its times, and passes them through a store.
learn::Timings collected_sums(const ops::Family& family) {
  learn::Planner planner({&family, h100});
  std::vector<learn::TimedProblem> problems;
  for (const ops::Task& task : learn::draw_problems({{row_sum, Matrix{}}, 120})) {
    for (learn::Timing& timing : problems.emplace_back(planner.plan(task)).timings)
      timing.microseconds += 0.01 * timing.kernel[0];
  }
  const TempDir folder;
  const std::string file = folder / "sums.db";
  Store store = Store::open(file);
  EXPECT_EQ(learn::store_timings(store, problems), 3 * 120);
  EXPECT_THAT(learn::timings_csv(store, store.list()),
              testing::StartsWith("rows,width,threads,us"));
  return learn::read_timings({&file, 1}, {h100});
}

TEST(ToyOperation, IsCollectedTrainedOnEvaluatedAndSelectedFor) {
  const ops::Family& family = registered<BlockPerRow>();
  const auto [training, held_out] = learn::split_fold(collected_sums(family), 0, 4);
  const learn::TrainingOptions options{
      .rounds = 100, .depth = 2, .width = 32, .learning_rate = 0.01, .leaders = 3};
  const TempDir folder;
  const auto ranker = ops::Ranker::load(
      family, folder.write("sums.model", model_bytes(learn::train(training, options).model)));

  const report::RegretStudy study{
      held_out,
      {{"ranker", regrets_of(held_out, learn::ranker_ordering(ranker))},
       {"analytical", regrets_of(held_out, learn::analytical_ordering())}}};
  EXPECT_LT(learn::summarise(study.selectors[0].regrets)[0].value, 0.05);
  EXPECT_GT(learn::summarise(study.selectors[1].regrets)[0].value, 0.5);
  EXPECT_THAT(regret_page(study), HasSubstr("rows &lt;= 256"));

  const ops::Selector selector{&family, ranker};
  EXPECT_THAT(
      picks_csv(selector, {row_sum, Matrix{100, 64}}, 1),
      testing::MatchesRegex(
          "rows,width,rank,candidate,threads,predicted_us,selector\n100,64,1,warp,32,.*,mlp\n"));
  EXPECT_THAT(selector.explain(selector.select({row_sum, Matrix{100, 1 << 30}}, h100, 1), h100),
              HasSubstr("as a fallback from " + ranker->origin + ": it was trained on width from"));
}

}  // namespace
}  // namespace tilewise::toy
