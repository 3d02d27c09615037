#pragma once

#include "doe/designs/matrices.hpp"

namespace tilewise::doe {

/// A zero diagonal and ±1 elsewhere, for any even order. Its columns are orthogonal where a
/// construction or a search finds that, and otherwise nearly so, as they must be for 22 and 34.
IntegerMatrix nearest_conference_matrix(int order);

/// The greatest cosine between two columns of such a matrix.
double greatest_correlation(const IntegerMatrix& matrix);

}  // namespace tilewise::doe
