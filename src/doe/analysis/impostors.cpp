#include "doe/analysis/columns.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <set>

// Boost 1.74 needs <cmath> first.
#include <boost/math/statistics/bivariate_statistics.hpp>

#include "base/text.hpp"
#include "doe/analysis/distributions.hpp"

namespace tilewise::analysis {
namespace {

using Columns = std::span<const FactorColumn>;

/// Fewer rows show any pattern by chance.
constexpr std::size_t least_telling_rows = 6;
/// A longer table is a log, in which it would take too long to look for a design.
constexpr std::size_t most_worksheet_rows = 2000;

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

double correlation(const FactorColumn& a, const FactorColumn& b) {
  return boost::math::statistics::correlation_coefficient(a.settings, b.settings);
}

/// Whether its levels recur, each as often as its mirror image, as a designed factor's do.
bool is_balanced(const FactorColumn& column) {
  if (column.factor.continuous() || column.factor.levels.size() == column.settings.size())
    return false;
  std::map<double, int> counts;
  for (const double setting : column.settings) ++counts[setting];
  return std::equal(counts.begin(), counts.end(), counts.rbegin(),
                    [](const auto& a, const auto& b) { return a.second == b.second; });
}

bool is_design(Columns columns) {
  if (is_blend(columns)) return true;
  if (columns.size() < 2 || !std::ranges::all_of(columns, is_balanced)) return false;
  return std::ranges::all_of(columns.subspan(1), [&](const FactorColumn& column) {
    return std::abs(correlation(column, columns.front())) < 0.05;
  });
}

/// A worksheet starts with its orders, each of which numbers the rows.
bool is_counter(Columns columns, std::size_t c) {
  const auto counts_rows = [](const FactorColumn& column) {
    const std::vector<double>& numbers = column.factor.numbers;
    return numbers.size() == column.settings.size() && (numbers[0] == 0 || numbers[0] == 1) &&
           numbers.back() - numbers.front() + 1 == static_cast<double>(numbers.size());
  };
  return c == 0 && counts_rows(columns[0]) &&
         std::ranges::count_if(columns, std::not_fn(hardly_recurs)) >= 2;
}

/// A point type only says how many of the factors are at their middle.
bool is_point_type(Columns columns, std::size_t c) {
  if (columns[c].factor.levels.size() > 5) return false;
  std::vector<std::size_t> at_middle(columns[c].settings.size());
  std::size_t with_middle = 0;
  for (const FactorColumn& other : columns) {
    const std::vector<double>& numbers = other.factor.numbers;
    if (&other == &columns[c] || (numbers.size() != 3 && numbers.size() != 5)) continue;
    ++with_middle;
    for (std::size_t i = 0; i < at_middle.size(); ++i)
      at_middle[i] += other.settings[i] == numbers[numbers.size() / 2] ? 1 : 0;
  }
  std::map<std::size_t, double> types;
  for (std::size_t i = 0; i < at_middle.size(); ++i) {
    const double type = columns[c].settings[i];
    if (types.try_emplace(at_middle[i], type).first->second != type) return false;
  }
  return with_middle >= 2 && types.contains(with_middle);
}

/// As when a sheet has each factor both in its own units and coded.
bool is_copy(Columns columns, std::size_t c) {
  const auto is_original = [&](const FactorColumn& other) {
    return other.factor.numbers.size() == columns[c].factor.numbers.size() &&
           correlation(other, columns[c]) > 0.9999;
  };
  const doe::Factor& factor = columns[c].factor;
  return factor.numeric() && factor.low() == -factor.high() &&
         std::ranges::any_of(columns, [&](const FactorColumn& other) {
           return other.factor.numbers != factor.numbers && is_original(other);
         });
}

/// Empty unless each label goes with one setting.
std::map<double, double> settings_by_label(const FactorColumn& label, const FactorColumn& other) {
  std::map<double, double> settings;
  for (std::size_t i = 0; i < label.settings.size(); ++i) {
    if (settings.try_emplace(label.settings[i], other.settings[i]).first->second !=
        other.settings[i])
      return {};
  }
  return settings;
}

/// A treatment's name or number, such as "ab" or "128x64", only spells the levels of other columns.
bool is_label(Columns columns, std::size_t c) {
  const std::size_t levels = columns[c].factor.levels.size();
  if (columns[c].factor.continuous() || 3 * levels > 2 * columns[c].settings.size()) return false;
  std::map<double, std::vector<double>> spellings;
  for (const FactorColumn& other : columns) {
    if (other.factor.levels.size() >= levels) continue;
    for (const auto& [label, setting] : settings_by_label(columns[c], other))
      spellings[label].push_back(setting);
  }
  std::set<std::vector<double>> distinct;
  for (const auto& [label, spelling] : spellings) distinct.insert(spelling);
  return distinct.size() == levels;
}

/// Responses come after a design that is whole without them. Failing that, their values hardly
/// recur and follow the levels of some factor, as no factor of a sound experiment would.
bool is_measured(Columns columns, std::size_t c) {
  const auto is_irregular = [](const FactorColumn& column) {
    return column.factor.numeric() &&
           (column.factor.continuous() || column.factor.levels.size() > 3) && !is_balanced(column);
  };
  if (columns[c].settings.size() <= most_worksheet_rows) {
    if (is_blend(columns)) return false;
    for (std::size_t end = columns.size(); end > 0 && is_irregular(columns[end - 1]); --end) {
      if (is_design(columns.first(end - 1))) return c >= end - 1;
    }
  }
  return columns[c].factor.numeric() && hardly_recurs(columns[c]) &&
         std::ranges::any_of(columns, [&](const FactorColumn& other) {
           return !hardly_recurs(other) && follows(columns[c].settings, other.settings);
         });
}

}  // namespace

std::vector<std::string> remove_impostors(std::vector<FactorColumn>& columns) {
  std::vector<std::string> sentences;
  if (columns.empty() || columns.front().settings.size() < least_telling_rows) return sentences;
  for (const auto& [is_impostor, role] :
       {std::pair{&is_counter, "a run number"}, std::pair{&is_copy, "a coded copy of a factor"},
        std::pair{&is_point_type, "a point type"}, std::pair{&is_measured, "another response"},
        std::pair{&is_label, "a label for combinations of factors"}}) {
    for (std::size_t c = 0; c < columns.size();) {
      if (!is_impostor(columns, c)) {
        ++c;
        continue;
      }
      sentences.push_back(fmt::format(
          "{} looks like {}, so it is not taken as a factor. --factor NAME chooses the factors.",
          in_quotes(columns[c].factor.name), role));
      columns.erase(columns.begin() + static_cast<std::ptrdiff_t>(c));
    }
  }
  return sentences;
}

}  // namespace tilewise::analysis
