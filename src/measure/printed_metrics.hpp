#pragma once

#include <optional>
#include <string>

#include "store/results.hpp"

namespace tilewise {

/// The figures in lines such as `gflops: 812.5`, `latency = 1.2 s` or `{"loss": 0.3}`. One with a
/// unit of time is converted to milliseconds. Of two with one name, the later counts.
Metrics printed_metrics(std::string_view output);

/// The first group of the last match of a POSIX extended regular expression, if it is a number.
/// A time is converted to milliseconds from a unit that follows it.
std::optional<double> matched_metric(const std::string& pattern, const std::string& output,
                                     bool is_time = false);

/// Throws InputError, beginning with `place`, unless the pattern is sound and has a group.
void check_metric_pattern(const std::string& pattern, std::string_view place);

}  // namespace tilewise
