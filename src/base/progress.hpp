#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

#include "base/stopwatch.hpp"

namespace tilewise {

/// Shows on stderr how far a long job has come: a bar on a terminal, and elsewhere a line now and
/// then. A quick job shows nothing. Any thread may advance it.
class Progress {
 public:
  /// A `total` of 0 means that it isn't known.
  Progress(std::string label, std::int64_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  /// Takes the bar off the screen.
  ~Progress();

  /// `status`, such as "best 1.25 ms", is shown until another replaces it.
  void advance(std::int64_t steps = 1, std::string_view status = {});

 private:
  std::mutex mutex_;
  std::string label_;
  std::string status_;
  std::int64_t total_;
  std::int64_t done_ = 0;
  bool on_terminal_;
  double next_report_seconds_;
  Stopwatch stopwatch_;
};

/// "[=====     ] 12/24, 3 s left", without the bar if `bar_width` is 0.
std::string describe_progress(std::int64_t done, std::int64_t total, double seconds, int bar_width);

}  // namespace tilewise
