#pragma once

#include <algorithm>
#include <cmath>

namespace tilewise::search {

/// A logarithmic offset from a default, with a normal prior. It climbs by Rprop, which needs only
/// the gradient's sign, and so no line search.
struct Hyperparameter {
  float spread = 1;
  float value = 0;
  float stride = 0.3F;
  float last_gradient = 0;

  void climb(float likelihood_gradient) {
    const float gradient = likelihood_gradient - (value / (spread * spread));
    if (!std::isfinite(gradient)) return;
    const float agreement = gradient * last_gradient;
    if (agreement != 0) stride = std::clamp(stride * (agreement > 0 ? 1.3F : 0.5F), 0.03F, 0.5F);
    value = std::clamp(value + (std::copysign(stride, gradient) * spread), -4.0F, 4.0F);
    last_gradient = agreement < 0 ? 0 : gradient;
  }
};

}  // namespace tilewise::search
