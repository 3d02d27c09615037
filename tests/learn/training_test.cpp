#include "learn/training.hpp"

#include <rapidcheck.h>

#include <cmath>

#include "base/shared_library.hpp"
#include "base/text.hpp"
#include "learn/evaluation.hpp"
#include "ops/gemm/family.hpp"
#include "rank/dense.hpp"
#include "support/support.hpp"

namespace tilewise::learn {
namespace {

using ops::Ranker;
using ranking::Kind;
using ranking::Loss;

/// A few of the shipped training problems, and others to test on.
const std::pair<Timings, Timings>& small_split() {
  static const auto split = [] {
    Timings timings =
        read_timings({{"models/data/cutlass/train_times.csv.gz"}}, {.device = find_device("h100")});
    return std::pair(split_fold(timings, 0, 8).second, split_fold(timings, 1, 32).second);
  }();
  return split;
}

TrainingOptions quick_options(Kind kind, Loss loss = Loss::ranking) {
  const bool is_forest = kind == Kind::gbdt;
  return {.kind = kind,
          .loss = loss,
          .rounds = 25,
          .depth = is_forest ? 4 : 2,
          .width = is_forest ? 0 : 32,
          .learning_rate = is_forest ? 0.4 : 0.01,
          .leaders = 12};
}

const Family& cutlass = gemm::cutlass::family();

Ranker::Shared as_ranker(const Trained& trained, const char* origin = "quick.model") {
  return std::make_shared<Ranker>(Ranker{cutlass, trained.model, origin});
}

std::vector<ops::Score> scores_of(const Ranker& ranker, const TimedProblem& timed) {
  return ranker.scores(timed.task, ops::kernels_of(timed.timings), timed.device);
}

double mean_regret(const Ordering& ordering, const Timings& timings) {
  return summarise(regrets_of(timings, ordering)).front().value;
}

class EachRanker : public testing::TestWithParam<std::tuple<Kind, Loss>> {};

bool has_xgboost() {
  return environment_variable("TILEWISE_XGBOOST") || SharedLibrary::open("libxgboost.so.0") ||
         SharedLibrary::open("libxgboost.so");
}

TEST_P(EachRanker, LearnsRepeatsSurvivesItsFileAndFineTunes) {
  const auto [kind, loss] = GetParam();
  if (kind == Kind::gbdt && !has_xgboost()) GTEST_SKIP() << "needs libxgboost";
  const auto& [training, held_out] = small_split();
  TrainingOptions options = quick_options(kind, loss);
  const Trained trained = train(training, options);
  EXPECT_LT(trained.inference_error, 1e-5);
  const auto ranker = as_ranker(trained, "first.model");
  const double regret = mean_regret(ranker_ordering(ranker), held_out);
  EXPECT_LT(regret, mean_regret(random_ordering(1), held_out) / 10);

  EXPECT_TRUE(ranking::parse_model(model_bytes(trained.model), "file") == trained.model);
  EXPECT_TRUE(train(training, options).model == trained.model);
  options.seed = 2;
  EXPECT_FALSE(train(training, options).model.scorer == trained.model.scorer);

  options.leaders = 10000;  // every kernel, since it is then tested on every one
  const Trained tuned = train(held_out, options, ranker.get());
  EXPECT_LT(tuned.inference_error, 1e-5);
  EXPECT_EQ(tuned.model.history.size(), 2);
  EXPECT_LT(mean_regret(ranker_ordering(as_ranker(tuned)), held_out), regret);
  ++options.depth;
  EXPECT_REJECTED(train(held_out, options, ranker.get()), "can't change the depth of first.model");
}

INSTANTIATE_TEST_SUITE_P(Training, EachRanker,
                         testing::Combine(testing::Values(Kind::mlp, Kind::gbdt),
                                          testing::Values(Loss::ranking, Loss::regression)));

TEST(Training, VisitsAProblemOnceForEachSoManyOfItsLeaders) {
  const auto& [training, held_out] = small_split();
  TrainingOptions options = quick_options(Kind::mlp);
  options.rounds = 2;
  const auto model_with = [&](int visit_size) {
    options.visit_size = visit_size;
    return train(training, options);
  };
  const Trained alike = model_with(0);
  EXPECT_TRUE(model_with(options.leaders + 1).model.scorer == alike.model.scorer);
  EXPECT_LT(mean_regret(ranker_ordering(as_ranker(model_with(1))), training),
            mean_regret(ranker_ordering(as_ranker(alike)), training));
  options.kind = Kind::gbdt;
  EXPECT_REJECTED(model_with(1), "--visit-size is only for --ranker mlp");
}

TEST(ModelFile, DamagedNewerAndMismatchedOnesAreNamed) {
  ranking::Model model = Ranker::built_in(cutlass)->model;
  const std::string bytes = model_bytes(model);
  const TempDir folder;
  const auto load = [&](std::string_view content, const char* family = "cutlass") {
    return Ranker::load(ops::find_family(family), folder.write("my.model", content));
  };
  EXPECT_REJECTED(load(bytes, "native"), "my.model ranks 'cutlass' kernels");
  EXPECT_REJECTED(load(bytes.substr(0, bytes.size() / 2)), "my.model is damaged");
  EXPECT_REJECTED(load("m,n,k\n"), "my.model is not a Tilewise model");
  EXPECT_REJECTED(load(""), "my.model is not a Tilewise model");
  EXPECT_REJECTED(load("tilewise-ranker 2\n"), "upgrade Tilewise");
  model.features.back() = "moon_phase";
  EXPECT_REJECTED(load(model_bytes(model)), "my.model uses the feature 'moon_phase'");
  model.features.pop_back();
  EXPECT_REJECTED(load(model_bytes(model)), "my.model is damaged");

  EXPECT_TRUE(rc::check("no changed byte goes unnoticed", [&] {
    std::string changed = bytes;
    changed[*rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, bytes.size()))] ^= 4;
    RC_ASSERT_THROWS_AS(ranking::parse_model(changed, "file"), InputError);
  }));
}

