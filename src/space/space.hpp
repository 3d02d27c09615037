#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "space/expression.hpp"
#include "space/parameter.hpp"
#include "space/random.hpp"
#include "space/value.hpp"

namespace tilewise {

/// One value for each parameter, in the space's order.
using Configuration = std::vector<Value>;

/// A configuration as the search sees it: each parameter's levels, end to end.
using Point = std::vector<Level>;

struct PointHash {
  std::size_t operator()(std::span<const Level> point) const;
};

/// How many valid configurations there are.
struct Count {
  std::optional<std::uint64_t> exact;
  /// Always set. Infinite if a parameter is a real range.
  double estimate = 0;
  /// Valid configurations are too rare to estimate, and `estimate` is a ceiling.
  bool at_most = false;

  /// "349853", "about 1.3e+21", "fewer than 4e+15" or "unlimited".
  std::string text() const;
};

/// The configurations that satisfy every constraint. Immutable, cheap to copy, and safe to share
/// between threads.
class Space {
 public:
  /// Throws InputError for a repeated or unknown name, a constraint that cannot be evaluated, or
  /// an empty space. A constraint that divides by zero is not satisfied.
  explicit Space(std::vector<Parameter> parameters, std::vector<Expression> constraints = {});

  /// Exactly these configurations, in this order, less repeats.
  static Space from_list(const std::vector<std::string>& names,
                         std::span<const Configuration> configurations);

  const std::vector<Parameter>& parameters() const;
  const std::vector<Expression>& constraints() const;
  const std::vector<std::string>& names() const;
  std::optional<std::size_t> find(std::string_view name) const;

  Count count() const;
  /// Whether the configurations are numbered, so that `size` and `at` may be called. They are
  /// unless constraints tie millions of them together, or there are more than 2^63.
  bool listed() const;
  std::uint64_t size() const;
  Configuration at(std::uint64_t index) const { return decode(point_at(index)); }

  bool contains(const Configuration& configuration) const;
  Configuration sample(Random& random) const { return decode(sample_point(random)); }
  /// The parameters' defaults, if all have one and together they are valid.
  std::optional<Configuration> default_configuration() const;

  /// The configuration by name, as expressions want it.
  Variables variables(const Configuration& configuration) const;
  /// The configuration with these values, if it is in the space. Other names are ignored, and a
  /// parameter with only one value may be left out.
  std::optional<Configuration> match(const Variables& variables) const;
  /// Each parameter's list of values, for sizes such as `max(filter_width)`. A long range gives
  /// only its two ends.
  Variables value_lists() const;
  /// See `configuration_text`.
  std::string text(const Configuration& configuration) const;

  // The same in terms of points, for strategies.

  /// Where a parameter's levels start in a point. One past the last gives a point's length.
  std::size_t offset(std::size_t parameter) const;
  Configuration decode(const Point& point) const;
  /// Empty if a value is not one of its parameter's. Constraints are not checked.
  std::optional<Point> encode(const Configuration& configuration) const;
  bool valid(const Point& point) const;
  Point point_at(std::uint64_t index) const;
  /// Uniform, unless the space is both unlisted and very tightly constrained.
  Point sample_point(Random& random) const;
  /// The valid points that differ in one parameter: in any value where there are few, by strides
  /// of 1, 2, 4... where there are many, and by a swap in a permutation.
  std::vector<Point> neighbours(const Point& point) const;
  /// A valid point that keeps as much of `point` as it readily can, above all parameter `keep`.
  Point repair(const Point& point, Random& random, std::optional<std::size_t> keep = {}) const;

 private:
  struct Data;
  explicit Space(std::shared_ptr<const Data> data) : data_(std::move(data)) {}

  std::shared_ptr<const Data> data_;
};

/// A configuration's lasting identity: `block=32,layout='row',order=[1, 0]`. Names are sorted and
/// equal numbers are spelled alike, so it survives any reordering or widening of the space.
std::string configuration_text(const Variables& variables);

}  // namespace tilewise
