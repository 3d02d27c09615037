#pragma once

#include <memory>
#include <vector>

#include "space/space.hpp"

namespace tilewise {

/// Where each parameter lies in a point.
struct PointLayout {
  explicit PointLayout(std::vector<Parameter> given);

  auto levels(auto& point, std::size_t parameter) const {
    return std::span(point).subspan(offsets[parameter], parameters[parameter].width());
  }
  Configuration decode(const Point& point) const;

  std::vector<Parameter> parameters;
  std::vector<std::string> names;
  std::vector<std::size_t> offsets;
  /// Every parameter at its first value.
  Point origin;
};

/// An expression bound to a space's parameters. Dividing by zero violates it.
class Constraint {
 public:
  Constraint(Expression expression, const PointLayout& layout);

  const Expression& expression() const { return expression_; }
  /// The parameters that it reads and that have more than one value.
  const std::vector<std::size_t>& scope() const { return scope_; }

  /// Adds the evaluation's cost to `work`.
  bool holds(const Configuration& values, std::uint64_t& work) const;
  /// Zero if it holds, and larger the further it is from holding.
  double violation(const Configuration& values, std::uint64_t& work) const;

 private:
  template <typename Measure>
  double measure(const Configuration& values, std::uint64_t& work, Measure how) const;

  Expression expression_;
  std::vector<std::size_t> slots_;
  std::vector<std::size_t> scope_;
};

/// Parameters that constraints tie to each other and to no others. A space is the product of its
/// groups. Each method reads or writes only the group's own part of a point.
class Group {
 public:
  explicit Group(std::vector<std::size_t> members) : members_(std::move(members)) {}
  virtual ~Group() = default;

  enum class Accuracy : std::uint8_t { exact, estimate, ceiling };
  struct Size {
    long double value;  // exact up to 2^64
    Accuracy accuracy = Accuracy::exact;
  };

  const std::vector<std::size_t>& members() const { return members_; }
  virtual Size size() const = 0;
  virtual bool valid(const Point& point) const = 0;
  virtual void draw(Random& random, Point& point) const = 0;
  /// Writes the `index`-th combination. Only for a group whose size is exact.
  virtual void spell(std::uint64_t index, Point& point) const = 0;
  /// Makes the point valid by a short walk from where it is, if the group knows how.
  virtual bool settle(Random& /*random*/, Point& /*point*/,
                      std::optional<std::size_t> /*keep*/) const {
    return false;
  }

 private:
  std::vector<std::size_t> members_;
};

using GroupPointer = std::unique_ptr<const Group>;

/// One parameter that no constraint reads.
GroupPointer free_group(const PointLayout& layout, std::size_t parameter);
/// All parameters, limited to these points.
GroupPointer table_group(const PointLayout& layout, std::span<const Point> points);
/// Counts and numbers the valid combinations. Null if that would take more than `allowance` steps,
/// from which it deducts its work.
GroupPointer diagram_group(const PointLayout& layout, std::span<const Constraint> constraints,
                           std::uint64_t& allowance);
/// Finds valid combinations by trial and local search. Null if it finds none.
GroupPointer searched_group(const PointLayout& layout, std::vector<std::size_t> members,
                            std::vector<Constraint> constraints);

/// Splits the parameters into independent groups, each held in the best form that it allows.
/// Throws InputError, naming the constraints at fault, if the space is empty.
std::vector<GroupPointer> partition(const PointLayout& layout,
                                    std::span<const Expression> expressions);

}  // namespace tilewise
