#include <algorithm>
#include <cmath>

#include "base/ranges.hpp"
#include "doe/designs/domain.hpp"
#include "doe/designs/layout.hpp"

namespace tilewise::doe {
namespace {

/// Where each setting of a run lies in its factor's range, from 0 to 1.
using Shares = std::vector<double>;

/// Grows steeply as a run nears any of the others.
double crowding(std::span<const Shares> runs, std::size_t row) {
  double sum = 0;
  for (const Shares& other : runs) {
    double squared = 1e-30;
    for (std::size_t i = 0; i < other.size(); ++i) {
      squared += (other[i] - runs[row][i]) * (other[i] - runs[row][i]);
    }
    if (&other != &runs[row]) sum += 1 / (squared * squared);
  }
  return sum;
}

/// Exchanging two runs' settings of one factor keeps a hypercube Latin. Such exchanges move runs
/// inside the constraints first, and then away from each other.
class Hypercube {
 public:
  Hypercube(const Study& study, std::size_t size, std::uint64_t seed)
      : study_(study), random_(seed), points_(size), shares_(size) {
    std::vector<int> strata = indices<int>(size);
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
            crowding(shares_, a) + crowding(shares_, b)};
  }

  const Study& study_;
  Random random_;
  std::vector<Settings> points_;
  std::vector<Shares> shares_;
};

/// Where no hypercube fits, as when parts must add up to 1 and so cannot each average a half. The
/// strata are then equally *likely* stretches within the constraints. Factors that no constraint
/// names keep the hypercube's settings, and the others are taken from a sample of allowed points.
class ConstrainedCube {
 public:
  ConstrainedCube(const Study& study, std::vector<Settings> cube, std::vector<Settings> sample,
                  std::uint64_t seed)
      : study_(study),
        random_(seed),
        sample_(std::move(sample)),
        strata_(sample_.size()),
        points_(std::move(cube)),
        shares_(points_.size(), Shares(study.factors.size())),
        picks_(points_.size()) {
    for (std::size_t i = 0; i < study.factors.size(); ++i) {
      const auto names_it = [&](const Constraint& constraint) {
        return std::ranges::count(constraint.names(), study.factors[i].name) > 0;
      };
      if (std::ranges::any_of(study.constraints, names_it)) add_constrained_factor(i);
    }
    for (std::size_t row = 0; row < points_.size(); ++row) place(row, row % sample_.size());
  }

  std::vector<Settings> improved() && {
    const std::size_t cells = points_.size() * study_.factors.size();
    for (std::size_t i = std::min(2000 * cells, 30'000'000 / cells); i > 0; --i) {
      const std::size_t row = random_.below(points_.size());
      const std::size_t former = picks_[row];
      const auto before = badness(row);
      replace(row, random_.below(sample_.size()));
      if (!(badness(row) < before)) replace(row, former);
    }
    return std::move(points_);
  }

 private:
  void add_constrained_factor(std::size_t factor) {
    std::vector<std::size_t> order = indices(sample_.size());
    std::ranges::stable_sort(order, {}, [&](std::size_t pick) { return sample_[pick][factor]; });
    for (std::size_t rank = 0; rank < order.size(); ++rank)
      strata_[order[rank]].push_back(occupants_.size() + rank * points_.size() / order.size());
    occupants_.resize(occupants_.size() + points_.size());
    constrained_.push_back(factor);
  }

  void place(std::size_t row, std::size_t pick) {
    picks_[row] = pick;
    for (const std::size_t stratum : strata_[pick]) ++occupants_[stratum];
    for (const std::size_t i : constrained_) points_[row][i] = sample_[pick][i];
    for (std::size_t i = 0; const Factor& factor : study_.factors) {
      shares_[row][i] = (points_[row][i] - factor.low()) / (factor.high() - factor.low());
      ++i;
    }
  }

  void replace(std::size_t row, std::size_t pick) {
    for (const std::size_t stratum : strata_[picks_[row]]) --occupants_[stratum];
    place(row, pick);
  }

  /// Each stratum that the run shares with another doubles it.
  double badness(std::size_t row) const {
    int shared = 0;
    for (const std::size_t stratum : strata_[picks_[row]]) shared += occupants_[stratum] - 1;
    return std::log2(crowding(shares_, row)) + shared;
  }

  const Study& study_;
  Random random_;
  std::vector<std::size_t> constrained_;
  std::vector<Settings> sample_;
  /// Those that each of the sample is in, as positions in `occupants_`.
  std::vector<std::vector<std::size_t>> strata_;
  std::vector<int> occupants_;
  std::vector<Settings> points_;
  std::vector<Shares> shares_;
  /// Which of the sample each run is.
  std::vector<std::size_t> picks_;
};

}  // namespace

Layout latin_hypercube(const Study& study, std::uint64_t seed) {
  const std::size_t size = sample_count(study);
  Layout layout{fmt::format("Latin hypercube of {} points", size),
                Hypercube(study, size, seed).improved()};
  if (std::ranges::all_of(layout.points, [&](const Settings& run) { return study.allows(run); }))
    return layout;
  std::vector<Settings> sample = Domain(study, seed).sample(3000 + 3 * size);
  if (sample.empty()) unsuitable(study, "found no run that meets the constraints");
  layout.points = ConstrainedCube(study, layout.points, std::move(sample), seed).improved();
  layout.notes.emplace_back(
      "No hypercube fits the constraints, so the runs are spread over the region that they allow.");
  return layout;
}

}  // namespace tilewise::doe
