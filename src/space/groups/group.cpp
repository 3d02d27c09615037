#include "space/groups/group.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/ranges.hpp"
#include "base/text.hpp"
#include "space/language/evaluator.hpp"
#include "space/limits.hpp"

namespace tilewise {
namespace {

class FreeGroup : public Group {
 public:
  FreeGroup(const PointLayout& layout, std::size_t parameter)
      : Group({parameter}), layout_(layout), parameter_(layout.parameters[parameter]) {}

  Size size() const override { return {parameter_.size()}; }
  bool valid(const Point& /*point*/) const override { return true; }
  void draw(Random& random, Point& point) const override {
    parameter_.draw(random, layout_.levels(point, members()[0]));
  }
  void spell(std::uint64_t index, Point& point) const override {
    parameter_.spell(index, layout_.levels(point, members()[0]));
  }

 private:
  const PointLayout& layout_;
  const Parameter& parameter_;
};

class TableGroup : public Group {
 public:
  TableGroup(std::vector<std::size_t> members, std::span<const Point> points)
      : Group(std::move(members)) {
    for (const Point& point : points) {
      if (const auto [at, added] = points_.insert(point); added) in_order_.push_back(&*at);
    }
  }

  Size size() const override { return {static_cast<long double>(points_.size())}; }
  bool valid(const Point& point) const override { return points_.contains(point); }
  void draw(Random& random, Point& point) const override { point = *random.pick(in_order_); }
  void spell(std::uint64_t index, Point& point) const override { point = *in_order_[index]; }

 private:
  std::unordered_set<Point, PointHash> points_;
  std::vector<const Point*> in_order_;
};

}  // namespace

PointLayout::PointLayout(std::vector<Parameter> given) : parameters(std::move(given)), offsets{0} {
  check_parameter_count(parameters.size());
  for (const Parameter& parameter : parameters) {
    if (std::ranges::find(names, parameter.name()) != names.end()) {
      reject("two parameters are named {}", in_quotes(parameter.name()));
    }
    names.push_back(parameter.name());
    offsets.push_back(offsets.back() + parameter.width());
    origin.resize(offsets.back());
    parameter.spell(0, levels(origin, names.size() - 1));
  }
}

Configuration PointLayout::decode(const Point& point) const {
  Configuration values;
  values.reserve(parameters.size());
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    values.push_back(parameters[i].decode(levels(point, i)));
  }
  return values;
}

Constraint::Constraint(Expression expression, const PointLayout& layout)
    : expression_(std::move(expression)) {
  expression_.check_names(layout.names);
  for (const std::string& name : expression_.names()) {
    slots_.push_back(std::ranges::find(layout.names, name) - layout.names.begin());
    if (layout.parameters[slots_.back()].levels() > 1) scope_.push_back(slots_.back());
  }
}

template <typename Measure>
double Constraint::measure(const Configuration& values, std::uint64_t& work, Measure how) const {
  constexpr std::uint64_t steps_to_unwind = 1'000;
  constexpr double undefined_violation = 64;
  language::Evaluator evaluator(expression_.tree(), values, slots_);
  try {
    const double result = how(evaluator);
    work += evaluator.steps();
    return result;
  } catch (language::Fault& fault) {
    work += evaluator.steps() + steps_to_unwind;
    if (fault.division_by_zero) return undefined_violation;
    Variables read;
    for (std::size_t i = 0; i < slots_.size(); ++i)
      read[expression_.names()[i]] = values[slots_[i]];
    if (!read.empty()) fault.message += fmt::format(", with {:.300}", configuration_text(read));
    expression_.tree().report(fault);
  }
}

bool Constraint::holds(const Configuration& values, std::uint64_t& work) const {
  return measure(values, work, [](auto& evaluator) { return evaluator.run().truthy() ? 0 : 1; }) ==
         0;
}

double Constraint::violation(const Configuration& values, std::uint64_t& work) const {
  return measure(values, work, [](auto& evaluator) { return evaluator.violation(); });
}

GroupPointer free_group(const PointLayout& layout, std::size_t parameter) {
  return std::make_unique<FreeGroup>(layout, parameter);
}

GroupPointer table_group(const PointLayout& layout, std::span<const Point> points) {
  return std::make_unique<TableGroup>(indices(layout.parameters.size()), points);
}

}  // namespace tilewise
