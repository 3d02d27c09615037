#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <vector>

namespace tilewise::doe {

/// Gram and Schmidt's method on the first `rows` rows. Any further rows are carried along, so an
/// identity there records the change of basis. Says whether each column adds something to those
/// before it; only those that do are normalised.
inline std::vector<bool> orthonormalize(Eigen::MatrixXd& matrix, Eigen::Index rows) {
  const auto measured = [&](Eigen::Index column) { return matrix.col(column).head(rows); };
  std::vector<bool> independent;
  std::vector<Eigen::Index> basis;
  for (Eigen::Index j = 0; j < matrix.cols(); ++j) {
    const double least_length = 1e-7 * std::max(measured(j).norm(), 1.0);
    for (const Eigen::Index k : basis)
      matrix.col(j) -= measured(k).dot(measured(j)) * matrix.col(k);
    independent.push_back(std::ssize(basis) < rows && measured(j).norm() > least_length);
    if (!independent.back()) continue;
    matrix.col(j) /= measured(j).norm();
    basis.push_back(j);
  }
  return independent;
}

}  // namespace tilewise::doe
