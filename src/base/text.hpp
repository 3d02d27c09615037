#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tilewise {

/// Drops white space, no-break spaces included, from both ends.
std::string_view trim(std::string_view text);

/// Keeps empty pieces: "a,,b" has three and "" has one. The pieces view `text`.
std::vector<std::string_view> split(std::string_view text, char separator);

/// Changes ASCII letters only, whatever the locale.
std::string lower(std::string_view text);

std::string join(std::span<const std::string> pieces, std::string_view separator);
std::string join(std::span<const std::string_view> pieces, std::string_view separator);

/// A user's text as an error message shows it: in single quotes, on one line and cut short.
std::string in_quotes(std::string_view text);

/// The number that all of `text` spells, spaces around it and a leading '+' aside.
std::optional<std::int64_t> to_integer(std::string_view text);
/// As `to_integer`, in any locale. NaN and the infinities are not numbers.
std::optional<double> to_real(std::string_view text);

/// As above, but throwing InputError. `what` names the text's place, such as "--budget".
std::int64_t parse_integer(std::string_view text, std::string_view what);
double parse_real(std::string_view text, std::string_view what);

/// "; did you mean 'x'?" if one of `known` is close to `given`, and otherwise "".
std::string did_you_mean(std::string_view given, std::span<const std::string> known);
std::string did_you_mean(std::string_view given, std::span<const std::string_view> known);

/// The value of an environment variable that is set and not empty.
std::optional<std::string> environment_variable(const char* name);

/// What the system calls an `errno` value.
std::string system_message(int error_number);

}  // namespace tilewise
