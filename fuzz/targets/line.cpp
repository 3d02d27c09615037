// What fits on a line: expressions, formulas, and the values of options.

#include <algorithm>

#include "base/numerals.hpp"
#include "base/option_values.hpp"
#include "base/text.hpp"
#include "doe/analysis/formula.hpp"
#include "doe/analysis/inquiry.hpp"
#include "measure/printed_metrics.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/tables.hpp"
#include "readers.hpp"
#include "space/language/evaluator.hpp"
#include "store/shards.hpp"
#include "store/timestamp.hpp"
#include "tune/sizes/sizes.hpp"
#include "tune/spec_options.hpp"

namespace tilewise::fuzz {
namespace {

void read_expression_line(std::string_view input) {
  static const Variables variables = {
      {"x", 7},         {"y", -2.5}, {"m", INT64_MIN},
      {"M", INT64_MAX}, {"s", "µs"}, {"l", Value(Value::List{1, 2.0, "a", Value()})}};
  const Expression expression{std::string(input)};
  const Value value = expression.evaluate(variables);
  require(!value.repr().empty(), "a value can be spelt");
  std::vector<Value> arguments;
  for (const std::string& name : expression.names()) arguments.push_back(variables.at(name));
  const double violation = language::Evaluator(expression.tree(), arguments).violation();
  require((violation == 0) == value.truthy(), "just a true expression has no violation");
}

void read_formula_line(std::string_view input) {
  static const doe::Study study{.factors = {{.name = "a", .numbers = {1, 2}},
                                            {.name = "b", .numbers = {1, 2}},
                                            {.name = "c d", .numbers = {1, 2}},
                                            {.name = "kind"}}};
  const analysis::Formula formula{std::string(input)};
  if (!formula.standard().empty()) return;
  for (const analysis::Term& term : formula.terms(study)) {
    require(!term.parts.empty() && term.parts.back().factor < 4, "a term has the study's factors");
  }
}

void read_goal_line(std::string_view input) {
  doe::Response response;
  analysis::apply_goal(input, response);
  require(response.weight > 0 && response.exponent > 0, "a goal's weights are positive");
}

void read_numeral_line(std::string_view input) {
  for (const char mark : {'.', ','}) {
    if (const auto plain = plain_numeral(input, mark)) parse_real(*plain, "a numeral");
  }
  require(!Value::from_text(input).repr().empty(), "a bare word is a value");
  parse_integer(input, "a count");
}

void read_size_line(std::string_view input) {
  const Problem problem = gemm::parse_size(input, {});
  require(gemm::parse_size(gemm::size_text(problem), {}) == problem, "sizes read back");
}

void read_epilogue_line(std::string_view input) {
  const Epilogue epilogue = gemm::parse_epilogue(input, "it");
  require(gemm::parse_epilogue(gemm::epilogue_text(epilogue), "it") == epilogue, "it reads back");
}

void read_config_line(std::string_view input) {
  if (std::ranges::count(input, ',') < 5) reject("too short to be worth a table");
  const Config config = gemm::parse_config(input);
  require(gemm::parse_config(gemm::csv_cells(config)) == config, "a configuration reads back");
  gemm::describe(config);
}

void read_timestamp_line(std::string_view input) {
  const std::int64_t timestamp = parse_timestamp(std::string(input));
  if (timestamp == 0) reject("no timestamp");
  require(timestamp > 0 && !timestamp_text(timestamp).empty(), "a timestamp can be spelt");
}

void read_pattern_line(std::string_view input) {
  const std::string pattern(input);
  check_metric_pattern(pattern, "it");
  matched_metric(pattern, "took 1.5 ms\n");
}

constexpr Reader readers_of_lines[] = {
    {"expression", read_expression_line},
    {"formula", read_formula_line},
    {"goal", read_goal_line},
    {"numeral", read_numeral_line},
    {"sizes", read_size_line},
    {"type", [](std::string_view input) { gemm::parse_name<DType>(input, "it"); }},
    {"epilogue", read_epilogue_line},
    {"configuration", read_config_line},
    {"timestamp", read_timestamp_line},
    {"metric pattern", read_pattern_line},
    {"derived metric", [](std::string_view input) { parse_derived_metric(input); }},
    {"constant", [](std::string_view input) { SizeList().cross(input); }},
    {"objective", [](std::string_view input) { Objective::parse(input); }},
    {"duration", [](std::string_view input) { parse_seconds(input, "it"); }},
    {"fold", [](std::string_view input) { parse_fold(input); }},
    {"shard", [](std::string_view input) { Shard::parse(input); }}};

}  // namespace

Readers line_readers() { return readers_of_lines; }

}  // namespace tilewise::fuzz
