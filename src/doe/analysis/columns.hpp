#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "doe/analysis/dataset.hpp"

/// Works out a study's factors from nothing but their values.
namespace tilewise::analysis {

/// A factor, and its setting in each run.
struct FactorColumn {
  doe::Factor factor;
  std::vector<double> settings;
};

/// Sorted, without repeats.
std::vector<double> distinct_values(std::vector<double> values);
/// The position of the first of some sorted values that is not below `value`.
std::size_t position_among(std::span<const double> sorted, double value);

FactorColumn numeric_column(std::string name, std::vector<double> settings);
/// The levels are in alphabetical order, whatever that of the rows, except for such as low and
/// high.
FactorColumn text_column(std::string name, const std::vector<std::string_view>& cells);

/// The numbers that three or more levels of text spell: -, 0 and +, or amounts of one unit such as
/// "150 C". Only as numbers do they show centre points and curves.
std::optional<FactorColumn> spelt_numbers(const FactorColumn& text);

/// Throws InputError if so many are too many to analyse.
void check_factor_count(const Dataset& data, std::size_t count);

/// The runs must be there already. A factor that never varies becomes a fixed one.
void add_factor(Dataset& data, FactorColumn column);

/// Sets `center` on the centre points of a design that is otherwise of two levels.
void mark_added_centres(Dataset& data);

/// Whether the columns are the parts of a blend: none is negative, and their sum is constant.
bool is_blend(std::span<const FactorColumn> columns);

/// Removes the columns whose values show that they are not factors, whatever their names: counters,
/// point types, coded copies, labels and other responses. Returns a sentence about each.
std::vector<std::string> remove_impostors(std::vector<FactorColumn>& columns);

/// Recognises whole-plot factors and centre points. Throws InputError if no factor varies.
void settle_shape(Dataset& data);

}  // namespace tilewise::analysis
