#pragma once

#include <atomic>
#include <deque>
#include <future>
#include <memory>

#include "base/files.hpp"
#include "measure/runner.hpp"

namespace tilewise {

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

  /// Up to `jobs` builds are under way at once. Each trial is a copy of `pattern`, and once its
  /// `cancel` is true, `pop` and `run` throw Cancelled.
  Pipeline(Runner& runner, int jobs, Trial pattern);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline() { clear(); }

  Runner& runner() const { return *runner_; }
  const RunnerTraits& traits() const { return traits_; }

  /// How many more to push now. With nothing to build it is never over one, since a strategy
  /// chooses best when it has seen every result.
  std::size_t room() const;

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
  int jobs_;
  Trial pattern_;
  RunnerTraits traits_;
  bool started_ = false;
  std::atomic<bool> abandoned_ = false;
  std::deque<std::future<Built>> queue_;
};

}  // namespace tilewise
