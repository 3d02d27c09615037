// Designs that can show curvature.

#include <algorithm>
#include <cmath>

#include "doe/designs/fraction.hpp"
#include "doe/designs/layout.hpp"
#include "doe/designs/matrices.hpp"

namespace tilewise::doe {
namespace {

using CodedRuns = std::vector<std::vector<double>>;

constexpr int own_center_points = 3;

int count_curved(const Study& study, int least) {
  const auto count = static_cast<int>(std::ranges::count_if(study.factors, has_middle));
  if (count < least) {
    unsuitable(study,
               "it needs {} factors that have a middle, and there are {}; such a factor is "
               "continuous, or ordinal with an odd number of levels",
               least, count);
  }
  return count;
}

/// `runs` codes the factors that have a middle. They are repeated for every combination of the
/// rest.
Layout crossed_layout(const Study& study, std::string title, CodedRuns runs) {
  runs.insert(runs.end(), own_center_points, std::vector<double>(runs.front().size()));
  std::vector<std::vector<double>> lists;
  for (const Factor& factor : study.factors) {
    lists.push_back(has_middle(factor) ? std::vector{0.0} : declared_settings(factor));
  }
  const std::vector<Settings> others = combinations(study, lists);
  check_size(study, static_cast<double>(others.size() * runs.size()));
  Layout layout{std::move(title)};
  if (others.size() > 1) {
    layout.title += fmt::format(", at {} combinations of the other factors", others.size());
  }
  for (Settings point : others) {
    for (const std::vector<double>& run : runs) {
      auto coded = run.begin();
      for (std::size_t i = 0; i < point.size(); ++i) {
        if (has_middle(study.factors[i])) point[i] = setting_at(study.factors[i], *coded++);
      }
      layout.points.push_back(point);
    }
  }
  note_unused_levels(study, layout);
  return layout;
}

/// The sets of factors that Box and Behnken vary together.
std::vector<std::vector<int>> varied_together(int count) {
  std::vector<std::vector<int>> sets;
  for (int i = 0; i < count; ++i) {
    if (count == 6 || count == 7) {
      sets.push_back({i, (i + 1) % count, (i + 3) % count});
      continue;
    }
    for (int j = i + 1; j < count; ++j) sets.push_back({i, j});
  }
  return sets;
}

}  // namespace

Layout central_composite(const Study& study) {
  const int count = count_curved(study, 1);
  const std::optional<Fraction> cube = find_fraction(count, 5);
  if (!cube) unsuitable(study, "{} factors are too many; screen them first", count);
  const IntegerMatrix corners = cube->signs();
  // The axial points stay on the bounds, so it is the cube that moves in.
  const double reach = study.design.inscribed ? std::pow(corners.size(), -0.25) : 1;
  CodedRuns runs;
  for (const std::vector<int>& corner : corners) {
    std::vector<double>& run = runs.emplace_back();
    for (const int sign : corner) run.push_back(sign * reach);
  }
  for (int i = 0; i < count; ++i) {
    for (const double end : {-1, 1}) runs.emplace_back(count)[i] = end;
  }
  return crossed_layout(
      study,
      fmt::format("{} central composite", study.design.inscribed ? "Inscribed" : "Face-centred"),
      std::move(runs));
}

Layout box_behnken(const Study& study) {
  const int count = count_curved(study, 3);
  CodedRuns runs;
  for (const std::vector<int>& set : varied_together(count)) {
    for (unsigned corner = 0; corner < 1U << set.size(); ++corner) {
      std::vector<double>& run = runs.emplace_back(count);
      for (std::size_t i = 0; i < set.size(); ++i) run[set[i]] = (corner >> i & 1U) != 0 ? 1 : -1;
    }
  }
  return crossed_layout(study, "Box-Behnken", std::move(runs));
}

/// A conference matrix, its mirror image and the centre. A two-level factor takes an end wherever
/// the others would take their middle, which makes the centre a mirrored pair too.
Layout definitive_screening(const Study& study) {
  const bool all_curved = count_curved(study, 1) == std::ssize(study.factors);
  for (const Factor& factor : study.factors) {
    if (!has_middle(factor) && factor.levels.size() > 2) {
      unsuitable(study, "'{}' has {} levels and no middle one; give it two, or use d_optimal",
                 factor.name, factor.levels.size());
    }
  }
  const auto count = static_cast<int>(study.factors.size());
  const int order = std::max(6, count + count % 2);
  IntegerMatrix rows = nearest_conference_matrix(order);
  Layout layout{"Definitive screening"};
  if (const double correlation = greatest_correlation(rows); correlation > 0) {
    layout.notes.push_back(fmt::format(
        "Main effects correlate with each other by up to {:.2f}, to keep to this many runs.",
        correlation));
  }
  rows.emplace_back(order);

  for (const std::vector<int>& row : rows) {
    for (const int mirror : {1, -1}) {
      Settings& point = layout.points.emplace_back();
      for (const Factor& factor : study.factors) {
        const int coded = row[point.size()];
        point.push_back(
            setting_at(factor, mirror * (coded == 0 && !has_middle(factor) ? 1 : coded)));
      }
    }
  }
  if (all_curved) layout.points.pop_back();
  note_unused_levels(study, layout);
  return layout;
}

}  // namespace tilewise::doe
