#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <thread>

#include "store/metric_names.hpp"
#include "store/read_results.hpp"
#include "store/store.hpp"
#include "store/timestamp.hpp"
#include "store/write_results.hpp"
#include "support/support.hpp"

namespace tilewise {
namespace {

using testing::ElementsAre;

constexpr std::string_view cache = R"({"device_name": "G", "kernel_name": "add", "problem_size": 8,
"tune_params_keys": ["y", "x"], "objective": "GB/s", "cache": {
"1,a": {"y": 1, "x": "a", "time": 2.5, "times": [2, 3], "GB/s": "4", "odd": NaN, "compile_time": 9},
"2,a": {"y": 2, "x": "a", "time": "CompilationFailedConfig"},
"3,a": {"y": 3, "x": "a", "__error__": "InvalidConfig"}}
})";

Results sample_results() {
  return {{"k'; DROP TABLE x", {{"m", 4}, {"type", "bf16"}}, "GPU \"1\"", "13.0", "cold", "abc"},
          {"y", "x"},
          {{"time", false}, {"rate", true}},
          {{{{"y", 1}, {"x", Value(Value::List{2, 1})}},
            {Status::ok, {{"time", 0.1}, {"rate", 3}}, {0.1, 1e-7}, "", 12.5},
            0,
            1'700'000'000'000'001},
           {{{"y", 0.5}, {"x", "</script>\n"}}, Measurement::failure(Status::crash, "µ\n"), 2, 0}}};
}

TEST(ResultFiles, KernelTunerCache) {
  const Results results = parse_results(cache, "c").at(0);
  EXPECT_EQ(results.experiment, (Experiment{"add", {{"ProblemSize", 8}}, "G", "", "Kernel Tuner"}));
  EXPECT_THAT(results.parameters, ElementsAre("y", "x"));
  EXPECT_THAT(results.objectives, ElementsAre(Objective{"GB/s", true}));
  EXPECT_EQ(results.records.at(0).measurement,
            (Measurement{Status::ok, {{"time", 2.5}, {"GB/s", 4}}, {2, 3}, "", 9}));
  EXPECT_EQ(results.records.at(1).measurement.status, Status::compile_error);
  EXPECT_EQ(results.records.at(2).measurement.status, Status::invalid);
}

TEST(ResultFiles, ACacheCutAnywhereKeepsItsCompleteRecords) {
  const std::vector<Record> whole = parse_results(cache, "c").at(0).records;
  const std::size_t start = cache.find("\"1,a\"");
  testing::internal::CaptureStderr();
  for (std::size_t length = start; length < cache.size(); ++length) {
    const std::string_view text = cache.substr(0, length);
    const auto complete = std::min<std::ptrdiff_t>(3, std::ranges::count(text, '}'));
    if (complete == 0) {
      EXPECT_REJECTED(parse_results(text, "c"), "ends too soon");
    } else {
      EXPECT_EQ(parse_results(text, "c").at(0).records,
                std::vector(whole.begin(), whole.begin() + complete));
    }
  }
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("was cut short"));
}

TEST(ResultFiles, CltuneGivesAnExperimentForEachKernel) {
  const auto all = parse_results(R"({"arg_m": "64", "device": "D", "results": [
      {"kernel": "a", "time": 1.5, "parameters": {"W": 8}},
      {"kernel": "b", "time": "2", "parameters": {"V": "2"}}]})",
                                 "c");
  ASSERT_EQ(all.size(), 2U);
  EXPECT_EQ(all[1].experiment, (Experiment{"b", {{"arg_m", 64}}, "D", "", "CLTune"}));
  EXPECT_EQ(all[1].records.at(0).measurement.metric("time"), 2);
  EXPECT_EQ(all[1].records.at(0).configuration.at("V"), 2);
}

TEST(ResultFiles, T4TrustsInvalidityAndConvertsUnits) {
  const auto records = parse_results(R"({"results": [
      {"configuration": {"a": 1}, "times": {"runtimes": [1, 3]}, "invalidity": "correct"},
      {"configuration": {"a": 2}, "invalidity": "runtime", "correctness": 1,
       "measurements": [{"name": "time", "value": 1}]}], "metadata": {"timeunit": "seconds"}})",
                                     "t")
                           .at(0)
                           .records;
  EXPECT_EQ(records.at(0).measurement.metric("time"), 2000);
  EXPECT_EQ(records.at(1).measurement, Measurement::failure(Status::runtime_error, ""));
}

