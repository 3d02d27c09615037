#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/stopwatch.hpp"
#include "store/store.hpp"
#include "tune/strategy.hpp"

namespace tilewise {

/// A metric worked out from the parameters, the problem and the metrics before it.
struct DerivedMetric {
  std::string name;
  Expression formula;
};

struct SessionOptions {
  std::string strategy = "auto";
  std::uint64_t seed = 0;
  /// The first decides the winner. With several, the search spreads along their Pareto front.
  std::vector<Objective> objectives{Objective{}};
  std::vector<DerivedMetric> metrics;

  /// How many configurations to evaluate in all, failures and resumed ones included.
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
  /// The limits on a launch and on a build. A stored timeout holds only under the same limit.
  double timeout_seconds = 60;
  double build_timeout_seconds = 300;
};

enum class StopReason : std::uint8_t { exhausted, budget, time_limit, target, cancelled };

/// One search's state, whoever measures: its strategy, its limits, and its results so far.
class Session {
 public:
  Session(Space space, Experiment experiment, SessionOptions options);

  /// Nothing once the budget has been handed out, the space is spent, or a limit is reached.
  std::optional<Variables> ask();
  /// Stores the result before anything else. Returns it with its derived metrics.
  const Record& tell(const Variables& configuration, Measurement measurement);

  /// The limit that has been reached, if any.
  std::optional<StopReason> limit_reached() const;

  /// Stores a further measurement of a configuration, without telling the strategy.
  Measurement add_repeat(const Variables& configuration, Measurement measurement, int round);
  /// One that an earlier search stored.
  std::optional<Measurement> stored_repeat(const Variables& configuration, int round) const;

  const Results& results() const { return results_; }
  /// The best record by the first objective. Null until one has succeeded.
  const Record* best() const { return best_ ? &results_.records[*best_] : nullptr; }
  std::size_t resumed() const { return resumed_; }
  double seconds() const { return stopwatch_.seconds(); }

 private:
  std::vector<Record> read_store();
  void plan_shard();
  std::optional<Configuration> next_in_shard();
  bool still_holds(const Record& record) const;
  void derive_metrics(Record& record) const;
  void require_objectives(Measurement& measurement);
  Record save(Record record);
  void learn(Record record);

  Space space_;
  SessionOptions options_;
  Results results_;
  std::vector<Record> stored_repeats_;
  std::unique_ptr<Strategy> strategy_;
  std::optional<Store> store_;
  std::optional<ShardProgress> shard_;
  /// The numbers of the shard's configurations that are yet to be handed out.
  std::deque<std::uint64_t> shard_left_;
  std::optional<std::size_t> best_;
  std::size_t resumed_ = 0;
  std::size_t pending_ = 0;
  int results_without_objectives_ = 0;
  Stopwatch stopwatch_;
};

}  // namespace tilewise