TEST(Guard, KernelsUnlikeAnyMeasuredComeLast) {
  Timings training = small_split().first;
  const auto is_deep = [](const Timing& timing) {
    return gemm::config_of(timing.kernel).tile_k >= 128;
  };
  for (TimedProblem& timed : training.problems) std::erase_if(timed.timings, is_deep);
  const auto ranker = as_ranker(train(training, quick_options(Kind::mlp)));
  for (const TimedProblem& timed : small_split().second.problems) {
    if (gemm::problem_of(timed.task).dtype != DType::bf16) continue;
    const std::vector<ops::Score> scores = scores_of(*ranker, timed);
    const std::vector<std::size_t> order = ranker_ordering(ranker)(timed);
    EXPECT_TRUE(scores[order.front()].familiar);
    EXPECT_TRUE(
        std::ranges::is_partitioned(order, [&](std::size_t i) { return scores[i].familiar; }));
    EXPECT_TRUE(std::ranges::none_of(
        order, [&](std::size_t i) { return scores[i].familiar && is_deep(timed.timings[i]); }));
  }
}

TEST(Guard, SaysHowAProblemLiesOutsideTheTrainingData) {
  const auto objection = [](const Problem& problem, const char* device = "h100") {
    return cutlass.doubt(Ranker::built_in(cutlass)->model,
                         gemm::task_of(gemm::Workload::packed(problem)), find_device(device),
                         nullptr);
  };
  EXPECT_EQ(objection({512, 4096, 4096}), "");
  EXPECT_EQ(objection({512, 4096, 4096, DType::f16}), "");
  EXPECT_THAT(objection({512, 4096, 4096}, "h200"), testing::HasSubstr("not NVIDIA H200"));
  EXPECT_THAT(objection({512, 4096, 4096, DType::tf32}), testing::HasSubstr("32-bit inputs"));
  EXPECT_THAT(objection({512, 4096, 1 << 24}), testing::HasSubstr("not 16777216"));
}

TEST(Features, IgnoreTheFittedCosts) {
  TimedProblem timed = small_split().first.problems.front();
  const auto same = [](const ops::Score& a, const ops::Score& b) {
    return a.log_speed == b.log_speed;
  };
  const std::vector<ops::Score> before = scores_of(*Ranker::built_in(cutlass), timed);
  for (const auto& field : cost_fields()) timed.device.costs.*field.member *= 3;
  EXPECT_TRUE(std::ranges::equal(scores_of(*Ranker::built_in(cutlass), timed), before, same));
}

// This fails if a feature or an estimate changes its meaning, until scripts/train-models is run.
TEST(BuiltInModels, StillFitTheirTrainingData) {
  for (const Kind kind : {Kind::mlp, Kind::gbdt}) {
    EXPECT_LT(mean_regret(ranker_ordering(Ranker::built_in(cutlass, kind_name(kind))),
                          small_split().first),
              0.015);
  }
}

TEST(Dense, MultipliesLikeThePlainLoop) {
  EXPECT_TRUE(rc::check([] {
    const auto rows = *rc::gen::inRange<std::size_t>(1, 11);
    const auto depth = *rc::gen::inRange<std::size_t>(1, 9);
    const auto width = 32 * *rc::gen::inRange<std::size_t>(1, 4);
    std::vector<float> a(rows * depth);
    std::vector<float> b(depth * width);
    for (std::size_t i = 0; i < a.size(); ++i) a[i] = static_cast<float>(i % 7) - 3;
    for (std::size_t i = 0; i < b.size(); ++i) b[i] = static_cast<float>(i % 11) - 5;
    std::vector<float> product(rows * width, 1);
    std::vector<float> expected = product;
    for (std::size_t i = 0; i < expected.size(); ++i) {
      for (std::size_t k = 0; k < depth; ++k) {
        expected[i] += a[i / width * depth + k] * b[k * width + i % width];
      }
    }
    ranking::multiply_add({a.data(), rows, depth, depth}, b.data(), width, product.data());
    RC_ASSERT(product == expected);
  }));
}

TEST(Evaluation, StatisticsMatchAWorkedExample) {
  std::vector<Regrets> regrets;
  for (int i = 0; i <= 20; ++i) regrets.push_back({i / 100.0, i / 200.0, 0});
  const RegretSummary summary = summarise(regrets);
  const double expected[] = {0.1, 0.1, 0.19, 6.0 / 21, 0.05, 0};
  for (std::size_t i = 0; i < summary.size(); ++i)
    EXPECT_NEAR(summary[i].value, expected[i], 1e-12);
  const double margin = 1.96 * 0.06055 / std::sqrt(21.0);
  EXPECT_NEAR(summary[0].low, 0.1 - margin, 0.003);
  EXPECT_NEAR(summary[0].high, 0.1 + margin, 0.003);
}

TEST(Evaluation, TiesDoNotFavourTheSelector) {
  const Ordering as_given = [](const TimedProblem&) { return std::vector<std::size_t>{0}; };
  EXPECT_GT(mean_regret(as_given, small_split().second), 0.5);
}

}  // namespace
}  // namespace tilewise::learn
