#include <fmt/core.h>

#include <csignal>

#include "base/json.hpp"
#include "doe/observations.hpp"
#include "doe/results_folder.hpp"
#include "measure/cuda_backend.hpp"
#include "measure/file_trace.hpp"
#include "measure/opencl.hpp"
#include "measure/tuning_spec.hpp"
#include "support/gpu.hpp"
#include "support/support.hpp"

namespace tilewise {
namespace {

using namespace std::string_literals;
using testing::Each;
using testing::ElementsAre;
using testing::Gt;
using testing::HasSubstr;

/// Each test runs both ways: by `doe run`, and by the script that `doe generate` writes.
class DoeRunning : public testing::TestWithParam<bool> {
 protected:
  /// The script gets `n` as $1, `word` as $2 and its output as $4. `body` comes before it writes.
  void write_study(std::string_view body, std::string_view words = R"("p", "q")",
                   std::string_view runner = "") const {
    folder.write("my test.sh",
                 fmt::format("#!/bin/sh\necho \"$4\" >>calls\n{}\n"
                             "echo \"{{\\\"y\\\": $1}}\" >\"$4\"\n",
                             body),
                 {.executable = true, .durable = false});
    folder.write(
        "study.json",
        fmt::format(
            R"({{"factors": [{{"name": "n", "type": "ordinal", "levels": [1, 2]}}, ["word", {}]],
        "responses": ["y"], "runner": {{"arg_style": "positional", {}}},
        "settings": {{"test_script": "my test.sh", "out_directory": "it's $here"}}}})",
            words, runner));
  }

  RunResult doe_command(const std::string& verb, std::vector<std::string> arguments = {}) const {
    arguments.insert(arguments.begin(), {"doe", verb, "--config", "study.json"});
    return test::run_tilewise(std::move(arguments), {}, folder.path());
  }

  RunResult make_runs(std::vector<std::string> arguments = {}) const {
    if (!GetParam()) return doe_command("run", std::move(arguments));
    EXPECT_TRUE(doe_command("generate", std::move(arguments)).succeeded());
    return run_process({.arguments = {"./run_experiments.sh"}, .directory = folder.path()});
  }

  std::size_t calls() const { return split(trim(read_text(folder / "calls")), '\n').size(); }

  void expect_right_pairing(const doe::ResultSource& source = {}, std::size_t runs = 4) const {
    const doe::Observations found =
        load_observations(doe::read_study(folder / "study.json"), source);
    ASSERT_EQ(found.runs.size(), runs);
    for (std::size_t i = 0; i < runs; ++i) EXPECT_EQ(found.values[0][i], found.runs[i].settings[0]);
  }

  TempDir folder;
};

TEST_P(DoeRunning, ValuesReachTheScriptUntouched) {
  const std::vector<std::string> words{"it's \"$(touch oops)\" `touch oops`; *",
                                       "a\nEND_OF_ORDER\n\\", ""};
  write_study(R"(printf '<%s>' "$2" >>seen)",
              fmt::format("{}, {}, {}", json_string(words[0]), json_string(words[1]),
                          json_string(words[2])));
  const RunResult result = make_runs({"--seed", "3"});
  ASSERT_TRUE(result.succeeded()) << result.err;
  for (const std::string& word : words)
    EXPECT_THAT(read_text(folder / "seen"), HasSubstr("<" + word + ">"));
  EXPECT_FALSE(std::filesystem::exists(folder / "oops"));
  expect_right_pairing({}, 6);
}

TEST_P(DoeRunning, AFailureStopsNothingAndIsRetried) {
  write_study(R"(if [ "$1$2" = 2q ] && mkdir once; then echo '{"y": 99}' >"$4"; exit 3; fi)");
  EXPECT_EQ(make_runs({"--seed", "3"}).status.code, 1);
  expect_right_pairing({.partial = true}, 3);
  EXPECT_TRUE(make_runs().succeeded());
  EXPECT_EQ(calls(), 5);
  expect_right_pairing();
  EXPECT_EQ(make_runs({"--seed", "4"}).status.code, 2);
  EXPECT_EQ(calls(), 5);
}

