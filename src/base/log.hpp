#pragma once

#include <fmt/core.h>

#include <string_view>

namespace tilewise {

/// Writes "tilewise: <kind>: <message>" to stderr as one line, from any thread.
void log_line(std::string_view kind, std::string_view message);

/// Shows a line on a terminal until the next one, or a log line, replaces it. "" erases it.
void show_status_line(std::string_view text);

/// Whether TILEWISE_DEBUG is set to anything but 0.
bool debug_enabled();

template <typename... Args>
void note(fmt::format_string<Args...> message, Args&&... args) {
  log_line("note", fmt::format(message, std::forward<Args>(args)...));
}

template <typename... Args>
void warn(fmt::format_string<Args...> message, Args&&... args) {
  log_line("warning", fmt::format(message, std::forward<Args>(args)...));
}

template <typename... Args>
void debug(fmt::format_string<Args...> message, Args&&... args) {
  if (debug_enabled()) log_line("debug", fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace tilewise
