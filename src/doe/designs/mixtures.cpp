// Designs for blends, whose parts add up to a constant.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>

#include "doe/designs/layout.hpp"

namespace tilewise::doe {
namespace {

constexpr double blend_tolerance = 1e-9;

/// What there is to share out once each part has its least amount.
double spare_amount(const Study& study) {
  if (study.factors.size() < 2) unsuitable(study, "a mixture needs two factors or more");
  double least = 0;
  for (const Factor& factor : study.factors) {
    if (!factor.continuous())
      unsuitable(study, "'{}' must be continuous, as a part of a mixture", factor.name);
    least += factor.low();
  }
  if (study.constrained_total) return *study.constrained_total - least;
  if (const auto total = study.design.mixture_total) {
    if (*total > least) return *total - least;
    unsuitable(study, "the parts' least amounts add up to {:g}, so mixture_total must be more",
               least);
  }
  const Factor& first = study.factors.front();
  const double spare = first.high() - first.low();
  for (const Factor& factor : study.factors) {
    if (std::abs(factor.high() - factor.low() - spare) > blend_tolerance * spare) {
      unsuitable(study,
                 "'{}' and '{}' have ranges of different widths, so say what the parts add up to "
                 "with settings.mixture_total",
                 first.name, factor.name);
    }
  }
  return spare;
}

/// The blend that shares out the spare amount in these ratios.
Settings blend(const Study& study, const std::vector<int>& shares, int all_shares) {
  const double spare = spare_amount(study);
  Settings point;
  for (const Factor& factor : study.factors) {
    const double amount = rounded(factor.low() + spare * shares[point.size()] / all_shares, 12);
    if (factor.integer && amount != std::trunc(amount)) {
      unsuitable(study, "a blend has {:g} of '{}', whose dtype is int; make it float", amount,
                 factor.name);
    }
    point.push_back(amount);
  }
  return point;
}

void add_lattice_points(const Study& study, std::vector<int>& shares, int left, Layout& layout) {
  const bool last = shares.size() + 1 == study.factors.size();
  for (int share = left; share >= (last ? left : 0); --share) {
    shares.push_back(share);
    if (last) {
      layout.points.push_back(blend(study, shares, study.design.lattice_degree));
    } else {
      add_lattice_points(study, shares, left - share, layout);
    }
    shares.pop_back();
  }
}

}  // namespace

Settings even_blend(const Study& study) {
  const auto parts = static_cast<int>(study.factors.size());
  return blend(study, std::vector(parts, 1), parts);
}

std::vector<Settings> drawn_blends(const Study& study, int draws, Random& random) {
  constexpr std::array finenesses{1, 2, 3, 4, 6, 12, 20, 100};
  const bool is_whole = std::ranges::any_of(study.factors, &Factor::integer);
  std::set<Settings> blends;
  for (int draw = 0; draw < draws; ++draw) {
    int steps = random.pick(finenesses);
    if (is_whole) steps = std::gcd(steps, static_cast<int>(std::min(spare_amount(study), 1e9)));
    std::vector<int> shares{steps};
    while (shares.size() < study.factors.size())
      shares.push_back(static_cast<int>(random.below(steps + 1)));
    std::ranges::sort(shares);
    std::adjacent_difference(shares.begin(), shares.end(), shares.begin());
    if (Settings point = blend(study, shares, steps); is_possible(study, point))
      blends.insert(std::move(point));
  }
  return {blends.begin(), blends.end()};
}

Layout simplex_lattice(const Study& study) {
  const int degree = study.design.lattice_degree;
  double count = 1;
  for (int i = 1; i < std::ssize(study.factors); ++i) count = count * (degree + i) / i;
  check_size(study, count);
  Layout layout{fmt::format("{{{}, {}}} simplex lattice", study.factors.size(), degree)};
  std::vector<int> shares;
  add_lattice_points(study, shares, degree, layout);
  return layout;
}

Layout simplex_centroid(const Study& study) {
  const auto parts = static_cast<int>(study.factors.size());
  check_size(study, std::ldexp(1, parts) - 1);
  Layout layout{fmt::format("Simplex centroid of {} parts", parts)};
  for (int present = 1; present <= parts; ++present) {
    std::vector<int> shares(parts);
    std::fill_n(shares.begin(), present, 1);
    do {
      layout.points.push_back(blend(study, shares, present));
    } while (std::ranges::prev_permutation(shares).found);
  }
  return layout;
}

}  // namespace tilewise::doe
