#include "tune/search.hpp"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <set>

#include "base/log.hpp"
#include "base/parallel.hpp"
#include "base/progress.hpp"
#include "tune/resume.hpp"

namespace tilewise {
namespace {

constexpr int most_default_jobs = 4;
constexpr int most_jobs = 1024;
constexpr int most_retime_rounds = 1000;
// A configuration this much slower than the best is timed only roughly.
constexpr double clear_loss = 1.5;

/// A runner, and the configurations that it has in hand, oldest first.
struct SearchLane {
  SearchLane(Runner& runner, int jobs, const Trial& pattern) : pipeline(runner, jobs, pattern) {}

  Pipeline pipeline;
  std::deque<Variables> in_hand;
  bool lost = false;
};

class SearchLoop {
 public:
  SearchLoop(const Space& space, std::span<Runner* const> runners, const SearchOptions& options)
      : space_(space),
        options_(options),
        traits_(runners.front()->describe()),
        outcome_{.strategy = options.strategy, .space_size = space.count()} {
    const int jobs = options.jobs.value_or(std::min(available_cores(), most_default_jobs));
    const Trial pattern{.metric = options.objectives.front().metric,
                        .timeout_seconds = options.timeout_seconds,
                        .build_timeout_seconds = options.build_timeout_seconds,
                        .cancel = options.cancel,
                        .watch_inputs = true,
                        .needs_time = depends_on_time(options.objectives, options.metrics)};
    for (Runner* runner : runners) lanes_.emplace_back(*runner, jobs, pattern);
  }

  SearchOutcome run() {
    const Stopwatch clock;
    try {
      resume();
      evaluate_all();
      outcome_.stop = session_->limit_reached().value_or(StopReason::exhausted);
      outcome_.finalists = time_leaders();
    } catch (const Cancelled&) {
      outcome_.stop = StopReason::cancelled;
      // Stored results that have not been checked must name no winner.
      if (!session_) session_.emplace(space_, traits_.experiment, SessionOptions{});
      outcome_.finalists = choose_finalists(*session_, lanes_.front().pipeline, 0, false);
    }
    outcome_.results = session_->results();
    outcome_.inputs = session_->inputs();
    outcome_.seconds = clock.seconds();
    return std::move(outcome_);
  }

 private:
  void resume() {
    StoredSearch stored = on_one_lane([&](Pipeline& pipeline) {
      return resume_search(space_, pipeline, options_, options_.show_progress);
    });
    outcome_.resumed = stored.records.size();
    session_.emplace(space_, std::move(stored), options_);
    if (options_.show_progress && outcome_.resumed > 0) {
      note("resuming from {} results in {}; --fresh measures them again", outcome_.resumed,
           options_.store.string());
    }
  }

  void evaluate_all() {
    std::optional<Progress> progress;
    if (options_.show_progress) progress.emplace("tuning", evaluations_left());
    const auto work = [&](std::size_t index) {
      SearchLane& lane = lanes_[index];
      try {
        while (!lane.lost && refill(lane)) evaluate_next(lane, progress);
      } catch (const WorkerLost& loss) {
        retire(lane, loss);
      } catch (...) {
        const std::scoped_lock lock(mutex_);
        has_failed_ = true;
        changed_.notify_all();
        throw;
      }
      lane.pipeline.clear();
    };
    parallel_for(lanes_.size(), work, static_cast<int>(lanes_.size()));
  }

  /// False once the search is over. An idle lane waits for the others, since one may yet be lost.
  bool refill(SearchLane& lane) {
    std::unique_lock lock(mutex_);
    while (!has_failed_ && !session_->limit_reached()) {
      for (std::size_t room = lane.pipeline.room(); room > 0; --room) {
        std::optional<Variables> next = next_configuration();
        if (!next) break;
        lane.in_hand.push_back(*next);
        lane.pipeline.push(std::move(*next));
      }
      if (!lane.in_hand.empty()) return true;
      if (std::ranges::all_of(lanes_, [](const auto& one) { return one.in_hand.empty(); })) break;
      changed_.wait(lock);
    }
    changed_.notify_all();
    return false;
  }

  std::optional<Variables> next_configuration() {
    if (orphans_.empty()) return session_->ask();
    Variables orphan = std::move(orphans_.back());
    orphans_.pop_back();
    return orphan;
  }

