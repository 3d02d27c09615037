#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tilewise {

/// The type of a kernel's argument, such as `int32` or `half4`.
struct ElementType {
  enum class Kind : std::uint8_t { signed_integer, unsigned_integer, half, bfloat16, single, real };

  Kind kind = Kind::single;
  /// Of one lane.
  std::size_t bytes = 4;
  std::size_t lanes = 1;

  /// T1's names, and `bfloat16`.
  static std::optional<ElementType> named(std::string_view name);

  bool is_integer() const { return kind <= Kind::unsigned_integer; }

  /// Access to lane number `index` of a buffer. Reals round to nearest and integers wrap.
  double load(std::string_view buffer, std::size_t index) const;
  void store(std::string& buffer, std::size_t index, double value) const;
  void store(std::string& buffer, std::size_t index, std::int64_t value) const;
};

/// How far an output may be from its reference.
struct Tolerance {
  /// Each element may differ by `absolute + relative * |expected|`.
  double absolute = 0;
  double relative = 0;
  /// Whether `absolute` instead bounds the sum of all the differences.
  bool summed = false;
  /// Whether `absolute` is a default, which is for outputs of about 1.
  bool is_scalable = false;

  /// What rounding in a different order can explain. Integers must be equal.
  static Tolerance usual_for(const ElementType& type);

  /// With a default `absolute` brought to the size of these outputs.
  Tolerance scaled_to(const ElementType& type, std::string_view expected) const;
  /// Whether one element is near enough. A NaN matches only a NaN.
  bool allows(const ElementType& type, std::string_view actual, std::string_view expected,
              std::size_t index) const;
};

/// Describes how `actual` strays from `expected`, if it does.
std::optional<std::string> find_mismatch(const ElementType& type, std::string_view actual,
                                         std::string_view expected, const Tolerance& tolerance);

}  // namespace tilewise
