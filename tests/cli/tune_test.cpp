#include <fcntl.h>
#include <fmt/core.h>

#include <csignal>
#include <thread>

#include "base/json.hpp"
#include "base/stopwatch.hpp"
#include "measure/opencl.hpp"
#include "store/read_results.hpp"
#include "support/gpu.hpp"
#include "support/support.hpp"
#include "tilewise/tune.hpp"

namespace tilewise {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Words = std::vector<std::string>;

template <typename Condition>
bool eventually(const Condition& condition) {
  for (const Stopwatch clock; clock.seconds() < 20 && !condition();) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return condition();
}

bool is_running(const std::string& id) {
  try {
    return read_bytes(fmt::format("/proc/{}/stat", trim(id))).find(") Z ") == std::string::npos;
  } catch (const InputError&) {
    return false;
  }
}

class Tune : public testing::Test {
 protected:
  /// Writes spec.json: the parameter `x` with these values, and these other sections.
  std::string spec(std::string_view values, std::string_view sections) const {
    return folder.write(
        "spec.json",
        fmt::format(R"({{"Search": {{"Name": "exhaustive"}}, {},
        "ConfigurationSpace": {{"TuningParameters": [{{"Name": "x", "Type": "{}", "Values": {}}}]}}}})",
                    sections, values.find('\'') == std::string_view::npos ? "int" : "string",
                    json_string(values)));
  }

  std::string script_spec(std::string_view values, std::string_view script) const {
    folder.write("run.sh", script);
    return spec(values, R"("CommandSpecification": {"Run": ["sh", "run.sh", "{x}"]})");
  }

  RunResult tilewise(const Words& arguments) const {
    return test::run_tilewise(arguments, {}, folder.path());
  }

  /// Runs a search that must succeed, and returns its results.
  Results tune(Words arguments) {
    arguments.insert(arguments.begin(), {"tune", "--output", "out.json"});
    last = tilewise(arguments);
    EXPECT_EQ(last.status.code, 0) << last.out << last.err;
    return read_results(folder / "out.json");
  }

  static Words statuses(const Results& results) {
    Words names;
    for (const Record& record : results.records)
      names.emplace_back(status_name(record.measurement.status));
    return names;
  }

  static std::string example(const char* name) {
    return std::filesystem::absolute("examples/tune") / name;
  }

  TempDir folder;
  test::ScopedVariable store{"TILEWISE_STORE", folder / "store.db"};
  test::ScopedVariable scratch{"TMPDIR", folder.path()};
  RunResult last;
};

TEST_F(Tune, ACommandMayFailInEveryWay) {
  folder.write("run.sh", R"(case $1 in 2) echo broke >&2; exit 3;; 3) kill -SEGV $$;;
      4) sleep 60 & echo $! > pid; wait;; esac; echo "time: $1")");
  const Results results =
      tune({spec("range(1, 7)", R"("Timing": {"Timeout": 1}, "CommandSpecification":
      {"Build": "test {x} != 1 && cp run.sh {dir}", "Run": ["sh", "{dir}/run.sh", "{x}"]})")});
  EXPECT_THAT(statuses(results),
              ElementsAre("compile_error", "runtime_error", "crash", "timeout", "ok", "ok"));
  EXPECT_THAT(last.out, testing::AllOf(HasSubstr("status 3: broke"), HasSubstr("Best: x=5")));
  EXPECT_TRUE(eventually([&] { return !is_running(read_bytes(folder / "pid")); }));
}

TEST_F(Tune, APriorWithOtherValuesIsRefusedAsSuch) {
  tune({script_spec("[1, 2]", "echo time: $1")});
  EXPECT_THAT(tilewise({"tune", script_spec("[3, 4]", "echo time: $1"), "--prior", "out.json"}).err,
              HasSubstr("they have its parameters, but other values"));
}

TEST_F(Tune, ABuildInPlaceIsNeverMixedUp) {
  const Results results =
      tune({spec("[100, 101, 102]", R"json("CommandSpecification": {"Parameters": "environment",
      "Build": "echo took $x > built", "Run": "cat built", "Metrics": {"time": "took ([0-9]+)"}})json"),
            "--format", "json"});
  EXPECT_EQ(results.records.at(2).measurement.metric("time"), 102);
  const JsonDocument printed(last.out, "stdout");
  EXPECT_EQ(printed.root().at("best").at("high").real(), 100);
  EXPECT_EQ(printed.root().at("finalists").items().at(1).at("low").real(), 101);
}

