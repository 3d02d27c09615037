#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <set>
#include <thread>

#include "base/table.hpp"
#include "space/random.hpp"
#include "store/encoding.hpp"
#include "store/read_results.hpp"
#include "support/gpu.hpp"
#include "support/support.hpp"

namespace tilewise {
namespace {

using testing::HasSubstr;
using Arguments = std::vector<std::string>;

class Collect : public testing::Test {
 protected:
  RunResult tilewise(const Arguments& arguments) const {
    return test::run_tilewise(arguments, environment, folder.path());
  }

  static Arguments command(const Arguments& more) {
    Arguments arguments{"collect", "--store", "all.db", "--jobs", "2", "--format", "csv"};
    arguments.insert(arguments.end(), more.begin(), more.end());
    return arguments;
  }

  /// Runs a collection that must succeed, and returns its counts.
  std::map<std::string, int> collect(const Arguments& more) {
    last = tilewise(command(more));
    EXPECT_EQ(last.status.code, 0) << last.err;
    const Table table = Table::parse(last.out, "stdout");
    std::map<std::string, int> counts;
    for (const std::string& name : table.names()) counts[name] = table.real(0, table.column(name));
    return counts;
  }

  /// Fails for a kernel that is stored twice.
  std::map<std::string, Record> stored() const {
    std::map<std::string, Record> all;
    for (const Results& results : read_all_results(folder / "all.db")) {
      for (const Record& record : results.records) {
        const std::string key =
            encode_variables(results.experiment.problem) + encode_variables(record.configuration);
        EXPECT_TRUE(all.emplace(key, record).second) << key;
      }
    }
    return all;
  }

  std::multiset<std::string> requests() const {
    const std::string log = read_text(folder / "log");
    const auto lines = split(trim(log), '\n');
    return {lines.begin(), lines.end()};
  }

