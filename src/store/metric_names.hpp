#pragma once

// What the name of a metric or a response says beyond doubt.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tilewise {

/// The words of "TotalDuration", "exec_time_ms" or "Yield (%)", in lower case and without digits.
std::vector<std::string> words_in(std::string_view name);

/// How many milliseconds make one `unit`, if it is one of time, such as "usec" or "Seconds".
std::optional<double> milliseconds_in(std::string_view unit);

/// Whether the name is that of how long something took, such as "latency" or "kernel_ms".
bool names_duration(std::string_view name);

/// True for "speedup" or "GB/s", and false for "time" or "val_loss". Nothing for "score" or
/// "time_saved": then the user must say, since a wrong guess names the worst as the best.
std::optional<bool> higher_is_better(std::string_view name);

}  // namespace tilewise
