#include "doe/analysis/extent.hpp"

#include <algorithm>
#include <cmath>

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
  const std::size_t size = factors_.size();
  const auto runs = static_cast<double>(data.runs.size());
  centre_.resize(size);
  for (const doe::Run& run : data.runs) {
    for (std::size_t i = 0; i < size; ++i) centre_[i] += run.settings[factors_[i]] / runs;
  }
  const auto scale = [&](std::size_t i) { return static_cast<double>(codings[factors_[i]].scale); };
  std::vector covariance(size, std::vector<double>(size));
  std::vector<double> offset(size);
  for (const doe::Run& run : data.runs) {
    for (std::size_t i = 0; i < size; ++i)
      offset[i] = (run.settings[factors_[i]] - centre_[i]) / scale(i);
    for (std::size_t i = 0; i < size; ++i) {
      for (std::size_t j = 0; j < size; ++j) covariance[i][j] += offset[i] * offset[j] / runs;
    }
  }
  const Spectrum spectrum = spectrum_of(covariance);
  axes_ = spectrum.vectors;
  for (std::size_t k = 0; k < size; ++k) {
    const double spread = std::sqrt(std::max(spectrum.values[k], least_axis_variance));
    for (std::size_t i = 0; i < size; ++i) axes_[k][i] /= spread * scale(i);
  }
  for (const doe::Run& run : data.runs) limit_ = std::max(limit_, reach(run.settings));
  limit_ *= 1 + 1e-9;
}

double Extent::reach(const doe::Settings& settings) const {
  double square = 0;
  for (const std::vector<double>& axis : axes_) {
    double along = 0;
    for (std::size_t i = 0; i < factors_.size(); ++i) {
      const double setting = settings[factors_[i]];
      if (!std::isnan(setting)) along += axis[i] * (setting - centre_[i]);
    }
    square += along * along;
  }
  return std::sqrt(square);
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
