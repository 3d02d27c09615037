#include "base/table.hpp"
#include "base/text.hpp"
#include "support/support.hpp"

namespace tilewise::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class CutlassCommand : public testing::Test {
 protected:
  /// Words are split at spaces.
  RunResult attempt(std::string_view line) const {
    std::vector<std::string> words;
    for (const std::string_view word : split(line, ' ')) words.emplace_back(word);
    return run_tilewise(words, {{"TILEWISE_DEVICE", "h100"}}, folder.path());
  }

  std::string output(std::string_view line) const {
    const RunResult result = attempt(line);
    EXPECT_EQ(result.status.code, 0) << result.err;
    return result.out;
  }

  std::string refusal(std::string_view line) const {
    const RunResult result = attempt(line);
    EXPECT_EQ(result.status.code, 2) << line;
    return result.err;
  }

  std::vector<std::string> column(const std::string& line, const char* name) const {
    const Table table = Table::parse(output(line + " --format csv"), "stdout");
    std::vector<std::string> cells;
    for (std::size_t row = 0; row < table.rows(); ++row) {
      cells.emplace_back(table.text(row, table.column(name)));
    }
    return cells;
  }

  TempDir folder;
  const std::filesystem::path kernels = folder.write(
      "kernels.csv",
      "candidate,dtype,epilogue,swap_ab,tile_m,tile_n,tile_k,stages,schedule,scheduler,split_k\n"
      "big,bf16,none,0,128,256,64,4,cooperative,persistent,1\n"
      "007,bf16,none,1,64,16,128,8,warp_specialized,none,1\n"
      "fp8,e4m3,none,1,128,64,256,4,cooperative,stream_k,3\n"
      "fused,bf16,bias_gelu,1,64,64,64,6,pingpong,persistent,1\n");
};

TEST_F(CutlassCommand, RanksOnlyTheListedKernelsOfAProblemsKind) {
  EXPECT_THAT(
      column("select 8x4096x4096 4096x4096x4096 --candidates kernels.csv --top 5", "candidate"),
      testing::ElementsAre("007", "big", "big", "007"));
  EXPECT_THAT(refusal("select 64x64x64 --dtype f16 --candidates kernels.csv"),
              HasSubstr("no kernel in kernels.csv"));
}

TEST_F(CutlassCommand, PicksCanBeReadBackAsCandidates) {
  const std::string select = "select 200x1024x8192 --family cutlass --selector analytical --top 6";
  folder.write("picks.csv", output(select + " --format csv"));
  EXPECT_EQ(column(select + " --candidates picks.csv", "predicted_us"),
            column(select, "predicted_us"));
}

TEST_F(CutlassCommand, KeepsToBlockMultiples) {
  const std::string select = "select 40x4096x4096 --family cutlass --top 8 --block-multiple 128";
  for (const char* name : {"tile_m", "tile_n"}) {
    EXPECT_THAT(column(select, name), testing::Each(testing::AnyOf("128", "256")));
  }
  EXPECT_THAT(refusal(select + "0"), HasSubstr("block multiples"));
}

TEST_F(CutlassCommand, ExplainsThePick) {
  EXPECT_THAT(output("select 16x4096x4096 --family cutlass --selector analytical --explain"),
              AllOf(HasSubstr("bound by DRAM"), HasSubstr("the analytical model ranked"),
                    HasSubstr("runners-up")));
}

TEST_F(CutlassCommand, FallsBackOutsideWhatTheRankerWasTrainedOn) {
  const std::string select = "select 256x4096x4096 --family cutlass";
  EXPECT_NE(column(select, "selector").at(0), "analytical");
  EXPECT_EQ(column(select + " --selector gbdt", "selector").at(0), "gbdt");
  for (const auto& [change, reason] :
       {std::pair{" --device h200", "not NVIDIA H200"}, {" --dtype tf32", "32-bit inputs"}}) {
    EXPECT_THAT(output(select + change + " --explain"),
                AllOf(HasSubstr("the analytical model ranked"), HasSubstr(reason)));
    EXPECT_THAT(attempt(select + change + " --selector mlp").err,
                AllOf(HasSubstr("although"), HasSubstr(reason)));
  }
}

TEST_F(CutlassCommand, RanksWithAModelFile) {
  folder.write("my.model", read_bytes("models/cutlass-gbdt.model"));
  const std::string select = "select 256x4096x4096 --family cutlass --top 4";
  EXPECT_EQ(output(select + " --model my.model"), output(select + " --selector gbdt"));
  EXPECT_THAT(refusal(select + " --model my.model --selector mlp"), HasSubstr("kind gbdt"));
}

TEST_F(CutlassCommand, SaysWhatItCannotDo) {
  EXPECT_THAT(refusal("select 64x64x60 --family cutlass"), HasSubstr("16 bytes"));
  EXPECT_THAT(refusal("select 64x64x64 --family cutlass --device a100"), HasSubstr("Hopper"));
  EXPECT_THAT(refusal("select 64x64x64 --family cutlass --top 20000"), HasSubstr("at most"));
  EXPECT_THAT(refusal("select 64x64x64 --stock"), HasSubstr("--family cutlass"));
  EXPECT_THAT(refusal("select 64x64x64 --family cutlass --model kernels.csv"),
              HasSubstr("kernels.csv"));
  EXPECT_THAT(attempt("bench 64x64x64 --family cutlass --cutlass nowhere").err,
              HasSubstr("--cutlass is nowhere"));
  EXPECT_THAT(refusal("emit 64x64x64 --name a;b"), HasSubstr("letters, digits"));
  EXPECT_THAT(refusal("emit 64x64x64 --epilogue relu --as profiler"), HasSubstr("source file"));
  EXPECT_THAT(refusal("emit 64x64x64 --candidates kernels.csv --rank 3"), HasSubstr("only 2"));
}

TEST_F(CutlassCommand, EmitsSource) {
  EXPECT_THAT(
      output("emit 64x256x512 --epilogue bias_gelu --candidates kernels.csv --name up"),
      AllOf(HasSubstr("extern \"C\" int up("), HasSubstr("PerRowBias"), HasSubstr("StageCount<6>"),
            HasSubstr("m = launch.n, n = launch.m"), Not(HasSubstr("StreamK"))));
  EXPECT_THAT(output("emit 64x256x4096 --dtype e4m3 --candidates kernels.csv"),
              AllOf(HasSubstr("mma_promotion_interval = 8"), HasSubstr("/*splits=*/3")));
}

TEST_F(CutlassCommand, EmitsProfilerCommandsForAProblemList) {
  folder.write("problems.json", R"([{"m": 256, "n": 64, "k": 4096, "layout": "tnn",
      "dtype_a": "e4m3", "dtype_b": "e4m3", "dtype_d": "bf16", "use_fast_acc": false}])");
  EXPECT_EQ(
      output("emit --problems problems.json --candidates kernels.csv --as profiler"),
      "cutlass_profiler --operation=gemm --kernels=cutlass3x_sm90_tensorop_gemm_e4m3_e4m3_f32_"
      "void_bf16_128x64x256_1x1x1_0_tnn_align16_stream_k_warpspecialized_cooperative_epi_tma "
      "--m=256 --n=64 --k=4096 --raster_order=along_m --swizzle_size=1 --split_k_slices=3\n");
  EXPECT_THAT(output("emit 4096x16x4096 --stock --as name"), HasSubstr("_tnn_"));
}

}  // namespace
}  // namespace tilewise::test
