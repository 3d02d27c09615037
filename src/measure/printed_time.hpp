#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tilewise {

/// What a program's output says of how long it took. All is empty if it says nothing.
struct PrintedTime {
  std::optional<double> milliseconds;
  /// Why the output seems to hold a time, and yet gives none for sure.
  std::string doubt;
  /// Whether it printed something like "time: nan", which is its failure and not our doubt.
  bool is_void = false;
};

/// Finds `Time: 250 ms`, `Elapsed time (s) = 2.5`, `kernel took 120 usec`, `{"time_ms": 3}` and the
/// like, on stdout or else on stderr. One that is called just "time" comes before any other. Of
/// several with one label, the last counts. A time without a unit is in milliseconds.
PrintedTime printed_time(std::string_view out, std::string_view err = {});

/// The milliseconds in one of the unit that `text` starts with, after any spaces.
std::optional<double> leading_time_unit(std::string_view text);

}  // namespace tilewise
