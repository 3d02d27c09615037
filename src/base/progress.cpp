#include "base/progress.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"

namespace tilewise {
namespace {

constexpr double redraw_seconds = 0.1;
constexpr double first_line_seconds = 5;
constexpr double longest_silence_seconds = 60;

std::string rough_duration(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", seconds);
  if (seconds < 6000) return fmt::format("{:.0f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

}  // namespace

std::string describe_progress(std::int64_t done, std::int64_t total, double seconds,
                              int bar_width) {
  if (total <= 0) return fmt::format("{} in {}", done, rough_duration(seconds));
  const double share = std::clamp(static_cast<double>(done) / static_cast<double>(total), 0.0, 1.0);
  std::string text;
  if (bar_width > 0) {
    const std::string filled(static_cast<std::size_t>(share * bar_width), '=');
    text = fmt::format("[{:<{}}] ", filled, bar_width);
  }
  text += fmt::format("{}/{}", done, total);
  if (share > 0) text += fmt::format(", {} left", rough_duration(seconds / share - seconds));
  return text;
}

Progress::Progress(std::string label, std::int64_t total)
    : label_(std::move(label)),
      total_(total),
      on_terminal_(::isatty(STDERR_FILENO) != 0 && environment_variable("TERM") != "dumb"),
      next_report_seconds_(on_terminal_ ? redraw_seconds : first_line_seconds) {}

Progress::~Progress() {
  if (on_terminal_) show_status_line("");
}

void Progress::advance(std::int64_t steps, std::string_view status) {
  const std::scoped_lock lock(mutex_);
  done_ += steps;
  if (!status.empty()) status_ = status;
  const double seconds = stopwatch_.seconds();
  if (seconds < next_report_seconds_) return;
  std::string text = describe_progress(done_, total_, seconds, on_terminal_ ? 24 : 0);
  if (!status_.empty()) text += ", " + status_;
  if (on_terminal_) {
    show_status_line(label_ + " " + text);
    next_report_seconds_ = seconds + redraw_seconds;
  } else {
    log_line(label_, text);
    next_report_seconds_ = seconds + std::min(seconds, longest_silence_seconds);
  }
}

}  // namespace tilewise
