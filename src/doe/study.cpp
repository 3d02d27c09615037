#include "doe/study.hpp"

#include <algorithm>
#include <array>

#include "base/encoding.hpp"
#include "base/error.hpp"
#include "base/ranges.hpp"
#include "base/text.hpp"

namespace tilewise::doe {
namespace {

std::optional<std::size_t> declared_level(const Factor& factor, double setting) {
  if (!factor.numeric()) return static_cast<std::size_t>(setting);
  const auto found = std::ranges::find(factor.numbers, setting);
  if (found == factor.numbers.end()) return std::nullopt;
  return static_cast<std::size_t>(found - factor.numbers.begin());
}

/// The one level that `matches`, if there is just one.
template <typename Predicate>
std::optional<double> only_level(const Factor& factor, Predicate matches) {
  if (std::ranges::count_if(factor.levels, matches) != 1) return std::nullopt;
  return static_cast<double>(std::ranges::find_if(factor.levels, matches) - factor.levels.begin());
}

}  // namespace

double Factor::setting(std::size_t level) const {
  return numeric() ? numbers[level] : static_cast<double>(level);
}

double Factor::low() const { return numeric() ? std::ranges::min(numbers) : 0; }

double Factor::high() const {
  return numeric() ? std::ranges::max(numbers) : static_cast<double>(levels.size() - 1);
}

std::string Factor::text(double setting) const {
  if (const auto level = declared_level(*this, setting)) return levels.at(*level);
  return fmt::format("{}", setting);
}

std::optional<double> Factor::parse(std::string_view text) const {
  const std::optional<double> number = to_real(text);
  if (numeric()) {
    return number && (continuous() || declared_level(*this, *number)) ? number : std::nullopt;
  }
  if (const auto exact = only_level(*this, [&](const auto& level) { return level == text; })) {
    return exact;
  }
  // Spreadsheets respell cells: "1.0" becomes "1", and "true" becomes "TRUE".
  const auto fold = [](std::string_view cell) { return lower(compose_accents(trim(cell))); };
  const std::string folded = fold(text);
  return only_level(*this, [&](const auto& level) {
    return number ? to_real(level) == number : fold(level) == folded;
  });
}

Value Factor::value(double setting) const { return Value::from_text(text(setting)); }

std::span<const std::string_view> operation_names() {
  static constexpr auto names = std::to_array<std::string_view>(
      {"full_factorial", "fractional_factorial", "plackett_burman", "latin_hypercube",
       "central_composite", "box_behnken", "definitive_screening", "taguchi", "d_optimal",
       "mixture_simplex_lattice", "mixture_simplex_centroid", "linear_sweep", "log_sweep",
       "split_plot"});
  return names;
}

std::string_view name_of(Operation operation) {
  return operation_names()[static_cast<std::size_t>(operation)];
}

bool Study::is_mixture() const {
  return design.operation == Operation::mixture_simplex_lattice ||
         design.operation == Operation::mixture_simplex_centroid || constrained_total.has_value();
}

std::vector<std::pair<std::string, std::string>> Study::passed_fixed_factors() const {
  auto passed = fixed_factors;
  std::erase_if(passed, [&](const auto& fixed) {
    return std::ranges::count(execution.withheld, fixed.first) > 0;
  });
  return passed;
}

Variables Study::variables(std::span<const double> settings) const {
  Variables named;
  for (std::size_t i = 0; i < factors.size(); ++i) {
    named[factors[i].name] = factors[i].value(settings[i]);
  }
  for (const auto& [fixed, value] : fixed_factors) named[fixed] = Value::from_text(value);
  return named;
}

bool Study::allows(std::span<const double> settings) const {
  if (constraints.empty()) return true;
  const Variables named = variables(settings);
  std::uint64_t steps = 0;
  return std::ranges::all_of(constraints, [&](const Constraint& constraint) {
    std::vector<Value> arguments;
    for (const std::string& name : constraint.names()) arguments.push_back(named.at(name));
    return constraint.holds(arguments, rounding, steps);
  });
}

std::string Study::text(std::span<const double> settings) const {
  std::vector<std::string> pairs;
  pairs.reserve(factors.size());
  for (std::size_t i = 0; i < factors.size(); ++i) {
    pairs.push_back(factors[i].name + "=" + factors[i].text(settings[i]));
  }
  return join(pairs, ", ");
}

std::size_t Study::response_index(std::string_view response) const {
  const auto found = std::ranges::find(responses, response, &Response::name);
  if (found != responses.end()) return found - responses.begin();
  reject("{}: no response is named {}; there are {}", file.string(), in_quotes(response),
         join(transformed(responses, &Response::name), ", "));
}

}  // namespace tilewise::doe
