// The family `triton-ir`, from counts onwards. tests/python/test_triton_ir.py checks the counts.

#include <fmt/core.h>

#include <cmath>

#include "base/files.hpp"
#include "learn/unseen_groups.hpp"
#include "ops/triton_ir/choice.hpp"
#include "ops/triton_ir/features.hpp"
#include "support/support.hpp"

namespace tilewise::triton_ir {
namespace {

using ranking::FeatureSet;
using testing::ElementsAre;
using testing::HasSubstr;

const DeviceDescription& hopper() {
  static const DeviceDescription device = find_device("h100");
  return device;
}

/// A copy of `total` bytes.
Configuration copying(int block_bytes, int warps = 4, double total = 1 << 26) {
  const double bytes = block_bytes;
  return {.settings = {block_bytes},
          .warps = warps,
          .counts = {.instructions = 20 + bytes / (64 * warps),
                     .memory_instructions = std::ceil(bytes / (256 * warps)),
                     .tile_bytes = 2 * bytes,
                     .loaded_bytes = bytes,
                     .stored_bytes = bytes,
                     .loaded_sector_bytes = bytes,
                     .stored_sector_bytes = bytes,
                     .lines = bytes / 64,
                     .load_waits = 1,
                     .programs = total / bytes,
                     .imbalance = 1,
                     .read_footprint = total,
                     .written_footprint = total,
                     .registers = 20 + bytes / (128 * warps)}};
}

Choice choice_among(std::vector<Configuration> all) { return {std::move(all), hopper(), nullptr}; }

TEST(AnyKernel, ACopyIsBoundByDramUnlessItsBlocksAreTiny) {
  const Choice choice = choice_among({copying(128), copying(8192), copying(1 << 18)});
  EXPECT_EQ(choice.order()[0], 1);
  // The launch and the eviction of a full L2 come on top.
  const double moving = 2e-3 * (1 << 26) / hopper().rates.dram_gb_per_s;
  EXPECT_NEAR(choice.microseconds(1), moving + 10, 6);
  const std::string text = choice.explain(1, {{"tiny", "fair", "huge"}});
  EXPECT_THAT(text, testing::StartsWith("  pick       fair\n"));
  EXPECT_THAT(text, HasSubstr("bound by DRAM"));
  EXPECT_THAT(text, testing::ContainsRegex("tiny\n.*µs: (load latency|starting programs)"));
  EXPECT_THAT(text, testing::ContainsRegex("huge\n.*µs: it spills about 277 registers"));
}

TEST(AnyKernel, WhatSeemsNotToFitComesLast) {
  Configuration oversized = copying(8192);
  oversized.counts.shared_bytes = 300 << 10;
  EXPECT_THAT(choice_among({oversized, copying(32)}).order(), ElementsAre(1, 0));
}

TEST(AnyKernel, WhatCountsTheSameAsABetterOneGivesWayToTheOthers) {
  Configuration idle_stages = copying(8192);
  idle_stages.stages = 4;
  EXPECT_THAT(choice_among({copying(8192), idle_stages, copying(128)}).order(),
              ElementsAre(0, 2, 1));
}

TEST(AnyKernel, OnlyRegistersThatSetThePickBackChangeTheOrder) {
  Choice choice = choice_among({copying(8192), copying(2048)});
  const std::size_t first = choice.order()[0];
  EXPECT_FALSE(choice.correct(first, choice.at(first).counts.registers + 4, 0));
  EXPECT_TRUE(choice.correct(first, 255, 400));
  EXPECT_EQ(choice.order()[1], first);
}

TEST(AnyKernel, OneCompileCorrectsTheRegistersOfThoseNotCompiled) {
  Choice choice = choice_among({copying(16384), copying(32768), copying(65536)});
  choice.correct(0, 52, 0);
  choice.correct(1, 126, 0);
  EXPECT_EQ(choice.at(0).counts.registers, 52);
  EXPECT_EQ(choice.at(1).counts.registers, 126);
  EXPECT_GT(choice.at(2).counts.registers, 1.2 * copying(65536).counts.registers);
}

TEST(AnyKernel, TheBuiltInRankerServesOnlyHopper) {
  const auto account = [](const char* device) {
    const Choice choice({copying(8192)}, find_device(device), ops::Ranker::built_in(family()));
    return choice.explain(0, {{"only"}});
  };
  EXPECT_THAT(account("h100"), HasSubstr("selector   the built-in mlp model\n"));
  EXPECT_THAT(account("a100"), HasSubstr("the analytical model, as a fallback"));
}

TEST(AnyKernel, PicksWellInLibrariesThatItNeverSaw) {
  const learn::Timings timings = learn::read_timings(
      {{"models/data/triton-ir/validation_times.csv.gz"}}, {find_device("h200")});
  double sum = 0;
  for (const learn::TimedProblem& timed : timings.problems) {
    const auto all = configurations_of(timed.task);
    const Choice choice({all.begin(), all.end()}, timed.device, ops::Ranker::built_in(family()));
    const learn::Timing pick = std::ranges::min(timed.timings, {}, [&](const learn::Timing& one) {
      return std::ranges::find(choice.order(), place_of(one.kernel));
    });
    sum += timed.timings.front().microseconds / pick.microseconds;
  }
  EXPECT_GT(sum / static_cast<double>(timings.problems.size()), 0.93);
}

TEST(AnyKernel, EveryFeatureIsFiniteEvenForAnEmptyLaunch) {
  for (const auto& row : features_of({{Configuration{}, copying(512)}}, 0, hopper())) {
    EXPECT_EQ(row.size(), feature_names(FeatureSet::hardware).size());
    EXPECT_TRUE(std::ranges::all_of(row, [](float value) { return std::isfinite(value); }));
  }
  EXPECT_EQ(feature_names(FeatureSet::structural).back(), "programs");
}

/// Made-up times: each kernel is best at its own block size, which shows only in its barriers.
class MadeUpTimings : public testing::Test {
 protected:
  std::string table(int kernels, const std::function<int(int)>& twins) const {
    std::string text = table_header() + ",time_us\n";
    for (int kernel = 0; kernel < kernels; ++kernel) {
      std::vector<Configuration> all;
      for (int size = 0; size < 6; ++size) {
        all.push_back(copying(1024 << size));
        all.back().counts.barriers = std::abs(size - kernel % 6);
      }
      const Labels labels{fmt::format("k{}", kernel), std::to_string(twins(kernel)), "a, b"};
      const std::vector<std::string> rows = table_rows(task_of(labels, all));
      for (std::size_t i = 0; i < rows.size(); ++i)
        text += fmt::format("{},{}\n", rows[i], 50 + 25 * all[i].counts.barriers);
    }
    return text;
  }

