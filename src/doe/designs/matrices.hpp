#pragma once

#include <optional>
#include <vector>

/// The combinatorial objects that designs are cut from. They know nothing of factors.
namespace tilewise::doe {

/// Row by row.
using IntegerMatrix = std::vector<std::vector<int>>;

template <typename Entry>
IntegerMatrix tabulate(int rows, int columns, const Entry& entry) {
  IntegerMatrix matrix(rows, std::vector<int>(columns));
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < columns; ++j) matrix[i][j] = entry(i, j);
  }
  return matrix;
}

/// Entries of ±1 with orthogonal columns, the first all ones. Empty where no construction here
/// gives that order; of the multiples of 4 below 116 that is only 92.
std::optional<IntegerMatrix> hadamard_matrix(int order);

/// A zero diagonal, ±1 elsewhere, and orthogonal columns. Empty as above, as for 22, 34 and 36.
std::optional<IntegerMatrix> conference_matrix(int order);

/// A zero diagonal and ±1 elsewhere, for any even order. Its columns are orthogonal where a
/// construction or a search finds that, and otherwise nearly so, as they must be for 22 and 34.
IntegerMatrix nearest_conference_matrix(int order);

/// The greatest cosine between two columns of such a matrix.
double greatest_correlation(const IntegerMatrix& matrix);

/// A small array whose column j takes the values below `levels[j]`, and in which any two columns
/// show every pair of values equally often. Empty if none is found within `most_rows`.
std::optional<IntegerMatrix> orthogonal_array(const std::vector<int>& levels, int most_rows);

}  // namespace tilewise::doe