TEST_F(Tune, OnlyACommandsInputsMakeItsResultsStale) {
  const std::string file = spec("[1, 2]", R"("CommandSpecification": {"Run":
      "echo {x} >config.h; cp main.sh program; chmod +x program; ./program"})");
  folder.write("main.sh", "#!/bin/sh\n#include \"config.h\"\ngrep -q 2 config.h && echo time: 1");
  EXPECT_THAT(statuses(tune({file})), ElementsAre("runtime_error", "ok"));
  tune({file});
  EXPECT_THAT(last.err, HasSubstr("resuming from 2"));
  folder.write("main.sh", "#!/bin/sh\necho time: 1");
  EXPECT_THAT(statuses(tune({file})), ElementsAre("ok", "ok"));
}

TEST_F(Tune, AKilledSearchLeavesNoProcessAndResumes) {
  for (const int signal : {SIGKILL, SIGINT}) {
    const std::string file = script_spec("range(1, 6)", fmt::format(R"(echo $1 >> calls{0}
        if [ $1 = 3 ] && [ ! -e pid{0} ]; then echo $PPID > worker; echo $$ > p; mv p pid{0}; sleep 60; fi
        echo time: $1)",
                                                                    signal));
    const Words arguments{"tune", file, "--repeats", "1", "--retime", "0"};
    Invocation invocation{arguments};
    invocation.arguments.insert(invocation.arguments.begin(), test::tilewise_path());
    const Descriptor quiet(::open("/dev/null", O_WRONLY | O_CLOEXEC));
    Process tuner(invocation, {{STDOUT_FILENO, quiet.get()}, {STDERR_FILENO, quiet.get()}});
    const std::filesystem::path pid = folder / fmt::format("pid{}", signal);
    ASSERT_TRUE(eventually([&] { return exists(pid); }));
    ::kill(tuner.id(), signal);
    EXPECT_EQ(tuner.wait_for(20).value().signal, signal);
    EXPECT_TRUE(eventually([&] {
      return !is_running(read_bytes(pid)) && !is_running(read_bytes(folder / "worker"));
    }));
    EXPECT_THAT(tilewise(arguments).err, HasSubstr("resuming from 2 results"));
    // The two that were stored are checked.
    EXPECT_EQ(read_bytes(folder / fmt::format("calls{}", signal)), "1\n2\n3\n1\n2\n3\n4\n5\n");
  }
}

TEST_F(Tune, ValuesStayTextInEveryOutput) {
  tune({script_spec("['<script>$(touch hit)', '=1\\n#error']",
                    "echo time: ${#1}; echo size: $((99 - ${#1}))"),
        "--objective", "time,size", "--report", "r.html", "--winner", "w.h"});
  const std::string page = read_bytes(folder / "r.html");
  EXPECT_THAT(page, testing::AllOf(HasSubstr("&lt;script&gt;"), Not(HasSubstr("<script")),
                                   HasSubstr("Pareto front")));
  EXPECT_THAT(read_bytes(folder / "w.h"), HasSubstr("\n#define x \"=1\\n#error\"\n"));
  EXPECT_FALSE(exists(folder / "hit"));
}

