#include "measure/pipeline.hpp"

#include <algorithm>
#include <utility>

#include "base/leftovers.hpp"
#include "base/stopwatch.hpp"

namespace tilewise {

Pipeline::Pipeline(Runner& runner, int jobs, Trial pattern)
    : runner_(&runner), jobs_(jobs), pattern_(std::move(pattern)), traits_(runner.describe()) {
  // A resumed search may have nothing left to build, and so make no folder of its own.
  if (traits_.compiles) remove_leftovers(temporary_folder());
}

std::size_t Pipeline::room() const {
  // Builds for the CPU go in batches, so that none is under way during a run.
  if (traits_.runs_on_cpu && !queue_.empty()) return 0;
  const std::size_t depth = traits_.compiles ? std::max(jobs_, 1) : 1;
  return depth - std::min(depth, queue_.size());
}

void Pipeline::push(Variables configuration) {
  Trial trial = pattern_;
  trial.configuration = std::move(configuration);
  trial.cancel = &abandoned_;
  auto build = [this, trial = std::move(trial)] {
    Built built{trial};
    if (traits_.compiles) {
      built.folder = std::make_unique<TempDir>();
      built.trial.folder = built.folder->path();
      const Stopwatch stopwatch;
      built.build = runner_->build(built.trial);
      built.milliseconds = stopwatch.seconds() * 1e3;
    }
    built.trial.cancel = pattern_.cancel;
    return built;
  };
  queue_.push_back(
      std::async(traits_.compiles ? std::launch::async : std::launch::deferred, std::move(build)));
}

Pipeline::Built Pipeline::pop() {
  wait_for(queue_.front());
  if (traits_.runs_on_cpu) {
    for (const std::future<Built>& build : queue_) wait_for(build);
  }
  std::future<Built> oldest = std::move(queue_.front());
  queue_.pop_front();
  return oldest.get();
}

void Pipeline::clear() {
  abandoned_ = true;
  queue_.clear();
  abandoned_ = false;
}

Measurement Pipeline::run(const Built& built) {
  if (pattern_.cancel != nullptr && *pattern_.cancel) throw Cancelled();
  Measurement measurement = Measurement::failure(built.build.status, built.build.message);
  if (measurement.ok()) {
    if (!std::exchange(started_, true)) runner_->start();
    measurement = runner_->run(built.trial, built.build);
  }
  if (measurement.ok() && built.trial.verify) {
    if (std::optional<std::string> fault = built.trial.verify(built.trial)) {
      measurement = {Status::wrong_answer, {}, {}, *std::move(fault), 0, measurement.inputs};
    }
  }
  if (measurement.ok()) measurement.metrics.merge(Metrics(built.build.resources));
  measurement.compile_ms += built.milliseconds;
  // A run's view of a file is the later one, and would hide an edit since the build.
  for (const auto& [name, digest] : built.build.inputs) {
    std::string& merged = measurement.inputs[name];
    if (merged != written_file && !merged.starts_with(edited_file)) merged = digest;
  }
  if (!built.trial.watch_inputs) measurement.inputs.clear();
  return measurement;
}

void Pipeline::wait_for(const std::future<Built>& build) const {
  while (build.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout) {
    if (pattern_.cancel != nullptr && *pattern_.cancel) throw Cancelled();
  }
}

}  // namespace tilewise
