#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "space/random.hpp"
#include "space/value.hpp"

namespace tilewise {

/// The position of a value among those of its parameter. Never stored: it shifts when they change.
using Level = std::uint32_t;

enum class Scale : std::uint8_t { linear, log };

/// One thing to tune. The factories throw InputError for an empty or oversized set of values.
class Parameter {
 public:
  enum class Kind : std::uint8_t { integer, real, categorical, boolean, permutation };

  /// One of `values`. Numbers are sorted, and anything else is categorical. Repeats are dropped.
  static Parameter choice(std::string name, std::vector<Value> values);
  /// One of `values`, which have no order even if they are numbers.
  static Parameter categorical(std::string name, std::vector<Value> values);
  static Parameter boolean(std::string name);
  /// From `low` to `high` inclusive, without listing them.
  static Parameter integer(std::string name, std::int64_t low, std::int64_t high,
                           std::int64_t step = 1);
  /// From `low` to `high` inclusive, resolved to a millionth of the range.
  static Parameter real(std::string name, double low, double high, Scale scale = Scale::linear);
  /// Any order of `items`. Its value is a list.
  static Parameter permutation(std::string name, std::vector<Value> items);

  const std::string& name() const { return name_; }
  Kind kind() const { return kind_; }
  bool ordered() const { return kind_ == Kind::integer || kind_ == Kind::real; }
  /// Whether it is a real range, rather than a set of values.
  bool continuous() const { return kind_ == Kind::real && values_.empty(); }

  /// The number of values, or of a permutation's items.
  Level levels() const { return levels_; }
  /// The value, or the permutation's item, at `level`.
  Value at(Level level) const;
  /// The inverse of `at`. A real range answers with its nearest level.
  std::optional<Level> level_of(const Value& value) const;

  /// How many levels spell one value: one, or one for each item of a permutation.
  std::size_t width() const { return kind_ == Kind::permutation ? levels_ : 1; }
  Value decode(std::span<const Level> levels) const;
  /// False if the parameter cannot take `value`.
  bool encode(const Value& value, std::span<Level> levels) const;

  /// How many values it can take: `levels()`, or a permutation's factorial.
  long double size() const;
  /// Spells the `index`-th of those values.
  void spell(std::uint64_t index, std::span<Level> levels) const;
  /// The inverse of `spell`, for up to 2^64 values.
  std::uint64_t index_of(std::span<const Level> levels) const;
  /// Spells any value, each as likely.
  void draw(Random& random, std::span<Level> levels) const;
  /// Changes the value: usually to one nearby, now and then to one far off.
  void nudge(Random& random, std::span<Level> levels) const;

  /// What the kernel's author would use untuned, if known.
  std::optional<Value> default_value;

 private:
  Parameter(std::string name, Kind kind, std::vector<Value> values);

  std::string name_;
  Kind kind_;
  Level levels_ = 0;
  std::vector<Value> values_;  // empty for a range
  std::vector<Level> sorted_;  // the levels in order of value, for level_of
  Value low_, high_;           // a range's bounds
  std::int64_t step_ = 1;
  Scale scale_ = Scale::linear;
};

}  // namespace tilewise