TEST_P(DoeRunning, AKillLosesOnlyTheRunUnderWay) {
  write_study(
      R"(case $4 in *_3.json) mkdir once && echo '{"y": 99}' >"$4" && kill -9 $PPID && exit;; esac)");
  EXPECT_EQ(make_runs({"--seed", "3"}).status.signal, SIGKILL);
  expect_right_pairing({.partial = true}, 2);
  EXPECT_TRUE(make_runs().succeeded());
  EXPECT_EQ(calls(), 5);
  expect_right_pairing();
}

TEST_P(DoeRunning, ResultsOfAnotherScriptAreNotAddedTo) {
  write_study("");
  ASSERT_TRUE(doe_command("run").succeeded());
  std::filesystem::remove(folder / "it's $here/run_2.json");
  write_study(": edited");
  const RunResult refused = make_runs();
  EXPECT_EQ(refused.status.code, 2);
  EXPECT_THAT(refused.err, HasSubstr("my test.sh has changed"));
  write_study("", R"("p", "q")", R"("arg_style": "env")");
  EXPECT_THAT(make_runs().err, HasSubstr("arg_style has changed"));
  EXPECT_EQ(calls(), 4);

  write_study(": edited");
  std::filesystem::remove(folder / "it's $here/script.cksum");
  EXPECT_TRUE(make_runs().succeeded());
  write_study(": edited");  // only its time is new
  EXPECT_TRUE(doe_command("run").succeeded());
  EXPECT_EQ(calls(), 5);
  write_study("");
  EXPECT_EQ(doe_command("run").status.code, 2);
}

TEST_P(DoeRunning, AnEditDuringTheRunsStopsThem) {
  write_study(R"(case $4 in *_2.json) sleep 0.02; echo ': edited' >>"$0";; esac)");
  EXPECT_THAT(make_runs().err, HasSubstr("my test.sh has changed"));
  EXPECT_EQ(calls(), 2);
}

TEST_P(DoeRunning, TheScriptOfACommandIsWatchedToo) {
  folder.write("study.json",
               R"({"factors": [["n", 1, 2]], "runner": {"command": "sh 'a b.sh' >>log"}})");
  folder.write("a b.sh", R"(echo ran; echo '{"response": 1}' >"$4")");
  ASSERT_TRUE(make_runs().succeeded());
  EXPECT_TRUE(make_runs().succeeded());
  folder.write("a b.sh", R"(echo ran; echo '{"response": 2}' >"$4")");
  EXPECT_THAT(make_runs().err, HasSubstr("a b.sh has changed"));
}

TEST_P(DoeRunning, WhatTheScriptCallsIsWatchedButNotWhatItWrites) {
  write_study(R"x(. "$(dirname "$0")/lib/common.sh"; echo "# $1$2" >job.sh; cp job.sh ./built)x");
  folder.write("lib/common.sh", "tools/bench\n: python3 model.py");
  folder.write("model.py", "import os, kernels.tiled as tiled");
  folder.write("job.sh", "");
  folder.write("built", "", {.executable = true});
  const std::pair<const char*, std::string> helpers[] = {{"tools/bench", "#!/bin/sh\n"},
                                                         {"kernels/tiled.py", "TILE = 4\n"}};
  for (const auto& [name, text] : helpers) folder.write(name, text, {.executable = true});
  ASSERT_TRUE(make_runs().succeeded());
  std::filesystem::remove(folder / "it's $here/run_2.json");
  for (const auto& [name, text] : helpers) {
    folder.write(name, text + "# edited\n");
    EXPECT_THAT(make_runs().err, HasSubstr(name + " has changed"s));
    folder.write(name, text);
  }
  std::filesystem::remove(folder / "built");
  EXPECT_TRUE(make_runs().succeeded());
  EXPECT_EQ(calls(), 5);
}

TEST(DoeSpecification, ResultsOfOtherInputsAreNotAddedTo) {
  if (!can_trace_files()) GTEST_SKIP() << "this system cannot trace the files that a run opens";
  const TempDir folder;
  folder.write("spec.json", R"({"ConfigurationSpace": {"TuningParameters": [
      {"Name": "n", "Type": "int", "Values": [1, 2]}]},
      "CommandSpecification": {"Run": "sh bench.sh {n}"}})");
  folder.write("bench.sh", "name=cost; echo time: $(cat $name.txt) ms");
  folder.write("cost.txt", "3");
  const auto study = folder.write("study.json", R"({"factors": [["n", 1, 2]],
      "responses": ["time"], "runner": {"specification": "spec.json"}})");
  const auto run = [&] { return test::run_tilewise({"doe", "run", "--config", study}); };
  ASSERT_TRUE(run().succeeded());
  std::filesystem::remove(folder / "results/run_2.json");
  folder.write("cost.txt", "4");
  EXPECT_THAT(run().err, HasSubstr("cost.txt has changed"));
  folder.write("cost.txt", "3");
  EXPECT_THAT(run().err, HasSubstr("made 1 runs, and kept 1"));
}

