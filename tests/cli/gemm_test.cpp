#include "base/table.hpp"
#include "device/description.hpp"
#include "ops/gemm/sm90/winners.hpp"
#include "support/gpu.hpp"
#include "support/support.hpp"

namespace tilewise::test {
namespace {

using testing::HasSubstr;

class GemmCommand : public testing::Test {
 protected:
  RunResult run(std::vector<std::string> arguments,
                std::map<std::string, std::string> environment = {}) const {
    environment.emplace("TILEWISE_CACHE_DIR", folder / "cache");
    environment.emplace("TILEWISE_WINNERS_DIR", folder / "winners");
    environment.emplace("TILEWISE_STORE", folder / "results.db");
    return run_tilewise(std::move(arguments), environment, folder.path());
  }

  Table csv(std::vector<std::string> arguments,
            const std::map<std::string, std::string>& environment = {}) const {
    arguments.insert(arguments.end(), {"--format", "csv"});
    const RunResult result = run(std::move(arguments), environment);
    EXPECT_EQ(result.status.code, 0) << result.err;
    return Table::parse(result.out, "stdout");
  }

  static std::string cell(const Table& table, std::size_t row, const char* column) {
    return std::string(table.text(row, table.column(column)));
  }

  TempDir folder;
};

TEST_F(GemmCommand, SelectListsRankedPicks) {
  const Table picks =
      csv({"select", "4096x14336x4096", "1x4096x4096", "--top", "3", "--device", "h100"});
  ASSERT_EQ(picks.rows(), 6);
  for (const char* name :
       {"m", "n", "k", "rank", "swap_ab", "tile_m", "tile_n", "tile_k", "stages", "predicted_us"}) {
    EXPECT_TRUE(picks.is_numeric(picks.column(name))) << name;
  }
  EXPECT_THAT(picks.reals(picks.column("rank")), testing::ElementsAre(1, 2, 3, 1, 2, 3));
  const std::vector<double> times = picks.reals(picks.column("predicted_us"));
  EXPECT_TRUE(std::is_sorted(times.begin(), times.begin() + 3));
  EXPECT_GT(times[0], 10 * times[3]);
}

TEST_F(GemmCommand, ALongListStartsWithThePickAndStaysInOrder) {
  for (const char* sizes : {"4096x14336x4096", "333x5120x2560", "1500x640x9216"}) {
    const Table pick = csv({"select", sizes, "--device", "h100"});
    const Table list = csv({"select", sizes, "--top", "50", "--device", "h100"});
    ASSERT_EQ(list.rows(), 50);
    for (const char* column : {"swap_ab", "tile_m", "tile_n", "stages", "predicted_us"})
      EXPECT_EQ(cell(list, 0, column), cell(pick, 0, column)) << sizes;
    EXPECT_TRUE(std::ranges::is_sorted(list.reals(list.column("predicted_us")))) << sizes;
  }
}

TEST_F(GemmCommand, SelectorIsNamedAndCanBeChosen) {
  for (const char* name : {"analytical", "mlp", "gbdt"}) {
    const Table pick = csv({"select", "333x5120x2560", "--device", "h100", "--selector", name});
    EXPECT_EQ(cell(pick, 0, "selector"), name);
  }
  const RunResult outside =
      run({"select", "333x5120x2560", "--dtype", "tf32", "--device", "h100", "--explain"});
  EXPECT_THAT(outside.out, HasSubstr("as a fallback from the built-in mlp model"));
}

TEST_F(GemmCommand, SelectSaysWhatItAssumes) {
  if (cuda::has_gpu()) GTEST_SKIP() << "needs a machine without a GPU";
  EXPECT_THAT(run({"select", "64x64x64"}).err, HasSubstr("assuming h100"));
  EXPECT_EQ(run({"select", "64x64x64", "--device", "h200"}).err, "");
  EXPECT_THAT(run({"select", "64x64x64", "--device", "a100"}).err, HasSubstr("cuBLASLt"));
  for (const std::vector<std::string>& command : {std::vector<std::string>{"bench", "64x64x64"},
                                                  {"device", "--calibrate"},
                                                  {"tune", "--gemm", "64x64x64"}}) {
    const RunResult result = run(command);
    EXPECT_EQ(result.status.code, 1);
    EXPECT_THAT(result.err, HasSubstr("driver"));
  }
}

TEST_F(GemmCommand, ProblemsFileOverridesTheOptionsRowByRow) {
  folder.write("problems.csv",
               "name,m,n,k,dtype,epilogue\nqkv,16,6144,4096,,\nup,0,512,512,FP16,bias_gelu\n");
  const Table picks =
      csv({"select", "--problems", "problems.csv", "--b-layout", "row", "--device", "h100"});
  EXPECT_EQ(cell(picks, 0, "dtype"), "bf16");
  EXPECT_EQ(cell(picks, 1, "dtype"), "f16");
  EXPECT_EQ(cell(picks, 1, "b_layout"), "row");
  EXPECT_EQ(cell(picks, 1, "epilogue"), "bias_gelu");
  EXPECT_EQ(picks.real(1, picks.column("predicted_us")), 0);
}

TEST_F(GemmCommand, ExplainGoesBesideTheTableButNotIntoCsv) {
  const RunResult result = run({"select", "16x4096x4096", "--explain", "--device", "h100"});
  for (const char* part : {"bound by DRAM", "occupancy", "waves", "waste", "traffic", "runners-up"})
    EXPECT_THAT(result.out, HasSubstr(part));
  EXPECT_EQ(csv({"select", "16x4096x4096", "--explain", "--device", "h100"}).rows(), 1);
}

TEST_F(GemmCommand, BadInputNamesItsCause) {
  folder.write("negative.csv", "m,n,k\n1,2,3\n4,-5,6\n");
  folder.write("short.csv", "m,n\n1,2\n");
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{"64x64"}, "MxNxK"},
      {{"64x-1x64"}, "n is -1"},
      {{"64x4O96x64"}, "'4O96'"},
      {{"64x64x99999999999"}, "k is 99999999999"},
      {{"64x64x99999999999999999999"}, "k of"},
      {{"2000000000x2000000000x8"}, "overflows"},
      {{"64x64x64", "--dtype", "int8"}, "--dtype is 'int8'"},
      {{"64x64x64", "--dtype", "f32"}, "use tf32"},
      {{"64x64x64", "--device", "h1000"}, "unknown device 'h1000'"},
      {{"64x64x64", "--top", "0"}, "--top: Value 0 not in range"},
      {{"64x64x64", "--sms", "0"}, "--sms: Value 0 not in range"},
      {{"64x64x64", "--block-multiple", "64,320"},
       "along n is a multiple of the block multiple 320"},
      {{"--problems", "negative.csv"}, "line 3, column 'n'"},
      {{"--problems", "short.csv"}, "'k'"},
      {{}, "no problem is given"}};
  for (auto [arguments, message] : cases) {
    arguments.insert(arguments.begin(), "select");
    const RunResult result = run(arguments);
    EXPECT_EQ(result.status.code, 2) << message;
    EXPECT_THAT(result.err, HasSubstr(message));
    EXPECT_EQ(result.out, "");
  }
}

