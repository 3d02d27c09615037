#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <vector>

#include "module.hpp"
#include "ops/gemm/names.hpp"
#include "tilewise/select.hpp"

namespace tilewise::python {

/// Keyword arguments, read one by one into C++ structures. A fault is a TypeError that names one.
class Keywords {
 public:
  explicit Keywords(nb::dict given) : given_(std::move(given)) {}

  /// Leaves `target` alone if the argument is absent or None. Enumerations go by their names.
  template <typename T>
  void read(const char* name, T& target) {
    const nb::object value = take(name);
    if (!value.is_none()) convert(name, value, target);
  }

  /// Has `parse(text, name, target)` read the argument's spelling, unless it is absent or None.
  template <typename T>
  void read(const char* name, void parse(std::string_view, std::string_view, T&), T& target) {
    const nb::object value = take(name);
    if (!value.is_none()) parse(spelling(value), name, target);
  }

  /// Throws if an argument was given that has not been read.
  void finish() const;

 private:
  nb::object take(const char* name);
  [[noreturn]] static void refuse(const char* name, nb::handle value, const char* expected);

  template <typename T>
  static void convert(const char* name, nb::handle value, std::optional<T>& target) {
    convert(name, value, target.emplace());
  }

  template <typename T>
  static void convert(const char* name, nb::handle value, T& target) {
    if constexpr (std::is_enum_v<T>) {
      target = gemm::parse_name<T>(spelling(value), name);
    } else if (!nb::try_cast(value, target)) {
      refuse(name, value, expectation<T>());
    }
  }

  /// "bfloat16" for torch.bfloat16 too.
  static std::string spelling(nb::handle value);

  template <typename T>
  static constexpr const char* expectation() {
    if (std::is_same_v<T, bool>) return "True or False";
    if (std::is_unsigned_v<T>) return "an integer, 0 or more";
    if (std::is_integral_v<T>) return sizeof(T) == 4 ? "a 32-bit integer" : "a 64-bit integer";
    if (std::is_floating_point_v<T>) return "a number";
    return std::is_same_v<T, std::string> ? "a string" : "a list";
  }

  nb::dict given_;
  std::vector<std::string_view> known_;
};

/// From the arguments that are named as the structure's members, or as the command's options.
Problem read_problem(Keywords& keywords);
Constraints read_constraints(Keywords& keywords);

/// From `device`; by default this thread's GPU.
Device read_device(Keywords& keywords);

}  // namespace tilewise::python
