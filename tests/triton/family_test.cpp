#include <fmt/core.h>
#include <rapidcheck.h>

#include <cmath>

#include "base/text.hpp"
#include "ops/gemm/columns.hpp"
#include "ops/gemm/triton/model.hpp"
#include "ops/selector.hpp"
#include "support/support.hpp"

namespace tilewise::test {
namespace {

namespace family = gemm::triton;
using family::Candidate;
using gemm::Workload;

using testing::HasSubstr;

const DeviceDescription& hopper() {
  static const DeviceDescription device = find_device("h100");
  return device;
}

TEST(TritonResources, AgreeWithTheCompiler) {
  const Table table = Table::read("models/data/triton/resources.csv");
  std::vector<Problem> kinds(table.rows());
  gemm::read_column(table, "dtype", &Problem::dtype, kinds);
  gemm::read_column(table, "a_layout", &Problem::a_layout, kinds);
  gemm::read_column(table, "b_layout", &Problem::b_layout, kinds);
  const std::vector<ops::Kernel> kernels = family::family().kernels_in(table);
  double register_error = 0;
  std::size_t exact_memories = 0;
  std::size_t false_alarms = 0;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    const auto cell = [&](const char* name) { return table.real(row, table.column(name)); };
    const Workload workload{.problem = kinds[row], .aligned_a = cell("aligned") == 1};
    const family::Resources resources =
        family::resources_of(workload, family::candidate_of(kernels[row]), hopper());
    exact_memories += resources.shared_bytes == cell("smem_bytes") ? 1 : 0;
    register_error +=
        std::abs((resources.registers - resources.spilled_registers) / cell("registers") - 1);
    if (cell("local_bytes") > 128) {
      EXPECT_GT(resources.spilled_registers, 0) << table.place(row);
    }
    false_alarms += cell("local_bytes") == 0 && resources.spilled_registers > 0 ? 1 : 0;
  }
  const auto rows = static_cast<double>(table.rows());
  EXPECT_GT(exact_memories, 0.93 * rows);
  EXPECT_LT(register_error / rows, 0.16);
  EXPECT_LT(false_alarms, 0.03 * rows);
}

TEST(TritonFamily, RefusesWhatDoesNotFit) {
  const auto why = [](const Candidate& candidate, const Problem& problem = {8192, 8192, 8192}) {
    const char* reason = family::objection(Workload::packed(problem), candidate, hopper());
    return std::string(reason != nullptr ? reason : "");
  };
  EXPECT_EQ(why({128, 256, 64, 8, 4}), "");
  EXPECT_EQ(why({128, 256, 64, 4, 4}), "") << "it only spills";
  EXPECT_THAT(why({128, 256, 64, 8, 5}), HasSubstr("doesn't fit"));
  EXPECT_THAT(why({256, 256, 32, 16, 4}), HasSubstr("doesn't fit"));
  EXPECT_THAT(why({96, 128, 64}), HasSubstr("powers of two"));
  EXPECT_THAT(why({128, 128, 64, 8, 4, 8, 4}), HasSubstr("too much memory"));
  EXPECT_THAT(why({16, 16, 64}, {1 << 20, 1 << 20, 64}), HasSubstr("grid"));
}

/// Walks the programs as the kernel does.
TEST(TritonFamily, ProgramsCoverEachStepOnceAndPartsHaveTheirOwnSlots) {
  EXPECT_TRUE(rc::check([] {
    const auto size = [](int most) { return *rc::gen::resize(100, rc::gen::inRange(1, most)); };
    const Problem problem{.m = size(900), .n = size(900), .k = size(3000), .batch = size(3)};
    const bool streams = *rc::gen::arbitrary<bool>();
    const Candidate candidate{64, 64, 64, 4, 3, 8, streams ? 1 : size(20), streams};
    const gemm::triton::Work counts =
        gemm::triton::work_of(Workload::packed(problem), candidate, hopper());
    const family::Launch& launch = counts.launch;
    const std::int64_t steps = (problem.k + 63) / 64;
    std::vector<std::int64_t> done(launch.shared_tiles);
    std::int64_t slot = -1;
    double parts = 0;
    for (std::int64_t program = 0; program < launch.streams; ++program) {
      const std::int64_t end =
          std::min((program + 1) * launch.stream_steps, launch.shared_tiles * launch.tile_steps);
      for (std::int64_t at = program * launch.stream_steps; at < end; ++parts) {
        const std::int64_t tile = at / launch.tile_steps;
        const std::int64_t first = at % launch.tile_steps;
        const std::int64_t taken = std::min(end - at, launch.tile_steps - first);
        RC_ASSERT(first == done.at(tile) && first < steps && program + tile > slot);
        done[tile] = std::min(first + taken, steps);
        slot = program + tile;
        at += taken;
      }
    }
    RC_ASSERT(done == std::vector(launch.shared_tiles, steps));
    RC_ASSERT(slot < launch.streams + launch.shared_tiles);
    RC_ASSERT(static_cast<double>(launch.whole_tiles() + launch.shared_tiles) == counts.tiles);
    RC_ASSERT(std::abs(counts.peers * static_cast<double>(launch.shared_tiles) - parts) < 1e-6);
  }));
}

TEST(TritonSelection, PicksSomethingSoundForAnyProblemOnAnyDevice) {
  EXPECT_TRUE(rc::check([] {
    const auto size = [] {
      return *rc::gen::inRange<std::int64_t>(1, 40) << *rc::gen::inRange(0, 12);
    };
    const Problem problem{size(),
                          size(),
                          size(),
                          *rc::gen::element(DType::bf16, DType::f16, DType::e4m3, DType::tf32),
                          *rc::gen::element(Layout::row, Layout::col),
                          *rc::gen::element(Layout::row, Layout::col)};
    const DeviceDescription& device =
        known_devices()[*rc::gen::inRange<std::size_t>(0, known_devices().size())];
    const Workload workload{.problem = problem, .aligned_a = *rc::gen::arbitrary<bool>()};
    const ops::Selector analytical{&family::family(), nullptr};
    for (const auto& pick : analytical.select(gemm::task_of(workload), device, 999).picks) {
      RC_ASSERT(std::isfinite(pick.microseconds) && pick.microseconds > 0);
      RC_ASSERT(resources_of(workload, family::candidate_of(pick.kernel), device).shared_bytes <=
                device.shared_bytes_for(1));
    }
  }));
}

TEST(TritonSelection, TheRankerGivesWayOutsideWhatItWasTrainedOn) {
  ops::Selector selector{&family::family()};
  const auto chosen = [&](const Problem& problem) {
    return selector.select(gemm::task_of(Workload::packed(problem)), hopper(), 1);
  };
  EXPECT_EQ(chosen({512, 4096, 4096}).picked_by(), "mlp");
  EXPECT_THAT(chosen({512, 4096, 4096, DType::e4m3}).doubt, HasSubstr("8-bit inputs"));
  selector.listed.rows = {{"deep", family::kernel_of({64, 64, 16, 4, 40})}};
  EXPECT_THAT(chosen({512, 4096, 4096}).doubt, HasSubstr("no kernel like"));
  EXPECT_EQ(chosen({512, 4096, 4096}).picked_by(), "analytical");
}

class TritonCommand : public testing::Test {
 protected:
  RunResult attempt(std::string_view line) const {
    const std::vector<std::string_view> words = split(line, ' ');
    return run_tilewise({words.begin(), words.end()}, {{"TILEWISE_DEVICE", "h100"}}, folder.path());
  }

