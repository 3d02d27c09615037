#include "base/log.hpp"

#include <atomic>
#include <cstdio>
#include <string>

#include "base/text.hpp"

namespace tilewise {
namespace {

constexpr std::string_view erase_line = "\r\x1B[K";

std::atomic<bool> status_line_shown = false;

void write_over_status_line(std::string text, bool is_status) {
  if (status_line_shown.exchange(is_status)) text.insert(0, erase_line);
  std::fwrite(text.data(), 1, text.size(), stderr);
}

}  // namespace

void log_line(std::string_view kind, std::string_view message) {
  write_over_status_line(fmt::format("tilewise: {}: {}\n", kind, message), false);
}

void show_status_line(std::string_view text) {
  // Wrapping is turned off around the text, since only the cursor's line can be erased.
  write_over_status_line(text.empty() ? "" : fmt::format("\x1B[?7l{}\x1B[?7h", text),
                         !text.empty());
}

bool debug_enabled() {
  static const bool enabled = environment_variable("TILEWISE_DEBUG").value_or("0") != "0";
  return enabled;
}

}  // namespace tilewise
