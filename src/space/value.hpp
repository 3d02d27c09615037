#pragma once

#include <compare>
#include <concepts>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tilewise {

/// None, a boolean, a 64-bit integer, a real, a string or a list, behaving as in Python.
/// Immutable and cheap to copy.
class Value {
 public:
  enum class Kind : std::uint8_t { none, boolean, integer, real, string, list };
  using List = std::vector<Value>;

  Value() = default;
  template <std::same_as<bool> T>
  Value(T truth) : data_(truth) {}
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Value(T number) : data_(static_cast<std::int64_t>(number)) {}
  Value(double number) : data_(number) {}
  Value(std::string text);
  Value(const char* text) : Value(std::string(text)) {}
  explicit Value(List items);

  /// Reads a bare word from a table or a command line: a number, true or false, else a string.
  static Value from_text(std::string_view text);

  Kind kind() const { return static_cast<Kind>(data_.index()); }
  /// Booleans count as integers, and integers as numbers.
  bool is_integer() const { return kind() == Kind::integer || kind() == Kind::boolean; }
  bool is_number() const { return is_integer() || kind() == Kind::real; }
  bool is_string() const { return kind() == Kind::string; }
  bool is_list() const { return kind() == Kind::list; }

  /// Each of these throws InputError for a value of another kind. A whole real is an integer.
  std::int64_t as_integer() const {
    const auto* number = std::get_if<std::int64_t>(&data_);
    return number != nullptr ? *number : convert_to_integer();
  }
  double as_real() const;
  const std::string& as_string() const;
  const List& as_list() const;
  bool truthy() const;

  /// As Python prints it: `32`, `0.5`, `True`, `'row'`, `[2, 0, 1]`.
  std::string repr() const;
  /// As a macro, argument or environment variable wants it: `32`, `0.5`, `1`, `row`, `2,0,1`.
  std::string text() const;

  /// Numbers compare by value, so 1 == 1.0 == True.
  friend bool operator==(const Value& a, const Value& b);
  /// Unordered where Python would raise a TypeError, and for NaN.
  friend std::partial_ordering operator<=>(const Value& a, const Value& b);

 private:
  std::int64_t convert_to_integer() const;

  std::variant<std::monostate, bool, std::int64_t, double, std::shared_ptr<const std::string>,
               std::shared_ptr<const List>>
      data_;
};

using Variables = std::map<std::string, Value, std::less<>>;

}  // namespace tilewise
