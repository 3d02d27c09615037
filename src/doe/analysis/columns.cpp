#include "doe/analysis/columns.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tilewise::analysis {
namespace {

using doe::Factor;

constexpr std::size_t most_table_levels = 256;
constexpr std::size_t most_table_factors = 200;

/// Marks the factors that stay fixed through each whole plot. Without any, the plots are blocks.
void mark_whole_plot_factors(Dataset& data) {
  std::map<int, const doe::Run*> firsts;
  for (const doe::Run& run : data.runs) firsts.emplace(run.whole_plot, &run);
  for (std::size_t f = 0; f < data.study.factors.size(); ++f) {
    data.study.factors[f].whole_plot = std::ranges::all_of(data.runs, [&](const doe::Run& run) {
      return run.settings[f] == firsts.at(run.whole_plot)->settings[f];
    });
  }
  if (std::ranges::any_of(data.study.factors, &Factor::whole_plot) &&
      firsts.size() < data.runs.size())
    return;
  for (Factor& factor : data.study.factors) factor.whole_plot = false;
  for (doe::Run& run : data.runs) {
    if (firsts.size() < data.runs.size()) run.block = run.whole_plot;
    run.whole_plot = 0;
  }
}

}  // namespace

std::size_t position_among(std::span<const double> sorted, double value) {
  // Without branches, which random levels would mispredict half of the time.
  std::size_t first = 0;
  for (std::size_t count = sorted.size(); count > 1; count -= count / 2)
    first += count / 2 * static_cast<std::size_t>(sorted[first + count / 2 - 1] < value);
  return first + (!sorted.empty() && sorted[first] < value ? 1 : 0);
}

std::vector<double> distinct_values(std::vector<double> values) {
  std::vector<double> few;  // most columns have few, and need no sorting
  for (const double value : values) {
    const std::size_t place = position_among(few, value);
    if (place < few.size() && few[place] == value) continue;
    few.insert(few.begin() + static_cast<std::ptrdiff_t>(place), value);
    if (few.size() <= 8 * most_table_levels) continue;
    std::ranges::sort(values);
    return {values.begin(), std::unique(values.begin(), values.end())};
  }
  return few;
}

FactorColumn numeric_column(std::string name, std::vector<double> settings) {
  std::vector<double> distinct = distinct_values(settings);
  Factor factor{.name = std::move(name), .kind = Factor::Kind::ordinal};
  if (distinct.size() > most_table_levels) {
    factor.kind = Factor::Kind::continuous;
    factor.integer = std::ranges::all_of(distinct, [](double x) { return x == std::round(x); });
    distinct = {distinct.front(), distinct.back()};
  }
  for (const double number : distinct) factor.levels.push_back(fmt::format("{}", number));
  factor.numbers = std::move(distinct);
  return {std::move(factor), std::move(settings)};
}

FactorColumn text_column(std::string name, const std::vector<std::string_view>& cells) {
  static constexpr std::array<std::string_view, 6> rising{"-", "low", "mid", "medium", "high", "+"};
  const std::set<std::string_view> distinct(cells.begin(), cells.end());
  FactorColumn column{{.name = std::move(name), .levels = {distinct.begin(), distinct.end()}}};
  std::ranges::stable_sort(column.factor.levels, {}, [](const std::string& level) {
    return std::ranges::find(rising, lower(level));
  });
  std::map<std::string_view, double> positions;
  for (const std::string& level : column.factor.levels) positions.emplace(level, positions.size());
  for (const std::string_view cell : cells) column.settings.push_back(positions.at(cell));
  return column;
}

