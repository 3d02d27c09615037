#include "ops/gemm/cutlass/rules.hpp"

#include <rapidcheck.h>

#include <set>

#include "ops/gemm/cutlass/formats.hpp"
#include "ops/gemm/cutlass/model.hpp"
#include "ops/gemm/cutlass/space.hpp"
#include "ops/gemm/tables.hpp"
#include "ops/selector.hpp"
#include "rank/model.hpp"
#include "support/support.hpp"

namespace tilewise::test {
namespace {

namespace family = gemm::cutlass;
using family::Candidate;
using gemm::Workload;

const std::filesystem::path cutlass_data = "models/data/cutlass";

const DeviceDescription& hopper() {
  static const DeviceDescription device = find_device("h100");
  return device;
}

const gemm::Family& cutlass = family::family();

const std::vector<ops::Listed>& measured_kernels() {
  static const auto rows = ops::read_candidates(cutlass_data / "candidates.csv").rows;
  return rows;
}

Candidate cooperative_kernel(bool stream_k, int split_k = 1) {
  return {{.tile_m = 128,
           .tile_n = 128,
           .tile_k = 64,
           .stages = 4,
           .schedule = Schedule::cooperative,
           .split_k = split_k,
           .persistent = true},
          stream_k};
}

TEST(CutlassResources, MatchWhatTheCompilerGave) {
  const Table compiled = Table::read(cutlass_data / "resources.csv");
  const std::vector<double> shared = compiled.reals(compiled.column("smem_bytes"));
  const std::vector<double> local = compiled.reals(compiled.column("local_bytes"));
  ASSERT_EQ(compiled.rows(), measured_kernels().size());
  for (std::size_t row = 0; row < compiled.rows(); ++row) {
    const ops::Listed& listed = measured_kernels()[row];
    ASSERT_EQ(compiled.text(row, compiled.column("candidate")), listed.name);
    const family::Resources estimate =
        family::resources_of(gemm::problem_of(*listed.kind), gemm::config_of(listed.kernel));
    ASSERT_EQ(estimate.shared_bytes, shared[row]) << listed.name;
    // Within two registers of the limit, the compiler sometimes finds room.
    if (local[row] > 0 || estimate.spilled_registers > 2) {
      ASSERT_EQ(estimate.spilled_registers > 0, local[row] > 0) << listed.name;
    }
  }
}

TEST(CutlassSpace, HoldsEveryMeasuredKernelAndNothingTooLarge) {
  const Workload workload = Workload::packed({4096, 4096, 4096, DType::e4m3});
  std::set<ops::Kernel> missing;
  std::set<std::tuple<int, int, int, int>> rings;
  for (const auto& [name, kernel, kind] : measured_kernels()) {
    Candidate candidate = family::candidate_of(kernel);
    Config& config = candidate.config;
    if (gemm::problem_of(*kind).dtype != DType::e4m3) continue;
    if (!config.persistent) config.raster = Raster::m;
    missing.insert(kernel_of(candidate));
    rings.emplace(config.tile_m, config.tile_n, config.tile_k, config.stages);
  }
  ASSERT_GT(missing.size(), 400);
  int largest = 0;
  family::each_candidate(workload, hopper(), [&](const Candidate& candidate) {
    const Config& config = candidate.config;
    largest = std::max(largest, family::resources_of(workload.problem, config).shared_bytes);
    if (rings.contains({config.tile_m, config.tile_n, config.tile_k, config.stages})) {
      missing.erase(kernel_of(candidate));
    }
  });
  EXPECT_THAT(missing, testing::IsEmpty());
  EXPECT_LE(largest, 227 * 1024);
}

TEST(CutlassEstimate, DealsOutWorkAsTheSchedulersDo) {
  const auto work = [](const Problem& problem, const Candidate& candidate) {
    return family::work_of(Workload::packed(problem), candidate, hopper());
  };
  // 144 tiles of 64 steps, on 132 SMs.
  const Problem problem{1536, 1536, 4096};
  EXPECT_EQ(work(problem, cooperative_kernel(false)).steps, 128);
  EXPECT_EQ(work(problem, cooperative_kernel(true)).steps, 70);
  EXPECT_EQ(work(problem, cooperative_kernel(true, 4)).steps, 5 * 16);
  EXPECT_EQ(work(problem, cooperative_kernel(true, 4)).workspace_bytes, 4.0 * 1536 * 1536);
  EXPECT_EQ(work({1536, 1408, 4096}, cooperative_kernel(true)).shared_tiles, 0);

  Candidate banded = cooperative_kernel(false);
  banded.config.swizzle = 8;
  EXPECT_EQ(work(problem, banded).tiles, 16 * 16);
  EXPECT_EQ(work({256, 1536, 4096}, banded).band, 2);
}

TEST(CutlassFunnel, GivesDistinctLegalPicksForAnyProblem) {
  EXPECT_TRUE(rc::check([] {
    const auto size = [] {
      return (*rc::gen::inRange<std::int64_t>(1, 40) * 16) << *rc::gen::inRange(0, 9);
    };
    Problem problem{size(), size(), size(),
                    *rc::gen::element(DType::bf16, DType::f16, DType::e5m2, DType::tf32)};
    if (problem.dtype == DType::f16) problem.a_layout = Layout::col;
    problem.epilogue.bias = *rc::gen::arbitrary<bool>();
    problem.batch = *rc::gen::element(1, 1, 7);
    const Constraints constraints{.block_multiple_m = *rc::gen::element(1, 32, 80, 256),
                                  .block_multiple_n = *rc::gen::element(1, 64, 256),
                                  .sms = *rc::gen::element(0, 0, 1, 100)};
    const ops::Task task = gemm::task_of(Workload::packed(problem, constraints));
    std::set<ops::Kernel> seen;
    for (const ops::Rated& rated : cutlass.shortlist(task, hopper(), nullptr)) {
      RC_ASSERT(cutlass.objection(task, rated.kernel, hopper()) == nullptr);
      RC_ASSERT(rated.microseconds > 1e-9 * gemm::operations(problem) / 2.5);
      RC_ASSERT(rated.microseconds < HUGE_VAL);
      RC_ASSERT(seen.insert(rated.kernel).second);
    }
    RC_ASSERT(!seen.empty());
  }));
}

TEST(CutlassFunnel, ComesCloseToScoringEverything) {
  for (const Problem& problem : {Problem{24, 5120, 2048}, Problem{3000, 2304, 1536}}) {
    const ops::Task task = gemm::task_of(Workload::packed(problem));
    EXPECT_LT(
        (ops::Selector{&cutlass, nullptr}.select(task, hopper(), 1).picks.front().microseconds),
        1.02 * cutlass.scan(task, hopper(), nullptr, 1).front().microseconds);
  }
}

TEST(CutlassSelector, PicksOnlyKindsOfKernelThatWereMeasured) {
  const ops::Task task = gemm::task_of(Workload::packed({4096, 4096, 4096}));
  ranking::Model model = ops::Ranker::built_in(cutlass)->model;
  model.kernels = {};
  for (const ops::Listed& listed : measured_kernels()) {
    if (gemm::config_of(listed.kernel).tile_m != 64 || !listed.serves(task)) continue;
    model.kernels.add(cutlass.rows(task, {&listed.kernel, 1}, hopper(), {}).settings.front());
  }
  ops::Selector selector{&cutlass,
                         std::make_shared<ops::Ranker>(ops::Ranker{cutlass, model, "narrow"})};
  const auto rows = [&] {
    return gemm::config_of(selector.select(task, hopper(), 1).picks.front().kernel).tile_m;
  };
  EXPECT_EQ(rows(), 64);
  selector.guarded = false;
  EXPECT_GT(rows(), 64);
}

TEST(CutlassListing, RefusesWhatCannotBeBuilt) {
  const auto read = [](const std::string& rows) {
    return cutlass.candidates_in(Table::parse(
        "candidate,swap_ab,tile_m,tile_n,tile_k,stages,schedule,scheduler\n" + rows, "k.csv"));
  };
  EXPECT_EQ(read("a,0,128,128,64,4,cooperative,stream_k\n").front().kernel,
            kernel_of(cooperative_kernel(true)));
  EXPECT_REJECTED(read("a,0,64,128,64,4,pingpong,stream_k\n"), "k.csv: line 2");
  EXPECT_REJECTED(read("a,0,64,128,64,4,cooperative,\n"), "128 or 256 rows");
  EXPECT_REJECTED(read("a,0,64,128,2000000000,4,pingpong,\n"), "tile_k");
  EXPECT_REJECTED(read("a,0,64,64,64,4,pingpong,\na,0,64,32,64,4,pingpong,\n"), "no other row");
}

TEST(CutlassProblemList, ReadsTheHeuristicsFormat) {
  const auto read = [](const std::string& members) {
    return family::parse_problem_list(R"([{"m": 64, "n": 128, "k": 256, )" + members + "}]",
                                      "p.json")
        .front();
  };
  const std::string halves = R"("dtype_a": "f16", "dtype_b": "f16", "dtype_d": "f16", )";
  EXPECT_EQ(read(halves + R"("layout": "ttt", "batch_count": 3)"),
            (Problem{64, 128, 256, DType::f16, Layout::row, Layout::row, {}, {}, {}, false, 3}));
  EXPECT_EQ(read(halves + R"("layout": "ttn")"),
            (Problem{128, 64, 256, DType::f16, Layout::col, Layout::col}));
  EXPECT_TRUE(read(R"("dtype_a": "e4m3", "dtype_b": "e4m3", "dtype_d": "bf16", "layout": "tnn")")
                  .fast_accumulation);
  EXPECT_EQ(read(R"("dtype_d": "e5m2"}, {"m": 8, "n": 8, "k": 8, "layout": "tnt", )" + halves +
                 R"("beta": 0)")
                .m,
            8);
  EXPECT_REJECTED(read(halves + R"("layout": "tn")"), "layout");
  EXPECT_REJECTED(read(halves + R"("layout": "tnn", "batch": 2)"), "batch");
  EXPECT_REJECTED(read(halves + R"("layout": "tnn", "alignment_a": 2)"), "at least 8");
  EXPECT_FALSE(family::is_problem_list("[draft] shapes\nm,n,k\n1,2,3\n"));
}

}  // namespace
}  // namespace tilewise::test