TEST_F(Tune, BadInputIsRefusedBeforeAnythingRuns) {
  const auto refusal = [&](std::string_view section, const char* option = "--fresh") {
    const RunResult result = tilewise(
        {"tune", spec("[1]", fmt::format(R"("CommandSpecification": {})", section)), option});
    EXPECT_EQ(result.status.code, 2) << result.err;
    return result.err;
  };
  EXPECT_THAT(refusal(R"({"Run": "touch ran {y}"})"),
              HasSubstr("CommandSpecification.Run: {y} is not"));
  EXPECT_THAT(refusal(R"({"Run": "touch ran"})"), HasSubstr("never given the parameter 'x'"));
  EXPECT_THAT(refusal(R"({"Run": ["./absent", "{x}"]})"), HasSubstr("cannot run ./absent"));
  EXPECT_THAT(refusal(R"({"Run": "touch ran {x}"})", "--time-limit=soon"),
              HasSubstr("expected a duration"));
  EXPECT_THAT(refusal(R"({"Run": "touch ran {x}"})", "--output=spec.json"),
              HasSubstr("overwritten"));
  EXPECT_FALSE(exists(folder / "ran"));
  EXPECT_EQ(tilewise({"tune", spec("range(7)", R"("KernelSpecification": {})"), "--count"}).out,
            "7\n");
}

TEST_F(Tune, ResultsReplayAndPassThroughAStore) {
  const Results measured =
      tune({script_spec("range(1, 31)", "echo time: $1"), "--repeats", "1", "--retime", "0"});
  std::filesystem::rename(folder / "out.json", folder / "all.json");
  EXPECT_THAT(tilewise({"import", "all.json", "--store", "b.db", "--format", "csv"}).out,
              HasSubstr("30,30"));
  EXPECT_THAT(tilewise({"merge", "b.db", "--format", "csv"}).out, HasSubstr("30,0"));
  EXPECT_EQ(tilewise({"export", "--store", "b.db", "--format", "t4"}).out,
            read_bytes(folder / "all.json"));

  std::filesystem::remove(folder / "store.db");
  const auto replayed = [&](const char* seed) {
    std::vector<Variables> order;
    for (const Record& record :
         tune({"--replay", "all.json", "--budget", "9", "--seed", seed}).records) {
      EXPECT_EQ(record.measurement.metric("time"), record.configuration.at("x").as_real());
      order.push_back(record.configuration);
    }
    return order;
  };
  EXPECT_EQ(replayed("1").size(), 9U);
  EXPECT_EQ(replayed("1"), replayed("1"));
  EXPECT_NE(replayed("1"), replayed("2"));
  EXPECT_FALSE(exists(folder / "store.db"));
}

TEST_F(Tune, TheCompilerFlagExampleRunsFromTheLibrary) {
  const tuning::Result result =
      tuning::tune_file(example("compiler_flags/heat.json"), {.budget = 2, .retime_rounds = 0});
  EXPECT_GT(result.best.value().metrics.at("bytes"), 1000);
}

class TuneOpenCl : public Tune {
 protected:
  void SetUp() override {
    const std::string why = test::error_of<Error>([] { opencl::find_device(0, 0); });
    if (why.find("OpenCL") != std::string::npos) GTEST_SKIP() << why;
  }
};

TEST_F(TuneOpenCl, TheExampleMatchesItsReference) {
  const Results results = tune({example("opencl/matmul.json"), "--budget", "2", "--retime", "2",
                                "--cache", "cold", "--repeats", "2"});
  EXPECT_THAT(statuses(results), ElementsAre("ok", "ok"));
  EXPECT_GT(results.records.at(0).measurement.metric("GFLOP/s"), 0);
}

TEST_F(TuneOpenCl, AKernelMayFailInEveryWay) {
  folder.write("factor.h", "#define FACTOR (x == 2 ? 3 : 2)");
  folder.write("k.cl", R"(#include "factor.h"
      __kernel void k(__global volatile int* out, __local int* scratch, int one) {
      #if x == 1
        not a program
      #endif
        if (x == 3) out[(long)one << 44] = 1;
        while (x == 4 && out[0] == 0) {}
        scratch[get_local_id(0)] = FACTOR * get_global_id(0);
        out[get_global_id(0)] = scratch[get_local_id(0)];
      })");
  const std::string file = spec("range(1, 7)", R"("Timing": {"Timeout": 3}, "KernelSpecification": {
      "Language": "OpenCL", "KernelName": "k", "KernelFile": "k.cl", "GlobalSize": {"X": "8"},
      "LocalSize": {"X": "2**20 if x == 5 else 8"}, "Arguments": [
        {"Name": "out", "Type": "int32", "MemoryType": "Vector", "Size": 8},
        {"Type": "int32", "MemoryType": "Local", "Size": "8 + x"},
        {"Type": "int32", "MemoryType": "Scalar", "FillValue": 1}],
      "ReferenceArguments": [{"TargetName": "out", "FillType": "Generator", "DataSource": "2 * i"}]})");
  EXPECT_THAT(statuses(tune({file})),
              ElementsAre("compile_error", "wrong_answer", testing::AnyOf("crash", "runtime_error"),
                          "timeout", "invalid", "ok"));
  folder.write("factor.h", "#define FACTOR 2");
  EXPECT_THAT(statuses(tune({file, "--budget", "2"})), ElementsAre("compile_error", "ok"));
}