TEST(ResultFiles, AT4MeasurementHasItsOwnUnitUnderAnyName) {
  const Results results = parse_results(R"({"results": [{"configuration": {"a": 1},
      "objectives": ["TotalDuration"], "times": {"compilation_time": 2000, "runtimes": [750]},
      "measurements": [{"name": "TotalDuration", "value": 750, "unit": "Microseconds"},
                       {"name": "copy", "value": 2, "unit": "s"},
                       {"name": "heat", "value": 5, "unit": "millijoules"}]}]})",
                                        "t")
                              .at(0);
  EXPECT_THAT(results.objectives, ElementsAre(Objective{}));
  const Metrics metrics{{"time", 0.75}, {"TotalDuration", 0.75}, {"copy", 2000}, {"heat", 5}};
  EXPECT_EQ(results.records.at(0).measurement, (Measurement{Status::ok, metrics, {0.75}, "", 2}));
}

TEST(MetricNames, GiveADirectionOnlyBeyondDoubt) {
  for (const char* name : {"speedup", "top1_accuracy", "GB/s", "GFLOPs", "GFLOPS/W", "Yield (%)",
                           "tokens_per_second", "energy_efficiency", "bytes/s", "Throughput"}) {
    EXPECT_EQ(higher_is_better(name), true) << name;
  }
  for (const char* name : {"time", "exec_time_ms", "TotalDuration", "latency_p99", "val_loss",
                           "bytes", "Time (s)", "elapsed_s", "ms/token", "error_rate", "energy"}) {
    EXPECT_EQ(higher_is_better(name), false) << name;
  }
  for (const char* name : {"score", "y", "time_saved", "neg_loss", "errors/s", "batch_size",
                           "1/time", "loss_reduction", "survival time", "hit_rate", "", "/"}) {
    EXPECT_EQ(higher_is_better(name), std::nullopt) << name;
  }
  EXPECT_EQ(Objective::parse("score").text(), "score");
  EXPECT_EQ(Objective::parse("min:speedup").text(), "min:speedup");
}

TEST(ResultFiles, FaultsGiveTheirPlace) {
  EXPECT_REJECTED(parse_results("{\"a\": 1}", "f"), "f is not a result file");
  EXPECT_REJECTED(
      parse_results("{\"results\": [\n{\"time\": -1, \"parameters\": {\"a\": 1}}]}", "f"),
      "f: results[0]: the time -1 is negative");
  EXPECT_REJECTED(parse_results("{\"a\":" + std::string(9999, '['), "f"), "limit of 100 levels");
  EXPECT_REJECTED(parse_results(R"({"metadata": {"tilewise": {"version": 2}}})", "f"), "upgrade");
}

RC_GTEST_PROP(ResultFiles, DamageIsReadOrRejected, (unsigned place, char byte, bool ours)) {
  std::string text = ours ? t4_json(sample_results()) : std::string(cache);
  text[place % text.size()] = byte;
  try {
    RC_ASSERT(!parse_results(text, "f").empty());
  } catch (const InputError& error) {
    RC_ASSERT(std::string_view(error.what()).starts_with("f"));
  }
}

TEST(ResultFiles, OurT4LosesNothing) {
  EXPECT_EQ(parse_results(t4_json(sample_results()), "t").at(0), sample_results());
}

TEST(ResultFiles, PublicFiles) {
  SKIP_WITHOUT_SHARED("tuning");
  const Results tuner = read_results(test::shared_path("tuning/spaces/convolution_A100.json.gz"));
  const Results t4 = read_results(test::shared_path("tuning/formats/convolution_A100_T4.json.gz"));
  ASSERT_EQ(tuner.records.size(), 4362U);
  ASSERT_EQ(t4.records.size(), 4362U);
  for (std::size_t i = 0; i < t4.records.size(); ++i) {
    ASSERT_EQ(tuner.records[i].configuration, t4.records[i].configuration);
    ASSERT_EQ(tuner.records[i].measurement.metric("time"),
              t4.records[i].measurement.metric("time"));
  }
  const Results ktt = read_results(test::shared_path("tuning/formats/ktt_results.json"));
  EXPECT_DOUBLE_EQ(ktt.records.at(0).measurement.metrics.at("time"), 0.096256);
}

