// What is read as a stream: tuners' results, workers' messages and programs' output.

#include <algorithm>
#include <cmath>

#include "base/encoding.hpp"
#include "base/error.hpp"
#include "doe/analysis/dataset.hpp"
#include "measure/printed_metrics.hpp"
#include "measure/replay_runner.hpp"
#include "measure/worker_protocol.hpp"
#include "readers.hpp"
#include "store/read_results.hpp"
#include "store/write_results.hpp"

namespace tilewise::fuzz {
namespace {

void require_finite(const Metrics& metrics) {
  const auto is_finite = [](const auto& metric) { return std::isfinite(metric.second); };
  require(std::ranges::all_of(metrics, is_finite), "metrics are finite");
}

/// Takes the files of one tool, so that the tally shows each to be reached.
void read_results_of(std::string_view input, std::string_view key) {
  if (input.find(key) == std::string_view::npos) reject("it is another tool's");
  const Results results = parse_results(as_utf8(input), "results.json").front();
  for (const Record& record : results.records) require_finite(record.measurement.metrics);
  std::vector<Results> again;
  try {
    again = parse_results(t4_json(results), "again.json");
  } catch (const InputError& error) {
    require(false, error.what());
  }
  require(again.front().records.size() == results.records.size(), "the records read back");
  const ReplayRunner replay(results);
  require(replay.space().size() > 0, "there is something to replay");
  analysis::dataset_of(results, {});
}

void read_worker_message(std::string_view input) {
  const protocol::Message message = protocol::Message::parse(input);
  protocol::traits_in(message);
  protocol::trial_in(message);
  const std::string status = message.text("status");
  if (!status.empty() && !status_named(status)) reject("the search would end with an Error");
  protocol::build_in(message);
  require_finite(protocol::measurement_in(message).metrics);
}

void read_printed_output(std::string_view input) {
  const Metrics metrics = printed_metrics(input);
  require_finite(metrics);
  if (metrics.empty()) reject("it has no figure");
}

constexpr Reader readers_of_results[] = {
    {"Kernel Tuner cache", [](std::string_view input) { read_results_of(input, "\"cache\""); }},
    {"T4", [](std::string_view input) { read_results_of(input, "\"configuration\""); }},
    {"KTT", [](std::string_view input) { read_results_of(input, "\"Results\""); }},
    {"CLTune", [](std::string_view input) { read_results_of(input, "\"parameters\""); }},
    {"worker's message", read_worker_message},
    {"printed metrics", read_printed_output}};

}  // namespace

Readers results_readers() { return readers_of_results; }

}  // namespace tilewise::fuzz
