#include "doe/analysis/noise.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>

#include "doe/analysis/distributions.hpp"
#include "space/random.hpp"

namespace tilewise::analysis {
namespace {

/// The shares of main effects and of other terms that are real in one kind of experiment. These
/// priors decide only where the test is powerful: a simulation sets its rate of false calls.
struct Sparsity {
  double of_mains;
  double of_others;
  double weight;
};
constexpr std::array<Sparsity, 5> sparsities{
    {{0.35, 0.02, 2}, {0.7, 0.02, 2}, {0.995, 0.003, 3}, {0.7, 0.4, 0.5}, {0.97, 0.97, 0.8}}};

/// Real effects spread 7, 21, 63... times as widely as noise, each step being half as likely.
constexpr double least_spread = 7;
constexpr double spread_step = 3;
constexpr double spread_decay = 0.5;
constexpr std::size_t fewest_spreads = 4;

constexpr std::size_t simulated_contrasts = 24'000;
/// Covers the sampling error of that simulation.
constexpr double simulation_margin = 1.1;
/// Below this share of the simulated odds, too few are left to count.
constexpr double least_counted_share = 0.01;

/// Integrates over the scale of the noise, the spread of the effects and their sparsity.
class Weighing {
 public:
  Weighing(const std::vector<Contrast>& contrasts, SumOfSquares residual)
      : contrasts_(contrasts),
        as_noise_(contrasts.size()),
        as_effect_(contrasts.size()),
        mixed_(contrasts.size()) {
    const std::size_t noise_scales = lay_out_scales(residual);
    for (const Contrast& contrast : contrasts) densities_.push_back(densities_of(contrast.squares));
    const std::vector<double> of_residual = densities_of(residual);
    belief.resize(noise_scales);
    belief_if_real.assign(contrasts.size(), belief);
    for (std::size_t noise = 0; noise < noise_scales; ++noise) weigh(noise, of_residual[noise]);
  }

  double odds_of_noise(std::size_t i) const { return as_noise_[i] / as_effect_[i]; }

  std::vector<double> scales;
  /// In each scale of noise, up to a constant: overall, and given that a contrast is an effect.
  std::vector<double> belief;
  std::vector<std::vector<double>> belief_if_real;

 private:
  /// Noise and effects share one geometric grid. Returns how many of its scales noise may have.
  std::size_t lay_out_scales(SumOfSquares residual) {
    double least = residual.df > 0 ? residual.mean() : INFINITY;
    double most = residual.df > 0 ? residual.mean() : 0;
    int df = residual.df;
    for (const Contrast& contrast : contrasts_) {
      least = std::min(least, contrast.squares.mean());
      most = std::max(most, contrast.squares.mean());
      df += contrast.squares.df;
    }
    // More data give a sharper peak, which needs a finer grid.
    stride_ = static_cast<std::size_t>(std::max(4.0, std::ceil(std::sqrt(df))));
    const double step = std::log(spread_step) / static_cast<double>(stride_);
    first_spread_ = std::lround(std::log(least_spread) / step);
    const auto count = static_cast<std::size_t>((std::log(most / least) / 2 + 3.5) / step);
    for (std::size_t i = 0; i < count + first_spread_ + (fewest_spreads - 1) * stride_; ++i)
      scales.push_back(std::sqrt(least) * std::exp(static_cast<double>(i) * step - 2));
    return count;
  }

  /// Scaled so that a product of hundreds stays within a double's range.
  std::vector<double> densities_of(SumOfSquares squares) const {
    std::vector<double> densities;
    for (const double scale : scales) {
      const double ratio = squares.df > 0 ? squares.mean() / (scale * scale) : 1;
      const double exponent = 1 + squares.df * (std::log(ratio) + 1 - ratio) / 2;
      densities.push_back(exponent > -100 ? std::exp(exponent) : 1e-44);
    }
    return densities;
  }

  void weigh(std::size_t noise, double weight) {
    std::vector<double> narrower(contrasts_.size());
    std::vector<double> effect(contrasts_.size());
    std::size_t spread = noise + first_spread_;
    for (std::size_t k = 1; k <= fewest_spreads || spread < belief.size(); ++k, spread += stride_) {
      // Half of the effects are narrower, or one huge effect would make the others pass for noise.
      for (std::size_t i = 0; i < contrasts_.size(); ++i) {
        narrower[i] += densities_[i][spread];
        effect[i] = (densities_[i][spread] + narrower[i] / static_cast<double>(k)) / 2;
      }
      for (const Sparsity& sparsity : sparsities) weigh(noise, effect, sparsity, weight);
      weight *= spread_decay;
    }
  }

