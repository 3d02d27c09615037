#include "learn/timings.hpp"

#include <fmt/core.h>

#include "ops/gemm/cutlass/model.hpp"
#include "ops/gemm/sm90/funnel.hpp"
#include "ops/gemm/tables.hpp"
#include "support/support.hpp"

namespace tilewise::learn {
namespace {

constexpr const char* two_candidates =
    "candidate,dtype,a_layout,b_layout,epilogue,swap_ab,tile_m,tile_n,tile_k,cluster_m,cluster_n,"
    "stages,schedule,store,scheduler,raster,swizzle,split_k\n"
    "a,bf16,row,row,bias_gelu,0,128,128,64,2,1,4,cooperative,tma,stream_k,n,1,2\n"
    "b,bf16,row,row,bias_gelu,1,64,64,64,1,1,4,pingpong,tma,persistent,m,4,1\n";

class TimingFiles : public testing::Test {
 protected:
  TimingFiles() { folder.write("candidates.csv", two_candidates); }

  Timings read(std::string_view text) const {
    return read_timings({{folder.write("times.csv", text).string()}}, options);
  }

  /// As `export --format timings` writes them: three kernels, the last of them fastest.
  std::string native_table() const {
    const Problem problem{.m = 512, .n = 1024, .k = 2048};
    std::string text =
        fmt::format("{},{},us,spaced_us\n", gemm::problem_columns, gemm::config_columns);
    int microseconds = 30;
    for (const auto& pick : gemm::sm90::rank(gemm::Workload::packed(problem), options.device, 3)) {
      text += fmt::format("{},{},{},\n", gemm::csv_cells(problem),
                          gemm::csv_cells(gemm::config_of(pick.kernel)), microseconds--);
    }
    return text;
  }

