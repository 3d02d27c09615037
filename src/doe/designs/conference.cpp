#include "doe/designs/matrices.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "space/random.hpp"

namespace tilewise::doe {
namespace {

/// Mathon's matrix of order 46: a border, round a circulant of five blocks. A block's rows and
/// columns are the points of the plane over three elements, and its signs follow lines there.
IntegerMatrix mathon_matrix() {
  const auto block = [](int which, int p, int q) {
    if (which > 2) std::swap(p, q);
    if (which == 0) return p / 3 == q / 3 || p % 3 == q % 3 ? 1 : -1;
    if (which == 1 || which == 4) return (p / 3 + q / 3 + q) % 3 == 0 ? -1 : 1;
    return (p + q / 3 + 2 * q) % 3 == 0 ? 1 : -1;
  };
  return tabulate(46, 46, [&](int i, int j) {
    if (i == j) return 0;
    return i == 45 || j == 45 ? 1 : block((5 + j / 9 - i / 9) % 5, i % 9, j % 9);
  });
}

/// A tabu search for the first rows of circulants whose autocorrelations cancel at every shift.
/// The very first entry is zero, and the others are ±1.
class CirculantSearch {
 public:
  CirculantSearch(int count, int length)
      : length_(length),
        rows_(tabulate(count, length, [](int, int) { return 0; })),
        sums_(length / 2 + 1) {
    for (int cell = 1; cell < count * length; ++cell) add(cell, random_.chance(0.5) ? 1 : -1);
  }

  IntegerMatrix best_rows() {
    const int cells = static_cast<int>(rows_.size()) * length_;
    std::vector<int> free_from(cells);
    IntegerMatrix best;
    int least = INT_MAX;
    for (int move = 0; move < most_moves && least > 0; ++move) {
      std::pair choice(INT_MAX, 0);
      for (int cell = 1; cell < cells; ++cell) {
        if (free_from[cell] <= move) choice = std::min(choice, {misfit_if_flipped(cell), cell});
      }
      const auto [misfit, cell] = choice;
      add(cell, -2 * rows_[cell / length_][cell % length_]);
      free_from[cell] = move + 2 + static_cast<int>(random_.below(cells / 6));
      if (misfit >= least) continue;
      least = misfit;
      best = rows_;
    }
    return best;
  }

 private:
  static constexpr int most_moves = 50'000;

  /// The two entries that lie `shift` away from a cell, round its row.
  int neighbours(const std::vector<int>& row, int at, int shift) const {
    return row[at + shift - (at + shift < length_ ? 0 : length_)] +
           row[at - shift + (at < shift ? length_ : 0)];
  }

  void add(int cell, int change) {
    std::vector<int>& row = rows_[cell / length_];
    const int at = cell % length_;
    for (int shift = 1; shift <= length_ / 2; ++shift)
      sums_[shift] += change * neighbours(row, at, shift);
    row[at] += change;
  }

  int misfit_if_flipped(int cell) const {
    const std::vector<int>& row = rows_[cell / length_];
    const int at = cell % length_;
    int misfit = 0;
    for (int shift = 1; shift <= length_ / 2; ++shift) {
      const int sum = sums_[shift] - 2 * row[at] * neighbours(row, at, shift);
      misfit += sum * sum;
    }
    return misfit;
  }

  int length_;
  Random random_{0};
  IntegerMatrix rows_;
  /// Of the rows' periodic autocorrelations, by shift.
  std::vector<int> sums_;
};

/// Goethals and Seidel's array of four circulants, or its top left quarter for two. Whatever the
/// circulants are, columns from different blocks are orthogonal.
IntegerMatrix circulant_array(const IntegerMatrix& rows) {
  constexpr std::array<std::array<int, 4>, 4> signs{
      {{1, 1, 1, 1}, {-1, 1, 1, -1}, {-1, -1, 1, 1}, {-1, 1, -1, 1}}};
  const auto length = static_cast<int>(rows.front().size());
  const int order = static_cast<int>(rows.size()) * length;
  return tabulate(order, order, [&](int i, int j) {
    const int down = i / length;
    const int across = j / length;
    // Off the diagonal, blocks have their columns reversed, and the inner ones are transposed.
    int shift = (down == across ? j % length : length - 1 - j % length) - i % length;
    if (down != across && down > 0 && across > 0) shift = -shift;
    return signs[down][across] * rows[down ^ across][(shift + length) % length];
  });
}

}  // namespace

IntegerMatrix nearest_conference_matrix(int order) {
  if (const auto known = conference_matrix(order)) return *known;
  if (order == 46) return mathon_matrix();
  const int count = order % 4 == 0 ? 4 : 2;
  return circulant_array(CirculantSearch(count, order / count).best_rows());
}

double greatest_correlation(const IntegerMatrix& matrix) {
  int greatest = 0;
  for (std::size_t a = 0; a < matrix.size(); ++a) {
    for (std::size_t b = 0; b < a; ++b) {
      int dot = 0;
      for (const std::vector<int>& row : matrix) dot += row[a] * row[b];
      greatest = std::max(greatest, std::abs(dot));
    }
  }
  return greatest / static_cast<double>(matrix.size() - 1);
}

}  // namespace tilewise::doe
