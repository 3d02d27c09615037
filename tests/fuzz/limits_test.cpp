// Small inputs that ask for much. bench/input_limits.py measures how soon they are refused.

#include "base/table.hpp"
#include "doe/analysis/dataset.hpp"
#include "doe/analysis/formula.hpp"
#include "doe/studies.hpp"
#include "measure/command_spec.hpp"
#include "measure/kernel_spec.hpp"
#include "measure/printed_metrics.hpp"
#include "measure/tuning_spec.hpp"
#include "store/read_results.hpp"
#include "support/support.hpp"

namespace tilewise {
namespace {

/// Millions of steps, but fewer than one expression may take.
constexpr const char* slow = "sum(sum(range(999)) for i in range(1500))";

/// So many copies between commas, with each # replaced by the copy's number.
std::string copies(int count, const std::string& item) {
  std::vector<std::string> items;
  for (int i = 0; i < count; ++i) items.push_back(join(split(item, '#'), std::to_string(i)));
  return join(items, ",");
}

TuningSpec spec_with(int parameters, std::string_view values, std::string_view conditions = "",
                     std::string_view sections = "") {
  const std::string parameter =
      fmt::format(R"({{"Name": "p#", "Type": "int", "Values": "{}"}})", values);
  return {fmt::format(
              R"({{"ConfigurationSpace": {{"TuningParameters": [{}], "Conditions": [{}]}}, {}}})",
              copies(parameters, parameter), conditions, sections),
          "a.json"};
}

TEST(Limits, OfASpace) {
  EXPECT_EQ(spec_with(1, slow).space().size(), 1);
  EXPECT_REJECTED(spec_with(1000, slow), "with those before it, it takes over 10000000 steps");
  EXPECT_REJECTED(spec_with(1, "1", copies(2000, json_string(slow))), "take over 10000000 steps");
  EXPECT_REJECTED(spec_with(1000, "range(10**6)"), "more than 100000 values in all");
  EXPECT_REJECTED(spec_with(1001, "[1,"), "may have 1000 parameters, but this has 1001");
  EXPECT_REJECTED(spec_with(1, "1", copies(2001, "\"(\"")), "may have 2000 constraints");
}

TEST(Limits, OfWhatASpecificationRuns) {
  const TempDir folder;
  folder.write("k.cu", "");
  const auto kernel_with = [&](const std::string& arguments) {
    const TuningSpec spec = spec_with(1, "1", "",
                                      R"("K": {"Language": "CUDA", "KernelName": "k",
        "KernelFile": "k.cu", "LocalSize": {}, "GlobalSize": {}, "Arguments": [)" +
                                          arguments + "]}");
    return read_kernel_spec(spec.root().at("K"), spec.space(), folder.path());
  };
  const std::string argument =
      fmt::format(R"({{"Type": "int", "MemoryType": "Vector", "Size": "{}"}})", slow);
  EXPECT_REJECTED(kernel_with(copies(2000, argument)), "with those before it");
  EXPECT_REJECTED(kernel_with(copies(2001, "0")), "K.Arguments: it has 2001 entries");

  const auto command_with = [&](const std::string& members) {
    const TuningSpec spec = spec_with(1, "1", "", R"("C": {"Run": "run {p0}", )" + members + "}");
    return read_command_spec(spec.root().at("C"), spec.space(), folder.path());
  };
  EXPECT_REJECTED(command_with("\"Constants\": {" + copies(2001, "\"c#\": 1") + "}"),
                  "2001 entries");
  EXPECT_REJECTED(command_with("\"Sources\": " + json_string(std::string(5000, 'x'))), "no file");
}

TEST(Limits, OfAPattern) {
  EXPECT_EQ(
      matched_metric("^[0-9]{4}-[0-9]{2}-[0-9]{2} [a-z]{1,32} +([0-9]+)", "2025-01-02 took 7"), 7);
  for (const std::string& pattern : {std::string("((a{999}){999}){999}"), std::string(99999, '('),
                                     "(a)" + std::string(40, '+')}) {
    EXPECT_REJECTED(check_metric_pattern(pattern, "p"), "limit of 1000 characters");
  }
}

TEST(Limits, OfAFileOfResults) {
  const auto results = [](const std::string& records) {
    return parse_results("{\"results\": [" + records + "]}", "f");
  };
  EXPECT_REJECTED(results("{\"parameters\": {" + copies(1001, "\"p#\": 1") + "}}"),
                  "1000 parameters");
  EXPECT_REJECTED(results(copies(1001, R"({"kernel": "#", "parameters": {"a": 1}})")),
                  "1000 kernels");
  EXPECT_REJECTED(results(R"({"parameters": {"a": NaN}})"), "a: a parameter is NaN or infinite");
  EXPECT_REJECTED(results(R"({"parameters": {"a": 1}, "times": {"runtimes": [1e308, 1e308]}})"),
                  "too large to be real");
}

TEST(Limits, OfADesign) {
  const auto design = [](int factors, std::string_view settings, const std::string& others = "") {
    return doe::make_design(test::study_of(test::coded_factors(factors), settings, others), 1);
  };
  EXPECT_REJECTED(design(100, R"("operation": "linear_sweep", "sweep_points": 1000)"),
                  "first 2 factors alone");
  EXPECT_REJECTED(
      design(18, R"("operation": "d_optimal", "lhs_samples": 10000, "replicates": 100)"),
      "1e+06 runs");
  EXPECT_REJECTED(design(16, "", "\"constraints\": " + json_string(slow)), "over 10000 steps");
}

TEST(Limits, OfAnAnalysis) {
  EXPECT_REJECTED(analysis::Formula("((a+b+c+d+e+f+g+h+i+j)^10)^20"), "too long to multiply out");
  EXPECT_REJECTED(analysis::Formula(std::string(70000, 'a')), "limit of 65536 characters");
  const Table table = Table::parse(
      fmt::format("{}\n{}\n{}", copies(202, "x#"), copies(202, "1"), copies(202, "2")), "t");
  EXPECT_REJECTED(analysis::dataset_of(table, {.responses = {"x0"}}), "more than 200 factors");
}

}  // namespace
}  // namespace tilewise
