#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/stopwatch.hpp"
#include "tune/metrics.hpp"
#include "tune/stored_search.hpp"
#include "tune/strategy.hpp"

namespace tilewise {

class Runner;

struct SessionOptions {
  std::string strategy = "auto";
  /// If set, it makes the strategy, whatever its name.
  std::function<std::unique_ptr<Strategy>(const StrategyOptions&)> make_strategy;
  std::uint64_t seed = 0;
  /// The first decides the winner. With several, the search spreads along their Pareto front.
  std::vector<Objective> objectives{Objective{}};
  std::vector<DerivedMetric> metrics;

  /// How many configurations to evaluate in all, failures and resumed ones included. Those that are
  /// dropped without a run don't count, up to four times as many again.
  std::optional<std::size_t> budget;
  /// No evaluation starts after this.
  std::optional<double> time_limit_seconds;
  /// A value of the first objective that is good enough.
  std::optional<double> target;

  /// Results from other devices or sizes. Of several, the best match is used.
  std::vector<Results> prior;
  /// Configurations to start from, most promising first.
  std::vector<Configuration> ranking;

  /// Where each result is saved at once. Empty for nowhere.
  std::filesystem::path store;
  /// Only this slice of an exhaustive search. `store` should be the shard's own.
  std::optional<Shard> shard;
  /// Whether to start from the store's results for the same experiment.
  bool resume = true;
  /// Files that change as the search goes on, and so are no inputs even if a command reads them.
  std::vector<std::string> own_files;
  /// Whether to run CUDA configurations that spill registers.
  bool keep_spills = false;
  /// The limits on a launch and on a build. A stored timeout holds only under the same limit.
  double timeout_seconds = 60;
  double build_timeout_seconds = 300;
};

/// Throws InputError unless a search can be made with them.
void check_session_options(const SessionOptions& options);

enum class StopReason : std::uint8_t { exhausted, budget, time_limit, target, cancelled };

/// One search's state, whoever measures: its strategy, its limits, and its results so far.
class Session {
 public:
  Session(Space space, StoredSearch start, SessionOptions options);
  /// With no results yet.
  Session(Space space, Experiment experiment, SessionOptions options)
      : Session(std::move(space), StoredSearch{std::move(experiment)}, std::move(options)) {}

  /// Nothing once the budget has been handed out, the space is spent, or a limit is reached.
  std::optional<Variables> ask();
  /// Stores the result before anything else. Returns it with its derived metrics. Throws
  /// InputsChanged, and stores nothing, if it was measured with other inputs than those before it.
  const Record& tell(const Variables& configuration, Measurement measurement);

  /// The limit that has been reached, if any.
  std::optional<StopReason> limit_reached() const;

  /// Throws InputsChanged unless the inputs so far are still as they were, where `runner` works.
  void confirm_inputs(Runner& runner);
  /// Makes a failure of a time that must not be ranked: an impossible one, or one by another clock.
  void vet(Measurement& measurement);

  /// Stores a further measurement of a configuration, without telling the strategy.
  Measurement add_repeat(const Variables& configuration, Measurement measurement, int round);
  /// The latest, of this search or an earlier one.
  std::optional<Measurement> stored_repeat(const Variables& configuration, int round) const;

  /// What another session needs to go on from here.
  StoredSearch state() const;
  /// How much of the budget has gone.
  std::size_t spent() const;

  const Results& results() const { return results_; }
  const Inputs& inputs() const { return inputs_; }
  /// The best record by the first objective. Null until one has succeeded.
  const Record* best() const { return best_ ? &results_.records[*best_] : nullptr; }
  double seconds() const { return stopwatch_.seconds(); }

 private:
  void plan_shard();
  std::optional<Configuration> next_in_shard();
  std::optional<Configuration> next_configuration();
  void add_inputs(const Inputs& used);
  void require_objectives(Measurement& measurement);
  Record save(Record record);
  void learn(Record record);
  void drop_wall_times();
  void update_best(std::size_t record);

  Space space_;
  SessionOptions options_;
  Results results_;
  Inputs inputs_;
  std::vector<Record> stored_repeats_;
  /// Stored failures to measure again, and how many of them have been handed out.
  std::vector<Configuration> retries_;
  std::size_t retried_ = 0;
  std::unique_ptr<Strategy> strategy_;
  std::optional<Store> store_;
  std::optional<ShardProgress> shard_;
  /// The numbers of the shard's configurations that are yet to be handed out.
  std::deque<std::uint64_t> shard_left_;
  std::optional<std::size_t> best_;
  std::size_t pending_ = 0;
  std::size_t dropped_ = 0;
  int results_without_objectives_ = 0;
  bool has_printed_times_ = false;
  bool has_met_impossible_time_ = false;
  Stopwatch stopwatch_;
};

}  // namespace tilewise
