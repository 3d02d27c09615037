#include "learn/collect/collection.hpp"

#include <algorithm>
#include <set>

#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/parallel.hpp"
#include "base/progress.hpp"
#include "learn/collect/compile_farm.hpp"
#include "learn/collect/timing_worker.hpp"
#include "learn/stored_timings.hpp"
#include "ops/backend.hpp"
#include "store/encoding.hpp"
#include "store/pending_results.hpp"
#include "store/timestamp.hpp"

namespace tilewise::learn {
namespace {

/// How far the plan, and so the compilers, may run ahead of each GPU.
constexpr std::size_t problems_ahead = 64;
constexpr std::chrono::milliseconds saving_interval{100};

bool is_over(const CollectOptions& options, const Stopwatch& stopwatch) {
  return (options.cancel != nullptr && *options.cancel) ||
         stopwatch.seconds() >= options.time_limit_seconds.value_or(HUGE_VAL);
}

int compile_jobs(const CollectOptions& options, int spare_cores) {
  return options.jobs.value_or(affordable_compiles(*options.plan.family, std::max(spare_cores, 1)));
}

/// What a worker is told of a kernel.
Variables with_problem(Variables kernel, const Variables& problem) {
  kernel.insert(problem.begin(), problem.end());
  return kernel;
}

ShardProgress shard_progress(const CollectOptions& options, const std::string& device) {
  const PlanOptions& plan = options.plan;
  Hasher job;
  job.add(fmt::format("{} {} {} {} {}", plan.family->facts.name, plan.kernels, plan.spread,
                      plan.seed, plan.candidates.size()));
  for (const Task& problem : options.problems) job.add(problem.cells());
  return {job.hex(), fmt::format("collect {} (problems)", plan.family->facts.name),
          options.shard.value_or(Shard{}), device};
}

/// One thread plans and deals problems out, one for each GPU times them, and one saves.
class Collection {
 public:
  Collection(const WorkerPool& pool, const CollectOptions& options)
      : options_(options),
        problems_(options.own_problems()),
        conditions_(pool.experiment()),
        planner_(options.plan),
        store_(Store::open(options.store)),
        shard_(shard_progress(options, conditions_.device)),
        unsaved_(options.store),
        summary_{.problems = problems_.size()} {
    PendingResults::recover(store_, options.store);
    for (const WorkerPool::Member& member : pool.members()) {
      const auto neighbours =
          std::ranges::count(pool.members(), member.host, &WorkerPool::Member::host);
      auto farm = farms_.find(member.host);
      if (farm == farms_.end()) {
        const WorkerJob job = compiling_job(*options.plan.family, options.plan.device);
        farm = farms_
                   .try_emplace(member.host, member.start_beside(job), *options.plan.family,
                                compile_jobs(options, member.cores - static_cast<int>(neighbours)))
                   .first;
      }
      lanes_.push_back({member.runner.get(), &farm->second});
    }
  }

  CollectSummary run() {
    const auto play = [&](std::size_t role) {
      try {
        if (role == 0) keep_saving();
        if (role == 1) deal_all();
        if (role > 1) work(lanes_[role - 2]);
      } catch (const Cancelled&) {
        stop();
      } catch (...) {
        stop();
        throw;
      }
    };
    try {
      parallel_for(lanes_.size() + 2, play, static_cast<int>(lanes_.size()) + 2);
    } catch (...) {
      save();
      throw;
    }
    save();
    summary_.seconds = stopwatch_.seconds();
    for (const auto& [host, farm] : farms_) summary_.binaries += farm.compiled();
    return summary_;
  }

 private:
  struct Pending {
    Variables settings;
    std::string binary;
    std::shared_future<Build> build;
  };

  /// A problem, and its kernels that have no result yet.
  struct Job {
    Results results;
    std::deque<Pending> left;
  };

  struct Lane {
    Runner* runner;
    CompileFarm* farm;
    /// The first is being timed.
    std::deque<Job> jobs;
    bool lost = false;
  };

  void stop() {
    const std::scoped_lock lock(mutex_);
    stopped_ = true;
    changed_.notify_all();
  }

