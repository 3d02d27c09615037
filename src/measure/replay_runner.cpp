#include "measure/replay_runner.hpp"

namespace tilewise {
namespace {

std::vector<Configuration> configurations_of(const Results& results) {
  std::vector<Configuration> all;
  for (const Record& record : results.records) {
    Configuration& configuration = all.emplace_back();
    for (const std::string& name : results.parameters) {
      const auto found = record.configuration.find(name);
      if (found == record.configuration.end()) {
        reject("result {} has no value for '{}', so the results cannot be replayed as one space",
               all.size(), name);
      }
      configuration.push_back(found->second);
    }
  }
  return all;
}

}  // namespace

ReplayRunner::ReplayRunner(Results results)
    : results_(std::move(results)),
      configurations_(configurations_of(results_)),
      space_(Space::from_list(results_.parameters, configurations_)) {
  for (std::size_t i = 0; i < configurations_.size(); ++i) {
    const auto point = space_.encode(configurations_[i]);
    if (!point) continue;
    // A configuration that was measured afresh takes its latest result.
    if (results_.records[i].run == 0 || !places_.contains(*point)) places_[*point] = i;
  }
}

Measurement ReplayRunner::run(const Trial& trial, const Build& /*build*/) {
  const std::optional<Configuration> configuration = space_.match(trial.configuration);
  const std::optional<Point> point = configuration ? space_.encode(*configuration) : std::nullopt;
  if (!point) return Measurement::failure(Status::invalid, "the replayed results do not have it");
  return results_.records[places_.at(*point)].measurement;
}

}  // namespace tilewise
