#include "space/space.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "base/error.hpp"
#include "base/ranges.hpp"
#include "space/groups/group.hpp"

namespace tilewise {

struct Space::Data {
  explicit Data(std::vector<Parameter> parameters) : layout(std::move(parameters)) {}

  void set_groups(std::vector<GroupPointer> given) {
    groups = std::move(given);
    group_of.resize(layout.parameters.size());
    long double total = 1;
    Group::Accuracy accuracy = Group::Accuracy::exact;
    for (const GroupPointer& group : groups) {
      for (const std::size_t i : group->members()) group_of[i] = group.get();
      total *= group->size().value;
      accuracy = std::max(accuracy, group->size().accuracy);
    }
    if (std::ranges::any_of(layout.parameters, &Parameter::continuous)) {
      count.estimate = std::numeric_limits<double>::infinity();
      return;
    }
    count.estimate = static_cast<double>(std::min<long double>(total, 1e308));
    count.at_most = accuracy == Group::Accuracy::ceiling;
    if (accuracy == Group::Accuracy::exact && total < 0x1p63) {
      count.exact = static_cast<std::uint64_t>(total);
    }
  }

  PointLayout layout;
  std::vector<Expression> constraints;
  std::vector<GroupPointer> groups;
  std::vector<const Group*> group_of;
  Count count;
};

namespace {

/// Up to this many levels, all are each other's neighbours.
constexpr Level few_levels = 40;

/// Calls `visit` with `point` changed in each neighbouring way in parameter `i`, then restores it.
template <typename Visit>
void vary(const PointLayout& layout, std::size_t i, Point& point, const Visit& visit) {
  const Parameter& parameter = layout.parameters[i];
  const std::span<Level> levels = layout.levels(point, i);
  if (parameter.kind() == Parameter::Kind::permutation) {
    const std::size_t reach = levels.size() <= 10 ? levels.size() : 2;
    for (std::size_t a = 0; a < levels.size(); ++a) {
      for (std::size_t b = a + 1; b < std::min(levels.size(), a + reach); ++b) {
        std::swap(levels[a], levels[b]);
        visit();
        std::swap(levels[a], levels[b]);
      }
    }
    return;
  }
  const Level start = levels[0];
  const bool few = parameter.levels() <= few_levels;
  for (Level stride = parameter.continuous() ? 256 : 1; stride < parameter.levels();
       stride += few ? 1 : stride) {
    for (const Level level : {start - stride, start + stride}) {
      levels[0] = level;
      if (level < parameter.levels()) visit();
    }
  }
  levels[0] = start;
}

/// How much of `target` is lost in `point`, among the group's parameters.
double departure(const PointLayout& layout, const Group& group, const Point& target,
                 const Point& point, std::optional<std::size_t> keep) {
  double total = 0;
  for (const std::size_t i : group.members()) {
    const auto a = layout.levels(target, i);
    const auto b = layout.levels(point, i);
    if (std::ranges::equal(a, b)) continue;
    const Parameter& parameter = layout.parameters[i];
    const double apart = std::abs(static_cast<double>(a[0]) - b[0]) / parameter.levels();
    total += (i == keep ? 1'000 : 1) * (parameter.ordered() ? 0.5 + apart : 1);
  }
  return total;
}

/// Makes the group's part of `point` valid: by one change if that will do, and otherwise by
/// starting from a valid combination and taking back what it can.
void repair_group(const PointLayout& layout, const Group& group, Random& random, Point& point,
                  std::optional<std::size_t> keep) {
  const Point target = point;
  double least = std::numeric_limits<double>::infinity();
  Point trial = target;
  const auto consider = [&] {
    const double lost = departure(layout, group, target, trial, keep) + (0.3 * random.uniform());
    if (lost >= least || !group.valid(trial)) return;
    least = lost;
    point = trial;
  };
  if (group.settle(random, trial, keep)) consider();
  if (std::isfinite(least)) return;
  trial = target;
  for (const std::size_t i : group.members()) {
    if (i != keep) vary(layout, i, trial, consider);
  }
  if (std::isfinite(least)) return;
  const int draws = group.size().accuracy == Group::Accuracy::exact ? 32 : 1;
  for (int draw = 0; draw < draws; ++draw) {
    group.draw(random, trial);
    consider();
  }
  for (const std::size_t i : group.members()) {
    trial = point;
    std::ranges::copy(layout.levels(target, i), layout.levels(trial, i).begin());
    if (group.valid(trial)) point = trial;
  }
}

Value plainest_spelling(const Value& value) {
  if (value.is_list()) return Value(transformed(value.as_list(), plainest_spelling));
  const bool whole = value.is_number() && std::abs(value.as_real()) < 0x1p63 &&
                     value.as_real() == std::floor(value.as_real());
  return whole ? value.as_integer() : value;
}

}  // namespace

std::size_t PointHash::operator()(std::span<const Level> point) const {
  std::uint64_t hash = 0;
  for (const Level level : point) hash = ((hash ^ (hash >> 32U)) + level + 1) * 0x9e3779b97f4a7c15;
  return Random::scramble(hash);
}

std::string Count::text() const {
  if (exact) return std::to_string(*exact);
  if (std::isinf(estimate)) return "unlimited";
  return fmt::format("{} {:.2g}", at_most ? "fewer than" : "about", estimate);
}

Space::Space(std::vector<Parameter> parameters, std::vector<Expression> constraints) {
  auto data = std::make_shared<Data>(std::move(parameters));
  data->constraints = std::move(constraints);
  data->set_groups(partition(data->layout, data->constraints));
  data_ = std::move(data);
}

Space Space::from_list(const std::vector<std::string>& names,
                       std::span<const Configuration> configurations) {
  if (configurations.empty()) reject("the space is empty: the list has no configurations");
  for (const Configuration& configuration : configurations) {
    if (configuration.size() == names.size()) continue;
    reject("configuration {} has {} values, but there are {} parameters",
           &configuration - configurations.data(), configuration.size(), names.size());
  }
  std::vector<Parameter> parameters;
  std::vector<Point> points(configurations.size(), Point(names.size()));
  for (std::size_t i = 0; i < names.size(); ++i) {
    std::vector<Value> column;
    for (const Configuration& configuration : configurations) {
      // Sorting is the cost here, and most of a column repeats a handful of values.
      const auto recent = std::span(column).last(std::min<std::size_t>(column.size(), few_levels));
      if (std::ranges::find(recent, configuration[i]) == recent.end())
        column.push_back(configuration[i]);
    }
    parameters.push_back(Parameter::choice(names[i], std::move(column)));
    for (std::size_t row = 0; row < points.size(); ++row) {
      parameters[i].encode(configurations[row][i], {&points[row][i], 1});
    }
  }
  auto data = std::make_shared<Data>(std::move(parameters));
  std::vector<GroupPointer> groups;
  groups.push_back(table_group(data->layout, points));
  data->set_groups(std::move(groups));
  return Space(std::move(data));
}

const std::vector<Parameter>& Space::parameters() const { return data_->layout.parameters; }
const std::vector<Expression>& Space::constraints() const { return data_->constraints; }
const std::vector<std::string>& Space::names() const { return data_->layout.names; }
std::size_t Space::offset(std::size_t parameter) const { return data_->layout.offsets[parameter]; }
Count Space::count() const { return data_->count; }
bool Space::listed() const { return data_->count.exact.has_value(); }

std::optional<std::size_t> Space::find(std::string_view name) const {
  const auto found = std::ranges::find(names(), name);
  if (found == names().end()) return {};
  return found - names().begin();
}

std::uint64_t Space::size() const {
  const Count& count = data_->count;
  if (!count.exact) reject("the space has {} configurations, too many to list", count.text());
  return *count.exact;
}

bool Space::contains(const Configuration& configuration) const {
  const auto point = encode(configuration);
  return point && valid(*point);
}

std::optional<Configuration> Space::default_configuration() const {
  Variables defaults;
  for (const Parameter& parameter : parameters()) {
    // Public files give fixed parameters defaults that are not their one value.
    if (parameter.default_value && parameter.levels() > 1) {
      defaults[parameter.name()] = *parameter.default_value;
    }
  }
  return match(defaults);
}

Variables Space::variables(const Configuration& configuration) const {
  Variables result;
  for (std::size_t i = 0; i < names().size(); ++i) result[names()[i]] = configuration.at(i);
  return result;
}

std::optional<Configuration> Space::match(const Variables& variables) const {
  Point point = data_->layout.origin;
  for (std::size_t i = 0; i < names().size(); ++i) {
    const auto given = variables.find(names()[i]);
    const bool fits = given == variables.end()
                          ? parameters()[i].levels() == 1
                          : parameters()[i].encode(given->second, data_->layout.levels(point, i));
    if (!fits) return {};
  }
  if (!valid(point)) return {};
  return decode(point);
}

Variables Space::value_lists() const {
  Variables result;
  for (const Parameter& parameter : parameters()) {
    const Level last = parameter.levels() - 1;
    const Level stride = parameter.ordered() && last > 4'096 ? last : 1;
    Value::List values;
    for (Level level = 0; level <= last; level += stride) values.push_back(parameter.at(level));
    result[parameter.name()] = Value(std::move(values));
  }
  return result;
}

std::string Space::text(const Configuration& configuration) const {
  return configuration_text(variables(configuration));
}

Configuration Space::decode(const Point& point) const { return data_->layout.decode(point); }

std::optional<Point> Space::encode(const Configuration& configuration) const {
  if (configuration.size() != parameters().size()) return {};
  Point point = data_->layout.origin;
  for (std::size_t i = 0; i < configuration.size(); ++i) {
    if (!parameters()[i].encode(configuration[i], data_->layout.levels(point, i))) return {};
  }
  return point;
}

bool Space::valid(const Point& point) const {
  return std::ranges::all_of(data_->groups, [&](const auto& group) { return group->valid(point); });
}

Point Space::point_at(std::uint64_t index) const {
  if (index >= size()) reject("there is no configuration {} among {}", index, size());
  Point point = data_->layout.origin;
  for (const GroupPointer& group : std::views::reverse(data_->groups)) {
    const auto combinations = static_cast<std::uint64_t>(group->size().value);
    group->spell(index % combinations, point);
    index /= combinations;
  }
  return point;
}

Point Space::sample_point(Random& random) const {
  Point point = data_->layout.origin;
  for (const GroupPointer& group : data_->groups) group->draw(random, point);
  return point;
}

std::vector<Point> Space::neighbours(const Point& point) const {
  std::vector<Point> result;
  Point changed = point;
  const bool only_the_change_matters = valid(point);
  for (std::size_t i = 0; i < parameters().size(); ++i) {
    vary(data_->layout, i, changed, [&] {
      if (only_the_change_matters ? data_->group_of[i]->valid(changed) : valid(changed)) {
        result.push_back(changed);
      }
    });
  }
  return result;
}

Point Space::repair(const Point& point, Random& random, std::optional<std::size_t> keep) const {
  Point result = point;
  for (const GroupPointer& group : data_->groups) {
    if (!group->valid(result)) repair_group(data_->layout, *group, random, result, keep);
  }
  return result;
}

std::string configuration_text(const Variables& variables) {
  std::string text;
  for (const auto& [name, value] : variables) {
    if (!text.empty()) text += ',';
    text += name.find_first_of("=,'\"\n") == std::string::npos ? name : Value(name).repr();
    text += '=' + plainest_spelling(value).repr();
  }
  return text;
}

}  // namespace tilewise