  TempDir folder;
};

TEST_F(TritonCommand, RanksAndExplainsAListAsSpreadsheetsSaveIt) {
  folder.write("mine.csv",
               "\xEF\xBB\xBF"
               "Candidate;tile_m;tile_n;tile_k;warps;stages\r\n"
               "spills;128;256;64;4;4\r\nbig;128;256;64;8;4\r\nhuge;256;256;128;8;4\r\n");
  const RunResult result = attempt(
      "select 4096x4096x4096 --family triton --candidates mine.csv --top 3 --explain --format csv");
  const Table picks = Table::parse(result.out, "stdout");
  ASSERT_EQ(picks.rows(), 2);
  EXPECT_EQ(picks.text(0, picks.column("candidate")), "big");
  EXPECT_EQ(picks.text(1, picks.column("warps")), "4");
  EXPECT_THAT(result.err, HasSubstr("wgmma, pipelined"));
}

TEST_F(TritonCommand, SaysWhatIsWrong) {
  folder.write("odd.csv", "tile_m,tile_n,tile_k,warps,stages\n64,64,64,4,3\n64,64,64,3,3\n");
  for (const auto& [options, message] : {std::pair{"--candidates odd.csv", "line 3"},
                                         {"--batch-invariant", "no batch-invariant mode"},
                                         {"--block-multiple 48", "block multiples"},
                                         {"--stock", "--family cutlass"}}) {
    const RunResult result = attempt(fmt::format("select 64x64x64 --family triton {}", options));
    EXPECT_EQ(result.status.code, 2) << options;
    EXPECT_THAT(result.err, HasSubstr(message));
  }
}

TEST_F(TritonCommand, FineTunesCutlasssRankerOnImportedTimings) {
  // Kernels that differ only in their warps must stay apart.
  folder.write("times.csv",
               "m,n,k,tile_m,tile_n,tile_k,warps,stages,time_us\n"
               "512,512,512,128,64,64,4,4,9\n512,512,512,128,64,64,8,4,6\n");
  ASSERT_EQ(attempt("import times.csv --store times.db").status.code, 0);
  const RunResult trained = attempt("train times.db --from cutlass-mlp --output my.model");
  ASSERT_EQ(trained.status.code, 0) << trained.err;
  EXPECT_THAT(
      attempt("select 512x512x512 --family triton --model my.model --candidates times.csv").out,
      HasSubstr("8 warps"));
  EXPECT_THAT(
      attempt("select 512x512x512 --family triton --model my.model --dtype e4m3 --explain").out,
      HasSubstr("no problem with 8-bit inputs"));
}

}  // namespace
}  // namespace tilewise::test
