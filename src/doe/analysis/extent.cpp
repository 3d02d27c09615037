#include "doe/analysis/extent.hpp"

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>

#include "base/ranges.hpp"

namespace tilewise::analysis {
namespace {

/// In coded units. It leaves room only for rounding where factors are tied, as a blend's parts are.
constexpr double least_axis_variance = 1e-8;

}  // namespace

Extent::Extent(const Dataset& data, std::span<const Model* const> models) {
  const std::vector<Coding>& codings = models.front()->codings();
  for (std::size_t f = 0; f < codings.size(); ++f) {
    const auto uses = [&](const Model* model) { return model->uses(f); };
    const auto by_level = [&](const Model* model) { return model->by_level(f); };
    if (codings[f].levels.size() > 2 && std::ranges::any_of(models, uses) &&
        std::ranges::none_of(models, by_level))
      factors_.push_back(f);
  }
  if (factors_.empty()) return;
  const auto runs = static_cast<double>(data.runs.size());
  centre_.setZero(factors_.size());
  for (const doe::Run& run : data.runs) centre_ += curved_part(run.settings) / runs;
  const Eigen::ArrayXd scales = curved_part(
      transformed(codings, [](const Coding& coding) { return static_cast<double>(coding.scale); }));
  Eigen::MatrixXd covariance = Eigen::MatrixXd::Zero(centre_.size(), centre_.size());
  for (const doe::Run& run : data.runs) {
    const Eigen::VectorXd offset = (curved_part(run.settings) - centre_) / scales;
    covariance.noalias() += offset / runs * offset.transpose();
  }
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(covariance);
  axes_ = solver.eigenvectors().transpose();
  axes_.array().colwise() /= solver.eigenvalues().array().max(least_axis_variance).sqrt();
  axes_.array().rowwise() /= scales.transpose();
  for (const doe::Run& run : data.runs) limit_ = std::max(limit_, reach(run.settings));
  limit_ *= 1 + 1e-9;
}

Eigen::ArrayXd Extent::curved_part(const doe::Settings& settings) const {
  return Eigen::ArrayXd::Map(settings.data(), settings.size())(factors_);
}

double Extent::reach(const doe::Settings& settings) const {
  const Eigen::ArrayXd offset = curved_part(settings) - centre_;
  return (axes_ * offset.isNaN().select(0, offset).matrix()).norm();
}

void Extent::pull_in(doe::Settings& settings) const {
  const double distance = reach(settings);
  if (distance <= limit_) return;
  for (std::size_t i = 0; i < factors_.size(); ++i) {
    double& setting = settings[factors_[i]];
    setting = std::lerp(centre_[i], setting, limit_ / distance * (1 - 1e-9));
  }
}

}  // namespace tilewise::analysis
