#pragma once

#include <cstdint>
#include <string>

namespace tilewise {

/// Microseconds since 1970 UTC.
std::int64_t timestamp_now();

/// "2024-07-10 07:36:36.000000+00:00".
std::string timestamp_text(std::int64_t timestamp);

/// Reads ISO 8601, with a space or a T. Without an offset it is UTC. Anything else gives 0.
std::int64_t parse_timestamp(const std::string& text);

}  // namespace tilewise
