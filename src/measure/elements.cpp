#include "measure/elements.hpp"

#include <fmt/core.h>

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <vector>

namespace tilewise {
namespace {

using LaneKind = ElementType::Kind;

/// Eigen narrows by way of a float, which would round twice were the value not rounded already.
template <typename Short>
Short narrowed_to(double value) {
  using Limits = std::numeric_limits<Short>;
  // A copy, since Eigen declares its limits but never defines them.
  constexpr int highest = Limits::max_exponent;
  const int exponent = std::clamp(std::ilogb(value), Limits::min_exponent - 1, highest);
  const double step = std::ldexp(1, exponent + 1 - Limits::digits);
  return Short(static_cast<float>(std::nearbyint(value / step) * step));
}

template <typename T>
T lane_at(std::string_view buffer, std::size_t index) {
  T value;
  std::memcpy(static_cast<void*>(&value), &buffer[index * sizeof value], sizeof value);
  return value;
}

template <typename T>
void set_lane(std::string& buffer, std::size_t index, T value) {
  std::memcpy(&buffer[index * sizeof value], &value, sizeof value);
}

/// Zero for equal elements, and not finite where only one of the two is.
double difference_at(const ElementType& type, std::string_view actual, std::string_view expected,
                     std::size_t index) {
  const std::size_t start = index * type.bytes;
  if (std::memcmp(&actual[start], &expected[start], type.bytes) == 0) return 0;
  const double got = type.load(actual, index);
  const double wanted = type.load(expected, index);
  if (std::isnan(got) && std::isnan(wanted)) return 0;
  // Unequal 64-bit integers can be equal as doubles.
  return std::max(std::abs(got - wanted), type.is_integer() ? 1.0 : 0.0);
}

}  // namespace

std::optional<ElementType> ElementType::named(std::string_view name) {
  static constexpr std::array<std::pair<std::string_view, ElementType>, 15> scalars{{
      {"bool", {Kind::unsigned_integer, 1}},
      {"int8", {Kind::signed_integer, 1}},
      {"uint8", {Kind::unsigned_integer, 1}},
      {"int16", {Kind::signed_integer, 2}},
      {"uint16", {Kind::unsigned_integer, 2}},
      {"int32", {Kind::signed_integer, 4}},
      {"uint32", {Kind::unsigned_integer, 4}},
      {"int64", {Kind::signed_integer, 8}},
      {"uint64", {Kind::unsigned_integer, 8}},
      {"int", {Kind::signed_integer, 4}},
      {"uint", {Kind::unsigned_integer, 4}},
      {"half", {Kind::half, 2}},
      {"bfloat16", {Kind::bfloat16, 2}},
      {"float", {Kind::single, 4}},
      {"double", {Kind::real, 8}},
  }};
  for (const auto& [scalar, type] : scalars) {
    if (name == scalar) return type;
    for (const std::size_t lanes : {2, 4, 8, 16}) {
      if (!type.is_integer() && name == fmt::format("{}{}", scalar, lanes)) {
        return ElementType{type.kind, type.bytes, lanes};
      }
    }
  }
  return std::nullopt;
}

double ElementType::load(std::string_view buffer, std::size_t index) const {
  switch (kind) {
    case Kind::half: return static_cast<float>(lane_at<Eigen::half>(buffer, index));
    case Kind::bfloat16: return static_cast<float>(lane_at<Eigen::bfloat16>(buffer, index));
    case Kind::single: return lane_at<float>(buffer, index);
    case Kind::real: return lane_at<double>(buffer, index);
    case Kind::signed_integer:
    case Kind::unsigned_integer: break;
  }
  std::uint64_t bits = 0;
  std::memcpy(&bits, &buffer[index * bytes], bytes);
  if (kind == Kind::unsigned_integer) return static_cast<double>(bits);
  const std::size_t unused = 64 - (8 * bytes);
  return static_cast<double>(static_cast<std::int64_t>(bits << unused) >> unused);
}

void ElementType::store(std::string& buffer, std::size_t index, double value) const {
  switch (kind) {
    case Kind::half: return set_lane(buffer, index, narrowed_to<Eigen::half>(value));
    case Kind::bfloat16: return set_lane(buffer, index, narrowed_to<Eigen::bfloat16>(value));
    case Kind::single: return set_lane(buffer, index, static_cast<float>(value));
    case Kind::real: return set_lane(buffer, index, value);
    case Kind::signed_integer:
    case Kind::unsigned_integer:
      return store(buffer, index,
                   static_cast<std::int64_t>(std::fmin(std::fmax(value, -9e18), 9e18)));
  }
}

void ElementType::store(std::string& buffer, std::size_t index, std::int64_t value) const {
  if (!is_integer()) return store(buffer, index, static_cast<double>(value));
  std::memcpy(&buffer[index * bytes], &value, bytes);
}

Tolerance Tolerance::usual_for(const ElementType& type) {
  switch (type.kind) {
    case LaneKind::half: return {1e-3, 1e-2, false, true};
    case LaneKind::bfloat16: return {1e-2, 4e-2, false, true};
    case LaneKind::single: return {1e-5, 1e-4, false, true};
    case LaneKind::real: return {1e-12, 1e-10, false, true};
    case LaneKind::signed_integer:
    case LaneKind::unsigned_integer: break;
  }
  return {};
}

Tolerance Tolerance::scaled_to(const ElementType& type, std::string_view expected) const {
  if (!is_scalable || type.is_integer()) return *this;
  std::vector<double> sizes;
  for (std::size_t i = 0; i < expected.size() / type.bytes; ++i) {
    const double size = std::abs(type.load(expected, i));
    if (size > 0 && std::isfinite(size)) sizes.push_back(size);
  }
  if (sizes.empty()) return *this;
  // The mean, since outputs that are mostly rounding noise have a tiny median. Above 1 the median,
  // since a few huge ones must not excuse the rest.
  const double mean = std::reduce(sizes.begin(), sizes.end()) / static_cast<double>(sizes.size());
  const auto median = sizes.begin() + (std::ssize(sizes) - 1) / 2;
  std::ranges::nth_element(sizes, median);
  const double scale = mean < 1 ? mean : std::max(*median, 1.0);
  // A half's smallest steps are coarse, and a GPU may flush the others' to zero.
  const double step = type.kind == LaneKind::half   ? 0x1p-24
                      : type.kind == LaneKind::real ? std::numeric_limits<double>::min()
                                                    : std::numeric_limits<float>::min();
  return {std::max(absolute * scale, step), relative, summed};
}

bool Tolerance::allows(const ElementType& type, std::string_view actual, std::string_view expected,
                       std::size_t index) const {
  const double error = difference_at(type, actual, expected, index);
  return error == 0 || (std::isfinite(error) &&
                        error <= absolute + (relative * std::abs(type.load(expected, index))));
}

std::optional<std::string> find_mismatch(const ElementType& type, std::string_view actual,
                                         std::string_view expected, const Tolerance& tolerance) {
  if (actual == expected) return std::nullopt;
  const std::size_t count = expected.size() / type.bytes;
  std::size_t wrong = 0;
  std::size_t first = 0;
  double total = 0;
  for (std::size_t i = 0; i < count; ++i) {
    if (tolerance.summed) total += difference_at(type, actual, expected, i);
    if (!tolerance.allows(type, actual, expected, i) && wrong++ == 0) first = i;
  }
  if (wrong > 0) {
    return fmt::format("{} of {} elements differ; [{}] is {:.9g}, expected {:.9g}", wrong, count,
                       first, type.load(actual, first), type.load(expected, first));
  }
  if (!tolerance.summed || total <= tolerance.absolute) return std::nullopt;
  return fmt::format("the differences add up to {:g}, above {:g}", total, tolerance.absolute);
}

}  // namespace tilewise
