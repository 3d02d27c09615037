#include "tune/table/lookup.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.hpp"
#include "base/ranges.hpp"
#include "base/text.hpp"
#include "space/derived_expressions.hpp"
#include "store/results.hpp"

namespace tilewise {
namespace {

std::size_t cell_of(std::span<const TableAxis> axes, std::span<const double> places) {
  std::size_t cell = 0;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    std::size_t step = axes[i].is_exact() ? static_cast<std::size_t>(places[i]) : 0;
    // Counting all the edges has no branch to mispredict.
    for (const double edge : axes[i].edges) step += static_cast<std::size_t>(edge < places[i]);
    cell = (cell * axes[i].steps()) + step;
  }
  return cell;
}

}  // namespace

bool holds_for(const Expression& condition, std::span<const std::string> names,
               std::span<const Value> values) try {
  const auto value_of = [&](const std::string& name) {
    return values[std::ranges::find(names, name) - names.begin()];
  };
  return condition.evaluate_with(transformed(condition.names(), value_of)).truthy();
} catch (const InputError&) {
  return false;
}

TableLookup::TableLookup(const DispatchTable& table, DeviceTable part, bool extrapolates)
    : sizes_(table.sizes),
      part_(std::move(part)),
      extrapolates_(extrapolates),
      has_key_(part_.cells.size()) {
  for (const TableEntry& entry : part_.entries) {
    Key& key = keys_.emplace_back(Key{{}, entry.configuration});
    for (std::size_t i = 0; i < sizes_.size(); ++i) {
      key.places.push_back(place_on(i, entry.size[i]).value());
    }
    has_key_[cell_of(part_.axes, key.places)] = true;
  }
  std::ranges::stable_sort(keys_, {}, &Key::places);
  const auto parsed = transformed(part_.conditions, [&](const std::string& text) {
    return with_constants(Expression(text), part_.constants);
  });
  for (const Configuration& configuration : part_.configurations) {
    const Variables values = table.variables(configuration);
    conditions_.push_back(transformed(
        parsed, [&](const Expression& condition) { return with_constants(condition, values); }));
  }
}

std::optional<double> TableLookup::place_on(std::size_t axis, const Value& value) const {
  const TableAxis& along = part_.axes[axis];
  if (along.is_exact()) {
    const auto found = std::ranges::find(along.values, value);
    if (found == along.values.end()) return std::nullopt;
    return static_cast<double>(found - along.values.begin());
  }
  if (!value.is_number()) return std::nullopt;
  const double size = value.as_real();
  const bool is_in_reach =
      extrapolates_ ? size > 0 && std::isfinite(size)
                    : size >= along.low / table_reach && size <= along.high * table_reach;
  return is_in_reach ? std::optional(size) : std::nullopt;
}

bool TableLookup::allows(std::size_t configuration, std::span<const Value> size) const {
  return std::ranges::all_of(conditions_[configuration], [&](const Expression& condition) {
    return holds_for(condition, sizes_, size);
  });
}

std::optional<std::size_t> TableLookup::find(std::span<const Value> size) const {
  if (size.size() != sizes_.size()) {
    reject("the table takes {} sizes ({}), and was given {}", sizes_.size(), join(sizes_, ", "),
           size.size());
  }
  std::array<double, most_table_sizes> storage;
  const std::span places(storage.data(), size.size());
  for (std::size_t i = 0; i < size.size(); ++i) {
    const std::optional<double> place = place_on(i, size[i]);
    if (!place) return std::nullopt;
    places[i] = *place;
  }
  const std::size_t cell = cell_of(part_.axes, places);
  if (has_key_[cell]) {
    const auto tuned = std::ranges::partition_point(keys_, [&](const Key& key) {
      return std::ranges::lexicographical_compare(key.places, places);
    });
    if (tuned != keys_.end() && std::ranges::equal(tuned->places, places))
      return tuned->configuration;
  }
  for (const std::size_t configuration : part_.cells[cell]) {
    if (allows(configuration, size)) return configuration;
  }
  return std::nullopt;
}

std::size_t TableLookup::at(std::span<const Value> size) const {
  if (const std::optional<std::size_t> found = find(size)) return *found;
  Variables named;
  for (std::size_t i = 0; i < size.size(); ++i) {
    named[sizes_[i]] = size[i];
    if (place_on(i, size[i])) continue;
    const TableAxis& axis = part_.axes[i];
    if (axis.is_exact()) {
      reject("{} is {}, and the table has it only as {}; tune that too", sizes_[i], size[i].repr(),
             join(transformed(axis.values, &Value::repr), " or "));
    }
    if (!size[i].is_number()) {
      reject("{} is {}, which is no number; the table answers from {} to {}", sizes_[i],
             size[i].repr(), axis.low / table_reach, axis.high * table_reach);
    }
    reject(
        "{} is {}, but was tuned from {} to {}, so the table answers from {} to {}; tune that "
        "size too",
        sizes_[i], size[i].repr(), axis.low, axis.high, axis.low / table_reach,
        axis.high * table_reach);
  }
  reject("the table has no configuration for {}{}; tune that size too",
         settings_text(named, sizes_),
         part_.conditions.empty() ? "" : " that satisfies " + join(part_.conditions, " and "));
}

}  // namespace tilewise
