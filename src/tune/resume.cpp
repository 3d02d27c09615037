#include "tune/resume.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/log.hpp"
#include "store/timestamp.hpp"
#include "tune/analysis.hpp"
#include "tune/finalists.hpp"
#include "tune/input_changes.hpp"

namespace tilewise {
namespace {

/// The newest may have been measured on a busy machine, which has since gone quiet.
constexpr std::size_t most_revisions_checked = 3;
/// One run may meet an interruption. Three in a row rarely do.
constexpr std::size_t runs_to_disagree = 3;
/// How far clocks and other work move a figure from one day to the next.
constexpr double usual_drift = 0.2;
constexpr double process_start_noise_ms = 10;

struct FigureRange {
  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();

  FigureRange(std::span<const Measurement> measurements, const std::string& metric) {
    const auto add = [&](double value) {
      low = std::min(low, value);
      high = std::max(high, value);
    };
    for (const Measurement& measurement : measurements) {
      if (const auto value = measurement.metric(metric)) add(*value);
      if (metric == time_metric) std::ranges::for_each(measurement.samples, add);
    }
  }

  double width() const { return high - low; }
};

/// A figure that has never varied must be the very same.
bool figures_agree(std::span<const Measurement> then, std::span<const Measurement> now,
                   const std::string& metric) {
  const FigureRange old(then, metric);
  const FigureRange fresh(now, metric);
  if (fresh.width() < 0) return false;
  const double gap = std::max(fresh.low - old.high, old.low - fresh.high);
  const double noise = old.width() + fresh.width();
  if (noise == 0) return gap == 0;
  const bool is_wall_time = metric == time_metric && then.front().message == timed_by_wall_clock;
  return gap <=
         noise + (usual_drift * std::abs(old.low)) + (is_wall_time ? process_start_noise_ms : 0);
}

/// Runs stored configurations again. What it has run for one revision serves the others too.
class SpotChecker {
 public:
  SpotChecker(Pipeline& pipeline, const SessionOptions& options)
      : pipeline_(pipeline), options_(options) {}

  /// What shows that the results are stale, if anything does. If only the leaders' order is in
  /// doubt, it drops their rounds.
  std::optional<std::string> check(StoredSearch& stored) {
    const Results results{.objectives = options_.objectives, .records = stored.records};
    const std::vector<const Record*> ranked = ranked_records(results);
    if (ranked.empty()) return std::nullopt;
    const auto leaders = leaders_of(ranked, options_.objectives.front());
    std::vector<const Record*> chosen(leaders.begin(), leaders.end());
    chosen.insert(chosen.end(), {ranked[ranked.size() / 2], ranked.back()});
    for (const Record* record : chosen) {
      if (auto doubt = check(*record, stored)) return doubt;
    }
    if (!keep_their_order(leaders, stored)) stored.repeats.clear();
    return std::nullopt;
  }

  /// A failure that comes again is stored again, so that the next resumption tries others.
  void try_suspects(StoredSearch& stored, Store& store, const Results& heading) {
    while (!stored.suspects.empty()) {
      const Record failure = std::move(stored.suspects.back());
      stored.suspects.pop_back();
      const Measurement again = runs_of(failure.configuration, 1).front();
      if (again.ok()) {
        stored.retry_all_like(failure);
        continue;
      }
      Results addition = heading;
      addition.records = {{failure.configuration, again, 0, timestamp_now()}};
      store.add(addition);
    }
  }

  /// Of all the runs, in order.
  const std::vector<Inputs>& inputs_used() const { return inputs_used_; }

 private:
  std::optional<std::string> check(const Record& record, const StoredSearch& stored) {
    const std::vector<Measurement> then = measurements_of(record, stored);
    for (std::size_t count = 1; count <= runs_to_disagree; ++count) {
      const std::span<const Measurement> now = runs_of(record.configuration, count);
      // An earlier release, or an import, has left no inputs to compare with.
      if (const auto file = unknown_input(stored.inputs, now.front().inputs);
          file && !stored.inputs.empty()) {
        return fmt::format("{} is used now", *file);
      }
      if (std::ranges::all_of(options_.objectives, [&](const Objective& objective) {
            return figures_agree(then, now, objective.metric);
          })) {
        return std::nullopt;
      }
    }
    const Measurement& last = runs_of(record.configuration, runs_to_disagree).back();
    return fmt::format("{} gave {}, and now gives {}", settings_text(record.configuration),
                       summary_of(record.measurement), summary_of(last));
  }

  /// Whether no leader, run now, fails or clearly beats one that its stored timings put ahead.
  bool keep_their_order(std::span<const Record* const> leaders, const StoredSearch& stored) {
    const Objective& objective = options_.objectives.front();
    std::multimap<double, const Record*> order;
    for (const Record* leader : leaders) {
      std::vector<double> costs;
      for (const Measurement& measurement : measurements_of(*leader, stored)) {
        costs.push_back(objective.cost(measurement));
      }
      order.emplace(estimate_median(costs).median, leader);
    }
    const auto cost_now = [&](const Record* leader) {
      return objective.cost(runs_of(leader->configuration, 1).front());
    };
    const Record* winner = order.begin()->second;
    const double noise = FigureRange(measurements_of(*winner, stored), objective.metric).width();
    return std::ranges::all_of(leaders, [&](const Record* leader) {
      return std::isfinite(cost_now(leader)) && cost_now(winner) <= cost_now(leader) + noise;
    });
  }

