#include "base/log.hpp"

#include <cstdio>
#include <cstdlib>
#include <string>

namespace tilewise {

void log_line(std::string_view kind, std::string_view message) {
  const std::string line = fmt::format("tilewise: {}: {}\n", kind, message);
  std::fwrite(line.data(), 1, line.size(), stderr);
}

bool debug_enabled() {
  static const bool enabled = [] {
    const char* value = std::getenv("TILEWISE_DEBUG");
    return value != nullptr && *value != '\0' && std::string_view(value) != "0";
  }();
  return enabled;
}

}  // namespace tilewise