class GpuTune : public Tune {
 protected:
  void SetUp() override { SKIP_WITHOUT_GPU(); }
  void TearDown() override { fmt::print("{}", last.out); }
};

TEST_F(GpuTune, SurvivesEveryFault) {
  std::map<std::string, std::string_view> outcomes;
  for (const Record& record : tune({example("cuda/faults.json")}).records) {
    outcomes[settings_text(record.configuration)] = status_name(record.measurement.status);
  }
  EXPECT_EQ(outcomes, (decltype(outcomes){{"BLOCK=128 FAULT=none", "ok"},
                                          {"BLOCK=256 FAULT=none", "ok"},
                                          {"BLOCK=2048 FAULT=none", "invalid"},
                                          {"BLOCK=128 FAULT=bad_syntax", "compile_error"},
                                          {"BLOCK=128 FAULT=wrong_answer", "wrong_answer"},
                                          {"BLOCK=128 FAULT=wild_write", "runtime_error"},
                                          {"BLOCK=128 FAULT=endless_loop", "timeout"}}));
}

TEST_F(GpuTune, TunesTheBlurAgainstItsReference) {
  const Results results = tune({example("cuda/blur.json"), "--budget", "12"});
  EXPECT_THAT(statuses(results), testing::AllOf(testing::SizeIs(12), testing::Each("ok")));
  EXPECT_THAT(last.out, HasSubstr("over 6 more timings"));
}

TEST_F(GpuTune, APipelinesTableHoldsUntilItsKernelChanges) {
  const std::string source = read_bytes(example("cuda/sum.cu"));
  folder.write("sum.cu", source);
  folder.write("sum.json", read_bytes(example("cuda/sum.json")));
  last = tilewise({"tune", "sum.json", "--constant", "N=65536,262144", "--budget", "8", "--retime",
                   "2", "--table", "table.json"});
  ASSERT_EQ(last.status.code, 0) << last.err;
  EXPECT_THAT(last.out, Not(HasSubstr("wrong_answer")));
  const std::string table = folder / "table.json";
  EXPECT_TRUE(tuning::Table(table).lookup({std::int64_t{100'000}}).contains("BLOCKS"));

  // So wide a tolerance leaves room for other users of the GPU.
  const Words check{"tune", "--check", table, "--tolerance", "10"};
  last = tilewise(check);
  EXPECT_EQ(last.status.code, 0) << last.out << last.err;

  std::string slowed = source;
  folder.write("sum.cu",
               slowed.insert(source.find("float total"),
                             "for (const auto end = clock64() + 10000000; clock64() < end;) {}\n"));
  last = tilewise(check);
  EXPECT_EQ(last.status.code, 1) << last.err;
  EXPECT_THAT(last.out, HasSubstr("it has risen"));
}

TEST_F(GpuTune, MeasuresEnergy) {
  const Results results = tune({example("cuda/blur.json"), "--budget", "3", "--retime", "0",
                                "--cache", "hot", "--objective", "time,energy"});
  for (const Record& record : results.records) {
    EXPECT_THAT(record.measurement.metric("power").value_or(0),
                testing::AllOf(testing::Gt(10), testing::Lt(2000)));
  }
  EXPECT_THAT(last.out, HasSubstr("Pareto front"));
}

}  // namespace
}  // namespace tilewise
