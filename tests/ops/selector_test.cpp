#include "ops/gemm/sm90/funnel.hpp"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <cmath>

#include "ops/gemm/sm90/cover.hpp"
#include "ops/gemm/sm90/space.hpp"
#include "ops/selector.hpp"
#include "support/support.hpp"

namespace tilewise::gemm::sm90 {
namespace {

const DeviceDescription& hopper() {
  static const DeviceDescription device = find_device("h100");
  return device;
}

Estimate estimate_of(const Workload& workload, const Kernel& kernel) {
  return family().footprint(workload, kernel, hopper()).estimate;
}

int drawn_below(int limit) { return *rc::gen::resize(100, rc::gen::inRange(0, limit)); }

std::int64_t drawn_size(int bits, int multiple) {
  return std::int64_t{multiple} * (1 + drawn_below(1 << drawn_below(bits + 1)));
}

Problem drawn_problem() {
  Problem problem{.m = drawn_size(20, 1),
                  .n = drawn_size(12, 16),
                  .k = drawn_size(12, 16),
                  .dtype = static_cast<DType>(drawn_below(5))};
  if (kernel::size_of(problem.dtype) == 2) {
    problem.a_layout = static_cast<Layout>(drawn_below(2));
    problem.b_layout = static_cast<Layout>(drawn_below(2));
    problem.k -= drawn_below(4) == 0 ? drawn_below(17) : 0;
  } else if (gemm::is_fp8(problem.dtype)) {
    problem.scaling = static_cast<Scaling>(drawn_below(4));
  }
  problem.epilogue = {drawn_below(2) == 0, static_cast<Activation>(drawn_below(5)),
                      drawn_below(3) == 0};
  problem.batch = drawn_size(6, 1);
  problem.grouping = static_cast<Grouping>(drawn_below(3));
  if (problem.grouping == Grouping::contiguous) problem.m = drawn_size(10, 128);
  if (problem.grouping == Grouping::masked) problem.expected_m = drawn_size(8, 1);
  return problem;
}

RC_GTEST_PROP(Selector, AlwaysPicksALegalKernelWithinTheConstraints, ()) {
  const Constraints constraints{.block_multiple_m = 1 << drawn_below(8),
                                .block_multiple_n = 1 << drawn_below(8),
                                .sms = drawn_below(2) * drawn_below(140),
                                .batch_invariant = drawn_below(2) == 0};
  const Workload workload = Workload::packed(drawn_problem(), constraints);
  const std::vector<Rated> ranked = rank(workload, hopper(), 3);
  RC_ASSERT(std::ranges::is_sorted(ranked, {}, &Rated::microseconds));
  RC_ASSERT(ranked.front().kernel == rank(workload, hopper(), 1).front().kernel ||
            ranked.size() < 3);
  for (const Rated& rated : ranked) {
    const Config config = config_of(rated.kernel);
    RC_ASSERT(native::objection(workload, config, hopper()) == nullptr);
    RC_ASSERT(std::isfinite(rated.microseconds) && rated.microseconds > 0);
    RC_ASSERT((config.swap_ab ? config.tile_n : config.tile_m) % constraints.block_multiple_m == 0);
    RC_ASSERT((config.swap_ab ? config.tile_m : config.tile_n) % constraints.block_multiple_n == 0);
    RC_ASSERT(config.split_k == 1 || !constraints.batch_invariant);
    const Estimate estimate = estimate_of(workload, rated.kernel);
    const double at_once =
        std::min<double>(estimate.clusters, estimate.resident_clusters) * estimate.cluster_size;
    const bool leaves_some = constraints.sms != 0 && constraints.sms < hopper().sms;
    RC_ASSERT(!leaves_some || at_once <= constraints.sms);
  }
}

RC_GTEST_PROP(Estimate, ConservesWorkAndBytes, ()) {
  const Problem problem{drawn_size(13, 1), drawn_size(10, 8), drawn_size(10, 8)};
  // With k in parts, the estimate is of a batch of them.
  Workload workload = Workload::packed(problem);
  workload.has_workspace = false;
  const Rated pick = rank(workload, hopper(), 1).front();
  const Estimate estimate = estimate_of(Workload::packed(problem), pick.kernel);
  const auto operand_bytes = static_cast<double>(2 * problem.k * (problem.m + problem.n));
  RC_ASSERT(estimate.dram_read_bytes >= operand_bytes * (1 - 1e-9));
  RC_ASSERT(estimate.l2_read_bytes >= estimate.dram_read_bytes);
  RC_ASSERT(estimate.delivered_bytes >= estimate.l2_read_bytes);
  RC_ASSERT(estimate.written_bytes == static_cast<double>(2 * problem.m * problem.n));
  RC_ASSERT(estimate.tile_efficiency > 0 && estimate.tile_efficiency <= 1);
  RC_ASSERT((estimate.waves - 1) * estimate.resident_clusters + estimate.last_wave_clusters ==
            estimate.clusters);
  RC_ASSERT(pick.microseconds > 0.9e-3 * operand_bytes / hopper().rates.dram_gb_per_s);
}

TEST(Estimate, CountsOneKernelAsWorkedOutByHand) {
  const Config config{.tile_m = 128,
                      .tile_n = 256,
                      .tile_k = 64,
                      .stages = 4,
                      .schedule = Schedule::cooperative,
                      .cluster_m = 2,
                      .persistent = true};
  const Estimate estimate = estimate_of(Workload::packed({4000, 4096, 1024}), kernel_of(config));
  EXPECT_EQ(estimate.blocks(), 32 * 16);
  EXPECT_EQ(estimate.waves, 4);
  EXPECT_EQ(estimate.last_wave_clusters, 256 - 3 * 66);
  EXPECT_EQ(estimate.steps, 16);
  EXPECT_DOUBLE_EQ(estimate.tile_efficiency, 4000.0 / 4096);
  EXPECT_EQ(estimate.l2_read_bytes, 2048.0 * (4000 * 16 + 4096 * 16));
}

double funnel_loss(const Problem& problem) {
  const Workload workload = Workload::packed(problem);
  return rank(workload, hopper(), 1).front().microseconds /
             rank(workload, hopper(), funnel_ranks + 1).front().microseconds -
         1;
}

// Only a tile that isn't swapped adds to an FP32 C where it lies.
TEST(Selector, GradientsOfExpertsAccumulateByTilesThatAreNotSwapped) {
  for (const char* name : {"h100", "h200"}) {
    for (const auto [m, n, groups] : {std::array{4096, 7168, 4}, {7168, 2048, 16}}) {
      const Workload workload = Workload::packed({.m = m,
                                                  .n = n,
                                                  .k = 32768,
                                                  .a_layout = Layout::col,
                                                  .b_layout = Layout::row,
                                                  .out_dtype = DType::f32,
                                                  .epilogue = {.residual = true},
                                                  .batch = groups,
                                                  .grouping = Grouping::along_k});
      const ops::Selection selection =
          ops::Selector{&family()}.select(task_of(workload), find_device(name), 1);
      EXPECT_FALSE(config_of(selection.picks.front().kernel).swap_ab) << name << ", " << m;
    }
  }
}

TEST(Selector, FunnelLosesLittleToScoringEverything) {
  double losses = 0;
  int count = 0;
  for (const std::int64_t m : {3, 40, 333, 2500}) {
    for (const auto& [n, k] : {std::pair(640, 9216), {5120, 2560}, {15360, 1152}}) {
      losses += funnel_loss({m, n, k});
      ++count;
    }
  }
  EXPECT_LT(losses / count, 0.01);
}

TEST(Selector, FunnelKeepsTilesThatHideTheirStoresWhereKIsShort) {
  EXPECT_LT(funnel_loss({4096, 8448, 176}), 0.05);
  EXPECT_LT(funnel_loss({7840, 6912, 280}), 0.05);
  EXPECT_LT(funnel_loss({.m = 7144, .n = 5120, .k = 128, .dtype = DType::e4m3}), 0.05);
}

TEST(Selector, FunnelCountsOnlyTheGroupsThatCanHaveRows) {
  EXPECT_LT(
      funnel_loss({.m = 128, .n = 896, .k = 4352, .batch = 8, .grouping = Grouping::contiguous}),
      0.2);
}

TEST(Selector, FollowsTheShapeOfTheProblem) {
  const auto pick = [](const Problem& problem) {
    return rank(Workload::packed(problem), hopper(), 1).front();
  };
  EXPECT_GT(config_of(pick({4, 512, 16384}).kernel).split_k, 1);
  const Kernel large = pick({6144, 6144, 6144}).kernel;
  EXPECT_GE(config_of(large).tile_m * config_of(large).tile_n, 128 * 192);
  EXPECT_GT(estimate_of(Workload::packed({6144, 6144, 6144}), large).l2_hit_rate(), 0.75);
  EXPECT_GT(pick({2048, 2048, 2047}).microseconds, pick({2048, 2048, 2048}).microseconds);
  EXPECT_EQ(&native::family_of(config_of(pick({512, 512, 0}).kernel)), &mma::family());
  EXPECT_EQ(
      config_of(rank(Workload::packed({512, 512, 512}), find_device("a100"), 1).front().kernel)
          .schedule,
      Schedule::portable);
}

TEST(Selector, BlockMultipleCombinesWithTheHardwaresStep) {
  const Config config = config_of(
      rank(Workload::packed({1000, 1000, 1024}, {.block_multiple_m = 24, .block_multiple_n = 3}),
           hopper(), 1)
          .front()
          .kernel);
  EXPECT_EQ(config.tile_m, 192);
  EXPECT_EQ(config.tile_n % 24, 0);
}

TEST(Selector, BlamesTheConstraintThatLeavesNothing) {
  const auto pick = [](const Problem& problem, const Constraints& constraints,
                       const char* device = "h100") {
    return ops::Selector{&family()}.select(task_of(Workload::packed(problem, constraints)),
                                           find_device(device), 1);
  };
  EXPECT_REJECTED(pick({512, 512, 512}, {.block_multiple_m = 512}),
                  "along m is a multiple of the block multiple 512");
  EXPECT_REJECTED(pick({512, 512, 512}, {.block_multiple_m = 512, .block_multiple_n = 512}),
                  "512,512 together");
  EXPECT_REJECTED(
      pick({.m = 96, .n = 512, .k = 0, .grouping = Grouping::contiguous}, {.group_alignment = 24}),
      "group alignment 24");
}

TEST(Merging, NeighboursThatShareAnOperandSpareL2) {
  const Problem problem{.m = 528, .n = 4096, .k = 8192};
  const auto shares = [&](Raster raster, int cluster_m) {
    const Config config{.tile_m = 128,
                        .tile_n = 128,
                        .tile_k = 64,
                        .stages = 6,
                        .schedule = Schedule::cooperative,
                        .cluster_m = cluster_m,
                        .raster = raster};
    return unmerged_shares(estimate_of(Workload::packed(problem), kernel_of(config)), problem,
                           config, hopper().costs);
  };
  // Along n, neighbours have the same rows of A and all different columns of B.
  EXPECT_LT(shares(Raster::n, 1).rows, 0.5);
  EXPECT_GT(shares(Raster::n, 1).columns, 0.9);
  EXPECT_LT(shares(Raster::m, 1).columns, 0.7);
  EXPECT_GT(shares(Raster::m, 2).columns, shares(Raster::m, 1).columns);
}

ops::Selection selected(const Problem& problem, const char* device = "h100", std::size_t count = 1,
                        const Constraints& constraints = {}) {
  return ops::Selector{&family()}.select(task_of(Workload::packed(problem, constraints)),
                                         find_device(device), count);
}

RC_GTEST_PROP(Selector, RanksLegalKernelsFromOnePickAtAnyCount, ()) {
  const Problem problem = drawn_problem();
  const ops::Selection selection = selected(problem, "h100", 2 + drawn_below(10));
  RC_ASSERT(std::ranges::is_sorted(selection.picks, {}, &Rated::microseconds));
  RC_ASSERT(selection.picks.front().kernel == selected(problem).picks.front().kernel);
  for (const Rated& pick : selection.picks) {
    RC_ASSERT(family().objection(selection.task, pick.kernel, hopper()) == nullptr);
    RC_ASSERT(std::isfinite(pick.microseconds) && pick.microseconds > 0);
  }
}

TEST(Selector, UsesTheRankerOnAnyHopperButOnlyWithinItsData) {
  EXPECT_EQ(selected({333, 5120, 2560}).picked_by(), "mlp");
  EXPECT_EQ(selected({333, 5120, 2560}, "h100-pcie").picked_by(), "mlp");
  EXPECT_EQ(selected({333, 5120, 2560}, "a100").picked_by(), "analytical");
  EXPECT_EQ(selected({333, 5120, 2561}).picked_by(), "mlp");
  EXPECT_EQ(selected({333, 5120, 2560, DType::tf32}).picked_by(), "analytical");
  EXPECT_EQ(selected({1 << 20, 5120, 2560}).picked_by(), "analytical");
  EXPECT_EQ(selected({333, 5120, 2560}, "h100", 1, {.sms = 131}).picked_by(), "analytical");
}

TEST(Selector, WithoutARankerIsTheAnalyticalModel) {
  const Workload workload = Workload::packed({333, 5120, 2560});
  const Rated pick =
      ops::Selector{&family(), nullptr}.select(task_of(workload), hopper(), 1).picks[0];
  EXPECT_EQ(pick.kernel, rank(workload, hopper(), 1).front().kernel);
  EXPECT_EQ(pick.microseconds, pick.prediction.total());
}

TEST(Selector, ALimitOfAllTheSmsIsNoLimitInAnyFamily) {
  for (const Family* one : {&family(), &cutlass::family(), &triton::family()}) {
    for (const Problem& problem :
         {Problem{16, 14336, 4096}, {333, 5120, 2560}, {4096, 4096, 256}}) {
      const auto on = [&](int sms) {
        return ops::Selector{one}.select(task_of(Workload::packed(problem, {.sms = sms})), hopper(),
                                         8);
      };
      for (const int sms : {hopper().sms, 1000}) {
        EXPECT_EQ(on(sms).picked_by(), "mlp");
        EXPECT_EQ(ops::kernels_of(on(sms).picks), ops::kernels_of(on(0).picks));
      }
    }
  }
}

TEST(Cover, AFewKernelsServeEveryM) {
  for (const Layout a_layout : {Layout::row, Layout::col}) {
    Problem layer{.n = 5120, .k = 3072, .a_layout = a_layout};
    const Cover cover = cover_range(layer, {}, hopper(), 1, 16384);
    EXPECT_LE(cover.kernels.size(), 16);
    EXPECT_LT(cover.mean_loss, 0.03);
    for (layer.m = 1; layer.m <= 16384; layer.m += 1 + layer.m / 7) {
      const Workload workload = Workload::packed(layer);
      std::vector<Config> compiled;
      for (const auto& [served, config] : cover.kernels) {
        if (binary_of(served, config) == binary_of(workload, config)) compiled.push_back(config);
      }
      const std::vector<Rated> held = rank_compiled(workload, hopper(), compiled, 1);
      ASSERT_FALSE(held.empty()) << layer.m;
      EXPECT_LT(held.front().microseconds, 1.25 * rank(workload, hopper(), 1).front().microseconds)
          << layer.m;
    }
  }
  EXPECT_REJECTED(cover_range({.n = 8, .k = 8}, {}, hopper(), 9, 8), "LOW <= HIGH");
}

}  // namespace
}  // namespace tilewise::gemm::sm90