TEST_F(GemmCommand, DeviceFileCanBeEditedAndUsed) {
  ASSERT_EQ(run({"device", "h100", "--output", "mine.json"}).status.code, 0);
  DeviceDescription slow = find_device((folder / "mine.json").string());
  slow.rates.dram_gb_per_s /= 2;
  folder.write("slow.json", device_json(slow));
  const auto time_on = [&](const char* device) {
    const Table picks = csv({"select", "1x16384x8192", "--device", device});
    return picks.real(0, picks.column("predicted_us"));
  };
  EXPECT_EQ(time_on("mine.json"), time_on("h100"));
  EXPECT_NEAR(time_on("slow.json") / time_on("h100"), 2, 0.1);
  EXPECT_EQ(csv({"device", "--list"}).rows(), known_devices().size());
}

TEST_F(GemmCommand, PrecompiledCacheServesARangeWhereverItIsCopied) {
  SKIP_WITHOUT_NVRTC();
  const std::vector<std::string> held{"select",   "5x1024x2048", "29x1024x2048", "--precompiled",
                                      "--device", "h100",        "--epilogue",   "relu"};
  EXPECT_THAT(run(held).err, HasSubstr("tilewise precompile"));
  folder.write("layers.csv", "n,k\n1024,2048\n");
  const Table cover = csv({"precompile", "--problems", "layers.csv", "--m-range", "1:32",
                           "--device", "h100", "--epilogue", "relu"});
  EXPECT_LE(cover.integer(0, cover.column("kernels")), 6);
  std::filesystem::rename(folder / "cache", folder / "moved");
  EXPECT_EQ(
      csv(held, {{"TILEWISE_CACHE_DIR", folder / "moved"}, {"TILEWISE_NVRTC", folder / "absent"}})
          .rows(),
      2);
}