TEST_P(DoeRunning, NothingThatWasTypedIsOverwritten) {
  write_study("");
  const std::string verb = GetParam() ? "generate" : "run";
  ASSERT_TRUE(doe_command("info", {"--csv", "sheet.csv", "--seed", "1"}).succeeded());
  ASSERT_TRUE(doe_command("info", {"--csv", "sheet.csv", "--seed", "2"}).succeeded());
  const std::string blank = read_text(folder / "sheet.csv");
  for (const std::string& typed :
       {blank.substr(0, blank.size() - 1) + "4.5\n", blank.substr(0, blank.size() - 1) + "4.5,\n",
        blank + "a note\n", "run;n;word;y\r\n1;1;p;4,5 \xB5s\r\n"s,
        "run,block,n,word,y,z\n1,1,1,p,,\n"s}) {
    folder.write("sheet.csv", typed);
    for (const std::string& command : {"info"s, verb}) {
      EXPECT_THAT(doe_command(command, {"--csv", "sheet.csv"}).err,
                  HasSubstr("would be overwritten"));
    }
    EXPECT_EQ(doe_command("generate", {"--output", "sheet.csv"}).status.code, 2);
    EXPECT_EQ(read_bytes(folder / "sheet.csv"), typed);
  }
  EXPECT_FALSE(std::filesystem::exists(folder / "calls"));

  folder.write("sheet.csv", blank);
  for (int again = 0; again < 2; ++again)
    EXPECT_TRUE(make_runs({"--csv", "sheet.csv"}).succeeded());
  expect_right_pairing({.data = folder / "sheet.csv"});
  EXPECT_THAT(doe_command(verb, {"--csv", "it's $here/run_1.json"}).err, HasSubstr("is an input"));
}

TEST_P(DoeRunning, AScriptThatHangsIsStopped) {
  write_study(R"(if [ "$1$2" = 2q ]; then exec sleep 100; fi)", R"("p", "q")", R"("timeout": 1)");
  EXPECT_EQ(make_runs().status.code, 1);
  expect_right_pairing({.partial = true}, 3);
}

TEST_P(DoeRunning, ResultsWithoutAnOrderAreContinuedOnlyWithTheirSeed) {
  write_study("");
  ASSERT_TRUE(make_runs({"--seed", "3"}).succeeded());
  for (const char* file : {"order.json", "run_2.json"})
    std::filesystem::remove(folder / "it's $here" / file);
  EXPECT_EQ(make_runs().status.code, 2);
  EXPECT_TRUE(make_runs({"--seed", "3"}).succeeded());
  EXPECT_EQ(calls(), 5);
  expect_right_pairing();
}

TEST_P(DoeRunning, ADryRunWritesNothingAndTheCsvReadsBack) {
  write_study("");
  EXPECT_THAT(doe_command(GetParam() ? "generate" : "run", {"--dry-run"}).out, HasSubstr("run"));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 2);
  ASSERT_TRUE(make_runs({"--results-dir", "elsewhere"}).succeeded());
  const RunResult info =
      doe_command("info", {"--results-dir", "elsewhere", "--csv", "runs.csv", "--format", "json"});
  const JsonDocument printed(info.out, "stdout");
  EXPECT_EQ(printed.root().at("runs").items().size(), 4);
  expect_right_pairing({.data = folder / "runs.csv"});
  EXPECT_EQ(doe_command("info", {"--csv", "study.json"}).status.code, 2);
}

