#include "measure/printed_metrics.hpp"

#include <regex.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "measure/printed_time.hpp"
#include "store/metric_names.hpp"

namespace tilewise {
namespace {

constexpr std::size_t most_printed_metrics = 64;
constexpr double largest_pattern = 1'000;

/// The characters that a pattern has once its repeats are written out, as the C library does.
double expanded_size(std::string_view pattern) {
  std::vector<double> groups{0};
  double last = 0;  // the size of what a repeat would apply to
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    const char c = pattern[at];
    double copies = c == '+' ? 2 : 1;
    if (c == '{') {
      const std::size_t end = std::min(pattern.find('}', at), pattern.size());
      for (const std::string_view bound : split(pattern.substr(at + 1, end - at - 1), ',')) {
        copies = std::max(copies, to_real(bound).value_or(0) + 1);
      }
      at = end;
    }
    if (c == '(') {
      groups.push_back(1);
    } else if (c == ')' && groups.size() > 1) {
      last = groups.back();
      groups.pop_back();
      groups.back() += last;
    } else if (c == '+' || c == '{' || c == '*' || c == '?') {
      groups.back() += last * (copies - 1) + 1;
      last = last * copies + 1;
    } else {
      if (c == '\\') ++at;
      if (c == '[') at = std::min(pattern.find(']', at + 2), pattern.size());
      groups.back() += last = 1;
    }
  }
  return std::reduce(groups.begin(), groups.end());
}

class MetricPattern {
 public:
  MetricPattern(const std::string& pattern, std::string_view place) {
    if (pattern.find("\\d") != std::string::npos) {
      reject("{}: POSIX regular expressions have no \\d; write [0-9]", place);
    }
    if (!(expanded_size(pattern) <= largest_pattern)) {
      reject("{}: {} is past the limit of {} characters, with its repeats written out", place,
             in_quotes(pattern), largest_pattern);
    }
    if (const int code = ::regcomp(&compiled_, pattern.c_str(), REG_EXTENDED | REG_NEWLINE);
        code != 0) {
      std::array<char, 128> why{};
      ::regerror(code, &compiled_, why.data(), why.size());
      reject("{}: {} is not a regular expression: {}", place, in_quotes(pattern), why.data());
    }
  }
  MetricPattern(const MetricPattern&) = delete;
  MetricPattern& operator=(const MetricPattern&) = delete;
  ~MetricPattern() { ::regfree(&compiled_); }

  bool has_group() const { return compiled_.re_nsub > 0; }

  std::optional<double> find(const std::string& line, bool is_time) const {
    std::array<regmatch_t, 2> match{};
    if (::regexec(&compiled_, line.c_str(), match.size(), match.data(), 0) != 0 ||
        match[1].rm_so < 0) {
      return std::nullopt;
    }
    const auto value = to_real(line.substr(match[1].rm_so, match[1].rm_eo - match[1].rm_so));
    if (!value || !is_time) return value;
    return *value * leading_time_unit(line.substr(match[1].rm_eo)).value_or(1);
  }

 private:
  regex_t compiled_{};
};

Metrics metrics_in_object(std::string_view line) {
  Metrics metrics;
  try {
    const JsonDocument document(line.substr(0, line.rfind('}') + 1), "");
    for (const auto& [name, value] : document.root().members()) {
      if (value.is_number()) metrics[name] = value.real();
      if (value.is_boolean()) metrics[name] = value.boolean() ? 1 : 0;
    }
  } catch (const InputError&) {
    return {};  // a line of the program's log that happens to begin with a brace
  }
  return metrics;
}

Metrics metric_in_assignment(std::string_view line) {
  const std::size_t sign = line.find_first_of(":=");
  if (sign == std::string_view::npos) return {};
  const std::string name(trim(line.substr(0, sign)));
  const std::string_view rest = trim(line.substr(sign + 1));
  const std::size_t end = std::min(rest.find_first_not_of("0123456789.eE+-"), rest.size());
  const std::string unit(trim(rest.substr(end)));
  const std::optional<double> value = to_real(rest.substr(0, end));
  // "1,234" and "12:30" are not 1 and 12.
  if (!value || name.empty() || name.find(' ') != std::string::npos ||
      unit.find_first_of("0123456789") != std::string::npos) {
    return {};
  }
  // A name such as "elapsed_s" says in which unit its figure is wanted.
  const bool names_unit = std::ranges::any_of(
      words_in(name), [](const std::string& word) { return milliseconds_in(word).has_value(); });
  const double figure = *value * (names_unit ? 1 : leading_time_unit(unit).value_or(1));
  return std::isfinite(figure) ? Metrics{{name, figure}} : Metrics{};
}

}  // namespace

Metrics printed_metrics(std::string_view output) {
  Metrics metrics;
  const std::vector<std::string_view> lines = split(output, '\n');
  for (auto line = lines.rbegin(); line != lines.rend() && metrics.size() < most_printed_metrics;
       ++line) {
    metrics.merge(trim(*line).starts_with('{') ? metrics_in_object(*line)
                                               : metric_in_assignment(*line));
  }
  return metrics;
}

std::optional<double> matched_metric(const std::string& pattern, const std::string& output,
                                     bool is_time) {
  const MetricPattern compiled(pattern, "a metric's pattern");
  std::optional<double> last;
  for (const std::string_view line : split(output, '\n')) {
    if (const auto value = compiled.find(std::string(line), is_time)) last = value;
  }
  return last;
}

void check_metric_pattern(const std::string& pattern, std::string_view place) {
  if (!MetricPattern(pattern, place).has_group()) {
    reject("{}: {} has no group; put the number in parentheses, as in 'took ([0-9.]+)'", place,
           in_quotes(pattern));
  }
}

}  // namespace tilewise
