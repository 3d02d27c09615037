#include "tune/session.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_set>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "measure/runner.hpp"
#include "store/timestamp.hpp"

namespace tilewise {
namespace {

// So many results without an objective, and none with it, mean that its name is wrong.
constexpr int patience_for_objectives = 3;
constexpr std::uint64_t most_in_a_shard = 10'000'000;

std::vector<PriorResult> matching_results(const Results& prior, const Space& space,
                                          const Objective& wanted) {
  const auto has_it = [&](const Record& record) {
    return record.measurement.metric(wanted.metric).has_value();
  };
  const Objective& objective =
      std::ranges::any_of(prior.records, has_it) ? wanted : prior.objectives.front();
  std::vector<PriorResult> matches;
  for (const Record& record : prior.records) {
    if (record.run != 0) continue;
    if (auto configuration = space.match(record.configuration)) {
      matches.push_back({std::move(*configuration), objective.cost(record.measurement)});
    }
  }
  return matches;
}

/// Prefers the same kernel, and then the most configurations in common.
std::vector<PriorResult> choose_prior(const SessionOptions& options, const Space& space,
                                      const Experiment& experiment) {
  std::vector<PriorResult> chosen;
  bool same_kernel = false;
  for (const Results& prior : options.prior) {
    auto matches = matching_results(prior, space, options.objectives.front());
    const bool same = prior.experiment.kernel == experiment.kernel;
    if (!matches.empty() &&
        std::pair(same, matches.size()) > std::pair(same_kernel, chosen.size())) {
      chosen = std::move(matches);
      same_kernel = same;
    }
  }
  if (chosen.empty() && !options.prior.empty()) {
    const std::vector<std::string>& theirs = options.prior.front().parameters;
    if (std::ranges::is_permutation(theirs, space.names())) {
      reject(
          "none of the prior results is in this space; they have its parameters, but other values");
    }
    reject("none of the prior results is in this space; they have the parameters {}, and it has {}",
           join(theirs, ", "), join(space.names(), ", "));
  }
  return chosen;
}

void check_session_options(const SessionOptions& options) {
  if (options.objectives.empty()) reject("there is no objective; name a metric, such as time");
  for (const auto& [name, formula] : options.metrics) {
    if (!metric_unit(name).empty() || std::ranges::count(formula.names(), name) > 0) {
      reject("{}: '{}' is measured, so a formula cannot replace it; choose another name",
             formula.place(), name);
    }
  }
  if (options.budget == 0) reject("the budget is 0; allow at least one evaluation");
  for (const auto& [name, seconds] :
       {std::pair("time limit", options.time_limit_seconds.value_or(1)),
        std::pair("timeout", options.timeout_seconds),
        std::pair("build timeout", options.build_timeout_seconds)}) {
    if (!(seconds > 0) || std::isinf(seconds)) {
      reject("the {} is {}; give a positive number of seconds", name, seconds);
    }
  }
}

}  // namespace

Session::Session(Space space, Experiment experiment, SessionOptions options)
    : space_(std::move(space)),
      options_(std::move(options)),
      results_{std::move(experiment), space_.names(), options_.objectives} {
  check_session_options(options_);
  if (!options_.store.empty()) store_ = Store::open(options_.store);
  std::vector<Record> stored = store_ && options_.resume ? read_store() : std::vector<Record>{};
  resumed_ = stored.size();
  // With the same seed, a resumed strategy would first draw all that it drew before.
  const std::uint64_t seed = options_.seed ^ Random::scramble(resumed_);
  strategy_ = make_strategy(options_.strategy, space_,
                            {.seed = seed,
                             .budget = options_.budget,
                             .objectives = options_.objectives.size(),
                             .prior = choose_prior(options_, space_, results_.experiment),
                             .ranking = std::move(options_.ranking)});
  for (Record& record : stored) learn(std::move(record));
  if (options_.shard) plan_shard();
}

void Session::plan_shard() {
  const Shard& shard = *options_.shard;
  if (options_.strategy != "exhaustive") {
    reject("--shard splits only an exhaustive search; add --strategy exhaustive, or use --ray");
  }
  if (!space_.listed() || space_.size() / shard.count > most_in_a_shard) {
    reject("the space has {} configurations, and a shard takes at most {}; narrow it",
           space_.count().text(), most_in_a_shard);
  }
  // Shards belong together if they number the same configurations in the same way.
  const Experiment& experiment = results_.experiment;
  Hasher job;
  job.add(experiment.kernel).add(settings_text(experiment.problem)).add(experiment.method);
  job.add(space_.count().text());
  constexpr std::uint64_t probes = 64;
  for (std::uint64_t i = 0; i < space_.size(); i += 1 + space_.size() / probes) {
    job.add(space_.text(space_.at(i)));
  }
  shard_ = {job.hex(), fmt::format("tune {} (configurations)", experiment.kernel), shard,
            experiment.device};

  std::unordered_set<std::string> stored;
  for (const Record& record : results_.records) {
    stored.insert(configuration_text(record.configuration));
  }
  for (std::uint64_t i = shard.index - 1; i < space_.size(); i += shard.count) {
    ++shard_->planned;
    if (stored.empty() || !stored.contains(space_.text(space_.at(i)))) shard_left_.push_back(i);
  }
  shard_->done = shard_->planned - std::ssize(shard_left_);
  if (store_) store_->add({}, shard_);
}

std::optional<Configuration> Session::next_in_shard() {
  if (shard_left_.empty()) return std::nullopt;
  const std::uint64_t number = shard_left_.front();
  shard_left_.pop_front();
  return space_.at(number);
}

std::optional<Variables> Session::ask() {
  const bool handed_out = options_.budget && results_.records.size() + pending_ >= *options_.budget;
  if (handed_out || limit_reached()) return std::nullopt;
  const std::optional<Configuration> configuration = shard_ ? next_in_shard() : strategy_->ask();
  if (!configuration) return std::nullopt;
  ++pending_;
  return space_.variables(*configuration);
}

const Record& Session::tell(const Variables& configuration, Measurement measurement) {
  const std::optional<Configuration> matched = space_.match(configuration);
  if (!matched) reject("{} is not in the space being searched", settings_text(configuration));
  pending_ -= std::min<std::size_t>(pending_, 1);
  if (shard_) ++shard_->done;
  learn(save({space_.variables(*matched), std::move(measurement)}));
  return results_.records.back();
}

std::optional<StopReason> Session::limit_reached() const {
  if (options_.target && best_) {
    const Objective& objective = options_.objectives.front();
    const double wanted = objective.maximize ? -*options_.target : *options_.target;
    if (objective.cost(best()->measurement) <= wanted) return StopReason::target;
  }
  if (space_.count().exact == results_.records.size()) return StopReason::exhausted;
  if (options_.budget && results_.records.size() >= *options_.budget) return StopReason::budget;
  if (options_.time_limit_seconds && seconds() >= *options_.time_limit_seconds) {
    return StopReason::time_limit;
  }
  return std::nullopt;
}

Measurement Session::add_repeat(const Variables& configuration, Measurement measurement,
                                int round) {
  return save({configuration, std::move(measurement), round}).measurement;
}

std::optional<Measurement> Session::stored_repeat(const Variables& configuration, int round) const {
  const auto latest =
      std::find_if(stored_repeats_.rbegin(), stored_repeats_.rend(), [&](const Record& record) {
        return record.run == round && record.configuration == configuration;
      });
  return latest == stored_repeats_.rend() ? std::nullopt : std::optional(latest->measurement);
}

std::vector<Record> Session::read_store() {
  // A configuration that was measured afresh keeps its place, and takes its latest result.
  std::map<std::string, std::size_t> places;
  std::vector<Record> latest;
  for (Record& record : store_->records(results_.experiment)) {
    if (!still_holds(record)) continue;
    derive_metrics(record);
    if (record.run != 0) {
      stored_repeats_.push_back(std::move(record));
      continue;
    }
    const auto [place, fresh] =
        places.try_emplace(configuration_text(record.configuration), latest.size());
    std::erase_if(stored_repeats_, [&](const Record& repeat) {
      return repeat.configuration == record.configuration;
    });
    (fresh ? latest.emplace_back() : latest[place->second]) = std::move(record);
  }
  return latest;
}

bool Session::still_holds(const Record& record) const {
  // With a parameter more or fewer, it was another program that ran.
  const std::optional<Configuration> matched = space_.match(record.configuration);
  if (!matched || space_.variables(*matched) != record.configuration) return false;
  const Measurement& measurement = record.measurement;
  return measurement.status != Status::timeout ||
         measurement.message == timeout_message(options_.timeout_seconds) ||
         measurement.message == timeout_message(options_.build_timeout_seconds);
}

void Session::derive_metrics(Record& record) const {
  if (!record.measurement.ok() || options_.metrics.empty()) return;
  Metrics& metrics = record.measurement.metrics;
  Variables variables = record.configuration;
  variables.insert(results_.experiment.problem.begin(), results_.experiment.problem.end());
  variables.insert(metrics.begin(), metrics.end());
  for (const auto& [name, formula] : options_.metrics) {
    std::vector<std::string> known;
    for (const auto& variable : variables) known.push_back(variable.first);
    if (!best_) formula.check_names(known);
    metrics.erase(name);
    try {
      const double value = formula.evaluate(variables).as_real();
      variables[name] = value;
      if (std::isfinite(value)) metrics[name] = value;
    } catch (const InputError&) {
      variables[name] = std::nan("");  // such as a division by zero: this result goes without it
    }
  }
}

void Session::require_objectives(Measurement& measurement) {
  const auto missing = std::ranges::find_if(options_.objectives, [&](const Objective& objective) {
    return !measurement.metric(objective.metric);
  });
  if (!measurement.ok() || missing == options_.objectives.end()) return;
  std::vector<std::string> present;
  for (const auto& metric : measurement.metrics) present.push_back(metric.first);
  const std::string message = fmt::format("there is no metric '{}' among those measured ({})",
                                          missing->metric, join(present, ", "));
  if (!best_ && ++results_without_objectives_ >= patience_for_objectives) {
    reject("{}; make one of those the objective{}", message,
           did_you_mean(missing->metric, present));
  }
  measurement = Measurement::failure(Status::runtime_error, message);
}

Record Session::save(Record record) {
  derive_metrics(record);
  if (!store_) return record;  // and without a timestamp, so that a replay repeats to the byte
  record.timestamp = timestamp_now();
  const Results addition{results_.experiment, results_.parameters, results_.objectives, {record}};
  store_->add({&addition, 1}, shard_);
  return record;
}

void Session::learn(Record record) {
  require_objectives(record.measurement);
  std::vector<double> costs;
  for (const Objective& objective : options_.objectives)
    costs.push_back(objective.cost(record.measurement));
  strategy_->tell(space_.match(record.configuration).value(), costs);
  if (record.measurement.ok() &&
      (!best_ || costs.front() < options_.objectives.front().cost(best()->measurement))) {
    best_ = results_.records.size();
  }
  results_.records.push_back(std::move(record));
}

}  // namespace tilewise
