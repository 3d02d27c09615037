#include "store/timestamp.hpp"

#include <date/date.h>

#include <algorithm>
#include <sstream>

namespace tilewise {

using Moment = date::sys_time<std::chrono::microseconds>;

std::int64_t timestamp_now() {
  return std::chrono::system_clock::now().time_since_epoch() / Moment::duration(1);
}

std::string timestamp_text(std::int64_t timestamp) {
  return date::format(std::locale::classic(), "%F %T+00:00", Moment(Moment::duration(timestamp)));
}

std::int64_t parse_timestamp(const std::string& text) {
  std::string spaced = text;
  std::ranges::replace(spaced, 'T', ' ');
  for (const std::string offset : {"%Ez", "%z", ""}) {
    std::istringstream stream(spaced);
    stream.imbue(std::locale::classic());
    Moment moment;
    if (stream >> date::parse("%F %H:%M:%12S" + offset, moment) &&
        (offset.empty() || stream.peek() == EOF)) {
      return std::max<std::int64_t>(moment.time_since_epoch().count(), 0);
    }
  }
  return 0;
}

}  // namespace tilewise
