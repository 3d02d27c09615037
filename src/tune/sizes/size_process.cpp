// The covariance of two rows is the sum of
//   how alike the configurations are as wholes  × (everywhere + near sizes + the same problem
//                                                  + like shapes),
//   how alike each parameter is                 × (everywhere + near sizes + like shapes),
//   how alike the shapes are                    × (everywhere + near sizes),
//   a slope in each parameter that drifts with the sizes, a slope in each waste,
//   and a level for each problem.
#include "tune/sizes/size_process.hpp"

#include <Eigen/Cholesky>
#include <Eigen/Core>

#include "tune/strategies/cholesky.hpp"
#include "tune/strategies/hyperparameter.hpp"

namespace tilewise::search {
namespace {

using Eigen::ArrayXXf;
using Eigen::Index;
using Eigen::MatrixXf;
using Eigen::VectorXf;

/// A positive weight, learnt from its usual value.
struct LearntWeight {
  float usual = 1;
  Hyperparameter offset;

  LearntWeight(float usual_value, float spread) : usual(usual_value), offset{.spread = spread} {}
  float operator()() const { return usual * std::exp(offset.value); }
  /// `gradient` is the likelihood's, by the weight itself.
  void climb(float gradient) { offset.climb(gradient * (*this)()); }
};

MatrixXf rows_as_matrix(const FeatureRows& rows, std::size_t count) {
  return Eigen::Map<const MatrixXf>(rows.values.data(), static_cast<Index>(rows.width),
                                    static_cast<Index>(count))
      .transpose();
}

struct SizedPoints {
  SizedPoints() = default;
  SizedPoints(const SizedRows& rows, std::size_t count)
      : configuration(rows_as_matrix(rows.configuration, count)),
        size(rows_as_matrix(rows.size, count)),
        waste(rows_as_matrix(rows.waste, count)),
        shape(rows_as_matrix(rows.shape, count)),
        problem(count) {
    for (Index i = 0; i < problem.size(); ++i) problem[i] = static_cast<float>(rows.problem[i]);
  }

  MatrixXf configuration;
  MatrixXf size;
  MatrixXf waste;
  MatrixXf shape;
  VectorXf problem;
};

/// From each of `a` to each of `b`.
auto differences(const auto& a, const auto& b) {
  return (a.replicate(1, b.size()).rowwise() - b.transpose()).array();
}

ArrayXXf decayed(const ArrayXXf& distances) {
  return (-distances.min(30.0F)).exp();  // The cap avoids subnormal numbers, which are slow.
}

/// From each row of `a` to each of `b`: 1 if they are equal, and less the more they differ.
ArrayXXf nearness(const std::vector<LearntWeight>& weights, const MatrixXf& a, const MatrixXf& b) {
  ArrayXXf distances = ArrayXXf::Zero(a.rows(), b.rows());
  for (Index i = 0; i < a.cols(); ++i) {
    distances += weights[i]() * differences(a.col(i), b.col(i)).square();
  }
  return decayed(distances);
}

/// `pull` is the likelihood's gradient by the logarithm of the rows' nearness to each other.
void climb_nearness(std::vector<LearntWeight>& weights, const ArrayXXf& pull,
                    const MatrixXf& rows) {
  for (Index i = 0; i < rows.cols(); ++i) {
    weights[i].climb(-(pull * differences(rows.col(i), rows.col(i)).square()).sum());
  }
}

class GaussianSizeProcess final : public SizeProcess {
 public:
  GaussianSizeProcess(std::vector<Feature> features, const SizedRows& like)
      : features_(std::move(features)),
        by_size_(like.size.width, {0.5F, 0.7F}),
        by_waste_(like.waste.width, {0.5F, 1.5F}),
        by_shape_(like.shape.width, {0.2F, 0.8F}) {
    // The last family is the Encoder's roundness, which no one parameter owns.
    const std::size_t parameters = features_.back().family;
    const auto count = static_cast<float>(std::max<std::size_t>(parameters, 1));
    in_whole_.assign(parameters, {2.6F / count, 0.8F});
    alone_.assign(parameters, {0.5F / count, 1});
    for (const Feature& feature : features_) {
      slopes_.emplace_back(feature.smooth || feature.slope_spread > 0 ? 0.5F : 0, 1);
    }
  }

