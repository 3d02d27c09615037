#include <algorithm>
#include <cmath>
#include <numeric>

#include "doe/designs/layout.hpp"
#include "space/random.hpp"

namespace tilewise::doe {
namespace {

/// The setting at `share` of the way through the factor's range, where each whole number or level
/// has an equal stretch.
double stratified_setting(const Factor& factor, double share) {
  if (!factor.continuous()) {
    return factor.setting(
        static_cast<std::size_t>(share * static_cast<double>(factor.levels.size())));
  }
  if (factor.integer) return factor.low() + std::floor(share * (factor.high() - factor.low() + 1));
  return setting_at(factor, 2 * share - 1);
}

/// Exchanging two runs' settings of one factor keeps a hypercube Latin. Such exchanges move runs
/// inside the constraints first, and then away from each other.
class Hypercube {
 public:
  Hypercube(const Study& study, std::size_t size, std::uint64_t seed)
      : study_(study), random_(seed), points_(size), shares_(size) {
    std::vector<int> strata(size);
    std::iota(strata.begin(), strata.end(), 0);
    for (const Factor& factor : study.factors) {
      random_.shuffle(strata);
      for (std::size_t row = 0; row < size; ++row) {
        // Clear of the stratum's edges, which rounding might cross.
        const double within = factor.continuous() ? 0.05 + 0.9 * random_.uniform() : 0.5;
        shares_[row].push_back((strata[row] + within) / static_cast<double>(size));
        points_[row].push_back(stratified_setting(factor, shares_[row].back()));
      }
    }
  }

  std::vector<Settings> improved() && {
    const std::size_t cells = points_.size() * study_.factors.size();
    for (std::size_t i = std::min(100 * cells, 30'000'000 / cells); i > 0; --i) {
      const std::size_t a = random_.below(points_.size());
      const std::size_t b = random_.below(points_.size());
      const std::size_t factor = random_.below(study_.factors.size());
      const auto before = badness(a, b);
      exchange(a, b, factor);
      if (!(badness(a, b) < before)) exchange(a, b, factor);
    }
    return std::move(points_);
  }

 private:
  void exchange(std::size_t a, std::size_t b, std::size_t factor) {
    std::swap(points_[a][factor], points_[b][factor]);
    std::swap(shares_[a][factor], shares_[b][factor]);
  }

  std::pair<int, double> badness(std::size_t a, std::size_t b) const {
    return {(study_.allows(points_[a]) ? 0 : 1) + (study_.allows(points_[b]) ? 0 : 1),
            crowding(a) + crowding(b)};
  }

  double crowding(std::size_t row) const {
    double sum = 0;
    for (const std::vector<double>& other : shares_) {
      double squared = 0;
      for (std::size_t i = 0; i < other.size(); ++i) {
        squared += (other[i] - shares_[row][i]) * (other[i] - shares_[row][i]);
      }
      if (squared > 0) sum += 1 / (squared * squared);
    }
    return sum;
  }

  const Study& study_;
  Random random_;
  std::vector<Settings> points_;
  /// Where each setting lies in its factor's range, from 0 to 1.
  std::vector<std::vector<double>> shares_;
};

}  // namespace

Layout latin_hypercube(const Study& study, std::uint64_t seed) {
  const int size = sample_count(study);
  return {fmt::format("Latin hypercube of {} points", size),
          Hypercube(study, size, seed).improved()};
}

}  // namespace tilewise::doe
