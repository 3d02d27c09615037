#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "measure/worker_pool.hpp"
#include "tune/finalists.hpp"
#include "tune/session.hpp"

namespace tilewise {

/// What a search spends when it is given no limit, unless it is exhaustive.
inline constexpr std::size_t default_budget = 100;

struct SearchOptions : SessionOptions {
  /// How many builds run at once. Each is chosen before the results of those ahead of it are
  /// known, so the default is at most four.
  std::optional<int> jobs;
  /// How often the leaders are timed again, in turn, before one is named.
  int retime_rounds = 6;
  /// Once this is true, the run in flight is dropped and the search returns what it has.
  const std::atomic<bool>* cancel = nullptr;
  /// Whether to show a progress bar, and notes, on stderr.
  bool show_progress = false;
  /// Where to measure, for the searches that make their own runners.
  PoolOptions pool;
  /// Judges a kernel's outputs, as `Trial::verify` does.
  std::function<std::optional<std::string>(const Trial&)> verify;
  /// A search of this process's to go on with, in place of what the store has.
  std::optional<StoredSearch> continued;
  /// Whether the search will be continued, so that it needs no winner yet.
  bool is_partial = false;
};

struct SearchOutcome {
  /// One record for each configuration, in the order of evaluation.
  Results results;
  /// The winner first. Empty if no configuration worked.
  std::vector<Finalist> finalists;
  StopReason stop = StopReason::exhausted;
  /// How many of the records came from the store.
  std::size_t resumed = 0;
  std::string strategy;
  Count space_size;
  double seconds = 0;
  /// Where the space has a default configuration, how that did.
  std::optional<Record> untuned;
  /// How much of the budget has gone.
  std::size_t spent = 0;
  StoredSearch state;

  /// How many times better than the default configuration the winner is, if both worked.
  std::optional<double> gain() const;
};

/// Lets a strategy choose from `space` and `runner` measure, until a limit is reached.
SearchOutcome run_search(const Space& space, Runner& runner, SearchOptions options);

/// The same with several runners of one experiment, each on a thread. What a lost one had in hand
/// goes to the others, and one of them times all the leaders again.
SearchOutcome run_search(const Space& space, std::span<Runner* const> runners,
                         SearchOptions options);

}  // namespace tilewise
