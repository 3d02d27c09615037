#pragma once

#include <cstdint>
#include <random>
#include <utility>

namespace tilewise::doe {

/// Shuffles exactly as Python's `random.Random(seed).shuffle` does. Result files that other tools
/// wrote mean nothing without that order.
class PythonRandom {
 public:
  explicit PythonRandom(std::int64_t seed);

  template <typename Items>
  void shuffle(Items&& items) {
    for (std::size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[below(i)]);
  }

 private:
  std::uint32_t below(std::uint32_t bound);

  std::mt19937 twister_;
};

}  // namespace tilewise::doe
