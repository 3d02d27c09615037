#include "tune/sizes/sizes.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/ranges.hpp"
#include "base/table.hpp"
#include "base/text.hpp"

namespace tilewise {
namespace {

constexpr double octaves_between_kinds = 64;

bool is_positive_number(const Value& value) {
  return value.is_number() && value.kind() != Value::Kind::boolean && value.as_real() > 0;
}

void add_size(std::vector<Variables>& sizes, Variables size) {
  if (std::ranges::count(sizes, size) == 0) sizes.push_back(std::move(size));
  if (sizes.size() > most_sizes) {
    reject("there are more than {} sizes; tune fewer, and a table answers for those between",
           most_sizes);
  }
}

/// 4096.0 and 1e3 are whole sizes, as a macro needs them.
Value whole_if_possible(double number) {
  const bool is_whole = std::abs(number) < 0x1p53 && number == std::floor(number);
  return is_whole ? Value(static_cast<std::int64_t>(number)) : Value(number);
}

Value size_in_cell(const Table& table, std::size_t row, std::size_t column, bool has_numbers) {
  if (table.is_missing(row, column)) table.expected(row, column, "a value");
  if (!has_numbers) return Value::from_text(table.text(row, column));
  try {
    return table.integer(row, column);
  } catch (const InputError&) {
    return table.real(row, column);
  }
}

}  // namespace

void SizeList::cross(std::string_view setting) {
  const std::size_t sign = setting.find('=');
  const std::string name(trim(setting.substr(0, sign)));
  if (sign == std::string_view::npos || name.empty()) {
    reject("the constant {} is not NAME=VALUES, as in N=256,1024", in_quotes(setting));
  }
  if (std::ranges::count(names, name) > 0) {
    reject("the constant {} is given twice; list all its values at once", in_quotes(name));
  }
  std::vector<Value> values;
  for (const std::string_view word : split(setting.substr(sign + 1), ',')) {
    if (trim(word).empty()) reject("the constant {} has an empty value", in_quotes(setting));
    const Value value = Value::from_text(trim(word));
    values.push_back(value.kind() == Value::Kind::real ? whole_if_possible(value.as_real())
                                                       : value);
  }
  names.push_back(name);
  std::vector<Variables> crossed;
  for (Variables& size : sizes) {
    for (const Value& value : values) {
      size[name] = value;
      add_size(crossed, size);
    }
  }
  sizes = std::move(crossed);
}

SizeList SizeList::read(const std::filesystem::path& path, std::span<const std::string> known) {
  const Table table = Table::read(path);
  SizeList list{.sizes = std::vector<Variables>()};
  std::vector<std::size_t> columns;
  std::vector<bool> has_numbers;
  for (std::size_t column = 0; column < table.names().size(); ++column) {
    const auto is_in_it = [&](const std::string& name) { return table.find(name) == column; };
    auto name = std::ranges::find(known, table.names()[column]);
    if (name == known.end()) name = std::ranges::find_if(known, is_in_it);
    if (name == known.end()) {
      note("{}: the column {} is no constant, and is not used", table.origin(),
           in_quotes(table.names()[column]));
      continue;
    }
    list.names.push_back(*name);
    columns.push_back(column);
    has_numbers.push_back(std::ranges::any_of(
        indices(table.rows()), [&](std::size_t row) { return table.is_number(row, column); }));
  }
  if (columns.empty() || table.rows() == 0) {
    reject("{}: expected a row for each size, under some of the constants ({})", table.origin(),
           join(known, ", "));
  }
  for (std::size_t row = 0; row < table.rows(); ++row) {
    Variables size;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      size[list.names[i]] = size_in_cell(table, row, columns[i], has_numbers[i]);
    }
    add_size(list.sizes, std::move(size));
  }
  return list;
}

bool is_magnitude(std::span<const Variables> sizes, const std::string& name) {
  return std::ranges::all_of(
      sizes, [&](const Variables& size) { return is_positive_number(size.at(name)); });
}

double size_distance(const Variables& a, const Variables& b) {
  double squares = 0;
  for (const auto& [name, value] : a) {
    const Value& other = b.at(name);
    if (value == other) continue;
    const bool are_magnitudes = is_positive_number(value) && is_positive_number(other);
    squares += std::pow(
        are_magnitudes ? std::log2(value.as_real() / other.as_real()) : octaves_between_kinds, 2);
  }
  return std::sqrt(squares);
}

std::vector<std::size_t> by_nearness(std::span<const Variables> sizes, const Variables& size) {
  const std::vector<double> distances =
      transformed(sizes, [&](const Variables& other) { return size_distance(size, other); });
  std::vector<std::size_t> order = indices(sizes.size());
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return distances[i]; });
  return order;
}

}  // namespace tilewise
