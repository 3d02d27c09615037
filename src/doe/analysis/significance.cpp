#include "doe/analysis/significance.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "doe/analysis/distributions.hpp"
#include "doe/analysis/noise.hpp"

namespace tilewise::analysis {
namespace {

constexpr std::size_t least_pooled_contrasts = 3;
/// With more runs for each coefficient, idle parameters hide nothing.
constexpr std::size_t most_reduced_runs_per_coefficient = 10;
constexpr std::size_t most_reduced_coefficients = 256;

/// Whole plots and the runs within them each have their own noise.
bool pool_stratum(const Fit& fit, std::vector<Effect>& effects, bool whole_plot) {
  const auto above_rounding = [&](SumOfSquares squares) {
    return SumOfSquares{std::max(squares.sum, fit.sample().least_variance() * squares.df),
                        squares.df};
  };
  const SumOfSquares error = whole_plot ? fit.whole_plot_error() : fit.subplot_error();
  std::vector<Effect*> members;
  std::vector<Contrast> contrasts;
  for (Effect& effect : effects) {
    if (effect.squares.df == 0 || fit.model().is_whole_plot(effect.term) != whole_plot) continue;
    members.push_back(&effect);
    contrasts.push_back({above_rounding(effect.squares),
                         effect.term.is_main_effect() || effect.term.kind == Term::Kind::blend});
  }
  if (error.df >= enough_error_df || contrasts.size() > PooledNoise::most_contrasts ||
      contrasts.size() + (error.df > 0 ? 1 : 0) < least_pooled_contrasts) {
    return false;
  }
  const PooledNoise noise(contrasts, above_rounding(error));
  if (!std::isfinite(noise.std_dev())) return false;
  for (std::size_t i = 0; i < members.size(); ++i) {
    members[i]->std_error = noise.std_dev() * members[i]->spread;
    members[i]->p_value = noise.p_values()[i];
    if (members[i]->term.kind != Term::Kind::blend) continue;
    for (Effect& part : effects) {
      if (!part.term.is_main_effect()) continue;
      part.std_error = noise.std_dev() * part.spread;
      part.p_value =
          std::max(noise.p_values()[i], noise.tail({std::pow(part.size / part.spread, 2), 1}, i));
    }
  }
  return true;
}

double median_of_sorted(std::span<const double> values) {
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace

bool apply_pooled_noise(const Fit& fit, std::vector<Effect>& effects) {
  const bool between_plots = fit.is_split() && pool_stratum(fit, effects, true);
  return pool_stratum(fit, effects, false) || between_plots;
}

bool apply_reduced_model(const Fit& fit, std::vector<Effect>& effects) {
  const Model& model = fit.model();
  if (model.width() > most_reduced_coefficients ||
      fit.sample().runs.size() > most_reduced_runs_per_coefficient * model.width()) {
    return false;
  }
  const auto effects_among = [&](const std::vector<Term>& terms) {
    return effects_of(Fit(fit.sample(), Model(*fit.sample().data, model.codings(), terms)));
  };
  std::vector<Term> kept;
  std::map<std::string, double> doubts_alone;
  for (const Effect& effect : effects) {
    kept.push_back(effect.term);
    doubts_alone[effect.name] = effects_among({effect.term}).front().p_value;
  }
  for (std::vector<Effect> idle = effects;; idle = effects_among(kept)) {
    std::erase_if(idle,
                  [](const Effect& effect) { return !(effect.p_value >= significance_level); });
    if (idle.empty()) break;
    const auto doubt = [&](const Effect& effect) { return doubts_alone[effect.name]; };
    std::erase(kept, std::ranges::max(idle, {}, doubt).term);
  }
  if (kept.size() == effects.size()) return false;
  for (Effect& effect : effects) {
    kept.push_back(effect.term);
    const std::vector<Effect> reduced = effects_among(kept);
    kept.pop_back();
    const auto own = std::ranges::find(reduced, effect.term, &Effect::term);
    if (own == reduced.end()) continue;
    const std::vector<std::string> aliases = effect.aliases;
    effect = *own;
    effect.aliases = aliases;
  }
  return true;
}

std::optional<Lenth> apply_lenth(const Fit& fit, std::vector<Effect>& effects) {
  const Model& model = fit.model();
  if (fit.subplot_error().df > 0 || model.study().is_mixture()) return std::nullopt;
  std::vector<Effect*> members;
  std::vector<double> sizes;
  for (Effect& effect : effects) {
    if (effect.term.kind != Term::Kind::product || model.is_whole_plot(effect.term)) continue;
    if (effect.squares.df != 1 || std::isnan(effect.size)) return std::nullopt;
    members.push_back(&effect);
    sizes.push_back(std::abs(effect.size) / effect.spread);  // spreads differ once runs are missing
  }
  if (sizes.size() < least_pooled_contrasts) return std::nullopt;
  std::ranges::sort(sizes);
  const double cut = 2.5 * 1.5 * median_of_sorted(sizes);
  const auto end = std::ranges::lower_bound(sizes, cut);
  const double noise = end == sizes.begin() ? 0 : 1.5 * median_of_sorted({sizes.begin(), end});
  if (noise == 0) return std::nullopt;

  const auto count = static_cast<double>(sizes.size());
  Lenth lenth{.df = count / 3};
  for (Effect* effect : members) {
    effect->std_error = noise * effect->spread;
    effect->p_value = Estimate{effect->size, effect->std_error, lenth.df}.p_value();
    lenth.pseudo_std_error += effect->std_error / count;
  }
  const double confidence = 1 - significance_level;
  lenth.margin = lenth.pseudo_std_error * t_quantile((1 + confidence) / 2, lenth.df);
  lenth.simultaneous_margin =
      lenth.pseudo_std_error * t_quantile((1 + std::pow(confidence, 1 / count)) / 2, lenth.df);
  return lenth;
}

}  // namespace tilewise::analysis
