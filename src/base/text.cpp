#include "base/text.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <system_error>

#include "base/error.hpp"

namespace tilewise {
namespace {

constexpr std::string_view no_break_space = "\xC2\xA0";

bool is_ascii_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

template <typename Number>
std::errc scan_number(std::string_view text, Number& value) {
  text = trim(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  return stop == end ? error : std::errc::invalid_argument;
}

/// Counts insertions, deletions, substitutions and swaps of neighbours.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> two_back(b.size() + 1);
  std::vector<std::size_t> previous(b.size() + 1);
  std::vector<std::size_t> current(b.size() + 1);
  std::iota(current.begin(), current.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    two_back.swap(previous);
    previous.swap(current);
    current[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t substituted = previous[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      current[j] = std::min({previous[j] + 1, current[j - 1] + 1, substituted});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        current[j] = std::min(current[j], two_back[j - 2] + 1);
      }
    }
  }
  return current.back();
}

std::vector<std::string_view> views_of(std::span<const std::string> strings) {
  return {strings.begin(), strings.end()};
}

}  // namespace

std::string_view trim(std::string_view text) {
  while (!text.empty()) {
    if (is_ascii_space(text.front())) {
      text.remove_prefix(1);
    } else if (is_ascii_space(text.back())) {
      text.remove_suffix(1);
    } else if (text.starts_with(no_break_space)) {
      text.remove_prefix(no_break_space.size());
    } else if (text.ends_with(no_break_space)) {
      text.remove_suffix(no_break_space.size());
    } else {
      break;
    }
  }
  return text;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (true) {
    const std::size_t end = text.find(separator);
    pieces.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

std::string lower(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

std::string join(std::span<const std::string_view> pieces, std::string_view separator) {
  return fmt::to_string(fmt::join(pieces, separator));
}

std::string join(std::span<const std::string> pieces, std::string_view separator) {
  return join(views_of(pieces), separator);
}

std::string in_quotes(std::string_view text) {
  std::size_t length = std::min<std::size_t>(text.size(), 60);
  while (length > 0 && length < text.size() && (text[length] & 0xC0) == 0x80) --length;
  std::string result = "'";
  for (const char c : text.substr(0, length)) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || byte == 0x7F) {
      result += c == '\n' ? "\\n" : fmt::format("\\x{:02x}", byte);
    } else {
      result += c;
    }
  }
  return result + (length < text.size() ? "...'" : "'");
}

std::optional<std::int64_t> to_integer(std::string_view text) {
  std::int64_t value = 0;
  if (scan_number(text, value) != std::errc()) return std::nullopt;
  return value;
}

std::optional<double> to_real(std::string_view text) {
  double value = 0;
  if (scan_number(text, value) != std::errc() || !std::isfinite(value)) return std::nullopt;
  return value;
}

std::int64_t parse_integer(std::string_view text, std::string_view what) {
  std::int64_t value = 0;
  const std::errc error = scan_number(text, value);
  if (error == std::errc::result_out_of_range) {
    reject("{}: {} is too large; expected a whole number that fits 64 bits", what, in_quotes(text));
  }
  if (error != std::errc()) reject("{}: expected a whole number, got {}", what, in_quotes(text));
  return value;
}

double parse_real(std::string_view text, std::string_view what) {
  if (const auto value = to_real(text)) return *value;
  reject("{}: expected a finite number, got {}", what, in_quotes(text));
}

std::string did_you_mean(std::string_view given, std::span<const std::string_view> known) {
  constexpr std::size_t longest_name = 200;
  if (given.size() > longest_name) return "";
  const std::string wanted = lower(given);
  std::size_t least = (wanted.size() + 1) / 3 + 1;
  std::string suggestion;
  for (const std::string_view name : known) {
    if (name.size() > longest_name) continue;
    const std::size_t distance = edit_distance(wanted, lower(name));
    if (distance < least) {
      least = distance;
      suggestion = fmt::format("; did you mean {}?", in_quotes(name));
    }
  }
  return suggestion;
}

std::string did_you_mean(std::string_view given, std::span<const std::string> known) {
  return did_you_mean(given, views_of(known));
}

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::string system_message(int error_number) {
  return std::generic_category().message(error_number);
}

}  // namespace tilewise