  void deal_all() {
    Store store = Store::open(options_.store);
    for (const Task& problem : problems_) {
      if (stopped_) return;
      Job job = job_for(problem, store);
      std::unique_lock lock(mutex_);
      if (job.left.empty()) {
        ++summary_.finished_problems;
        continue;
      }
      changed_.wait(lock, [&] { return stopped_ || idlest().jobs.size() < problems_ahead; });
      deal(std::move(job));
    }
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return stopped_ || summary_.finished_problems == problems_.size(); });
    lock.unlock();
    stop();
  }

  Job job_for(const Task& problem, Store& store) {
    const TimedProblem planned = planner_.plan(problem);
    if (planned.timings.empty() && !std::exchange(has_met_empty_plan_, true)) {
      warn("no {} kernel can run {}; such problems are passed over", planned.family->facts.name,
           problem.describe());
    }
    Job job{results_for(*planned.family, problem, conditions_)};
    std::set<std::string> stored;
    for (const Record& record : store.records(job.results.experiment)) {
      if (record.measurement.ok() || !options_.retry) {
        stored.insert(encode_variables(record.configuration));
      }
    }
    for (const auto& [kernel, predicted] : planned.timings) {
      Variables settings = kernel_variables(*planned.family, kernel);
      if (stored.contains(encode_variables(settings))) continue;
      job.left.push_back({std::move(settings), planned.family->binary(problem, kernel)});
    }
    const std::scoped_lock lock(mutex_);
    summary_.kept += planned.timings.size() - job.left.size();
    return job;
  }

  // These two need the lock.

  Lane& idlest() {
    return *std::ranges::min_element(
        lanes_, {}, [](const Lane& lane) { return std::pair(lane.lost, lane.jobs.size()); });
  }

  void deal(Job job) {
    Lane& lane = idlest();
    for (Pending& kernel : job.left) {
      kernel.build = lane.farm->request(
          kernel.binary, with_problem(kernel.settings, job.results.experiment.problem));
    }
    lane.jobs.push_back(std::move(job));
    changed_.notify_all();
  }

  void work(Lane& lane) try {
    while (true) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return stopped_ || !lane.jobs.empty(); });
      if (stopped_) return;
      Job& job = lane.jobs.front();
      lock.unlock();
      Measurement measurement = measure(lane, job);
      lock.lock();
      record(job, std::move(measurement));
      if (!job.left.empty()) continue;
      lane.jobs.pop_front();
      ++summary_.finished_problems;
      changed_.notify_all();
    }
  } catch (const WorkerLost& loss) {
    const std::scoped_lock lock(mutex_);
    lane.lost = true;
    if (idlest().lost) fail("{}, and it was the last; the same command resumes", loss.what());
    warn("{}; the others take over", loss.what());
    for (Job& job : std::exchange(lane.jobs, {})) deal(std::move(job));
  }

  Measurement measure(const Lane& lane, const Job& job) const {
    const Pending& kernel = job.left.front();
    await(kernel.build, [&] { return stopped_.load(); });
    const Build& build = kernel.build.get();
    if (build.status != Status::ok) return Measurement::failure(build.status, build.message);
    return lane.runner->run(
        {.configuration = with_problem(kernel.settings, job.results.experiment.problem),
         .timeout_seconds = options_.timeout_seconds,
         .cancel = &stopped_},
        build);
  }

  /// Needs the lock.
  void record(Job& job, Measurement measurement) {
    // A scheduler that ends the job kills workers too, which is not their kernels' doing.
    if (!measurement.ok() && options_.cancel != nullptr && *options_.cancel) throw Cancelled();
    const Experiment& experiment = job.results.experiment;
    Variables& settings = job.left.front().settings;
    ++(measurement.ok() ? summary_.timed : summary_.failed);
    if (!measurement.ok() && failures_shown_.insert(measurement.status).second) {
      note("first {}, at {}: {}", status_name(measurement.status),
           settings_text(with_problem(settings, experiment.problem),
                         options_.plan.family->facts.operation.size_columns),
           gist(measurement.message));
    }
    unsaved_.add(job.results, {std::move(settings), std::move(measurement), 0, timestamp_now()});
    job.left.pop_front();
  }

  void keep_saving() {
    Progress progress("collecting", std::ssize(problems_));
    for (std::size_t shown = 0; !stopped_;) {
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, saving_interval, [&] { return stopped_.load(); });
      const CollectSummary now = summary_;
      lock.unlock();
      if (is_over(options_, stopwatch_)) stop();
      save();
      progress.advance(now.finished_problems - std::exchange(shown, now.finished_problems),
                       fmt::format("{} timed, {} failed", now.timed, now.failed));
    }
  }

  void save() {
    std::unique_lock lock(mutex_);
    PendingResults batch = std::exchange(unsaved_, PendingResults(options_.store));
    const auto done = static_cast<std::int64_t>(summary_.finished_problems);
    lock.unlock();
    if (has_failed_to_save_ || (batch.results().empty() && done == saved_problems_)) return;
    saved_problems_ = shard_.done = done;
    shard_.planned = std::ssize(problems_);
    // After a batch is left pending, the count of finished problems would claim too much.
    has_failed_to_save_ = true;
    store_.add(batch.results(), options_.shard ? std::optional(shard_) : std::nullopt);
    has_failed_to_save_ = false;
    batch.release();
  }

  const CollectOptions& options_;
  const Stopwatch stopwatch_;
  const std::vector<Task> problems_;
  const Experiment conditions_;
  std::map<std::string, CompileFarm> farms_;

  // The dealer's.
  Planner planner_;
  bool has_met_empty_plan_ = false;

  // The saver's.
  Store store_;
  ShardProgress shard_;
  std::int64_t saved_problems_ = -1;
  bool has_failed_to_save_ = false;

  /// Guards all below.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> stopped_ = false;
  std::vector<Lane> lanes_;
  PendingResults unsaved_;
  CollectSummary summary_;
  std::set<Status> failures_shown_;
};

}  // namespace

