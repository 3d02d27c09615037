#include "doe/analysis/columns.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "doe/analysis/distributions.hpp"

namespace tilewise::analysis {
namespace {

using doe::Factor;

constexpr std::size_t most_table_levels = 256;
constexpr std::size_t most_table_factors = 200;

bool is_blend(const Dataset& data) {
  const auto total = [](const doe::Run& run) {
    return std::accumulate(run.settings.begin(), run.settings.end(), 0.0);
  };
  const double whole = total(data.runs.front());
  const auto is_part = [](const Factor& factor) { return factor.numeric() && factor.low() >= 0; };
  const auto is_whole = [&](const doe::Run& run) {
    return std::abs(total(run) / whole - 1) < 0.011;
  };
  return data.study.factors.size() > 2 && std::ranges::all_of(data.study.factors, is_part) &&
         (std::abs(whole - 1) < 0.011 || std::abs(whole - 100) < 1.1) &&
         std::ranges::all_of(data.runs, is_whole);
}

bool hardly_recurs(const FactorColumn& column) {
  return column.factor.continuous() ||
         column.factor.levels.size() > std::max<std::size_t>(7, column.settings.size() / 2);
}

/// A one-way analysis of variance, with a test for size as well as for chance.
bool follows(const std::vector<double>& values, const std::vector<double>& levels) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::reduce(values.begin(), values.end()) / count;
  std::map<double, std::pair<double, int>> groups;
  double total = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    auto& [sum, size] = groups[levels[i]];
    sum += values[i] - mean;
    ++size;
    total += std::pow(values[i] - mean, 2);
  }
  double share = 0;
  for (const auto& [level, group] : groups)
    share += group.first * group.first / group.second / total;
  const auto between = static_cast<double>(groups.size() - 1);
  const double within = count - 1 - between;
  return share > 0.05 &&
         f_tail(share / between / (std::max(1 - share, 1e-12) / within), between, within) < 0.005;
}

}  // namespace

bool looks_measured(const FactorColumn& column, const std::vector<FactorColumn>& others) {
  return column.factor.numeric() && hardly_recurs(column) &&
         std::ranges::any_of(others, [&](const FactorColumn& other) {
           return !hardly_recurs(other) && follows(column.settings, other.settings);
         });
}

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
  const auto inner_settings = [&](const doe::Run& run) {
    std::size_t inner = 0;
    for (std::size_t f = 0; f < factors.size(); ++f) {
      const double place =
          (run.settings[f] - factors[f].low()) / (factors[f].high() - factors[f].low());
      if (!factors[f].numeric() || place == 0 || place == 1) continue;
      // A centre point that was rounded to a whole number is off the middle, but not far.
      inner +=
          std::abs(place - 0.5) < 0.2 && factors[f].levels.size() <= 3 ? 1 : factors.size() + 1;
    }
    return inner;
  };
  const auto centred =
      static_cast<std::size_t>(std::ranges::count_if(factors, [&](const Factor& factor) {
        return data.source == Dataset::Source::design
                   ? factor.continuous() && factor.levels.size() == 2
                   : factor.numbers.size() == 3;
      }));
  const bool has_centre = centred > (data.source == Dataset::Source::design ? 0 : 1) &&
                          !data.study.is_mixture() &&
                          std::ranges::all_of(data.runs, [&](const doe::Run& run) {
                            const std::size_t inner = inner_settings(run);
                            return inner == 0 || inner == centred;
                          });
  for (doe::Run& run : data.runs) run.center = has_centre && inner_settings(run) > 0;
}

void settle_shape(Dataset& data) {
  if (data.study.factors.empty()) {
    reject("{}: no factor varies, so there is nothing to explain the response by", data.origin);
  }
  if (data.source != Dataset::Source::table) return;
  if (is_blend(data)) {
    data.study.design.operation = doe::Operation::mixture_simplex_lattice;
    for (Factor& factor : data.study.factors) factor.kind = Factor::Kind::continuous;
  }
  mark_added_centres(data);
}

}  // namespace tilewise::analysis