  learn::Timings read(const std::string& text) const {
    write_file(path, text);
    return learn::read_timings({{path.string()}}, {hopper()});
  }

  static double mean_unseen(const learn::Timings& timings, FeatureSet features) {
    auto options = ranking::TrainingOptions::defaults(ranking::Kind::mlp);
    options.features = features;
    options.depth = 1;
    options.width = 32;
    options.rounds = 150;
    double sum = 0;
    for (const auto& [first, of_3] : learn::efficiencies_unseen(timings, options, 3)) {
      EXPECT_GE(of_3, first);
      sum += first;
    }
    return sum / static_cast<double>(timings.problems.size());
  }

  const TempDir folder;
  const std::filesystem::path path = folder.path() / "times.csv";
};

TEST_F(MadeUpTimings, KeepTheirCountsThroughATable) {
  const learn::Timings timings = read(table(2, std::identity()));
  ASSERT_EQ(timings.problems.size(), 2);
  const learn::TimedProblem& second = timings.problems[1];
  EXPECT_EQ(second.family, &family());
  EXPECT_EQ(second.task.describe(), "k1 a, b");
  const ops::Kernel& fastest = second.timings[0].kernel;
  EXPECT_EQ(family().describe(fastest), "2048, 4 warps, 3 stages");
  EXPECT_EQ(configurations_of(second.task)[place_of(fastest)].counts.programs, 1 << 15);
}

TEST_F(MadeUpTimings, TeachHardwareFeaturesWhatTheConfigurationAloneCannot) {
  const learn::Timings timings = read(table(24, [](int kernel) { return kernel / 2; }));
  EXPECT_GT(mean_unseen(timings, FeatureSet::hardware), 0.95);
  EXPECT_LT(mean_unseen(timings, FeatureSet::structural), 0.7);
}

TEST_F(MadeUpTimings, AreLeftOutWithTheirTwins) {
  // Every kernel has a twin with the same times, from which even the configuration would tell.
  const auto twins = [](int kernel) { return kernel % 6; };
  learn::Timings timings = read(table(24, twins));
  std::erase_if(timings.problems, [](const learn::TimedProblem& timed) {
    return labels_of(timed.task).twins != "0" && labels_of(timed.task).twins != "5";
  });
  EXPECT_LT(mean_unseen(timings, FeatureSet::structural), 0.3);
  EXPECT_REJECTED(mean_unseen(read(table(2, [](int) { return 0; })), FeatureSet::hardware),
                  "all of one group");
}

TEST_F(MadeUpTimings, AreRefusedWhereTheirCountsWouldBeLostOrAreWrong) {
  std::string text = table(1, std::identity());
  write_file(path, text);
  Store store = Store::open(folder.path() / "results.db");
  EXPECT_REJECTED(learn::import_file(store, path, {hopper()}), "can't hold triton-ir timings");
  EXPECT_REJECTED(read(text.replace(text.find(",1024,4,"), 8, ",1024,0,")), "'warps'");
  EXPECT_REJECTED(family().facts.operation.tasks_in(Table::parse("bytes\n8\n", "8")),
                  "come from Python");
}

}  // namespace
}  // namespace tilewise::triton_ir
