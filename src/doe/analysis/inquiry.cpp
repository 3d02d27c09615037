#include "doe/analysis/inquiry.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tilewise::analysis {
namespace {

void add_once(std::vector<std::string>& names, const std::string& name) {
  if (!name.empty() && std::ranges::count(names, name) == 0) names.push_back(name);
}

/// "time:min" gives "time" and "min".
std::pair<std::string, std::string> goal_parts(const std::string& goal) {
  const std::size_t colon = goal.rfind(':');
  if (colon == std::string::npos) {
    reject("--goal {}: expected NAME:max, NAME:min or NAME:target=VALUE", in_quotes(goal));
  }
  return {goal.substr(0, colon), goal.substr(colon + 1)};
}

Dataset study_dataset(const Request& request, const std::vector<std::string>& responses) {
  if (!request.factors.empty()) {
    reject("--factor chooses among a table's columns; with --config, name the terms with --model");
  }
  doe::Study study = request.study ? *request.study : doe::read_study(*request.config);
  std::vector<doe::Response> chosen;
  for (const std::string& name : responses)
    chosen.push_back(study.responses[study.response_index(name)]);
  if (!chosen.empty()) study.responses = std::move(chosen);
  doe::Observations observations = doe::load_observations(study, request.source);
  return dataset_of(std::move(study), std::move(observations));
}

Dataset plain_dataset(const Request& request, const std::vector<Formula>& formulas,
                      std::vector<std::string> responses) {
  if (!request.source.data && !request.source.table) {
    reject(
        "nothing to analyse; give a study with --config FILE, or a table or tuning result with "
        "--data FILE");
  }
  if (request.source.directory || request.source.seed) {
    reject("--results-dir and --seed find a study's result files, so they need --config");
  }
  if (responses.empty()) {
    for (const Formula& formula : formulas) add_once(responses, formula.response());
    for (const std::string& goal : request.goals) add_once(responses, goal_parts(goal).first);
  }
  const auto has_formula = [&](const std::string& response) {
    return std::ranges::any_of(formulas, [&](const Formula& formula) {
      return formula.response().empty() || formula.response() == response;
    });
  };
  // Columns that no formula names would otherwise hide the repeats that measure pure error.
  std::vector<std::string> factors = request.factors;
  if (factors.empty() && std::ranges::all_of(responses, has_formula) &&
      std::ranges::none_of(formulas,
                           [](const Formula& formula) { return formula.factors().empty(); })) {
    for (const Formula& formula : formulas) {
      for (const std::string& name : formula.factors()) add_once(factors, name);
    }
  }
  const ColumnChoice choice{std::move(responses), std::move(factors), request.source.partial};
  return request.source.table ? dataset_of(*request.source.table, choice)
                              : read_dataset(*request.source.data, choice);
}

bool is_direction(std::string_view item) {
  return item == "max" || item == "maximize" || item == "min" || item == "minimize";
}

std::map<std::string, double> goal_numbers(std::string_view text, doe::Response& response) {
  static constexpr std::array<std::string_view, 6> keys{"target", "low",      "high",
                                                        "weight", "exponent", "exponent_above"};
  std::map<std::string, double> numbers;
  for (const std::string_view item : split(text, ',')) {
    const std::size_t equals = item.find('=');
    const std::string key(trim(item.substr(0, equals)));
    if (equals != std::string_view::npos && std::ranges::count(keys, key) > 0) {
      numbers[key] = parse_real(item.substr(equals + 1), "--goal " + key);
    } else if (is_direction(item)) {
      response.goal =
          item.starts_with("max") ? doe::Response::Goal::maximize : doe::Response::Goal::minimize;
      response.target.reset();
    } else {
      reject("--goal: expected max, min, or KEY=NUMBER with a key among {}, got {}",
             join(keys, ", "), in_quotes(item));
    }
  }
  return numbers;
}

}  // namespace

bool apply_goal(std::string_view text, doe::Response& response) {
  const std::map<std::string, double> numbers = goal_numbers(text, response);
  if (numbers.contains("target")) {
    response.goal = doe::Response::Goal::target;
    response.target = numbers.at("target");
  }
  if (numbers.contains("low") || numbers.contains("high")) {
    if (!numbers.contains("low") || !numbers.contains("high") ||
        numbers.at("low") >= numbers.at("high"))
      reject("--goal {}: expected both low and high, with low the lesser", in_quotes(text));
    response.bounds = {numbers.at("low"), numbers.at("high")};
  }
  if (response.target && response.bounds &&
      (*response.target < response.bounds->first || *response.target > response.bounds->second)) {
    reject("--goal {}: expected the target between {} and {}", in_quotes(text),
           response.bounds->first, response.bounds->second);
  }
  const auto set_positive = [&](const char* key, double& value) {
    if (numbers.contains(key)) value = numbers.at(key);
    if (value <= 0) reject("--goal {}: expected a positive {}", in_quotes(text), key);
  };
  set_positive("weight", response.weight);
  set_positive("exponent", response.exponent);
  set_positive("exponent", response.exponent_above);
  set_positive("exponent_above", response.exponent_above);
  return numbers.contains("target") || std::ranges::any_of(split(text, ','), is_direction);
}

Inquiry::Inquiry(const Request& request) {
  const std::vector<Formula> formulas(request.models.begin(), request.models.end());
  std::vector<std::string> responses;
  for (const std::string& name : request.responses) add_once(responses, name);
  data_ = request.config || request.study ? study_dataset(request, responses)
                                          : plain_dataset(request, formulas, responses);

  doe::Study& study = data_.study;
  if (study.file.empty()) study.file = data_.origin;
  for (const Formula& formula : formulas) {
    if (!formula.response().empty()) study.response_index(formula.response());
  }
  for (const std::string& goal : request.goals) {
    const auto [name, text] = goal_parts(goal);
    if (apply_goal(text, study.responses[study.response_index(name)])) data_.undirected.erase(name);
  }
  analyses_ = analyze_all(data_, formulas);
}

}  // namespace tilewise::analysis
