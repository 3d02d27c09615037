#pragma once

#include <Eigen/Cholesky>

namespace tilewise::search {

/// Of a covariance with `noise` added to its diagonal, and more while rounding leaves it
/// indefinite.
inline void factorise(Eigen::MatrixXf covariance, float noise,
                      Eigen::LLT<Eigen::MatrixXf>& factor) {
  for (int attempt = 0; attempt < 12; ++attempt, noise *= 4) {
    covariance.diagonal().array() += noise;
    if (factor.compute(covariance).info() == Eigen::Success) return;
  }
}

}  // namespace tilewise::search