INSTANTIATE_TEST_SUITE_P(Doe, DoeRunning, testing::Bool(),
                         [](const auto& way) { return way.param ? "Generated" : "Direct"; });

doe::Observations run_example_study(const std::filesystem::path& config, const TempDir& folder) {
  const std::string results = folder / "results";
  const RunResult result =
      test::run_tilewise({"doe", "run", "--config", config, "--results-dir", results});
  EXPECT_TRUE(result.succeeded()) << result.err;
  return load_observations(doe::read_study(config), {.directory = results});
}

TEST(DoeExamples, TheScriptStudyRuns) {
  const TempDir folder;
  EXPECT_THAT(run_example_study("examples/doe/script/study.json", folder).values,
              Each(Each(Gt(0))));
}

TEST(DoeExamples, TheOpenClKernelRunsWithoutAScript) {
  const std::string why = test::error_of<Error>([] { opencl::find_device(0, 0); });
  if (why.find("OpenCL") != std::string::npos) GTEST_SKIP() << why;
  const TempDir folder;
  const auto study = [&](std::string_view fixed) {
    return folder.write(
        "study.json",
        fmt::format(
            R"({{"factors": [["precision", "fp32", "fp64"]],
        "fixed_factors": {{"unroll_factor": 8, {}}}, "responses": ["gflops", "occupancy"],
        "runner": {{"specification": {}}}, "settings": {{"replicates": 2}}}})",
            fixed,
            json_string(
                std::filesystem::absolute("examples/doe/opencl/polynomial.json").string())));
  };
  for (const auto& [fixed, message] :
       {std::pair(R"("block_size": 128)", "'shared_mem' needs a value"),
        {R"("block_size": 100, "shared_mem": 16)", "not among its values"},
        {R"("block": 128)", "not one of the parameters"}}) {
    EXPECT_THAT(test::run_tilewise({"doe", "run", "--config", study(fixed), "--dry-run"}).err,
                HasSubstr(message));
  }
  EXPECT_THAT(run_example_study(study(R"("block_size": 128, "shared_mem": 16)"), folder).values,
              ElementsAre(Each(Gt(0)), ElementsAre(81.25, 81.25, 81.25, 81.25)));
}

TEST(DoeExamples, TheCudaKernelCompiles) {
  SKIP_WITHOUT_NVRTC();
  const TuningSpec file("examples/doe/cuda/polynomial.json");
  const KernelSpec spec =
      read_kernel_spec(file.root().at("KernelSpecification"), file.space(), "examples/doe/cuda");
  const auto compile = [&](const KernelProgram& program, const Variables& configuration) {
    return cuda::compile(
        compile_request(spec, program, spec.configured_source(program, configuration), "sm_90a"));
  };
  const doe::Study study = doe::read_study("examples/doe/cuda/study.json");
  for (const doe::Settings& settings : {doe::Settings{128, 16, 2, 0}, {512, 48, 8, 1}}) {
    EXPECT_THAT(compile(spec.kernels[0], study.variables(settings)).lowered_name,
                HasSubstr("polynomial"));
  }
  EXPECT_THAT(compile(spec.reference.at(0), spec.reference_configuration).lowered_name,
              HasSubstr("plain"));
}

TEST(GpuDoe, SharedMemoryLimitsTheOccupancyOfSmallBlocks) {
  SKIP_WITHOUT_GPU();
  const TempDir folder;
  const doe::Observations found = run_example_study("examples/doe/cuda/study.json", folder);
  ASSERT_EQ(found.runs.size(), 48);
  std::map<doe::Settings, double> occupancy;
  for (std::size_t i = 0; i < found.runs.size(); ++i)
    occupancy[found.runs[i].settings] = found.values[1][i];
  EXPECT_GT(occupancy.at({128, 16, 2, 0}), occupancy.at({128, 48, 2, 0}));
  EXPECT_THAT(found.values[0], Each(Gt(0)));
}

}  // namespace
}  // namespace tilewise
