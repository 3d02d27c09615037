#include "store/timestamp.hpp"

#include <fmt/core.h>

#include <array>
#include <cctype>
#include <chrono>
#include <ctime>

namespace tilewise {
namespace {

constexpr std::int64_t microseconds_a_second = 1'000'000;

}  // namespace

std::int64_t timestamp_now() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
}

std::string timestamp_text(std::int64_t timestamp) {
  const std::time_t seconds = timestamp / microseconds_a_second;
  std::tm utc{};
  gmtime_r(&seconds, &utc);
  std::array<char, 32> date{};
  const std::size_t length = std::strftime(date.data(), date.size(), "%Y-%m-%d %H:%M:%S", &utc);
  return fmt::format("{}.{:06}+00:00", std::string_view(date.data(), length),
                     timestamp % microseconds_a_second);
}

std::int64_t parse_timestamp(const std::string& text) {
  std::tm parts{};
  const char* rest = strptime(text.c_str(), "%Y-%m-%d", &parts);
  if (rest == nullptr || *rest == '\0') return 0;
  rest = strptime(rest + 1, "%H:%M:%S", &parts);
  if (rest == nullptr) return 0;

  std::int64_t fraction = 0;
  if (*rest == '.') {
    std::int64_t place = microseconds_a_second;
    for (++rest; std::isdigit(static_cast<unsigned char>(*rest)) != 0; ++rest) {
      place /= 10;
      fraction += place * (*rest - '0');
    }
  }
  std::tm zone{};
  strptime(rest, "%z", &zone);
  const std::int64_t seconds = timegm(&parts) - zone.tm_gmtoff;
  return seconds < 0 ? 0 : (seconds * microseconds_a_second) + fraction;
}

}  // namespace tilewise
