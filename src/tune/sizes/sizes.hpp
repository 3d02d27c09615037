#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "space/value.hpp"

namespace tilewise {

inline constexpr std::size_t most_sizes = 1000;

/// Problems that differ in the values of some constants.
struct SizeList {
  /// In their author's order.
  std::vector<std::string> names;
  std::vector<Variables> sizes{{}};

  /// Combines each size with each of these values of one more constant, from "N=256,1024".
  void cross(std::string_view setting);
  /// A row for each size, less repeats. Only the `known` columns count, and a note names the rest.
  static SizeList read(const std::filesystem::path& table, std::span<const std::string> known);
};

/// Whether the constant is a positive number in all the sizes, so that there are sizes between
/// them. Any other, such as a type's name or a flag, only tells kinds of problem apart.
bool is_magnitude(std::span<const Variables> sizes, const std::string& name);

/// In octaves. Sizes of different kinds are far apart.
double size_distance(const Variables& a, const Variables& b);

/// The places in `sizes`, from the nearest to `size` on.
std::vector<std::size_t> by_nearness(std::span<const Variables> sizes, const Variables& size);

}  // namespace tilewise