  static std::vector<Measurement> measurements_of(const Record& record,
                                                  const StoredSearch& stored) {
    std::vector<Measurement> all{record.measurement};
    for (const Record& repeat : stored.repeats) {
      if (repeat.configuration == record.configuration) all.push_back(repeat.measurement);
    }
    return all;
  }

  std::string summary_of(const Measurement& measurement) const {
    if (!measurement.ok()) return fmt::format("a {}", status_name(measurement.status));
    const std::string& metric = options_.objectives.front().metric;
    const std::optional<double> value = measurement.metric(metric);
    return value ? metric_text(metric, *value) : "no " + metric;
  }

  /// Its first `count` runs, which are made as they are needed.
  std::span<const Measurement> runs_of(const Variables& configuration, std::size_t count) {
    Runs& runs = runs_[configuration_text(configuration)];
    if (!runs.built) {
      pipeline_.push(configuration);
      runs.built = pipeline_.pop();
      runs.built->trial.is_rough = true;
    }
    while (runs.measurements.size() < count) {
      Record record{configuration, pipeline_.run(*runs.built)};
      runs.built->trial.watch_inputs = false;
      refuse_impossible_time(record.measurement, options_.objectives, options_.metrics);
      derive_metrics(record, pipeline_.traits().experiment.problem, options_.metrics);
      inputs_used_.push_back(record.measurement.inputs);
      runs.measurements.push_back(std::move(record.measurement));
    }
    return std::span(runs.measurements).first(count);
  }

  struct Runs {
    std::optional<Pipeline::Built> built;
    std::vector<Measurement> measurements;
  };

  Pipeline& pipeline_;
  const SessionOptions& options_;
  std::map<std::string, Runs> runs_;
  std::vector<Inputs> inputs_used_;
};

bool has_worked(const StoredSearch& stored) {
  return std::ranges::any_of(stored.records, &Measurement::ok, &Record::measurement);
}

/// The revisions with today's inputs, newest first, but those in which nothing worked last.
std::vector<StoredSearch> current_revisions(Store& store, const Space& space, Pipeline& pipeline,
                                            const SessionOptions& options, std::string& doubt) {
  std::vector<StoredSearch> current;
  for (const Store::Revision& revision : store.revisions(pipeline.traits().experiment)) {
    if (const Inputs changed = changed_inputs(revision.inputs, pipeline.runner());
        changed.empty()) {
      current.insert(current.begin(), StoredSearch::read(store, revision, space, options));
    } else {
      doubt = changed.begin()->first + " has changed";
    }
  }
  std::ranges::stable_partition(current, has_worked);
  return current;
}

}  // namespace

StoredSearch resume_search(const Space& space, Pipeline& pipeline, const SessionOptions& options,
                           bool show_progress) {
  const Experiment& experiment = pipeline.traits().experiment;
  if (options.store.empty()) return {experiment};
  Store store = Store::open(options.store);
  std::string doubt;
  std::vector<StoredSearch> current = current_revisions(store, space, pipeline, options, doubt);
  SpotChecker checker(pipeline, options);
  for (std::size_t i = 0; options.resume && i < current.size(); ++i) {
    StoredSearch& stored = current[i];
    if (i >= most_revisions_checked && has_worked(stored)) continue;
    if (const auto found = checker.check(stored)) {
      if (i == 0) doubt = *found;
      continue;
    }
    const Results heading{stored.experiment, space.names(), options.objectives};
    checker.try_suspects(stored, store, heading);
    for (const Inputs& used : checker.inputs_used()) {
      const Inputs added = admit_inputs(stored.inputs, used);
      if (!added.empty()) store.add_inputs(heading, added);
    }
    return std::move(stored);
  }
  if (show_progress && options.resume && !doubt.empty()) {
    note("the stored results no longer hold, since {}", doubt);
  }
  StoredSearch fresh{store.next_revision(experiment)};
  if (!current.empty()) {
    fresh.inputs[restart_count] = std::to_string(current.size());
    store.add_inputs({fresh.experiment, space.names(), options.objectives}, fresh.inputs);
  }
  return fresh;
}

StoredSearch resume_unchecked(const Space& space, const Experiment& experiment,
                              const SessionOptions& options) {
  if (options.store.empty()) return {experiment};
  Store store = Store::open(options.store);
  const std::vector<Store::Revision> revisions = store.revisions(experiment);
  if (revisions.empty()) return {experiment};
  StoredSearch stored = StoredSearch::read(store, revisions.back(), space, options);
  stored.retry_suspects();
  return stored;
}

}  // namespace tilewise
