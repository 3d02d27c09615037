#pragma once

#include "tune/table/dispatch_table.hpp"

namespace tilewise {

/// One device's part of a table, ready to be asked. Any thread may ask it.
class TableLookup {
 public:
  /// With `extrapolates`, no magnitude is too far from those that were tuned.
  TableLookup(const DispatchTable& table, DeviceTable part, bool extrapolates = false);

  const std::vector<std::string>& sizes() const { return sizes_; }
  const DeviceTable& part() const { return part_; }

  /// The number of the configuration for a value of each of the table's sizes, if it has one.
  std::optional<std::size_t> find(std::span<const Value> size) const;
  /// The same, but it throws InputError, saying why, if it has none.
  std::size_t at(std::span<const Value> size) const;

  /// A place on each axis: a magnitude, or the number of an exact value.
  struct Key {
    std::vector<double> places;
    std::size_t configuration;
  };
  /// The entries, in the order of their places.
  const std::vector<Key>& keys() const { return keys_; }
  /// With the configuration's values written in, so that they read only sizes.
  const std::vector<Expression>& conditions(std::size_t configuration) const {
    return conditions_[configuration];
  }

 private:
  std::optional<double> place_on(std::size_t axis, const Value& value) const;
  bool allows(std::size_t configuration, std::span<const Value> size) const;

  std::vector<std::string> sizes_;
  DeviceTable part_;
  bool extrapolates_;
  std::vector<Key> keys_;
  /// By cell. Most hold no tuned size, and searching the keys is much of a lookup's cost.
  std::vector<bool> has_key_;
  std::vector<std::vector<Expression>> conditions_;
};

/// Whether a condition holds. One that can't be evaluated, as for a division by zero, doesn't.
bool holds_for(const Expression& condition, std::span<const std::string> names,
               std::span<const Value> values);

}  // namespace tilewise
