#pragma once

#include <optional>
#include <vector>

#include "doe/analysis/effects.hpp"

/// Tests for effects where the residual alone says too little about the noise.
namespace tilewise::analysis {

/// With fewer residual degrees of freedom, a t test misses over a tenth of the effects that are
/// five standard errors large.
inline constexpr int enough_error_df = 4;

/// Where the residual has fewer than that, gives the effects standard errors and p-values from
/// `PooledNoise`, and returns true.
bool apply_pooled_noise(const Fit& fit, std::vector<Effect>& effects);

/// In a short search, parameters move together, and a crowd of idle ones can stand in for the one
/// that matters. This estimates each effect beside only those that stand out, and returns whether
/// any did not.
bool apply_reduced_model(const Fit& fit, std::vector<Effect>& effects);

/// Lenth's yardstick for a saturated design, which takes the smaller effects to be noise.
struct Lenth {
  double pseudo_std_error = 0;
  double df = 0;
  /// What one effect, and the largest of them all, exceeds by chance once in twenty.
  double margin = 0;
  double simultaneous_margin = 0;
};

/// Gives the effects standard errors and p-values by that method. Nothing if it doesn't apply.
std::optional<Lenth> apply_lenth(const Fit& fit, std::vector<Effect>& effects);

}  // namespace tilewise::analysis
