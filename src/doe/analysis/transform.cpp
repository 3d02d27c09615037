#include "doe/analysis/transform.hpp"

#include <fmt/core.h>

#include <cmath>
#include <map>
#include <numbers>

#include "base/text.hpp"

namespace tilewise::analysis {

std::pair<Transform, std::string> Transform::parse(std::string_view text) {
  static const std::map<std::string, Transform, std::less<>> functions{
      {"log", logarithm()},
      {"ln", logarithm()},
      {"log2", {0, std::numbers::ln2}},
      {"log10", {0, std::numbers::ln10}},
      {"sqrt", {0.5, 1}}};
  const auto name = [](std::string_view quoted) {
    std::string plain(trim(quoted));
    std::erase(plain, '`');
    return plain;
  };
  text = trim(text);
  if (text.starts_with("I(") && text.ends_with(')')) text = trim(text.substr(2, text.size() - 3));
  if (const std::size_t open = text.find('('); open != text.npos && text.ends_with(')')) {
    std::string_view function = trim(text.substr(0, open));
    if (function.starts_with("np.")) function.remove_prefix(3);
    if (const auto known = functions.find(lower(function)); known != functions.end())
      return {known->second, name(text.substr(open + 1, text.size() - open - 2))};
  }
  if (const std::size_t slash = text.find('/');
      slash != text.npos && trim(text.substr(0, slash)) == "1")
    return {{-1, 1}, name(text.substr(slash + 1))};
  for (const std::string_view raise : {"^", "**"}) {
    const std::size_t at = text.rfind(raise);
    const auto power = at == text.npos ? std::nullopt : to_real(text.substr(at + raise.size()));
    if (power && *power != 0) return {{*power, 1}, name(text.substr(0, at))};
  }
  return {{}, name(text)};
}

double Transform::operator()(double value) const {
  if (is_identity()) return value;
  if (value < 0) return NAN;
  return power_ == 0 ? std::log(value) / log_base_ : std::pow(value, power_);
}

double Transform::inverse(double value) const {
  if (is_identity()) return value;
  if (power_ == 0) return std::exp(value * log_base_);
  if (value <= 0) return power_ > 0 ? 0 : NAN;
  return std::pow(value, 1 / power_);
}

std::string Transform::name(std::string_view response) const {
  if (is_identity()) return std::string(response);
  if (power_ == 0 && log_base_ == 1) return fmt::format("log({})", response);
  if (power_ == 0) return fmt::format("log{:.0f}({})", std::exp(log_base_), response);
  if (power_ == 0.5) return fmt::format("sqrt({})", response);
  return power_ == -1 ? fmt::format("1/{}", response) : fmt::format("{}^{}", response, power_);
}

}  // namespace tilewise::analysis
