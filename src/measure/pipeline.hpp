#pragma once

#include <atomic>
#include <deque>
#include <future>
#include <memory>

#include "base/files.hpp"
#include "measure/runner.hpp"

namespace tilewise {

struct PipelineOptions {
  /// How many builds may be under way at once.
  int jobs = 1;
  double timeout_seconds = 60;
  double build_timeout_seconds = 300;
  /// Once this is true, `pop` and `run` throw Cancelled.
  const std::atomic<bool>* cancel = nullptr;
  /// For each Trial.
  std::string metric = time_metric;
  bool watch_inputs = false;
  bool needs_time = false;
};

/// Builds configurations in parallel, ahead of the runner, and hands them over in order.
class Pipeline {
 public:
  /// A configuration that can be run any number of times.
  struct Built {
    Trial trial;
    Build build;
    double milliseconds = 0;
    std::unique_ptr<TempDir> folder;
  };

  Pipeline(Runner& runner, const PipelineOptions& options);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline() { clear(); }

  Runner& runner() const { return *runner_; }
  const RunnerTraits& traits() const { return traits_; }

  /// How many more to push now. With nothing to build it is never over one, since a strategy
  /// chooses best when it has seen every result.
  std::size_t room() const;
  std::size_t size() const { return queue_.size(); }

  void push(Variables configuration);
  /// Waits for the oldest build.
  Built pop();
  /// Abandons the builds that are under way.
  void clear();

  /// Runs what was built, or reports why it could not be.
  Measurement run(const Built& built);

 private:
  void wait_for(const std::future<Built>& build) const;

  Runner* runner_;
  PipelineOptions options_;
  RunnerTraits traits_;
  bool started_ = false;
  std::atomic<bool> abandoned_ = false;
  std::deque<std::future<Built>> queue_;
};

}  // namespace tilewise