  void evaluate_next(SearchLane& lane, std::optional<Progress>& progress) {
    Pipeline::Built built = lane.pipeline.pop();
    std::unique_lock lock(mutex_);
    built.trial.cutoff_ms = cutoff();
    lock.unlock();
    Measurement measurement = lane.pipeline.run(built);
    lock.lock();
    const Record& record = session_->tell(built.trial.configuration, std::move(measurement));
    lane.in_hand.pop_front();
    if (progress) show(record, *progress);
  }

  void retire(SearchLane& lane, const WorkerLost& loss) {
    const std::scoped_lock lock(mutex_);
    lane.lost = true;
    orphans_.insert(orphans_.end(), lane.in_hand.begin(), lane.in_hand.end());
    lane.in_hand.clear();
    changed_.notify_all();
    if (std::ranges::all_of(lanes_, &SearchLane::lost)) {
      fail("{}, and it was the last; the same command resumes", loss.what());
    }
    warn("{}; the others take over", loss.what());
  }

  /// A shard's leaders may not be the whole space's, so they wait for the search after the merge.
  std::vector<Finalist> time_leaders() {
    const int rounds = traits_.noisy && !options_.shard ? options_.retime_rounds : 0;
    return on_one_lane([&](Pipeline& pipeline) {
      session_->confirm_inputs(pipeline.runner());
      return choose_finalists(*session_, pipeline, rounds, options_.show_progress);
    });
  }

  /// If the lane is lost, the next starts `work` again.
  template <typename Work>
  std::invoke_result_t<Work, Pipeline&> on_one_lane(const Work& work) {
    while (true) {
      SearchLane& lane = *std::ranges::find(lanes_, false, &SearchLane::lost);
      try {
        return work(lane.pipeline);
      } catch (const WorkerLost& loss) {
        retire(lane, loss);
      }
    }
  }

  /// Zero if there is no telling.
  std::int64_t evaluations_left() const {
    const std::size_t unknown = std::numeric_limits<std::int64_t>::max();
    std::size_t size = outcome_.space_size.exact.value_or(unknown);
    if (const auto& shard = options_.shard)
      size = (size + shard->count - shard->index) / shard->count;
    const std::size_t total = std::min(options_.budget.value_or(unknown), size);
    if (total == unknown || (options_.time_limit_seconds && !options_.budget)) return 0;
    return static_cast<std::int64_t>(total - std::min(total, outcome_.resumed));
  }

  /// With any other objective, a slow configuration may still be wanted.
  std::optional<double> cutoff() const {
    if (session_->best() == nullptr || options_.objectives != std::vector{Objective{}})
      return std::nullopt;
    return clear_loss * Objective{}.cost(session_->best()->measurement);
  }

  void show(const Record& record, Progress& progress) {
    const Measurement& measured = record.measurement;
    if (!measured.ok() && traits_.noisy && failures_shown_.insert(measured.status).second) {
      note("first {}, at {}: {}", status_name(measured.status),
           settings_text(record.configuration, session_->results().parameters),
           gist(measured.message));
    }
    const Record* best = session_->best();
    const std::string& metric = options_.objectives.front().metric;
    progress.advance(1, best == nullptr
                            ? "nothing has worked yet"
                            : "best " + metric_text(metric, best->measurement.metrics.at(metric)));
  }

  const Space& space_;
  const SearchOptions& options_;
  RunnerTraits traits_;
  std::optional<Session> session_;
  SearchOutcome outcome_;
  std::deque<SearchLane> lanes_;
  /// Guards the session, what the lanes have in hand, and all below.
  std::mutex mutex_;
  std::condition_variable changed_;
  /// What lost lanes had in hand.
  std::vector<Variables> orphans_;
  bool has_failed_ = false;
  std::set<Status> failures_shown_;
};

}  // namespace

SearchOutcome run_search(const Space& space, Runner& runner, SearchOptions options) {
  return run_search(space, std::vector{&runner}, std::move(options));
}

SearchOutcome run_search(const Space& space, std::span<Runner* const> runners,
                         SearchOptions options) {
  check_session_options(options);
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
  return SearchLoop(space, runners, options).run();
}

}  // namespace tilewise
