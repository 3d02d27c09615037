#include "doe/analysis/least_squares.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.hpp"

namespace tilewise::analysis {
namespace {

/// A column is redundant if the earlier ones leave less than this share of its square.
constexpr double redundant_share = 1e-10;
constexpr double negligible_weight = 1e-7;
/// Up to this variance inflation factor, a large problem isn't worth another pass to refine.
constexpr double harmless_inflation = 20;
constexpr std::size_t cached_entries = 60'000;
/// In multiplications.
constexpr double small_problem_cost = 3e7;
constexpr double most_problem_cost = 4e10;

template <typename Scalar>
using Matrix = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// The Cholesky factor of some of a symmetric matrix's columns, grown one column at a time.
template <typename Scalar>
class GrowingFactor {
 public:
  GrowingFactor(const std::vector<Real>& matrix, std::size_t width, std::size_t capacity)
      : matrix_(matrix), width_(width), lower_(Matrix<Scalar>::Zero(capacity + 1, capacity + 1)) {}

  const std::vector<std::size_t>& columns() const { return columns_; }
  void shrink(std::size_t size) { columns_.resize(size); }

  /// Adds a column, unless it is redundant or its square is no more than `floor`.
  bool add(std::size_t column, Real floor = 0) {
    const Real* source = &matrix_[column * width_];
    const Eigen::Index size = std::ssize(columns_);
    auto row = lower_.row(size);
    for (Eigen::Index i = 0; i < size; ++i) {
      row(i) = (static_cast<Scalar>(source[columns_[i]]) - lower_.row(i).head(i).dot(row.head(i))) /
               lower_(i, i);
    }
    const Scalar rest = static_cast<Scalar>(source[column]) - row.head(size).squaredNorm();
    if (source[column] <= floor || rest <= redundant_share * source[column]) return false;
    row(size) = std::sqrt(rest);
    columns_.push_back(column);
    return true;
  }

  /// The column that `add` has just refused, less its expression in the others.
  SparseRow redundancy(std::size_t column) {
    const Eigen::Index size = std::ssize(columns_);
    auto rest = lower_.row(size);
    SparseRow combination{{column, 1}};
    for (Eigen::Index i = size - 1; i >= 0; --i) {
      const Scalar weight = rest(i) / lower_(i, i);
      rest.head(i) -= weight * lower_.row(i).head(i);
      if (std::abs(weight) > negligible_weight) combination.push_back({columns_[i], -weight});
    }
    return combination;
  }

  /// What the columns from position `start` on add to v'A⁻¹v.
  SumOfSquares gain(const std::vector<Real>& vector, std::size_t start) {
    const Eigen::Index size = std::ssize(columns_);
    auto z = lower_.row(size);
    for (Eigen::Index i = 0; i < size; ++i) {
      z(i) = (static_cast<Scalar>(vector[columns_[i]]) - lower_.row(i).head(i).dot(z.head(i))) /
             lower_(i, i);
    }
    const Eigen::Index count = size - static_cast<Eigen::Index>(start);
    return {static_cast<double>(z.segment(start, count).squaredNorm()), static_cast<int>(count)};
  }

  /// With zeros for the columns that were never added.
  Matrix<Scalar> inverse() const {
    const Eigen::Index size = std::ssize(columns_);
    Matrix<Scalar> root = Matrix<Scalar>::Identity(size, size);  // row j is column j of L⁻¹
    Matrix<Scalar> result = Matrix<Scalar>::Zero(width_, width_);
    for (Eigen::Index j = 0; j < size; ++j) {
      auto row = root.row(j);
      for (Eigen::Index i = j; i < size; ++i)
        row(i) =
            (row(i) - lower_.row(i).segment(j, i - j).dot(row.segment(j, i - j))) / lower_(i, i);
      for (Eigen::Index i = 0; i <= j; ++i) {
        result(columns_[i], columns_[j]) = result(columns_[j], columns_[i]) =
            root.row(i).tail(size - j).dot(row.tail(size - j));
      }
    }
    return result;
  }