  void fit(const SizedRows& rows, std::span<const double> targets, int steps) override {
    const Index known = std::ssize(targets);
    const VectorXf values = Eigen::Map<const Eigen::VectorXd>(targets.data(), known).cast<float>();
    for (int step = 0; step < steps; ++step) learn({rows, targets.size()}, values);
    points_ = {rows, rows.problem.size()};
    factorise(covariance(terms(points_, points_)), noise_(), factor_);
    // A zero here takes a pending row's result to be just what the others predict.
    weights_.setZero(points_.problem.size());
    weights_.head(known) = values;
    factor_.matrixL().solveInPlace(weights_);
    weights_.tail(weights_.size() - known).setZero();
    factor_.matrixU().solveInPlace(weights_);
  }

  std::vector<Prediction> predict(const SizedRows& rows, bool with_deviations) const override {
    const SizedPoints queries(rows, rows.problem.size());
    MatrixXf cross = covariance(terms(points_, queries));
    const VectorXf means = cross.transpose() * weights_;
    VectorXf variances = VectorXf::Zero(means.size());
    if (with_deviations) {
      factor_.matrixL().solveInPlace(cross);
      variances =
          (prior_variances(queries) - cross.colwise().squaredNorm().transpose()).cwiseMax(1e-6F);
    }
    std::vector<Prediction> predictions;
    for (Index i = 0; i < means.size(); ++i)
      predictions.push_back({means[i], std::sqrt(variances[i])});
    return predictions;
  }

 private:
  static constexpr float part_sharpness = 2;
  static constexpr float level_variance = 1;
  static constexpr float problem_level_variance = 2;

  /// What the covariance of two sets of rows is made of.
  struct Terms {
    std::vector<ArrayXXf> parameter_gaps;
    std::vector<ArrayXXf> parameter_likenesses;
    ArrayXXf whole;
    ArrayXXf parts;
    ArrayXXf near;
    ArrayXXf shape;
    ArrayXXf same;
    ArrayXXf drift;
    ArrayXXf slopes;
    ArrayXXf waste;
  };

  static VectorXf values_of(const std::vector<LearntWeight>& weights) {
    VectorXf values(weights.size());
    for (Index i = 0; i < values.size(); ++i) values[i] = weights[i]();
    return values;
  }

  static MatrixXf centred(const SizedPoints& points) { return points.configuration.array() - 0.5F; }

  Terms terms(const SizedPoints& a, const SizedPoints& b) const {
    const ArrayXXf zeros = ArrayXXf::Zero(a.problem.size(), b.problem.size());
    Terms made{.parameter_gaps{in_whole_.size(), zeros}, .whole = zeros, .parts = zeros};
    for (Index i = 0; i < std::ssize(features_); ++i) {
      const Feature& feature = features_[i];
      if (feature.weight == 0) continue;
      ArrayXXf& total = made.parameter_gaps[feature.family];
      const auto weight = static_cast<float>(feature.weight);
      for (Index j = 0; j < total.cols(); ++j) {
        const auto gaps = a.configuration.col(i).array() - b.configuration(j, i);
        if (feature.smooth) {
          total.col(j) += weight * gaps.square();
        } else {
          total.col(j) += weight * gaps.abs().min(1.0F);
        }
      }
    }
    for (std::size_t i = 0; i < in_whole_.size(); ++i) {
      made.whole += in_whole_[i]() * made.parameter_gaps[i];
      made.parameter_likenesses.push_back(decayed(part_sharpness * made.parameter_gaps[i]));
      made.parts += alone_[i]() * made.parameter_likenesses.back();
    }
    made.whole = decayed(made.whole);
    made.near = nearness(by_size_, a.size, b.size);
    made.shape = nearness(by_shape_, a.shape, b.shape);
    made.same = (differences(a.problem, b.problem) == 0).cast<float>();
    made.drift = (a.size * b.size.transpose()).array() + 1;
    made.slopes = centred(a) * values_of(slopes_).asDiagonal() * centred(b).transpose();
    made.waste = a.waste * values_of(by_waste_).asDiagonal() * b.waste.transpose();
    return made;
  }

  ArrayXXf whole_reach(const Terms& of) const {
    return whole_everywhere_() + (whole_near_() * of.near) + (whole_here_() * of.same) +
           (whole_shape_() * of.shape);
  }
  ArrayXXf parts_reach(const Terms& of) const {
    return parts_everywhere_() + (parts_near_() * of.near) + (parts_shape_() * of.shape);
  }
  ArrayXXf shape_reach(const Terms& of) const {
    return shape_everywhere_() + (shape_near_() * of.near);
  }

  MatrixXf covariance(const Terms& of) const {
    return (of.whole * whole_reach(of)) + (of.parts * parts_reach(of)) +
           (of.shape * shape_reach(of)) + (of.slopes * of.drift) + of.waste +
           (problem_level_variance * of.same) + level_variance;
  }

