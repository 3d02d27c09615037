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
// If so many configurations spill before any works, probably all do.
constexpr int patience_for_spills = 12;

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
                        .needs_time = depends_on_time(options.objectives, options.metrics),
                        .keeps_outputs = options.verify != nullptr,
                        .verify = options.verify};
    for (Runner* runner : runners) lanes_.emplace_back(*runner, jobs, pattern);
  }

  SearchOutcome run() {
    const Stopwatch clock;
    try {
      resume();
      evaluate_all();
      outcome_.stop = session_->limit_reached().value_or(StopReason::exhausted);
      if (!options_.is_partial) outcome_.finalists = time_leaders();
      if (!outcome_.finalists.empty() && !options_.shard) outcome_.untuned = time_default();
    } catch (const Cancelled&) {
      outcome_.stop = StopReason::cancelled;
      // Stored results that have not been checked must name no winner.
      if (!session_) session_.emplace(space_, traits_.experiment, SessionOptions{});
      outcome_.finalists = choose_finalists(*session_, lanes_.front().pipeline, 0, false);
    }
    outcome_.results = session_->results();
    outcome_.spent = session_->spent();
    outcome_.state = session_->state();
    outcome_.seconds = clock.seconds();
    return std::move(outcome_);
  }

 private:
  void resume() {
    if (options_.continued) {
      if (options_.continued->experiment.device != traits_.experiment.device) {
        fail("the device changed during the search; run the command again");
      }
      session_.emplace(space_, *options_.continued, options_);
      return;
    }
    StoredSearch stored = on_one_lane([&](Pipeline& pipeline) {
      return resume_search(space_, pipeline, options_, options_.show_progress);
    });
    outcome_.resumed = stored.records.size();
    session_.emplace(space_, std::move(stored), options_);
    if (options_.show_progress && !options_.is_partial && outcome_.resumed > 0) {
      note("resuming from {} results in {}; --fresh measures them again", outcome_.resumed,
           options_.store.string());
    }
  }

  void evaluate_all() {
    std::optional<Progress> progress;
    if (options_.show_progress && !options_.is_partial)
      progress.emplace("tuning", evaluations_left());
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
    while (!has_failed_ && !session_->limit_reached() && !is_out_of_patience()) {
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
    if (drops_spills() && drop_if_it_spills(built.build)) ++spills_dropped_;
    lock.unlock();
    Measurement measurement = lane.pipeline.run(built);
    lock.lock();
    const Record& record = session_->tell(built.trial.configuration, std::move(measurement));
    lane.in_hand.pop_front();
    if (progress) show(record, *progress);
  }

  /// Where the leader itself spills, that is no sign of a loser.
  bool drops_spills() const {
    const Record* best = session_->best();
    return !options_.keep_spills &&
           (best == nullptr || spill_bytes(best->measurement.metrics) == 0);
  }

  bool is_out_of_patience() const {
    return spills_dropped_ >= patience_for_spills && session_->best() == nullptr;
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

  std::optional<Record> time_default() {
    const std::optional<Configuration> untuned = space_.default_configuration();
    if (!untuned || space_.count().exact == 1U) return std::nullopt;
    const Variables configuration = space_.variables(*untuned);
    for (const Finalist& finalist : outcome_.finalists) {
      if (finalist.configuration == configuration) {
        return Record{configuration, {.metrics = finalist.metrics}};
      }
    }
    for (const Record& record : session_->results().records) {
      if (record.configuration == configuration && !was_dropped(record.measurement)) return record;
    }
    if (auto stored = session_->stored_repeat(configuration, 1)) {
      return Record{configuration, *std::move(stored)};
    }
    Measurement measurement = on_one_lane([&](Pipeline& pipeline) {
      pipeline.push(configuration);
      return pipeline.run(pipeline.pop());
    });
    session_->vet(measurement);
    return Record{configuration, session_->add_repeat(configuration, std::move(measurement), 1)};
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
    return static_cast<std::int64_t>(total - std::min(total, session_->spent()));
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
  int spills_dropped_ = 0;
  std::set<Status> failures_shown_;
};

bool is_dropped_spill(const Record& record) {
  return record.measurement.message.starts_with(spill_mark);
}

}  // namespace

std::optional<double> SearchOutcome::gain() const {
  if (!untuned || finalists.empty()) return std::nullopt;
  const Objective& objective = results.objectives.front();
  const double before = untuned->measurement.metric(objective.metric).value_or(0);
  const double after = finalists.front().estimate.median;
  if (before <= 0 || after <= 0) return std::nullopt;
  return objective.maximize ? after / before : before / after;
}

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
  SearchOutcome outcome = SearchLoop(space, runners, options).run();
  const std::vector<Record>& records = outcome.results.records;
  if (outcome.stop == StopReason::cancelled || options.shard ||
      std::ranges::any_of(records, &Measurement::ok, &Record::measurement) ||
      std::ranges::none_of(records, is_dropped_spill)) {
    return outcome;
  }
  if (options.show_progress) note("nothing works without spilling registers, so spills are kept");
  options.keep_spills = true;
  options.continued = std::move(outcome.state);
  std::erase_if(options.continued->records, is_dropped_spill);
  if (options.time_limit_seconds) {
    options.time_limit_seconds = std::max(*options.time_limit_seconds - outcome.seconds, 1.0);
  }
  return SearchLoop(space, runners, options).run();
}

}  // namespace tilewise
