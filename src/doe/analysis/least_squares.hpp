#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

namespace tilewise::analysis {

/// Wider than the data, so that cancellation eats guard digits rather than the answer.
using Real = long double;

struct Entry {
  std::size_t column = 0;
  Real value = 0;
};

/// A row of a model matrix, or any other combination of coefficients.
using SparseRow = std::vector<Entry>;

/// The adjacent columns of one term.
struct ColumnGroup {
  std::size_t first = 0;
  std::size_t count = 0;
  /// Whether its other columns stay when one of them proves redundant.
  bool divisible = false;
};

struct SumOfSquares {
  double sum = 0;
  int df = 0;

  /// NaN without degrees of freedom.
  double mean() const;
};

/// Weighted least squares over sparse rows, which are generated on demand and never stored. Columns
/// enter in order, and one that the earlier ones determine is dropped, with a coefficient of zero.
class LeastSquares {
 public:
  /// Writes the row of that index, in order of column.
  using RowSource = std::function<void(std::size_t, SparseRow&)>;

  LeastSquares(std::vector<ColumnGroup> groups, const RowSource& source,
               std::span<const double> weights, std::span<const Real> y);

  int rank() const { return rank_; }
  /// How many of a group's columns were kept.
  int rank(std::size_t group) const;
  /// For each of a group's redundant columns, a combination of columns that is zero in every row.
  const std::vector<SparseRow>& redundancies(std::size_t group) const {
    return redundancies_[group];
  }
  /// A basis of all such combinations.
  std::vector<SparseRow> null_space() const;

  Real estimate(const SparseRow& combination) const;
  /// The estimate's variance if that of an observation is 1.
  Real variance(const SparseRow& combination) const;
  /// False if the estimate depends on which columns of a divisible group were dropped.
  bool is_estimable(const SparseRow& combination) const;

  /// What a group explains when it enters last, in the model that lacks the `absent` groups.
  SumOfSquares explained(std::size_t group, std::span<const std::size_t> absent) const;
  /// The same if the response were exactly the model with these coefficients.
  SumOfSquares explained(std::size_t group, std::span<const std::size_t> absent,
                         const SparseRow& truth) const;

  /// For each row.
  const std::vector<Real>& fitted() const { return fitted_; }
  const std::vector<double>& leverages() const { return leverages_; }

 private:
  template <typename Scalar>
  void solve(const RowSource& source, std::span<const double> weights, std::span<const Real> y);
  void refine(const RowSource& source, std::span<const double> weights, std::span<const Real> y);
  SumOfSquares explained(std::size_t group, std::span<const std::size_t> absent,
                         const std::vector<Real>& moments,
                         const std::vector<Real>& coefficients) const;
  bool is_entangled(std::size_t group) const;

  std::vector<ColumnGroup> groups_;
  std::size_t width_;
  /// Small problems are solved in Real throughout, and large ones in double.
  bool small_ = false;
  int rank_ = 0;
  std::vector<bool> kept_;
  std::vector<std::vector<SparseRow>> redundancies_;
  std::vector<Real> gram_;     // X'WX
  std::vector<Real> moments_;  // X'Wy
  std::vector<Real> inverse_;  // of the kept part of gram_, and zero elsewhere
  std::vector<Real> coefficients_;
  std::vector<Real> fitted_;
  std::vector<double> leverages_;
};

}  // namespace tilewise::analysis
