#include "tune/search.hpp"

#include <algorithm>
#include <set>

#include "base/log.hpp"
#include "base/parallel.hpp"
#include "base/progress.hpp"
#include "measure/pipeline.hpp"

namespace tilewise {
namespace {

constexpr int most_default_jobs = 4;
constexpr int most_jobs = 1024;
constexpr int most_retime_rounds = 1000;
// A configuration this much slower than the best is timed only roughly.
constexpr double clear_loss = 1.5;

class SearchLoop {
 public:
  SearchLoop(const Space& space, Runner& runner, const SearchOptions& options)
      : options_(options),
        pipeline_(runner,
                  {.jobs = options.jobs.value_or(std::min(available_cores(), most_default_jobs)),
                   .timeout_seconds = options.timeout_seconds,
                   .build_timeout_seconds = options.build_timeout_seconds,
                   .cancel = options.cancel}),
        session_(space, pipeline_.traits().experiment, options),
        outcome_{.resumed = session_.resumed(),
                 .strategy = options.strategy,
                 .space_size = space.count()} {}

  SearchOutcome run() {
    if (options_.show_progress && session_.resumed() > 0) {
      note("resuming from {} results in {}; --fresh measures them again", session_.resumed(),
           options_.store.string());
    }
    try {
      evaluate_all();
      outcome_.stop = session_.limit_reached().value_or(StopReason::exhausted);
      pipeline_.clear();
      const int rounds = pipeline_.traits().noisy ? options_.retime_rounds : 0;
      outcome_.finalists = choose_finalists(session_, pipeline_, rounds, options_.show_progress);
    } catch (const Cancelled&) {
      outcome_.stop = StopReason::cancelled;
      outcome_.finalists = choose_finalists(session_, pipeline_, 0, false);
    }
    outcome_.results = session_.results();
    outcome_.seconds = session_.seconds();
    return std::move(outcome_);
  }

 private:
  void evaluate_all() {
    std::optional<Progress> progress;
    if (options_.show_progress) progress.emplace("tuning", evaluations_left());
    while (!session_.limit_reached()) {
      for (std::size_t room = pipeline_.room(); room > 0; --room) {
        std::optional<Variables> next = session_.ask();
        if (!next) break;
        pipeline_.push(std::move(*next));
      }
      if (pipeline_.size() == 0) return;

      Pipeline::Built built = pipeline_.pop();
      built.trial.metric = options_.objectives.front().metric;
      built.trial.cutoff_ms = cutoff();
      const Record& record = session_.tell(built.trial.configuration, pipeline_.run(built));
      if (progress) show(record, *progress);
    }
  }

  /// Zero if there is no telling.
  std::int64_t evaluations_left() const {
    const std::size_t unknown = std::numeric_limits<std::int64_t>::max();
    const std::size_t total =
        std::min(options_.budget.value_or(unknown), outcome_.space_size.exact.value_or(unknown));
    if (total == unknown || (options_.time_limit_seconds && !options_.budget)) return 0;
    return static_cast<std::int64_t>(total - std::min(total, session_.resumed()));
  }

  /// With any other objective, a slow configuration may still be wanted.
  std::optional<double> cutoff() const {
    if (session_.best() == nullptr || options_.objectives != std::vector{Objective{}})
      return std::nullopt;
    return clear_loss * Objective{}.cost(session_.best()->measurement);
  }

  void show(const Record& record, Progress& progress) {
    const Measurement& measured = record.measurement;
    if (!measured.ok() && pipeline_.traits().noisy &&
        failures_shown_.insert(measured.status).second) {
      note("first {}, at {}: {}", status_name(measured.status),
           settings_text(record.configuration, session_.results().parameters),
           gist(measured.message));
    }
    const Record* best = session_.best();
    const std::string& metric = options_.objectives.front().metric;
    progress.advance(1, best == nullptr
                            ? "nothing has worked yet"
                            : "best " + metric_text(metric, best->measurement.metrics.at(metric)));
  }

  const SearchOptions& options_;
  Pipeline pipeline_;
  Session session_;
  SearchOutcome outcome_;
  std::set<Status> failures_shown_;
};

}  // namespace

SearchOutcome run_search(const Space& space, Runner& runner, SearchOptions options) {
  if (options.jobs && (*options.jobs < 1 || *options.jobs > most_jobs)) {
    reject("the number of jobs is {}; give one from 1 to {}", *options.jobs, most_jobs);
  }
  if (options.retime_rounds < 0 || options.retime_rounds > most_retime_rounds) {
    reject("the number of rounds is {}; give one from 0 to {}", options.retime_rounds,
           most_retime_rounds);
  }
  if (!options.budget && !options.time_limit_seconds && !options.target &&
      options.strategy != "exhaustive") {
    options.budget = default_budget;
  }
  return SearchLoop(space, runner, options).run();
}

}  // namespace tilewise
