#include "doe/designs/fraction.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "space/random.hpp"

namespace tilewise::doe {
namespace {

constexpr int most_base_factors = 12;
constexpr int longest_word = most_base_factors + 1;

/// How many sets of columns there are of each size. Compared as a whole, less is less aberration.
using SetCounts = std::array<std::int64_t, longest_word + 1>;

/// A set of columns, with the number of its subsets whose product is each possible column. Those
/// whose product is 1 are the words of the defining relation.
class ColumnSet {
 public:
  explicit ColumnSet(int base_factors) : subsets_(std::size_t{1} << base_factors) {
    subsets_[0][0] = 1;
    for (int i = 0; i < base_factors; ++i) add(1U << i);
  }

  const std::vector<std::uint32_t>& columns() const { return columns_; }
  const SetCounts& word_lengths() const { return subsets_[0]; }

  void add(std::uint32_t column) {
    for (int size = longest_word; size > 0; --size) count(column, size, 1);
    columns_.push_back(column);
  }

  void remove(std::size_t index) {
    for (int size = 1; size <= longest_word; ++size) count(columns_[index], size, -1);
    columns_.erase(columns_.begin() + static_cast<std::ptrdiff_t>(index));
  }

  /// The candidate that would add the fewest short words; of equals, the first.
  std::uint32_t best_of(const std::vector<std::uint32_t>& candidates) const {
    return std::ranges::min(candidates, {},
                            [&](std::uint32_t column) -> const auto& { return subsets_[column]; });
  }

 private:
  void count(std::uint32_t column, int size, int sign) {
    for (std::uint32_t product = 0; product < subsets_.size(); ++product) {
      subsets_[product][size] += sign * subsets_[product ^ column][size - 1];
    }
  }

  std::vector<SetCounts> subsets_;
  std::vector<std::uint32_t> columns_;
};

/// Picks columns greedily, some by chance, then exchanges each in turn for the best there is.
ColumnSet descend(int factors, int base_factors, std::vector<std::uint32_t> candidates,
                  Random& random) {
  random.shuffle(candidates);
  ColumnSet set(base_factors);
  const double boldness = random.uniform();
  for (int i = base_factors; i < factors; ++i) {
    set.add(random.chance(boldness) ? random.pick(candidates) : set.best_of(candidates));
  }
  for (SetCounts before{}; before != set.word_lengths();) {
    before = set.word_lengths();
    for (int i = base_factors; i < factors; ++i) {
      set.remove(base_factors);
      set.add(set.best_of(candidates));
    }
  }
  return set;
}

ColumnSet least_aberration(int factors, int base_factors) {
  std::vector<std::uint32_t> all;
  // Odd products alone make no word of odd length, which greed would seldom discover.
  std::vector<std::uint32_t> odd;
  for (std::uint32_t column = 1; column < 1U << base_factors; ++column) {
    all.push_back(column);
    if (std::popcount(column) % 2 == 1) odd.push_back(column);
  }
  Random random(0);
  ColumnSet best = descend(factors, base_factors, odd, random);
  const int starts = std::clamp((400'000 >> base_factors) / factors, 2, 200);
  for (int start = 0; start < starts; ++start) {
    ColumnSet set = descend(factors, base_factors, start % 4 == 3 ? odd : all, random);
    if (set.word_lengths() < best.word_lengths()) best = std::move(set);
  }
  return best;
}

/// Rao's bound: no fraction of this resolution has fewer runs.
double fewest_runs(int factors, int resolution) {
  const int half = (resolution - 1) / 2;
  double runs = 1;
  double subsets = 1;
  for (int size = 1; size <= half; ++size) runs += subsets = subsets * (factors - size + 1) / size;
  return resolution % 2 == 1 ? runs : runs + subsets * (factors - half) / factors;
}

}  // namespace

IntegerMatrix Fraction::signs() const {
  IntegerMatrix runs(std::size_t{1} << base_factors);
  for (std::uint32_t run = 0; run < runs.size(); ++run) {
    for (const std::uint32_t column : columns) {
      runs[run].push_back(std::popcount(column & ~run) % 2 == 0 ? 1 : -1);
    }
  }
  return runs;
}

std::optional<Fraction> find_fraction(int factors, int resolution) {
  for (int base = std::bit_width(static_cast<unsigned>(factors)); base <= most_base_factors;
       ++base) {
    if (fewest_runs(factors, resolution) > 1 << base) continue;
    const ColumnSet set = least_aberration(factors, base);
    const auto* lengths = set.word_lengths().data();
    if (std::any_of(lengths + 1, lengths + resolution, [](auto words) { return words > 0; }))
      continue;
    Fraction fraction{base, set.columns()};
    std::sort(fraction.columns.begin() + base, fraction.columns.end());
    return fraction;
  }
  return std::nullopt;
}

}  // namespace tilewise::doe