  VectorXf prior_variances(const SizedPoints& points) const {
    const float constant =
        whole_everywhere_() + whole_near_() + whole_here_() + whole_shape_() +
        (values_of(alone_).sum() * (parts_everywhere_() + parts_near_() + parts_shape_())) +
        shape_everywhere_() + shape_near_() + problem_level_variance + level_variance;
    const VectorXf slopes = centred(points).cwiseAbs2() * values_of(slopes_);
    const VectorXf waste = points.waste.cwiseAbs2() * values_of(by_waste_);
    return (slopes.array() * (points.size.rowwise().squaredNorm().array() + 1)) + waste.array() +
           constant;
  }

  /// One step up the marginal likelihood, whose gradient is ½·tr((ααᵀ − K⁻¹)·∂K).
  void learn(const SizedPoints& points, const VectorXf& values) {
    const Terms of = terms(points, points);
    factorise(covariance(of), noise_(), factor_);
    const MatrixXf inverse = factor_.solve(MatrixXf::Identity(values.size(), values.size()));
    const VectorXf alpha = inverse * values;
    const ArrayXXf pull = 0.5F * (alpha * alpha.transpose() - inverse);

    const ArrayXXf on_whole = pull * of.whole;
    const ArrayXXf on_parts = pull * of.parts;
    const ArrayXXf on_shape = pull * of.shape;
    const ArrayXXf by_gap = -on_whole * whole_reach(of);
    const ArrayXXf by_likeness = pull * parts_reach(of);
    for (std::size_t i = 0; i < in_whole_.size(); ++i) {
      in_whole_[i].climb((by_gap * of.parameter_gaps[i]).sum());
      alone_[i].climb((by_likeness * of.parameter_likenesses[i]).sum());
    }
    const ArrayXXf by_near =
        (whole_near_() * on_whole) + (parts_near_() * on_parts) + (shape_near_() * on_shape);
    const ArrayXXf by_shape =
        (whole_shape_() * on_whole) + (parts_shape_() * on_parts) + (pull * shape_reach(of));
    climb_nearness(by_size_, by_near * of.near, points.size);
    climb_nearness(by_shape_, by_shape * of.shape, points.shape);
    climb_each(slopes_, (pull * of.drift).matrix(), centred(points));
    climb_each(by_waste_, pull.matrix(), points.waste);
    whole_everywhere_.climb(on_whole.sum());
    whole_near_.climb((on_whole * of.near).sum());
    whole_here_.climb((on_whole * of.same).sum());
    whole_shape_.climb((on_whole * of.shape).sum());
    parts_everywhere_.climb(on_parts.sum());
    parts_near_.climb((on_parts * of.near).sum());
    parts_shape_.climb((on_parts * of.shape).sum());
    shape_everywhere_.climb(on_shape.sum());
    shape_near_.climb((on_shape * of.near).sum());
    noise_.climb(pull.matrix().trace());
  }

  /// For the variances of the slopes in the columns of `basis`.
  static void climb_each(std::vector<LearntWeight>& variances, const MatrixXf& pull,
                         const MatrixXf& basis) {
    const MatrixXf pulled = pull * basis;
    for (Index i = 0; i < basis.cols(); ++i) variances[i].climb(basis.col(i).dot(pulled.col(i)));
  }

  std::vector<Feature> features_;
  std::vector<LearntWeight> in_whole_;
  std::vector<LearntWeight> alone_;
  std::vector<LearntWeight> slopes_;
  std::vector<LearntWeight> by_size_;
  std::vector<LearntWeight> by_waste_;
  std::vector<LearntWeight> by_shape_;
  LearntWeight whole_everywhere_{0.5F, 0.7F};
  LearntWeight whole_near_{0.5F, 0.7F};
  LearntWeight whole_here_{0.1F, 0.7F};
  LearntWeight parts_everywhere_{0.6F, 0.7F};
  LearntWeight parts_near_{1, 0.7F};
  LearntWeight shape_everywhere_{by_shape_.empty() ? 0 : 0.5F, 0.7F};
  LearntWeight shape_near_{shape_everywhere_.usual / 2, 0.7F};
  LearntWeight whole_shape_ = shape_near_;
  LearntWeight parts_shape_ = shape_near_;
  LearntWeight noise_{0.02F, 0.7F};

  SizedPoints points_;
  Eigen::LLT<MatrixXf> factor_;
  VectorXf weights_;
};

}  // namespace

std::unique_ptr<SizeProcess> make_size_process(std::vector<Feature> features,
                                               const SizedRows& like) {
  return std::make_unique<GaussianSizeProcess>(std::move(features), like);
}

}  // namespace tilewise::search