TEST_F(GemmCommand, DebugLogsEachPickAndCompile) {
  SKIP_WITHOUT_NVRTC();
  const RunResult result =
      run({"precompile", "8x512x512", "--device", "h100"}, {{"TILEWISE_DEBUG", "1"}});
  EXPECT_THAT(result.err, HasSubstr("debug: pick for 8x512x512"));
  EXPECT_THAT(result.err, HasSubstr("debug: compil"));
  const RunResult missing = run({"precompile", "4096x512x512", "--device", "h100"},
                                {{"TILEWISE_NVRTC", folder / "absent"}});
  EXPECT_NE(missing.status.code, 0);
  EXPECT_THAT(missing.err, HasSubstr("NVRTC"));
}

TEST_F(GemmCommand, SavedWinnerOverridesTheSelectorUnlessToldNotTo) {
  {
    const ScopedVariable winners("TILEWISE_WINNERS_DIR", folder / "winners");
    const Config config{.tile_m = 64, .tile_n = 48, .tile_k = 256, .stages = 3};
    gemm::sm90::save_winner(find_device("h100").product, {100, 960, 2048}, {config, 7.25});
  }
  const auto selector = [&](std::vector<std::string> more) {
    more.insert(more.begin(), {"select", "100x960x2048"});
    return cell(csv(more), 0, "selector");
  };
  EXPECT_EQ(selector({"--device", "h100"}), "tuned");
  EXPECT_EQ(selector({"--device", "h200"}), "mlp");
  EXPECT_EQ(selector({"--device", "h100", "--no-tuned"}), "mlp");
  EXPECT_EQ(selector({"--device", "h100", "--batch-invariant"}), "mlp");
  EXPECT_EQ(selector({"--device", "h100", "--block-multiple", "64"}), "mlp");
  EXPECT_THAT(run({"select", "100x960x2048", "--device", "h100", "--explain"}).out,
              HasSubstr("measured 7.25 µs"));
}

TEST_F(GemmCommand, ExplainsASavedWinnerThatIsPortable) {
  {
    const ScopedVariable winners("TILEWISE_WINNERS_DIR", folder / "winners");
    const Config config{.tile_m = 64,
                        .tile_n = 64,
                        .tile_k = 32,
                        .stages = 2,
                        .schedule = Schedule::portable,
                        .store = StoreMethod::direct};
    gemm::sm90::save_winner(find_device("h100").product, {8, 8, 8}, {config, 2.5});
  }
  EXPECT_THAT(run({"select", "8x8x8", "--device", "h100", "--explain"}).out,
              HasSubstr("measured 2.50 µs"));
}

using GpuGemmCommand = GemmCommand;

TEST_F(GpuGemmCommand, TunedWinnerIsUsedBySelectButNotByBench) {
  SKIP_WITHOUT_HOPPER();
  const Table tried = csv({"tune", "--gemm", "200x1536x2048", "--budget", "12"});
  ASSERT_EQ(tried.rows(), 12);
  for (std::size_t row = 0; row < tried.rows(); ++row) EXPECT_EQ(cell(tried, row, "status"), "ok");
  const Table untuned = csv({"select", "200x1536x2048", "--no-tuned"});
  EXPECT_EQ(cell(csv({"select", "200x1536x2048"}), 0, "selector"), "tuned");
  const Table timed = csv({"bench", "200x1536x2048", "33x35x37", "--compile", "wait"});
  for (const char* name : {"swap_ab", "tile_m", "tile_n", "tile_k", "stages", "split_k"}) {
    EXPECT_EQ(cell(tried, 0, name), cell(untuned, 0, name));
    EXPECT_EQ(cell(timed, 0, name), cell(untuned, 0, name));
  }
  EXPECT_GT(timed.real(1, timed.column("speedup")), 0);
}

TEST_F(GpuGemmCommand, CalibrationWritesAUsableFile) {
  SKIP_WITHOUT_GPU();
  ASSERT_EQ(run({"device", "--calibrate"}).status.code, 0);
  const DeviceDescription device = find_device((folder / "tilewise-device.json").string());
  EXPECT_TRUE(device.measured);
  EXPECT_EQ(device.product, cuda::device_name(0));
}

}  // namespace
}  // namespace tilewise::test
