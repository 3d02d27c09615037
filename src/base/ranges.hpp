#pragma once

#include <functional>
#include <numeric>
#include <vector>

// What C++23 spells with `std::ranges::to`.
namespace tilewise {

/// What `function`, which may be a member, makes of each item, in order.
template <typename Items, typename Function>
auto transformed(const Items& items, const Function& function) {
  std::vector<std::decay_t<decltype(std::invoke(function, *std::begin(items)))>> results;
  results.reserve(std::size(items));
  for (const auto& item : items) results.push_back(std::invoke(function, item));
  return results;
}

/// 0, 1 and so on, below `count`.
template <typename Index = std::size_t>
std::vector<Index> indices(std::size_t count) {
  std::vector<Index> all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

}  // namespace tilewise
