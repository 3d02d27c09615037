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

  /// What rounding in a different order can explain. Integers must be equal.
  static Tolerance usual_for(const ElementType& type);
};

/// Describes how `actual` strays from `expected`, if it does. A NaN matches only a NaN.
std::optional<std::string> find_mismatch(const ElementType& type, std::string_view actual,
                                         std::string_view expected, const Tolerance& tolerance);

}  // namespace tilewise
