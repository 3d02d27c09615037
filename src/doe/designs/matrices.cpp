#include "doe/designs/matrices.hpp"

#include <algorithm>
#include <cstdint>
#include <map>
#include <numeric>

namespace tilewise::doe {
namespace {

/// A finite field. An element's digits in base `prime` are a polynomial's coefficients.
class GaloisField {
 public:
  /// Empty unless `order` is a power of a prime.
  static std::optional<GaloisField> of_order(int order) {
    if (order < 2) return std::nullopt;
    int prime = 2;
    while (order % prime != 0) ++prime;
    int rest = order;
    while (rest % prime == 0) rest /= prime;
    return rest == 1 ? std::optional(GaloisField(order, prime)) : std::nullopt;
  }

  /// a + times · b, for a whole number of times.
  int add(int a, int b, int times = 1) const {
    int sum = 0;
    for (int place = 1; place < order_; place *= prime_) {
      sum += (a / place + times * (b / place)) % prime_ * place;
    }
    return sum;
  }
  int multiply(int a, int b) const {
    return a == 0 || b == 0 ? 0 : powers_[(logarithms_[a] + logarithms_[b]) % (order_ - 1)];
  }
  /// Whether a − b is zero (0), a square (1) or neither (−1).
  int character_of_difference(int a, int b) const {
    if (a == b) return 0;
    return logarithms_[add(a, b, prime_ - 1)] % 2 == 0 ? 1 : -1;
  }

 private:
  GaloisField(int order, int prime) : order_(order), prime_(prime), logarithms_(order) {
    // Tries each value for x^degree, until the powers of x run through every other element.
    for (int reduction = 1; std::ssize(powers_) != order - 1; ++reduction) {
      if (reduction % prime == 0) continue;
      powers_.clear();
      int power = 1;
      do {
        logarithms_[power] = static_cast<int>(powers_.size());
        powers_.push_back(power);
        power = add(power * prime % order, reduction, power * prime / order);
      } while (power != 1);
    }
  }

  int order_;
  int prime_;
  std::vector<int> logarithms_;
  std::vector<int> powers_;
};

/// Sylvester's [1 1; 1 −1], for the four quarters of a matrix of twice the order `half`.
int quarter_sign(int i, int j, int half) { return i >= half && j >= half ? -1 : 1; }

std::optional<IntegerMatrix> unnormalised_hadamard(int order) {
  if (order == 1) return IntegerMatrix{{1}};
  if (order != 2 && order % 4 != 0) return std::nullopt;
  const int half = order / 2;
  if (const auto skew = conference_matrix(order); skew && order > 2) {
    return tabulate(order, order, [&](int i, int j) { return i == j ? 1 : (*skew)[i][j]; });
  }
  if (const auto smaller = unnormalised_hadamard(half)) {
    return tabulate(order, order, [&](int i, int j) {
      return quarter_sign(i, j, half) * (*smaller)[i % half][j % half];
    });
  }
  const auto symmetric = conference_matrix(half);
  if (!symmetric) return std::nullopt;
  return tabulate(order, order, [&](int i, int j) {  // Paley's second construction
    if (i % half == j % half) return i < half && j < half ? 1 : -1;
    return quarter_sign(i, j, half) * (*symmetric)[i % half][j % half];
  });
}

/// A square matrix in which any two columns differ by each of `levels` values equally often.
std::optional<IntegerMatrix> difference_scheme(int size, int levels) {
  if (size == 1) return IntegerMatrix{{0}};
  if (levels == 2) {
    const auto signs = hadamard_matrix(size);
    if (!signs) return std::nullopt;
    return tabulate(size, size, [&](int i, int j) { return (1 - (*signs)[i][j]) / 2; });
  }
  if (levels == 3 && size == 6) {
    return IntegerMatrix{{0, 0, 0, 0, 0, 0}, {0, 0, 1, 1, 2, 2}, {0, 1, 0, 2, 1, 2},
                         {0, 1, 2, 0, 2, 1}, {0, 2, 1, 2, 0, 1}, {0, 2, 2, 1, 1, 0}};
  }
  // A larger field's multiplication table, cut down to its last digits.
  const auto field = size % levels == 0 ? GaloisField::of_order(size) : std::nullopt;
  if (!field) return std::nullopt;
  return tabulate(size, size, [&](int i, int j) { return field->multiply(i, j) % levels; });
}

/// Builds arrays by one rule. A difference scheme with q levels, stacked q times with each value
/// added in turn, gives q-level columns that are orthogonal to anything that depends on the
/// scheme's row alone. So the other columns are a smaller array of the same kind.
class ArrayBuilder {
 public:
  /// How many columns are wanted with each number of levels.
  using Wanted = std::map<int, int>;
  using Columns = std::multimap<int, std::vector<int>>;

  explicit ArrayBuilder(int most_rows) : most_rows_(most_rows) {}

