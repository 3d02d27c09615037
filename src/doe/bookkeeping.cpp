#include "doe/bookkeeping.hpp"

#include <algorithm>
#include <cctype>
#include <set>

#include "base/table.hpp"
#include "base/text.hpp"

namespace tilewise::doe {
namespace {

using LabelSet = std::set<std::string_view>;

/// Each list is of names in lower case, without spaces and punctuation. The best comes first.
constexpr std::string_view run_names = "doerun run runorder runno runid dlaufrfolg 运行序 order";
constexpr std::string_view block_names =
    "doeblock blocks block blk blockno blockid randomblock blockccd blöcke bloques bloque blocs "
    "bloc blocos bloco blocchi 区组";
constexpr std::string_view whole_plot_names =
    "doewholeplot wholeplot wholeplots wp wplot mainplot wholeplotno wholeplotid";
/// Only DOE programs write these, so they vouch for the names above.
constexpr std::string_view program_names =
    "stdorder standardorder std stdrfolge 标准序 runnoinstdorder runnostdrp expno expname centerpt "
    "centrept centerpoint centrepoint centerpoints centrepoints ztrlpunkt pttype pointtype "
    "punkttyp 点类型 spacetype buildtype";
constexpr std::string_view other_names =
    "id index rownames obs trial rep replicate replicates replication repeat timestamp status "
    "rowstatus notes "
    "note comment comments unnamed0 column1 subplots inclexcl";
/// What Minitab stores beside a response, with a number or without.
constexpr std::string_view stored_names = "fits resi sres tres pfits residual residuals fitted";

std::string plain_name(std::string_view name) {
  std::string plain = lower(name);
  std::erase_if(plain, [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0; });
  return plain;
}

bool is_among(std::string_view name, std::string_view names) {
  return std::ranges::count(split(names, ' '), name) > 0;
}

std::string_view without_number(std::string_view text) {
  return text.substr(0, text.find_last_not_of("0123456789") + 1);
}

LabelSet labels_of(const Table& table, std::size_t column) {
  LabelSet labels;
  for (std::size_t row = 0; row < table.rows(); ++row) {
    if (!table.is_missing(row, column)) labels.insert(table.text(row, column));
  }
  return labels;
}

/// Whether they only count groups off: 1, 2, 3; -1, 1; A, B; I, II; or Day 1, Day 2.
bool are_serial(const LabelSet& labels) {
  std::set<double> numbers;
  for (std::string_view label : labels) {
    if (label.starts_with('.')) label.remove_prefix(1);  // as R numbers replicates
    if (const auto number = to_real(label)) numbers.insert(*number);
  }
  if (numbers.empty()) {
    return !labels.empty() && std::ranges::all_of(labels, [&](std::string_view label) {
      const std::string_view stem = without_number(label);
      const auto number = to_integer(label.substr(stem.size()));
      return label.size() == 1 || label.find_first_not_of("IVX") == label.npos ||
             (number && *number <= std::ssize(labels) && stem == without_number(*labels.begin()));
    });
  }
  double next = *numbers.begin() == 0 ? 0 : 1;
  return numbers == std::set{-1.0, 1.0} ||
         std::ranges::all_of(numbers, [&](double number) { return number == next++; });
}

/// JMP spells each run's levels with one sign for each factor: "+-0", "a00", "213".
bool are_patterns(const LabelSet& labels) {
  return labels.size() > 3 && std::ranges::all_of(labels, [](std::string_view label) {
           return label.find_first_not_of("+-−0123456789aA") == label.npos;
         });
}

}  // namespace

Bookkeeping find_bookkeeping(const Table& table, std::span<const std::size_t> spoken_for,
                             bool factors_are_declared) {
  std::vector<std::string> names;
  for (const std::string& name : table.names()) names.push_back(plain_name(name));
  Bookkeeping found;
  bool is_from_program = false;
  for (std::size_t column = 0; column < names.size(); ++column) {
    std::string& name = names[column];
    if (std::ranges::count(spoken_for, column) > 0) name = " ";
    is_from_program |= is_among(name, program_names);
    const bool is_loop_order =
        name == "order" && 2 * labels_of(table, column).size() <= table.rows();
    if (is_loop_order) name = " ";
    if (name.empty() || is_among(name, run_names) || is_among(name, program_names) ||
        is_among(name, other_names) || is_among(without_number(name), stored_names) ||
        (name == "pattern" && are_patterns(labels_of(table, column)))) {
      found.all.push_back(column);
    }
  }
  const auto first_of = [&](std::string_view wanted,
                            bool any_labels) -> std::optional<std::size_t> {
    for (const std::string_view name : split(wanted, ' ')) {
      const auto column = static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
      if (column == names.size()) continue;
      const bool is_vouched_for = is_from_program && !table.is_numeric(column);
      if (!any_labels && !is_vouched_for && !are_serial(labels_of(table, column))) continue;
      if (std::ranges::count(found.all, column) == 0) found.all.push_back(column);
      return column;
    }
    return std::nullopt;
  };
  found.run = first_of(run_names, true);
  found.block = first_of(block_names, factors_are_declared);
  found.whole_plot = first_of(whole_plot_names, factors_are_declared);
  if (!found.whole_plot && is_from_program) found.whole_plot = first_of("group", false);
  return found;
}

std::optional<int> GroupNumbers::number(std::size_t row, int within) {
  if (!column_) return std::nullopt;
  if (table_->is_missing(row, *column_)) table_->expected(row, *column_, "a label");
  const int next = static_cast<int>(numbers_.size()) + 1;
  return numbers_.try_emplace({within, table_->text(row, *column_)}, next).first->second;
}

}  // namespace tilewise::doe