  TempDir folder;
  ReadingOptions options{.device = find_device("h100")};
};

TEST_F(TimingFiles, NamedCandidatesComeFastestFirstWithTheMedianOfRepeats) {
  const Timings timings = read(
      "m,n,k,candidate,time_us\n64,512,512,a,9\n64,512,512,b,5\n8,8,8,a,3\n"
      "64,512,512,a,7\n64,512,512,a,90\n");
  ASSERT_EQ(timings.problems.size(), 1);  // one kernel alone is nothing to rank
  const TimedProblem& timed = timings.problems.front();
  EXPECT_EQ(timed.family, &gemm::cutlass::family());
  EXPECT_EQ(gemm::problem_of(timed.task).b_layout, Layout::row);
  EXPECT_EQ(gemm::problem_of(timed.task).epilogue.activation, Activation::gelu);
  ASSERT_EQ(timed.timings.size(), 2);
  EXPECT_TRUE(gemm::config_of(timed.timings[0].kernel).swap_ab);
  EXPECT_TRUE(gemm::cutlass::candidate_of(timed.timings[1].kernel).stream_k);
  EXPECT_EQ(timed.timings[1].microseconds, 9);
}

TEST_F(TimingFiles, ANumberedCandidateMayHaveGainedADecimalPoint) {
  folder.write("candidates.csv",
               "swap_ab,tile_m,tile_n,tile_k,stages,schedule\n0,64,64,64,4,pingpong\n0,64,32,64,4,"
               "pingpong\n");
  const Timings timings = read("m,n,k,candidate,us\n64,512,512,0.0,9\n64,512,512,1.0,5\n");
  EXPECT_EQ(gemm::config_of(timings.problems.at(0).timings.at(0).kernel).tile_n, 32);
}

TEST_F(TimingFiles, ErrorsNameTheFileAndRow) {
  const std::string head = "m,n,k,candidate,time_us\n64,512,512,a,9\n";
  EXPECT_REJECTED(read(head + "64,512,512,b,-1\n"), "times.csv: line 3: -1 µs is impossible");
  EXPECT_REJECTED(read(head + "8192,8192,8192,b,1.4\n"), "line 3: 1.4 µs is impossible");
  EXPECT_REJECTED(read(head + "64,512,512,b,fast\n"), "line 3, column 'time_us'");
  EXPECT_REJECTED(read(head + "64,512,512,c,9\n"), "line 3, column 'candidate'");
  EXPECT_REJECTED(read("m,n,k,candidate\n64,512,512,a\n"), "times.csv has no column of times");
  EXPECT_REJECTED(read("m,n,k,us\n64,512,512,9\n"), "swap_ab");
  EXPECT_REJECTED(read("m,n,k,Disposition,Runtime\n64,512,512,passed,9\n"), "no column 'Provider'");
  EXPECT_REJECTED(read(head), "nothing to rank");
  std::filesystem::remove(folder / "candidates.csv");
  EXPECT_REJECTED(read(head), "--candidates");
}

TEST_F(TimingFiles, ProfilerRowsBecomeRowMajorProblems) {
  const auto row = [](const char* name, const char* disposition, const char* rest) {
    return fmt::format(
        "1,CUTLASS,gemm,cutlass3x_sm90_tensorop_gemm_bf16_{},{},success,1024,256,4096,bf16:row,"
        "bf16:row,bf16:column,0,128,128,64,2,1,4,{}\n",
        name, disposition, rest);
  };
  const Timings timings = read(
      "Problem,Provider,OperationKind,Operation,Disposition,Status,m,n,k,A,B,D,beta,cta_m,cta_n,"
      "cta_k,cluster_m,cluster_n,stages,split_k_slices,raster_order,swizzle_size,Runtime\n" +
      row("warpspecialized_pingpong_epi_tma", "passed", "1,heuristic,2,0.025") +
      row("stream_k_warpspecialized_cooperative_epi_nosmem", "not_verified", "4,along_m,1,0.02") +
      row("warpspecialized_cooperative_epi_tma", "incorrect", "1,along_m,1,0.01") +
      row("warpspecialized_cooperative_epi_tma", "passed", "1,along_m,1,nan"));
  const TimedProblem& timed = timings.problems.at(0);
  const Problem& problem = gemm::problem_of(timed.task);
  EXPECT_EQ(std::tuple(problem.m, problem.n, problem.a_layout, problem.b_layout),
            std::tuple(256, 1024, Layout::col, Layout::col));
  ASSERT_EQ(timed.timings.size(), 2);
  EXPECT_DOUBLE_EQ(timed.timings[0].microseconds, 20);
  EXPECT_EQ(gemm::config_of(timed.timings[0].kernel).split_k, 4);
  EXPECT_EQ(gemm::config_of(timed.timings[0].kernel).store, StoreMethod::direct);
  EXPECT_EQ(gemm::config_of(timed.timings[1].kernel),
            (Config{true, 128, 128, 64, 4, Schedule::pingpong, 2, 1, 1, true, StoreMethod::tma,
                    Raster::n, 2}));
}

TEST_F(TimingFiles, TheStoreGivesBackBothFamilies) {
  const std::string path = folder / "store.db";
  Store store = Store::open(path);
  std::vector<Timings> direct;
  for (const std::string& text :
       {native_table(), std::string("m,n,k,candidate,us\n64,512,512,a,9.13\n64,512,512,b,5.7\n")}) {
    direct.push_back(read(text));
    EXPECT_EQ(import_file(store, folder / "times.csv", options).added, direct.back().count());
    EXPECT_EQ(import_file(store, folder / "times.csv", options).added, 0);
  }
  EXPECT_EQ(direct[0].problems.at(0).family, &gemm::sm90::family());
  EXPECT_EQ(direct[0].problems.at(0).timings.at(0).microseconds, 28);
  EXPECT_REJECTED(read_timings({&path, 1}, options), "choose one with --family");
  for (const Timings& timings : direct) {
    options.family = timings.problems.front().family;
    EXPECT_EQ(read_timings({&path, 1}, options).digest(), timings.digest());
  }
}

}  // namespace
}  // namespace tilewise::learn