  struct Step {
    std::int64_t rows = 1;
    /// Zero for the columns of a Hadamard matrix, which end the recursion.
    int levels = 0;
    int scheme_size = 0;
  };

  Step best_step(const Wanted& wanted) {
    if (wanted.empty()) return {};
    if (const auto known = steps_.find(wanted); known != steps_.end()) return known->second;
    Step best{.rows = most_rows_ + 1};
    if (steps_.size() > most_states) return best;
    if (wanted.size() == 1 && wanted.contains(2)) {
      for (best.rows = wanted.at(2) + 1; !scheme(best.rows, 2);) ++best.rows;
      return best;
    }
    for (const auto& [levels, count] : wanted) {
      for (int size = 1; size <= count * levels && size * levels < best.rows; ++size) {
        if (!scheme(size, levels)) continue;
        const std::int64_t rows =
            levels * std::lcm(size, best_step(less(wanted, levels, size)).rows);
        if (rows < best.rows) best = {rows, levels, size};
      }
    }
    return steps_[wanted] = best;
  }

  Columns build(const Wanted& wanted) {
    Columns columns;
    if (wanted.empty()) return columns;
    const auto [rows, levels, size] = best_step(wanted);
    const auto add_column = [&, rows = rows](int its_levels, const auto& entry) {
      columns.emplace(its_levels, tabulate(1, rows, [&](int, int i) { return entry(i); }).front());
    };
    if (levels == 0) {
      const IntegerMatrix& bits = *scheme(rows, 2);
      for (int j = 1; j <= wanted.at(2); ++j) add_column(2, [&](int i) { return bits[i][j]; });
      return columns;
    }
    const IntegerMatrix& differences = *scheme(size, levels);
    const auto field = GaloisField::of_order(levels);
    for (const auto& rest : build(less(wanted, levels, size))) {
      add_column(rest.first, [&](int i) { return rest.second[i / levels % rest.second.size()]; });
    }
    for (int j = 0; j < std::min(size, wanted.at(levels)); ++j) {
      add_column(levels, [&](int i) {
        return field ? field->add(differences[i / levels % size][j], i % levels) : i % levels;
      });
    }
    return columns;
  }

 private:
  static constexpr std::size_t most_states = 20'000;
  static constexpr int largest_scheme = 256;

  static Wanted less(Wanted wanted, int levels, int count) {
    wanted[levels] -= count;
    if (wanted[levels] <= 0) wanted.erase(levels);
    return wanted;
  }

  const std::optional<IntegerMatrix>& scheme(int size, int levels) {
    const auto [entry, fresh] = schemes_.try_emplace({size, levels});
    if (fresh && size <= largest_scheme) entry->second = difference_scheme(size, levels);
    return entry->second;
  }

  int most_rows_;
  std::map<Wanted, Step> steps_;
  std::map<std::pair<int, int>, std::optional<IntegerMatrix>> schemes_;
};

}  // namespace

std::optional<IntegerMatrix> hadamard_matrix(int order) {
  const auto raw = unnormalised_hadamard(order);
  if (!raw) return std::nullopt;
  const IntegerMatrix& h = *raw;
  return tabulate(order, order,
                  [&](int i, int j) { return h[i][j] * h[i][0] * h[0][j] * h[0][0]; });
}

/// It is skew where the order is a multiple of 4, and symmetric elsewhere.
std::optional<IntegerMatrix> conference_matrix(int order) {
  if (order % 2 != 0) return std::nullopt;
  if (const auto field = GaloisField::of_order(order - 1)) {  // Paley's construction
    return tabulate(order, order, [&](int i, int j) {
      if (i > 0 && j > 0) return field->character_of_difference(i - 1, j - 1);
      if (i == j) return 0;
      return j == 0 && order % 4 == 0 ? -1 : 1;
    });
  }
  const int half = order / 2;
  const auto skew = order % 8 == 0 ? conference_matrix(half) : std::nullopt;
  if (!skew) return std::nullopt;
  return tabulate(order, order, [&](int i, int j) {
    if (i % half == j % half) return (j - i) / half;
    return quarter_sign(i, j, half) * (*skew)[i % half][j % half];
  });
}

std::optional<IntegerMatrix> orthogonal_array(const std::vector<int>& levels, int most_rows) {
  ArrayBuilder::Wanted wanted;
  for (const int count : levels) ++wanted[count];
  ArrayBuilder builder(most_rows);
  const std::int64_t rows = builder.best_step(wanted).rows;
  if (rows > most_rows) return std::nullopt;
  ArrayBuilder::Columns columns = builder.build(wanted);
  IntegerMatrix array(rows);
  for (const int count : levels) {
    const auto column = columns.extract(columns.lower_bound(count));
    for (std::size_t i = 0; i < array.size(); ++i) array[i].push_back(column.mapped()[i]);
  }
  return array;
}

}  // namespace tilewise::doe