std::vector<Task> CollectOptions::own_problems() const {
  std::vector<Task> own;
  std::set<std::string> seen;
  for (const Task& problem : problems) {
    const bool is_new = seen.insert(problem.cells()).second;
    if (is_new && shard.value_or(Shard{}).takes(seen.size() - 1)) own.push_back(problem);
  }
  return own;
}

CollectSummary collect(const WorkerPool& pool, const CollectOptions& options) {
  return Collection(pool, options).run();
}

CollectSummary compile_plan(const CollectOptions& options) {
  const Stopwatch stopwatch;
  const auto stop = [&] { return is_over(options, stopwatch); };
  const Family& family = *options.plan.family;
  Planner planner(options.plan);
  CompileFarm farm(make_worker_runner(compiling_job(family, options.plan.device)), family,
                   compile_jobs(options, available_cores()));
  const std::vector<Task> problems = options.own_problems();
  CollectSummary summary{.problems = problems.size()};

  // For each problem, the builds that it is the first to need.
  std::vector<std::vector<std::shared_future<Build>>> builds;
  std::set<std::string> binaries;
  while (builds.size() < problems.size() && !stop()) {
    const TimedProblem planned = planner.plan(problems[builds.size()]);
    const Variables problem = results_for(family, planned.task, {}).experiment.problem;
    builds.emplace_back();
    for (const auto& [kernel, predicted] : planned.timings) {
      const std::string binary = family.binary(planned.task, kernel);
      if (!binaries.insert(binary).second) continue;
      builds.back().push_back(
          farm.request(binary, with_problem(kernel_variables(family, kernel), problem)));
    }
  }
  compile_timing_support(family, options.plan.device);
  try {
    Progress progress("compiling", std::ssize(binaries));
    for (const auto& needed : builds) {
      for (const std::shared_future<Build>& pending : needed) {
        await(pending, stop);
        const Build& build = pending.get();
        if (build.status != Status::ok && summary.failed++ == 0) {
          note("first {}: {}", status_name(build.status), gist(build.message));
        }
        progress.advance();
      }
      ++summary.finished_problems;
    }
  } catch (const Cancelled&) {
    debug("compiling was stopped");
  }
  summary.binaries = farm.compiled();
  summary.seconds = stopwatch.seconds();
  return summary;
}

}  // namespace tilewise::learn
