#include "base/option_values.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

namespace tilewise {

double parse_seconds(std::string_view text, std::string_view option) {
  for (const auto& [unit, seconds] :
       {std::pair("ms", 1e-3), {"s", 1}, {"min", 60}, {"m", 60}, {"h", 3600}, {"", 1}}) {
    if (!text.ends_with(unit)) continue;
    if (const auto count = to_real(text.substr(0, text.size() - std::string_view(unit).size())))
      return *count * seconds;
  }
  reject("{} is {}; expected a duration such as 90, 90s, 5m or 2h", option, in_quotes(text));
}

std::pair<int, int> parse_fold(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, '/');
  const std::int64_t fold = to_integer(parts.front()).value_or(0);
  const std::int64_t folds = to_integer(parts.back()).value_or(0);
  if (parts.size() != 2 || fold < 1 || fold > folds || folds < 2 || folds > 1000) {
    reject("--fold is {}; expected one of 2 to 1000 folds, such as 1/5", in_quotes(text));
  }
  return {fold - 1, folds};
}

}  // namespace tilewise