TEST(Timestamp, ReadsOffsetsAndFractions) {
  EXPECT_EQ(timestamp_text(parse_timestamp("2024-07-10T09:36:36.25+02:00")),
            "2024-07-10 07:36:36.250000+00:00");
  for (const char* text : {"2024-07-10 07:36:36 UTC", "2024-07-10T07:36:36Z", "2024-07-10 07:36:36",
                           "2024-07-10 02:06:36-0530", "2024-07-10T08:36:36.000000000+01"}) {
    EXPECT_EQ(parse_timestamp(text), 1'720'596'996'000'000) << text;
  }
  EXPECT_EQ(parse_timestamp("yesterday"), 0);
}

TEST(Store, KeepsEverythingOnce) {
  const TempDir folder;
  EXPECT_EQ(Store::open(folder / "new/a.db").add(sample_results()), 2U);
  EXPECT_EQ(read_results(folder / "new/a.db"), sample_results());

  Store first = Store::open_existing(folder / "new/a.db");
  Store second = Store::open(folder / "b.db");
  EXPECT_EQ(second.merge(first), 2U);
  EXPECT_EQ(second.merge(first), 0U);
  EXPECT_EQ(first.merge(first), 0U);
  EXPECT_EQ(first.add(parse_results(t4_json(sample_results()), "t")), 0U);

  Experiment other = sample_results().experiment;
  other.problem["m"] = 5;
  EXPECT_TRUE(first.records(other).empty());
}

TEST(Store, AMergeKeepsResultsOfOtherInputsApart) {
  const TempDir folder;
  Store all = Store::open(folder / "all.db");
  int run = 10;
  for (const char* digest : {"old", "new", "old"}) {
    Results results = sample_results();
    results.records = {{{{"y", 1}}, Measurement::of({{"time", 1}}), ++run}};
    Store shard = Store::open(folder / std::to_string(run));
    shard.add_inputs(results, {{"a.h", digest}});
    shard.add(results);
    EXPECT_EQ(all.merge(shard), 1U);
    EXPECT_EQ(all.merge(shard), 0U);
  }
  const std::vector<Store::Revision> revisions = all.revisions(sample_results().experiment);
  ASSERT_EQ(revisions.size(), 2U);
  EXPECT_EQ(all.records(revisions[0].experiment).size(), 2U);
  EXPECT_EQ(revisions[1].experiment.source, "abc.r2");
  EXPECT_EQ(revisions[1].inputs, (Inputs{{"a.h", "new"}}));
}

TEST(Store, ManyWritersShareANewFile) {
  const TempDir folder;
  {
    std::vector<std::jthread> writers;
    for (int writer = 0; writer < 16; ++writer) {
      writers.emplace_back([&, writer] {
        Results results = sample_results();
        results.records[0].run = writer;
        Store::open(folder / "a.db").add(results);
      });
    }
  }
  EXPECT_EQ(Store::open(folder / "a.db").list().at(0).count, 17U);
}

TEST(Store, RefusesWhatItCannotRead) {
  const TempDir folder;
  EXPECT_REJECTED(Store::open(folder.write("text", std::string(500, 'x'))), "not a Tilewise store");
  EXPECT_REJECTED(Store::open_existing(folder / "none"), "there is no store");
  StoreFile(folder / "other.db", true).exec("CREATE TABLE t (x)");
  EXPECT_REJECTED(Store::open(folder / "other.db"), "another program's database");
  Store::open(folder / "a.db");
  StoreFile(folder / "a.db", false).exec("PRAGMA user_version = 2");
  EXPECT_REJECTED(Store::open(folder / "a.db"), "upgrade Tilewise");
}

}  // namespace
}  // namespace tilewise
