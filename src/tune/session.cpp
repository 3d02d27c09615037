#include "tune/session.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>
#include <utility>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "measure/runner.hpp"
#include "store/timestamp.hpp"
#include "tune/input_changes.hpp"

namespace tilewise {
namespace {

// So many results without an objective, and none with it, mean that its name is wrong.
constexpr int patience_for_objectives = 3;
constexpr std::size_t free_drops_for_each_run = 4;
constexpr std::uint64_t most_in_a_shard = 10'000'000;

std::vector<PriorResult> matching_results(const Results& prior, const Space& space,
                                          const Objective& wanted) {
  const auto has_it = [&](const Record& record) {
    return record.measurement.metric(wanted.metric).has_value();
  };
  const Objective& objective =
      std::ranges::any_of(prior.records, has_it) ? wanted : prior.objectives.front();
  require_direction(objective);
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

}  // namespace

void check_session_options(const SessionOptions& options) {
  if (options.objectives.empty()) reject("there is no objective; name a metric, such as time");
  std::ranges::for_each(options.objectives, require_direction);
  for (const auto& [name, formula, function] : options.metrics) {
    if (!metric_unit(name).empty() || std::ranges::count(formula.names(), name) > 0) {
      reject("{}: '{}' is measured, so a formula cannot replace it; choose another name",
             formula.place(), name);
    }
  }
  if (options.shard && options.strategy != "exhaustive") {
    reject("--shard splits only an exhaustive search; add --strategy exhaustive, or use --ray");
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

Session::Session(Space space, StoredSearch start, SessionOptions options)
    : space_(std::move(space)),
      options_(std::move(options)),
      results_{std::move(start.experiment), space_.names(), options_.objectives},
      inputs_(std::move(start.inputs)),
      stored_repeats_(std::move(start.repeats)) {
  check_session_options(options_);
  if (!options_.store.empty()) store_ = Store::open(options_.store);
  // With the same seed, a resumed strategy would first draw all that it drew before.
  const std::uint64_t seed = options_.seed ^ Random::scramble(start.records.size());
  const StrategyOptions chosen{.seed = seed,
                               .budget = options_.budget,
                               .objectives = options_.objectives.size(),
                               .prior = choose_prior(options_, space_, results_.experiment),
                               .ranking = std::move(options_.ranking)};
  strategy_ = options_.make_strategy ? options_.make_strategy(chosen)
                                     : make_strategy(options_.strategy, space_, chosen);
  for (Record& record : start.records) {
    if (!best_) derive_metrics(record, results_.experiment.problem, options_.metrics, true);
    learn(std::move(record));
  }
  for (const Variables& failed : start.to_retry) retries_.push_back(space_.match(failed).value());
  if (options_.shard) plan_shard();
  // The default goes first, so that no winner is worse than it.
  const std::optional<Configuration> untuned = space_.default_configuration();
  if (untuned && options_.strategy != "exhaustive" && std::ranges::count(retries_, *untuned) == 0 &&
      std::ranges::count(results_.records, space_.variables(*untuned), &Record::configuration) ==
          0) {
    retries_.push_back(*untuned);
  }
}

void Session::plan_shard() {
  const Shard& shard = *options_.shard;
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

std::optional<Configuration> Session::next_configuration() {
  if (shard_) return next_in_shard();
  if (retried_ < retries_.size()) return retries_[retried_++];
  std::optional<Configuration> next = strategy_->ask();
  // It doesn't know of the retries that are in flight.
  while (next && std::ranges::count(retries_, *next) > 0) next = strategy_->ask();
  return next;
}

std::optional<Variables> Session::ask() {
  const bool handed_out = options_.budget && spent() + pending_ >= *options_.budget;
  if (handed_out || limit_reached()) return std::nullopt;
  const std::optional<Configuration> configuration = next_configuration();
  if (!configuration) return std::nullopt;
  ++pending_;
  return space_.variables(*configuration);
}

const Record& Session::tell(const Variables& configuration, Measurement measurement) {
  const std::optional<Configuration> matched = space_.match(configuration);
  if (!matched) reject("{} is not in the space being searched", settings_text(configuration));
  add_inputs(std::exchange(measurement.inputs, {}));
  vet(measurement);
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
  if (options_.budget && spent() >= *options_.budget) return StopReason::budget;
  if (options_.time_limit_seconds && seconds() >= *options_.time_limit_seconds) {
    return StopReason::time_limit;
  }
  return std::nullopt;
}

StoredSearch Session::state() const {
  StoredSearch state{results_.experiment, inputs_, results_.records, stored_repeats_};
  for (const Configuration& retry : std::span(retries_).subspan(retried_)) {
    state.to_retry.push_back(space_.variables(retry));
  }
  return state;
}

std::size_t Session::spent() const {
  const std::size_t runs = std::min(options_.budget.value_or(dropped_), dropped_);
  return results_.records.size() - std::min(dropped_, free_drops_for_each_run * runs);
}

Measurement Session::add_repeat(const Variables& configuration, Measurement measurement,
                                int round) {
  stored_repeats_.push_back(save({configuration, std::move(measurement), round}));
  return stored_repeats_.back().measurement;
}

std::optional<Measurement> Session::stored_repeat(const Variables& configuration, int round) const {
  const auto latest =
      std::find_if(stored_repeats_.rbegin(), stored_repeats_.rend(), [&](const Record& record) {
        return record.run == round && record.configuration == configuration;
      });
  return latest == stored_repeats_.rend() ? std::nullopt : std::optional(latest->measurement);
}

void Session::add_inputs(const Inputs& used) {
  Inputs marked = used;
  for (const std::string& file : options_.own_files) {
    if (marked.contains(file)) marked[file] = written_file;
  }
  const Inputs added = admit_inputs(inputs_, marked);
  if (store_ && !added.empty()) store_->add_inputs(results_, added);
}

void Session::confirm_inputs(Runner& runner) {
  Inputs changed = changed_inputs(inputs_, runner);
  for (auto& [name, digest] : changed) {
    if (inputs_.at(name).starts_with(edited_file)) digest.insert(0, edited_file);
  }
  add_inputs(changed);
}

void Session::vet(Measurement& measurement) {
  if (refuse_impossible_time(measurement, options_.objectives, options_.metrics) &&
      !std::exchange(has_met_impossible_time_, true)) {
    warn(
        "a time of zero or less is a failure; for another kind of figure, use an objective such "
        "as min:cost");
  }
  if (has_printed_times_ && measurement.message == timed_by_wall_clock) {
    measurement = Measurement::failure(Status::runtime_error, "it printed no time, as others do");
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
  derive_metrics(record, results_.experiment.problem, options_.metrics, !best_);
  if (!store_) return record;  // and without a timestamp, so that a replay repeats to the byte
  record.timestamp = timestamp_now();
  const Results addition{results_.experiment, results_.parameters, results_.objectives, {record}};
  store_->add({&addition, 1}, shard_);
  return record;
}

void Session::learn(Record record) {
  if (record.measurement.message == timed_by_program && !has_printed_times_) drop_wall_times();
  vet(record.measurement);
  require_objectives(record.measurement);
  std::vector<double> costs;
  for (const Objective& objective : options_.objectives)
    costs.push_back(objective.cost(record.measurement));
  strategy_->tell(space_.match(record.configuration).value(), costs,
                  resource_features(record.measurement.metrics));
  dropped_ += was_dropped(record.measurement) ? 1 : 0;
  results_.records.push_back(std::move(record));
  update_best(results_.records.size() - 1);
}

/// A program that prints its time, and once doesn't, has skipped its work or has gone wrong.
void Session::drop_wall_times() {
  has_printed_times_ = depends_on_time(options_.objectives, options_.metrics);
  if (!has_printed_times_) return;
  best_.reset();
  for (std::size_t i = 0; i < results_.records.size(); ++i) {
    vet(results_.records[i].measurement);
    update_best(i);
  }
}

void Session::update_best(std::size_t record) {
  const Objective& objective = options_.objectives.front();
  const Measurement& measured = results_.records[record].measurement;
  if (measured.ok() && (!best_ || objective.cost(measured) < objective.cost(best()->measurement))) {
    best_ = record;
  }
}

}  // namespace tilewise