 private:
  const std::vector<Real>& matrix_;
  std::size_t width_;
  Matrix<Scalar> lower_;  // its first unused row is scratch space
  std::vector<std::size_t> columns_;
};

template <typename Scalar>
SumOfSquares gain_of_last(const std::vector<Real>& matrix, const std::vector<Real>& vector,
                          const std::vector<ColumnGroup>& groups) {
  std::size_t capacity = 0;
  for (const ColumnGroup& group : groups) capacity += group.count;
  GrowingFactor<Scalar> factor(matrix, vector.size(), capacity);
  std::size_t start = 0;
  for (const ColumnGroup& group : groups) {
    start = factor.columns().size();
    for (std::size_t i = 0; i < group.count; ++i) factor.add(group.first + i);
  }
  return factor.gain(vector, start);
}

/// A row in the solver's own precision, for the two loops that are quadratic in its length.
template <typename Scalar>
struct PackedRow {
  std::vector<std::size_t> columns;
  std::vector<Scalar> values;

  void assign(const SparseRow& row) {
    columns.resize(row.size());
    values.resize(row.size());
    for (std::size_t i = 0; i < row.size(); ++i) {
      columns[i] = row[i].column;
      values[i] = static_cast<Scalar>(row[i].value);
    }
  }

  bool is_dense() const { return !columns.empty() && columns.back() + 1 == columns.size(); }
  auto head(std::size_t count) const {
    return Eigen::Matrix<Scalar, 1, Eigen::Dynamic>::Map(values.data(), count);
  }

  /// Adds entry i's part of the row's outer product to a lower triangle.
  void add_products(Matrix<Scalar>& matrix, std::size_t i, Scalar weight) const {
    auto target = matrix.row(columns[i]);
    const Scalar scale = weight * values[i];
    if (is_dense()) {
      target.head(i + 1) += scale * head(i + 1);
      return;
    }
    for (std::size_t j = 0; j <= i; ++j) target(columns[j]) += scale * values[j];
  }