  void weigh(std::size_t noise, const std::vector<double>& effect, const Sparsity& sparsity,
             double weight) {
    const auto chance = [&](std::size_t i) {
      return contrasts_[i].is_main ? sparsity.of_mains : sparsity.of_others;
    };
    weight *= sparsity.weight;
    for (std::size_t i = 0; i < contrasts_.size(); ++i) {
      mixed_[i] = std::lerp(densities_[i][noise], effect[i], chance(i));
      weight *= mixed_[i];
      if (weight < 1e-240) return;
    }
    belief[noise] += weight;
    for (std::size_t i = 0; i < contrasts_.size(); ++i) {
      const double of_others = weight / mixed_[i];
      const double if_real = of_others * chance(i) * effect[i];
      belief_if_real[i][noise] += if_real;
      as_noise_[i] += of_others * (1 - chance(i)) * densities_[i][noise];
      as_effect_[i] += if_real;
    }
  }

  const std::vector<Contrast>& contrasts_;
  std::size_t stride_ = 0;
  std::size_t first_spread_ = 0;
  std::vector<std::vector<double>> densities_;
  std::vector<double> as_noise_;
  std::vector<double> as_effect_;
  std::vector<double> mixed_;
};

using ContrastKind = std::pair<int, bool>;
ContrastKind kind_of(const Contrast& contrast) { return {contrast.squares.df, contrast.is_main}; }

/// For each kind of contrast, the odds that noise alone gives it, sorted.
using NullOdds = std::map<ContrastKind, std::vector<double>>;

NullOdds simulate_noise(const std::vector<ContrastKind>& kinds, int residual_df) {
  Random random(1);
  const auto draw = [&](int df) {
    SumOfSquares squares{0, df};
    for (int i = 0; i < df; ++i) squares.sum += std::pow(random.normal(), 2);
    return squares;
  };
  NullOdds odds;
  for (std::size_t drawn = 0; drawn < simulated_contrasts; drawn += kinds.size()) {
    std::vector<Contrast> contrasts;
    for (const auto& [df, is_main] : kinds) contrasts.push_back({draw(df), is_main});
    const Weighing weighing(contrasts, draw(residual_df));
    for (std::size_t i = 0; i < kinds.size(); ++i)
      odds[kinds[i]].push_back(weighing.odds_of_noise(i));
  }
  for (auto& [kind, values] : odds) std::ranges::sort(values);
  return odds;
}

/// A study's responses all have the same kinds of contrast, so the last few simulations are kept.
const NullOdds& null_odds(const std::vector<Contrast>& contrasts, int residual_df) {
  thread_local std::map<std::pair<std::vector<ContrastKind>, int>, NullOdds> known;
  std::vector<ContrastKind> kinds(contrasts.size());
  std::ranges::transform(contrasts, kinds.begin(), kind_of);
  std::ranges::sort(kinds);
  if (known.size() > 64) known.clear();
  NullOdds& odds = known[{kinds, residual_df}];
  if (odds.empty()) odds = simulate_noise(kinds, residual_df);
  return odds;
}

double share_below(const std::vector<double>& sorted, double odds) {
  const auto count = static_cast<double>(sorted.size());
  const double edge = sorted[static_cast<std::size_t>(least_counted_share * count)];
  if (odds < edge) return least_counted_share * odds / edge;
  return static_cast<double>(std::ranges::upper_bound(sorted, odds) - sorted.begin()) / count;
}

template <typename Value>
double average(const std::vector<double>& weights, const Value& value) {
  double sum = 0;
  for (std::size_t i = 0; i < weights.size(); ++i) sum += weights[i] * value(i);
  return sum / std::reduce(weights.begin(), weights.end());
}

}  // namespace

PooledNoise::PooledNoise(const std::vector<Contrast>& contrasts, SumOfSquares residual) {
  const Weighing weighing(contrasts, residual);
  scales_ = weighing.scales;
  beliefs_ = weighing.belief_if_real;
  std_dev_ =
      std::exp(average(weighing.belief, [&](std::size_t i) { return std::log(scales_[i]); }));
  const NullOdds& by_chance = null_odds(contrasts, residual.df);
  for (std::size_t i = 0; i < contrasts.size(); ++i) {
    const double rarity =
        share_below(by_chance.at(kind_of(contrasts[i])), weighing.odds_of_noise(i));
    // Where all the others are real, the odds favour this one too. It must also stand out itself.
    p_values_.push_back(
        std::max(tail(contrasts[i].squares, i), std::min(simulation_margin * rarity, 1.0)));
  }
}

double PooledNoise::tail(SumOfSquares squares, std::size_t i) const {
  return average(beliefs_[i], [&](std::size_t noise) {
    return chi_squared_tail(squares.sum / std::pow(scales_[noise], 2), squares.df);
  });
}

}  // namespace tilewise::analysis
