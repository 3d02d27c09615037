#include "rank/coverage.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace tilewise::ranking {
namespace {

/// Calls `visit(word, bit)` for each pair.
template <typename Visit>
void each_setting_pair(const CoarseSettings& values, const Visit& visit) {
  std::size_t pair = 0;
#pragma GCC unroll 14
  for (std::size_t first = 0; first < values.size(); ++first) {
#pragma GCC unroll 14
    for (std::size_t second = first + 1; second < values.size(); ++second, ++pair) {
      visit(16 * pair + values[first], static_cast<std::uint16_t>(1U << values[second]));
    }
  }
}

}  // namespace

void KernelCoverage::add(const CoarseSettings& kernel) {
  each_setting_pair(kernel, [&](std::size_t word, std::uint16_t bit) { seen[word] |= bit; });
}

bool KernelCoverage::is_familiar(const CoarseSettings& kernel) const {
  unsigned unseen = 0;
  each_setting_pair(kernel, [&](std::size_t word, unsigned bit) { unseen |= bit & ~seen[word]; });
  return unseen == 0;
}

void ProblemCoverage::add(const Profile& problem, const std::string& device) {
  devices.insert(device);
  traits.insert(problem.traits.begin(), problem.traits.end());
  for (const auto& [name, size] : problem.sizes) {
    auto range = std::ranges::find(ranges, name, &Range::size);
    if (range == ranges.end()) range = ranges.insert(range, {std::string(name), size, size});
    range->low = std::min(range->low, size);
    range->high = std::max(range->high, size);
  }
}

std::string ProblemCoverage::doubt(const Profile& problem) const {
  for (const std::string& trait : problem.traits) {
    if (!traits.contains(trait)) return "it was trained on no problem with " + trait;
  }
  for (const auto& [name, size] : problem.sizes) {
    const auto range = std::ranges::find(ranges, name, &Range::size);
    if (range == ranges.end() || (2 * size >= range->low && size / 2 <= range->high)) continue;
    return fmt::format("it was trained on {} from {} to {}, not {}", name, range->low, range->high,
                       size);
  }
  return "";
}

std::string ProblemCoverage::doubt_about_device(const std::string& device) const {
  if (devices.contains(device)) return "";
  return fmt::format("it was trained on {}, not {}",
                     join(std::vector(devices.begin(), devices.end()), " and "), device);
}

}  // namespace tilewise::ranking
