#include "space/parameter.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.hpp"
#include "base/ranges.hpp"
#include "base/text.hpp"

namespace tilewise {
namespace {

constexpr Level real_steps = 1'000'000;
constexpr Level max_range_levels = 1U << 31U;
constexpr std::size_t max_permutation_items = 256;

/// A total order over values of any kinds, in which equal numbers are equivalent.
bool sorts_before(const Value& a, const Value& b) {
  if (a.is_number() != b.is_number()) return a.is_number();
  if (!a.is_number() && a.kind() != b.kind()) return a.kind() < b.kind();
  if (!a.is_list()) return a < b;
  return std::ranges::lexicographical_compare(a.as_list(), b.as_list(), sorts_before);
}

bool is_finite_throughout(const Value& value) {
  if (value.is_list()) return std::ranges::all_of(value.as_list(), is_finite_throughout);
  return !value.is_number() || std::isfinite(value.as_real());
}

std::vector<Level> order_by_value(const std::vector<Value>& values) {
  std::vector<Level> order = indices<Level>(values.size());
  std::ranges::stable_sort(order, sorts_before, [&](Level i) -> const Value& { return values[i]; });
  return order;
}

std::vector<Value> first_occurrences(const std::vector<Value>& values) {
  std::vector<Level> kept = order_by_value(values);
  const auto repeats = std::ranges::unique(kept, {}, [&](Level i) { return values[i]; });
  kept.erase(repeats.begin(), repeats.end());
  std::ranges::sort(kept);
  return transformed(kept, [&](Level i) { return values[i]; });
}

}  // namespace

Parameter::Parameter(std::string name, Kind kind, std::vector<Value> values)
    : name_(std::move(name)), kind_(kind) {
  if (name_.empty()) reject("a parameter needs a name");
  if (values.empty()) reject("parameter {} has no values", in_quotes(name_));
  if (!std::ranges::all_of(values, is_finite_throughout)) {
    reject("parameter {} has a value that is infinite or NaN", in_quotes(name_));
  }
  if (ordered() || kind == Kind::boolean) std::ranges::stable_sort(values, sorts_before);
  values_ = first_occurrences(values);
  sorted_ = order_by_value(values_);
  levels_ = static_cast<Level>(values_.size());
}

Parameter Parameter::choice(std::string name, std::vector<Value> values) {
  Kind kind = Kind::categorical;
  if (std::ranges::all_of(values, &Value::is_number)) kind = Kind::real;
  if (std::ranges::all_of(values, &Value::is_integer)) kind = Kind::integer;
  if (std::ranges::count(values, Value::Kind::boolean, &Value::kind) == std::ssize(values)) {
    kind = Kind::boolean;
  }
  return {std::move(name), kind, std::move(values)};
}

Parameter Parameter::categorical(std::string name, std::vector<Value> values) {
  return {std::move(name), Kind::categorical, std::move(values)};
}

Parameter Parameter::boolean(std::string name) { return choice(std::move(name), {false, true}); }

Parameter Parameter::integer(std::string name, std::int64_t low, std::int64_t high,
                             std::int64_t step) {
  if (low > high || step < 1) {
    reject("parameter {} runs from {} to {} by {}; expected low <= high and a positive step",
           in_quotes(name), low, high, step);
  }
  const __int128_t levels = ((__int128_t{high} - low) / step) + 1;
  if (levels > max_range_levels) {
    reject("parameter {} has more than 2^31 values; give it a larger step", in_quotes(name));
  }
  Parameter range(std::move(name), Kind::integer, {low});
  range.values_.clear();
  range.levels_ = static_cast<Level>(levels);
  range.low_ = low;
  range.step_ = step;
  return range;
}

Parameter Parameter::real(std::string name, double low, double high, Scale scale) {
  if (low == high) return choice(std::move(name), {low});
  if (!std::isfinite(high - low) || low > high || (scale == Scale::log && low <= 0)) {
    reject("parameter {} runs from {} to {}; expected finite bounds with {}low <= high",
           in_quotes(name), low, high, scale == Scale::log ? "0 < " : "");
  }
  if (high - low < 1e-7 * std::abs(low)) {
    reject("parameter {} runs from {} to {}, too narrow a range to resolve; tune an offset instead",
           in_quotes(name), low, high);
  }
  Parameter range(std::move(name), Kind::real, {low});
  range.values_.clear();
  range.levels_ = real_steps + 1;
  range.low_ = low;
  range.high_ = high;
  range.scale_ = scale;
  return range;
}

Parameter Parameter::permutation(std::string name, std::vector<Value> items) {
  const std::size_t given = items.size();
  Parameter parameter(std::move(name), Kind::permutation, std::move(items));
  if (parameter.levels_ != given || given > max_permutation_items) {
    reject("permutation {} has {} items, {} of them different; expected at most {}, all different",
           in_quotes(parameter.name_), given, parameter.levels_, max_permutation_items);
  }
  return parameter;
}

Value Parameter::at(Level level) const {
  if (!values_.empty()) return values_[level];
  if (kind_ == Kind::integer) {
    return static_cast<std::int64_t>(low_.as_integer() + (__int128_t{step_} * level));
  }
  if (level == 0 || level == real_steps) return level == 0 ? low_ : high_;
  const double low = low_.as_real();
  const double high = high_.as_real();
  const double share = static_cast<double>(level) / real_steps;
  const double number = scale_ == Scale::log
                            ? std::exp(std::lerp(std::log(low), std::log(high), share))
                            : std::lerp(low, high, share);
  // Only as many digits as tell one level from the next, so that 0.3 is not 0.30000000000000004.
  const double spacing =
      (scale_ == Scale::log ? number * (std::log(high) - std::log(low)) : high - low) / real_steps;
  const double digits = std::ceil(std::log10(std::abs(number) / spacing));
  if (digits < -3) return 0.0;
  return to_real(fmt::format("{:.{}e}", number, static_cast<int>(std::clamp(digits, 3.0, 17.0))))
      .value_or(number);
}

std::optional<Level> Parameter::level_of(const Value& value) const {
  if (!values_.empty()) {
    const auto found = std::ranges::lower_bound(
        sorted_, value, sorts_before, [&](Level i) -> const Value& { return values_[i]; });
    if (found == sorted_.end() || values_[*found] != value) return {};
    return *found;
  }
  const bool within = value >= low_ && value <= at(levels_ - 1);
  if (!within) return {};
  const double number = value.as_real();
  if (kind_ == Kind::integer) {
    if (number != std::floor(number)) return {};
    const __int128_t distance = __int128_t{value.as_integer()} - low_.as_integer();
    if (distance % step_ != 0) return {};
    return static_cast<Level>(distance / step_);
  }
  const auto scaled = [&](double x) { return scale_ == Scale::log ? std::log(x) : x; };
  const double low = scaled(low_.as_real());
  return std::lround((scaled(number) - low) / (scaled(high_.as_real()) - low) * real_steps);
}

Value Parameter::decode(std::span<const Level> levels) const {
  if (kind_ != Kind::permutation) return at(levels[0]);
  return Value(transformed(levels, [&](Level level) { return values_[level]; }));
}

bool Parameter::encode(const Value& value, std::span<Level> levels) const {
  if (kind_ != Kind::permutation) {
    const auto level = level_of(value);
    levels[0] = level.value_or(0);
    return level.has_value();
  }
  if (!value.is_list() || value.as_list().size() != levels_) return false;
  std::vector<bool> used(levels_);
  for (std::size_t i = 0; i < levels_; ++i) {
    const auto level = level_of(value.as_list()[i]);
    if (!level || used[*level]) return false;
    used[*level] = true;
    levels[i] = *level;
  }
  return true;
}

long double Parameter::size() const {
  long double size = levels_;
  for (std::size_t factor = 2; factor < width(); ++factor) size *= factor;
  return size;
}

void Parameter::spell(std::uint64_t index, std::span<Level> levels) const {
  if (kind_ != Kind::permutation) {
    levels[0] = static_cast<Level>(index);
    return;
  }
  std::iota(levels.begin(), levels.end(), 0);
  for (std::size_t i = 0; i < levels_; ++i) {
    std::swap(levels[i], levels[i + (index % (levels_ - i))]);
    index /= levels_ - i;
  }
}

std::uint64_t Parameter::index_of(std::span<const Level> levels) const {
  if (kind_ != Kind::permutation) return levels[0];
  std::vector<Level> order = indices<Level>(levels_);
  std::uint64_t index = 0;
  std::uint64_t unit = 1;
  for (std::size_t i = 0; i < levels_; ++i) {
    const std::size_t from = std::ranges::find(order, levels[i]) - order.begin();
    std::swap(order[i], order[from]);
    index += (from - i) * unit;
    unit *= levels_ - i;
  }
  return index;
}

void Parameter::draw(Random& random, std::span<Level> levels) const {
  spell(random.below(levels_), levels);
  random.shuffle(levels);
}

void Parameter::nudge(Random& random, std::span<Level> levels) const {
  if (levels_ == 1) return;
  const auto other_than = [&](std::uint64_t level) {
    return static_cast<Level>((level + 1 + random.below(levels_ - 1)) % levels_);
  };
  if (kind_ == Kind::permutation) {
    const auto from = static_cast<Level>(random.below(levels_));
    const Level to = other_than(from);
    const auto stretch =
        levels.subspan(std::min(from, to), std::max(from, to) - std::min(from, to) + 1);
    switch (random.below(3)) {
      case 0: std::swap(levels[from], levels[to]); break;
      case 1: std::ranges::reverse(stretch); break;
      default: std::ranges::rotate(stretch, from < to ? stretch.begin() + 1 : stretch.end() - 1);
    }
  } else if (ordered()) {
    // Strides of every order of magnitude are equally likely.
    const Level below = levels[0];
    const Level above = levels_ - 1 - below;
    const bool up = below == 0 || (above > 0 && random.chance(0.5));
    const Level room = up ? above : below;
    const double shortest = continuous() ? std::min<Level>(room, 200) : 1;
    const double reach = shortest * std::pow((room + 1.0) / shortest, random.uniform());
    const Level stride = std::min(room, static_cast<Level>(reach));
    levels[0] = up ? below + stride : below - stride;
  } else {
    levels[0] = other_than(levels[0]);
  }
}

}  // namespace tilewise