  /// Entry i's part of x'Ax.
  Scalar quadratic_part(const Matrix<Scalar>& matrix, std::size_t i) const {
    const auto row = matrix.row(columns[i]);
    Scalar sum = 0;
    if (is_dense()) {
      sum = row.head(i).dot(head(i));
    } else {
      for (std::size_t j = 0; j < i; ++j) sum += row(columns[j]) * values[j];
    }
    return values[i] * (2 * sum + row(columns[i]) * values[i]);
  }
};

/// Calls `on_row` for each row, and `on_entry` for each of its entries. A wide model's matrices
/// don't fit the cache, so a batch of rows is visited one strip of columns at a time.
template <typename Scalar, typename OnRow, typename OnEntry>
void sweep_rows(const LeastSquares::RowSource& source, std::size_t rows, std::size_t width,
                const OnRow& on_row, const OnEntry& on_entry) {
  const std::size_t strip = cached_entries / width;
  std::vector<PackedRow<Scalar>> batch(strip < width ? std::min<std::size_t>(rows, 2048) : 1);
  SparseRow row;
  for (std::size_t first = 0; first < rows; first += batch.size()) {
    std::vector<std::size_t> cursors(std::min(batch.size(), rows - first));
    for (std::size_t r = 0; r < cursors.size(); ++r) {
      source(first + r, row);
      on_row(first + r, row);
      batch[r].assign(row);
    }
    for (std::size_t end = strip; end < width + strip; end += strip) {
      for (std::size_t r = 0; r < cursors.size(); ++r) {
        const std::vector<std::size_t>& columns = batch[r].columns;
        for (std::size_t& i = cursors[r]; i < columns.size() && columns[i] < end; ++i)
          on_entry(first + r, batch[r], i);
      }
    }
  }
}

double estimated_cost(const LeastSquares::RowSource& source, std::size_t rows, std::size_t width) {
  const std::size_t stride = rows / 256 + 1;
  double cost = std::pow(width, 3);
  SparseRow row;
  for (std::size_t i = 0; i < rows; i += stride) {
    source(i, row);
    cost += static_cast<double>(stride * row.size() * row.size());
  }
  return cost;
}

}  // namespace

double SumOfSquares::mean() const {
  return df > 0 ? sum / df : std::numeric_limits<double>::quiet_NaN();
}

LeastSquares::LeastSquares(std::vector<ColumnGroup> groups, const RowSource& source,
                           std::span<const double> weights, std::span<const Real> y)
    : groups_(std::move(groups)),
      width_(groups_.back().first + groups_.back().count),
      kept_(width_),
      redundancies_(groups_.size()),
      moments_(width_),
      coefficients_(width_),
      fitted_(y.size()),
      leverages_(y.size()) {
  const double cost = estimated_cost(source, y.size(), width_);
  if (cost > most_problem_cost) {
    reject("fitting {} coefficients to {} distinct runs would take too long; name fewer terms",
           width_, y.size());
  }
  small_ = cost < small_problem_cost;
  small_ ? solve<Real>(source, weights, y) : solve<double>(source, weights, y);
}

template <typename Scalar>
void LeastSquares::solve(const RowSource& source, std::span<const double> weights,
                         std::span<const Real> y) {
  Matrix<Scalar> matrix = Matrix<Scalar>::Zero(width_, width_);
  sweep_rows<Scalar>(
      source, y.size(), width_,
      [&](std::size_t r, const SparseRow& row) {
        const Real weighted = weights[r] * y[r];
        for (const auto& [column, value] : row) moments_[column] += value * weighted;
      },
      [&](std::size_t r, const PackedRow<Scalar>& row, std::size_t i) {
        row.add_products(matrix, i, weights[r]);
      });
  gram_.resize(width_ * width_);
  for (std::size_t i = 0; i < width_; ++i) {
    for (std::size_t j = 0; j <= i; ++j)
      gram_[i * width_ + j] = gram_[j * width_ + i] = matrix(i, j);
  }

  GrowingFactor<Scalar> factor(gram_, width_, width_);
  for (std::size_t g = 0; g < groups_.size(); ++g) {
    const std::size_t before = factor.columns().size();
    for (std::size_t i = 0; i < groups_[g].count; ++i) {
      const std::size_t column = groups_[g].first + i;
      if (!factor.add(column, 1e-24 * gram_[0]))
        redundancies_[g].push_back(factor.redundancy(column));
    }
    if (!groups_[g].divisible && !redundancies_[g].empty()) factor.shrink(before);
  }
  for (const std::size_t column : factor.columns()) kept_[column] = true;
  rank_ = static_cast<int>(factor.columns().size());
  matrix = factor.inverse();
  inverse_.assign(matrix.data(), matrix.data() + matrix.size());

  for (std::size_t i = 0; i < width_; ++i) {
    for (std::size_t j = 0; j < width_; ++j)
      coefficients_[i] += inverse_[i * width_ + j] * moments_[j];
  }
  Real inflation = 0;
  for (std::size_t i = 0; i < width_; ++i)
    inflation = std::max(inflation, gram_[i * (width_ + 1)] * inverse_[i * (width_ + 1)]);
  if (small_ || inflation > harmless_inflation) refine(source, weights, y);
  sweep_rows<Scalar>(
      source, y.size(), width_,
      [&](std::size_t r, const SparseRow& row) { fitted_[r] = estimate(row); },
      [&](std::size_t r, const PackedRow<Scalar>& row, std::size_t i) {
        leverages_[r] += static_cast<double>(row.quadratic_part(matrix, i));
      });
}

// The normal equations square the condition number. Fitting the residuals wins those digits back.
void LeastSquares::refine(const RowSource& source, std::span<const double> weights,
                          std::span<const Real> y) {
  std::vector<Real> moments(width_);
  SparseRow row;
  for (std::size_t i = 0; i < y.size(); ++i) {
    source(i, row);
    const Real residual = weights[i] * (y[i] - estimate(row));
    for (const auto& [column, value] : row) moments[column] += value * residual;
  }
  for (std::size_t i = 0; i < width_; ++i) {
    for (std::size_t j = 0; j < width_; ++j)
      coefficients_[i] += inverse_[i * width_ + j] * moments[j];
  }
}

int LeastSquares::rank(std::size_t group) const {
  const auto first = kept_.begin() + static_cast<std::ptrdiff_t>(groups_[group].first);
  return static_cast<int>(
      std::count(first, first + static_cast<std::ptrdiff_t>(groups_[group].count), true));
}

std::vector<SparseRow> LeastSquares::null_space() const {
  GrowingFactor<double> factor(gram_, width_, width_);
  std::vector<SparseRow> basis;
  for (std::size_t column = 0; column < width_; ++column) {
    if (!factor.add(column, 1e-24 * gram_[0])) basis.push_back(factor.redundancy(column));
  }
  return basis;
}

Real LeastSquares::estimate(const SparseRow& combination) const {
  Real sum = 0;
  for (const auto& [column, value] : combination) sum += value * coefficients_[column];
  return sum;
}

Real LeastSquares::variance(const SparseRow& combination) const {
  Real sum = 0;
  for (const Entry& a : combination) {
    for (const Entry& b : combination)
      sum += a.value * b.value * inverse_[a.column * width_ + b.column];
  }
  return std::max<Real>(sum, 0);
}

bool LeastSquares::is_estimable(const SparseRow& combination) const {
  std::vector<Real> dense;
  for (std::size_t g = 0; g < groups_.size(); ++g) {
    if (redundancies_[g].empty() || rank(g) == 0) continue;
    if (dense.empty()) {
      dense.resize(width_);
      for (const auto& [column, value] : combination) dense[column] += value;
    }
    for (const SparseRow& redundancy : redundancies_[g]) {
      Real product = 0;
      for (const auto& [column, value] : redundancy) product += value * dense[column];
      if (std::abs(product) > 100 * negligible_weight) return false;
    }
  }
  return true;
}

/// Whether a divisible group dropped a column that would come back if this group left.
bool LeastSquares::is_entangled(std::size_t group) const {
  const auto is_inside = [&](const Entry& entry) {
    return entry.column - groups_[group].first < groups_[group].count;
  };
  for (std::size_t g = 0; g < groups_.size(); ++g) {
    if (g == group || rank(g) == 0) continue;
    for (const SparseRow& redundancy : redundancies_[g]) {
      if (std::ranges::any_of(redundancy, is_inside)) return true;
    }
  }
  return false;
}

SumOfSquares LeastSquares::explained(std::size_t group, std::span<const std::size_t> absent) const {
  return explained(group, absent, moments_, coefficients_);
}

SumOfSquares LeastSquares::explained(std::size_t group, std::span<const std::size_t> absent,
                                     const SparseRow& truth) const {
  std::vector<Real> moments(width_);
  std::vector<Real> coefficients(width_);
  for (std::size_t i = 0; i < width_; ++i) {
    for (const auto& [column, value] : truth) moments[i] += gram_[column * width_ + i] * value;
    for (std::size_t j = 0; j < width_ && moments[i] != 0; ++j)
      coefficients[j] += inverse_[i * width_ + j] * moments[i];
  }
  return explained(group, absent, moments, coefficients);
}

SumOfSquares LeastSquares::explained(std::size_t group, std::span<const std::size_t> absent,
                                     const std::vector<Real>& moments,
                                     const std::vector<Real>& coefficients) const {
  // The inverse's block for a few groups tells what dropping them costs, without a new fit.
  const bool refit = is_entangled(group);
  std::vector<ColumnGroup> order;
  for (std::size_t g = 0; g < groups_.size(); ++g) {
    const bool is_absent = std::ranges::find(absent, g) != absent.end();
    if (g != group && is_absent != refit && rank(g) > 0) order.push_back(groups_[g]);
  }
  order.push_back(groups_[group]);
  const auto gain = small_ ? gain_of_last<Real> : gain_of_last<double>;
  return refit ? gain(gram_, moments, order) : gain(inverse_, coefficients, order);
}

}  // namespace tilewise::analysis