  TempDir folder;
  std::map<std::string, std::string> environment{
      {"TILEWISE_WORKER", std::filesystem::absolute("tests/cli/stand_in_worker.py")},
      {"STAND_IN_LOG", folder / "log"}};
  RunResult last;
};

TEST_F(Collect, StoresThePlanResumesAndFeedsTraining) {
  auto counts = collect({"--draw", "3", "--kernels", "10"});
  EXPECT_EQ(counts["timed"], 30);
  EXPECT_EQ(requests().size(), 30 + counts["binaries"]);
  EXPECT_LT(counts["binaries"], 30);

  counts = collect({"--draw", "4", "--kernels", "10"});
  EXPECT_EQ(std::tuple(counts["kept"], counts["timed"], counts["finished"]), std::tuple(30, 10, 4));
  const std::string exported = tilewise({"export", "--store", "all.db", "--format", "timings"}).out;
  const std::string plan = tilewise(command({"--draw", "4", "--kernels", "10", "--dry-run"})).out;
  for (const std::string_view row : split(trim(plan), '\n'))
    EXPECT_THAT(exported, HasSubstr(std::string(row)));

  folder.write("times.csv", exported);
  for (const char* file : {"all.db", "times.csv"}) {
    EXPECT_THAT(tilewise({"train", file, "--rounds", "1", "--output", "m", "--format", "csv"}).out,
                HasSubstr(",4,40,"));
  }
  EXPECT_EQ(collect({"--draw", "1", "--seed", "2", "--kernels", "9", "--model", "m"})["timed"], 9);
}

TEST_F(Collect, ABadKernelCostsOnlyItself) {
  std::string candidates = "swap_ab,tile_m,tile_n,tile_k,stages,schedule\n";
  for (int tile_n = 16; tile_n <= 128; tile_n += 16) {
    candidates += fmt::format("0,128,{},64,4,cooperative\n", tile_n);
  }
  folder.write("kernels.csv", candidates);
  Arguments arguments{"512x512x512", "--family",  "cutlass", "--candidates",
                      "kernels.csv", "--timeout", "1"};
  environment["STAND_IN_FAULTS"] = "32:hang 64:crash 96:poison 128:compile_error";
  collect(arguments);
  std::map<std::int64_t, std::string> statuses;
  for (const auto& [key, record] : stored()) {
    statuses[record.configuration.at("tile_n").as_integer()] =
        status_name(record.measurement.status);
  }
  const std::map<std::int64_t, std::string> expected{
      {16, "ok"}, {32, "timeout"},       {48, "ok"},  {64, "crash"},
      {80, "ok"}, {96, "runtime_error"}, {112, "ok"}, {128, "compile_error"}};
  EXPECT_EQ(statuses, expected);

  environment.erase("STAND_IN_FAULTS");
  EXPECT_EQ(collect(arguments)["timed"], 0);
  arguments.emplace_back("--retry");
  EXPECT_EQ(collect(arguments)["timed"], 4);
}

TEST_F(Collect, SharesProblemsAmongGpusOfOneModel) {
  environment["STAND_IN_GPUS"] = "NVIDIA H100 80GB HBM3,NVIDIA L40S,NVIDIA H100 80GB HBM3";
  environment["STAND_IN_SECONDS"] = "0.1";
  collect({"64x512x512", "128x512x512", "--kernels", "5"});
  EXPECT_THAT(last.err, HasSubstr("leaving out 1 of the workers"));
  EXPECT_EQ(requests().count("run 0 64"), 5);
  EXPECT_EQ(requests().count("run 2 128"), 5);
  EXPECT_THAT(tilewise(command({"64x64x64", "--workers", "4"})).err, HasSubstr("at most 3"));
}

TEST_F(Collect, StopsAtItsTimeLimitAndSurvivesKills) {
  environment["STAND_IN_SECONDS"] = "0.02";
  const Arguments plan{"--draw", "8", "--kernels", "10"};
  Arguments limited = plan;
  limited.insert(limited.end(), {"--time-limit", "0.3"});
  EXPECT_LT(collect(limited)["finished"], 8);
  EXPECT_THAT(last.err, HasSubstr("the same command resumes"));

  Invocation invocation{command(plan), environment, folder.path()};
  invocation.arguments.insert(invocation.arguments.begin(), test::tilewise_path());
  const Descriptor quiet(::open("/dev/null", O_WRONLY | O_CLOEXEC));
  Random random(1);
  std::size_t saved = 0;
  const int kills = 4;
  for (int kill = 0; kill < kills; ++kill) {
    Process collector(invocation, {{STDOUT_FILENO, quiet.get()}, {STDERR_FILENO, quiet.get()}});
    collector.wait_for(0.6 * random.uniform());
    ::kill(collector.id(), SIGKILL);
    collector.wait_for(20);
    EXPECT_LE(std::exchange(saved, stored().size()), stored().size());
  }
  environment.erase("STAND_IN_SECONDS");
  // It also takes in what the last kill left pending beside the store.
  EXPECT_GE(collect(plan)["kept"], saved);
  EXPECT_EQ(stored().size(), 80);
  // The time limit and each kill cost only the run under way.
  const auto is_run = [](const std::string& request) { return request.starts_with("run "); };
  EXPECT_LE(std::ranges::count_if(requests(), is_run), 80 + 1 + kills);
}

TEST_F(Collect, ShardsAddUpAndMergeSaysWhatIsMissing) {
  const auto shard = [&](int index) {
    collect({"--draw", "5", "--kernels", "3", "--shard", fmt::format("{}/3", index)});
    return tilewise({"merge", fmt::format("all.shard-{}-of-3.db", index), "--store", "all.db"}).err;
  };
  EXPECT_THAT(shard(1), HasSubstr("of 3 shards, these are missing: 2-3"));
  EXPECT_THAT(shard(3), HasSubstr("these are missing: 2\n"));
  EXPECT_THAT(shard(2), HasSubstr("every shard is here"));
  EXPECT_THAT(shard(2), HasSubstr("every shard is here"));
  EXPECT_EQ(stored().size(), 15);
}

TEST_F(Collect, SaysWhatIsWrong) {
  const std::pair<Arguments, const char*> cases[] = {
      {{}, "--draw N"},
      {{"--draw", "0"}, "--draw: Value 0 not in range"},
      {{"--draw", "1", "--kernels", "-1"}, "--kernels: Value -1 not in range"},
      {{"--draw", "1", "--shard", "0/4"}, "I from 1 to N"},
      {{"--draw", "1", "--time-limit", "soon"}, "expected a duration"},
      {{"--draw", "1", "--missed", "x.csv"}, "add --model"},
      {{"--draw", "1", "--sms", "8"}, "without constraints"}};
  for (const auto& [arguments, message] : cases) {
    const RunResult result = tilewise(command(arguments));
    EXPECT_EQ(result.status.code, 2);
    EXPECT_THAT(result.err, HasSubstr(message));
  }
  EXPECT_FALSE(exists(folder / "all.db"));
}

TEST_F(Collect, CompilesBeforehandWithoutAGpu) {
  SKIP_WITHOUT_NVRTC();
  environment = {{"TILEWISE_CACHE_DIR", folder / "cache"}};
  EXPECT_EQ(
      collect({"64x64x64", "--kernels", "1", "--device", "h100", "--compile-only"})["binaries"], 1);
  // The kernel, the checks and the timer.
  const std::filesystem::directory_iterator entries(folder / "cache/kernels-v1");
  EXPECT_EQ(std::distance(begin(entries), end(entries)), 3);
}

using GpuCollect = Collect;

TEST_F(GpuCollect, TimesNativeKernelsAndResumes) {
  SKIP_WITHOUT_HOPPER();
  environment = {{"CUDA_VISIBLE_DEVICES", "0"}};
  EXPECT_EQ(collect({"200x1000x1024", "--kernels", "4"})["timed"], 4) << last.err;
  auto counts = collect({"200x1000x1024", "2048x2048x2048", "--kernels", "4"});
  EXPECT_EQ(std::tuple(counts["kept"], counts["timed"]), std::tuple(4, 4)) << last.err;
  for (const auto& [key, record] : stored()) EXPECT_GT(record.measurement.metric("time"), 1e-3);
}

}  // namespace
}  // namespace tilewise
