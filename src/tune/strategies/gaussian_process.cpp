// The covariance of two points is  a·exp(-Σ wᵢ·dᵢ) + level + linear trends,  where dᵢ is their
// distance in feature i. The weights, amplitude and noise are learnt under priors, a
// gradient step or two at each fit, starting from where the last one stopped.
#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <algorithm>
#include <cmath>

#include "tune/strategies/cholesky.hpp"
#include "tune/strategies/hyperparameter.hpp"
#include "tune/strategies/surrogate.hpp"

namespace tilewise::search {
namespace {

using Eigen::ArrayXXf;
using Eigen::Index;
using Eigen::MatrixXf;
using Eigen::VectorXf;

MatrixXf as_matrix(const FeatureRows& rows) {
  return Eigen::Map<const MatrixXf>(rows.values.data(), static_cast<Index>(rows.width),
                                    static_cast<Index>(rows.size()))
      .transpose();
}

class GaussianProcess : public Surrogate {
 public:
  explicit GaussianProcess(std::vector<Feature> features)
      : features_(std::move(features)),
        by_feature_(features_.size(), {.spread = 0.3F}),
        by_family_(features_.back().family + 1, {.spread = 0.6F}),
        slopes_(features_.size()),
        slope_spreads_(features_.size()) {
    std::size_t parameters = 0;
    for (Index i = 0; i < std::ssize(features_); ++i) {
      slopes_[i] = static_cast<float>(features_[i].slope);
      slope_spreads_[i] = static_cast<float>(features_[i].slope_spread);
      if (features_[i].weight > 0) parameters = features_[i].family + 1;
    }
    // Weights this low let even opposite corners inform each other. Tens of runs cannot pin down
    // a model that is more local than that.
    unit_weight_ = 1.3F / static_cast<float>(std::max<std::size_t>(parameters, 1));
  }

  void fit(const FeatureRows& rows, std::span<const double> targets, Random& /*random*/) override {
    const Index known = std::ssize(targets);
    points_ = as_matrix(rows);
    centre_ = points_.colwise().mean();
    VectorXf residuals = Eigen::Map<const Eigen::VectorXd>(targets.data(), known).cast<float>();
    residuals -= trend(points_).head(known);
    const int usual_steps = known <= 64 ? 2 : 1;
    const int steps = fits_++ == 0 ? 10 : usual_steps;
    for (int step = 0; step < steps; ++step) learn(points_.topRows(known), residuals);

    factorise(covariance(points_, points_, correlations(points_, points_)), noise(), factor_);
    // A zero here takes a pending point's result to be just what the others predict.
    whitened_.setZero(points_.rows());
    whitened_.head(known) = residuals;
    factor_.matrixL().solveInPlace(whitened_);
    whitened_.tail(points_.rows() - known).setZero();
  }

  std::vector<Prediction> predict(const FeatureRows& rows) const override {
    const MatrixXf queries = as_matrix(rows);
    MatrixXf cross = covariance(points_, queries, correlations(points_, queries));
    factor_.matrixL().solveInPlace(cross);
    const VectorXf trends = trend(queries);
    const MatrixXf basis = trend_basis(queries);
    std::vector<Prediction> predictions;
    for (Index i = 0; i < queries.rows(); ++i) {
      const float variance =
          amplitude() + level_variance + basis.row(i).squaredNorm() - cross.col(i).squaredNorm();
      predictions.push_back(
          {trends[i] + cross.col(i).dot(whitened_), std::sqrt(std::max(variance, 1e-6F))});
    }
    return predictions;
  }

 private:
  static constexpr float level_variance = 1;

  float amplitude() const { return std::exp(amplitude_.value); }
  float noise() const { return 0.01F * std::exp(noise_.value); }
  float weight(std::size_t i) const {
    return unit_weight_ * static_cast<float>(features_[i].weight) *
           std::exp(overall_.value + by_family_[features_[i].family].value + by_feature_[i].value);
  }

  VectorXf trend(const MatrixXf& points) const { return (points.rowwise() - centre_) * slopes_; }
  MatrixXf trend_basis(const MatrixXf& points) const {
    return (points.rowwise() - centre_) * slope_spreads_.asDiagonal();
  }

  /// Calls `use(j, d)`, where `d` holds the distances in feature `i` from each of `a` to `b`'s
  /// j-th.
  template <typename Use>
  void for_each_gap(const MatrixXf& a, const MatrixXf& b, Index i, const Use& use) const {
    for (Index j = 0; j < b.rows(); ++j) {
      const auto gaps = a.col(i).array() - b(j, i);
      if (features_[i].smooth) {
        use(j, gaps.square());
      } else {
        use(j, gaps.abs().min(1.0F));
      }
    }
  }

  ArrayXXf correlations(const MatrixXf& a, const MatrixXf& b) const {
    ArrayXXf total = ArrayXXf::Zero(a.rows(), b.rows());
    for (Index i = 0; i < a.cols(); ++i) {
      const float w = weight(i);
      if (w > 0)
        for_each_gap(a, b, i, [&](Index j, const auto& gaps) { total.col(j) += w * gaps; });
    }
    return (-total.min(30.0F)).exp();  // The cap avoids subnormal numbers, which are slow.
  }

  MatrixXf covariance(const MatrixXf& a, const MatrixXf& b, const ArrayXXf& correlation) const {
    MatrixXf result = (amplitude() * correlation) + level_variance;
    result.noalias() += trend_basis(a) * trend_basis(b).transpose();
    return result;
  }

  /// One step up the marginal likelihood, whose gradient is ½·tr((ααᵀ − K⁻¹)·∂K).
  void learn(const MatrixXf& points, const VectorXf& residuals) {
    const ArrayXXf correlation = correlations(points, points);
    factorise(covariance(points, points, correlation), noise(), factor_);
    MatrixXf pull = factor_.solve(MatrixXf::Identity(points.rows(), points.rows()));
    const VectorXf alpha = pull * residuals;
    pull = 0.5F * (alpha * alpha.transpose() - pull);
    const ArrayXXf by_distance = -amplitude() * pull.array() * correlation;

    std::vector<float> family_gradients(by_family_.size());
    float overall_gradient = 0;
    for (Index i = 0; i < points.cols(); ++i) {
      float gradient = 0;
      for_each_gap(points, points, i, [&](Index j, const auto& gaps) {
        gradient += (by_distance.col(j) * gaps).sum();
      });
      gradient *= weight(i);
      by_feature_[i].climb(gradient);
      family_gradients[features_[i].family] += gradient;
      overall_gradient += gradient;
    }
    for (std::size_t i = 0; i < by_family_.size(); ++i) by_family_[i].climb(family_gradients[i]);
    overall_.climb(overall_gradient);
    noise_.climb(noise() * pull.trace());
    amplitude_.climb(-by_distance.sum());
  }

  std::vector<Feature> features_;
  std::vector<Hyperparameter> by_feature_;
  std::vector<Hyperparameter> by_family_;
  Hyperparameter overall_{.spread = 0.4F};
  Hyperparameter amplitude_{.spread = 0.5F};
  Hyperparameter noise_{.spread = 1};
  float unit_weight_ = 1;
  VectorXf slopes_;
  VectorXf slope_spreads_;
  std::size_t fits_ = 0;

  MatrixXf points_;
  Eigen::RowVectorXf centre_;
  Eigen::LLT<MatrixXf> factor_;
  VectorXf whitened_;
};

}  // namespace

std::unique_ptr<Surrogate> make_gaussian_process(std::vector<Feature> features) {
  return std::make_unique<GaussianProcess>(std::move(features));
}

}  // namespace tilewise::search
