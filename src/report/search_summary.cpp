#include <algorithm>
#include <array>

#include "base/json.hpp"
#include "report/result_tables.hpp"
#include "report/search_report.hpp"
#include "store/encoding.hpp"
#include "tune/analysis.hpp"

namespace tilewise::report {
namespace {

constexpr int search_json_version = 1;

struct StopWords {
  std::string_view key;
  std::string_view text;
};

constexpr std::array<StopWords, 5> stop_words{{{"exhausted", "the space is exhausted"},
                                               {"budget", "the budget is spent"},
                                               {"time_limit", "the time is up"},
                                               {"target", "the target is reached"},
                                               {"cancelled", "it was interrupted"}}};

std::string winner_lines(const SearchOutcome& outcome) {
  const Finalist& winner = outcome.finalists.front();
  const std::string& objective = outcome.results.objectives.front().metric;
  std::string text = fmt::format("Best: {}\n  {}: {}",
                                 settings_text(winner.configuration, outcome.results.parameters),
                                 objective, metric_text(objective, winner.estimate.median));
  if (winner.rounds > 1) {
    text +=
        fmt::format(" ({} to {} over {} more timings)", metric_text(objective, winner.estimate.low),
                    metric_text(objective, winner.estimate.high), winner.rounds);
  }
  for (const auto& [name, value] : winner.metrics) {
    if (name != objective) text += fmt::format("\n  {}: {}", name, metric_text(name, value));
  }
  if (const std::optional<double> gain = outcome.gain()) {
    const double before = outcome.untuned.value().measurement.metrics.at(objective);
    text += fmt::format("\n  gain: {:.2f}× over the default configuration's {}", *gain,
                        metric_text(objective, before));
  }
  return text + '\n';
}

}  // namespace

std::string finalist_json(const Finalist& finalist, const Results& results) {
  return fmt::format(R"({{"configuration":{},"metrics":{},"low":{},"high":{},"rounds":{}}})",
                     encode_variables(finalist.configuration, results.parameters),
                     encode_metrics(finalist.metrics), finalist.estimate.low,
                     finalist.estimate.high, finalist.rounds);
}

std::string_view stop_text(StopReason reason) {
  return stop_words.at(static_cast<std::size_t>(reason)).text;
}

bool is_search_output(std::string_view text) {
  constexpr std::array marks{"// Tilewise's best configuration",
                             R"("pareto_front":)",
                             "Tuning report</title>",
                             R"("tilewise":{"version")",
                             "kernel,problem,device,versions,",
                             R"("tilewise_table":)"};
  return std::ranges::any_of(
      marks, [&](const char* mark) { return text.find(mark) != std::string_view::npos; });
}

std::string search_summary(const SearchOutcome& outcome) {
  const Results& results = outcome.results;
  const Experiment& experiment = results.experiment;
  std::string text =
      fmt::format("{}{}{}\n{} of {} configurations{} in {:.1f} s; {}.\n", experiment.kernel,
                  experiment.device.empty() ? "" : " on ", experiment.device,
                  results.records.size(), outcome.space_size.text(),
                  outcome.resumed > 0 ? fmt::format(" ({} from the store)", outcome.resumed) : "",
                  outcome.seconds, stop_text(outcome.stop));
  if (const ResultTable failures = failures_table(results); !failures.rows().empty()) {
    text += '\n' + failures.render(Format::table);
  }
  if (outcome.finalists.empty()) return text;
  if (outcome.finalists.size() > 1 && outcome.finalists.front().rounds > 1) {
    text += "\nThe leaders, timed again in turn:\n" +
            finalists_table(results, outcome.finalists).render(Format::table);
  }
  if (results.objectives.size() > 1) {
    text += "\nThe Pareto front:\n" +
            configurations_table(results, pareto_front(results)).render(Format::table);
  }
  return text + '\n' + winner_lines(outcome);
}

std::string search_json(const SearchOutcome& outcome) {
  const Results& results = outcome.results;
  const auto finalist = [&](const Finalist& each) { return finalist_json(each, results); };
  const auto on_front = [&](const Record* record) {
    return fmt::format(R"({{"configuration":{},"metrics":{}}})",
                       encode_variables(record->configuration, results.parameters),
                       encode_metrics(record->measurement.metrics));
  };
  const auto failure = [](const FailureCount& kind) {
    return fmt::format(R"("{}":{})", status_name(kind.first->measurement.status), kind.count);
  };
  const JsonMembers members{
      {"version", std::to_string(search_json_version)},
      {"kernel", json_string(results.experiment.kernel)},
      {"problem", encode_variables(results.experiment.problem)},
      {"device", json_string(results.experiment.device)},
      {"objectives", encode_objectives(results.objectives)},
      {"best", outcome.finalists.empty() ? "null" : finalist(outcome.finalists.front())},
      {"finalists", encode_each("[]", outcome.finalists, finalist)},
      {"pareto_front", encode_each("[]", pareto_front(results), on_front)},
      {"gain", outcome.gain() ? encode_value(outcome.gain().value_or(0)) : "null"},
      {"strategy", json_string(outcome.strategy)},
      {"evaluations", std::to_string(results.records.size())},
      {"resumed", std::to_string(outcome.resumed)},
      {"failures", encode_each("{}", count_failures(results), failure)},
      {"stopped", json_string(stop_words.at(static_cast<std::size_t>(outcome.stop)).key)},
      {"seconds", fmt::format("{:.3f}", outcome.seconds)}};
  return json_object(members, "  ") + '\n';
}

}  // namespace tilewise::report