std::optional<FactorColumn> spelt_numbers(const FactorColumn& text) {
  std::vector<double> numbers;
  std::set<std::string> units;
  for (const std::string& level : text.factor.levels) {
    const std::size_t end = std::min(level.find(' '), level.size());
    const auto number = to_real(level == "-" || level == "+" ? level + "1" : level.substr(0, end));
    if (!number || !std::isfinite(*number)) return std::nullopt;
    numbers.push_back(*number);
    units.emplace(trim(level.substr(end)));
  }
  if (numbers.size() < 3 || units.size() > 1 || distinct_values(numbers).size() < numbers.size())
    return std::nullopt;
  std::vector<double> settings;
  for (const double level : text.settings) settings.push_back(numbers[std::lround(level)]);
  FactorColumn column = numeric_column(text.factor.name, std::move(settings));
  column.factor.unit = *units.begin();
  return column;
}

void check_factor_count(const Dataset& data, std::size_t count) {
  if (count <= most_table_factors) return;
  reject("{}: more than {} factors vary; choose among them with --factor", data.origin,
         most_table_factors);
}

void add_factor(Dataset& data, FactorColumn column) {
  if (column.factor.levels.size() < 2) {
    data.study.fixed_factors.emplace_back(column.factor.name, column.factor.levels.front());
    return;
  }
  check_factor_count(data, data.study.factors.size() + 1);
  data.study.factors.push_back(std::move(column.factor));
  for (std::size_t i = 0; i < data.runs.size(); ++i)
    data.runs[i].settings.push_back(column.settings[i]);
}

void mark_added_centres(Dataset& data) {
  const std::vector<Factor>& factors = data.study.factors;
  const auto is_centred = [&](const Factor& factor) {
    return data.source == Dataset::Source::design ? factor.continuous() && factor.levels.size() == 2
                                                  : factor.numbers.size() == 3;
  };
  const auto inner_settings = [&](const doe::Run& run) {
    std::size_t inner = 0;
    for (std::size_t f = 0; f < factors.size(); ++f) {
      const double place =
          (run.settings[f] - factors[f].low()) / (factors[f].high() - factors[f].low());
      if (!factors[f].numeric() || place == 0 || place == 1) continue;
      // A centre point that was rounded to a whole number is off the middle, but not far.
      inner += std::abs(place - 0.5) < 0.2 && is_centred(factors[f]) ? 1 : factors.size() + 1;
    }
    return inner;
  };
  const auto centred = static_cast<std::size_t>(std::ranges::count_if(factors, is_centred));
  const bool has_centre = centred > (data.source == Dataset::Source::design ? 0 : 1) &&
                          !data.study.is_mixture() &&
                          std::ranges::all_of(data.runs, [&](const doe::Run& run) {
                            const std::size_t inner = inner_settings(run);
                            return inner == 0 || inner == centred;
                          });
  for (doe::Run& run : data.runs) run.center = has_centre && inner_settings(run) > 0;
}

bool is_blend(std::span<const FactorColumn> columns) {
  const auto is_part = [](const FactorColumn& column) {
    return column.factor.numeric() && column.factor.low() >= 0 && column.factor.levels.size() > 1;
  };
  if (columns.size() < 2 || !std::ranges::all_of(columns, is_part)) return false;
  std::vector<double> totals(columns.front().settings.size());
  double narrowest = INFINITY;
  for (const FactorColumn& column : columns) {
    std::ranges::transform(totals, column.settings, totals.begin(), std::plus());
    narrowest = std::min(narrowest, column.factor.high() - column.factor.low());
  }
  // Thirds are written as 0.33, and sixths as 0.17. Two columns of two levels are just aliases.
  const auto [least, most] = std::ranges::minmax(totals);
  return most - least <= 0.031 * narrowest &&
         (columns.size() > 2 || columns.front().factor.levels.size() > 2);
}

void settle_shape(Dataset& data) {
  if (data.study.factors.empty()) {
    reject("{}: no factor varies, so there is nothing to explain the response by", data.origin);
  }
  if (data.source != Dataset::Source::table) return;
  if (data.study.is_mixture()) {
    for (Factor& factor : data.study.factors) factor.kind = Factor::Kind::continuous;
  }
  if (data.runs.front().whole_plot > 0) mark_whole_plot_factors(data);
  mark_added_centres(data);
}

}  // namespace tilewise::analysis
