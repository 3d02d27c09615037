// Designs that take their factors' levels as they come: factorials, their fractions and sweeps.

#include <algorithm>
#include <cmath>
#include <map>

#include "base/ranges.hpp"
#include "base/text.hpp"
#include "doe/designs/fraction.hpp"
#include "doe/designs/layout.hpp"

namespace tilewise::doe {
namespace {

/// "2^3 x 3^1".
std::string level_counts(const Study& study) {
  std::map<std::size_t, int> counts;
  for (const Factor& factor : study.factors) ++counts[factor.levels.size()];
  std::vector<std::string> powers;
  for (const auto& [levels, count] : counts) powers.push_back(fmt::format("{}^{}", levels, count));
  return join(powers, " x ");
}

Layout two_level_layout(const Study& study, std::string title, const IntegerMatrix& signs) {
  for (const Factor& factor : study.factors) {
    if (factor.kind == Factor::Kind::categorical && factor.levels.size() > 2) {
      unsuitable(
          study,
          "'{}' has {} categories, and this design has room for two; use taguchi or d_optimal",
          factor.name, factor.levels.size());
    }
  }
  Layout layout{std::move(title)};
  for (const std::vector<int>& row : signs) {
    Settings& point = layout.points.emplace_back();
    for (const Factor& factor : study.factors)
      point.push_back(setting_at(factor, row[point.size()]));
  }
  note_unused_levels(study, layout);
  return layout;
}

std::string generators_text(const Study& study, const Fraction& fraction) {
  std::vector<std::string> generators;
  for (std::size_t i = fraction.base_factors; i < fraction.columns.size(); ++i) {
    std::vector<std::string> product;
    for (int base = 0; base < fraction.base_factors; ++base) {
      if ((fraction.columns[i] >> base & 1U) != 0) product.push_back(study.factors[base].name);
    }
    generators.push_back(study.factors[i].name + " = " + join(product, ":"));
  }
  return "Generators: " + join(generators, ", ") + ".";
}

std::vector<double> swept_settings(const Study& study, const Factor& factor) {
  if (!factor.continuous() || factor.levels.size() > 2) return declared_settings(factor);
  const bool logarithmic = study.design.operation == Operation::log_sweep;
  if (logarithmic && factor.low() <= 0) {
    unsuitable(study, "'{}' goes down to {}, and a logarithm needs positive levels", factor.name,
               factor.text(factor.low()));
  }
  const double first = factor.numbers.front();
  const double last = factor.numbers.back();
  const int steps = study.design.sweep_points.value_or(default_sweep_points) - 1;
  std::vector<double> settings{first};
  for (int step = 1; step < steps; ++step) {
    const double share = static_cast<double>(step) / steps;
    if (!logarithmic) {
      settings.push_back(setting_at(factor, 2 * share - 1));
      continue;
    }
    const double exact = std::exp(std::lerp(std::log(first), std::log(last), share));
    const double tidy = factor.integer ? std::round(exact) : rounded(exact, 10);
    settings.push_back(std::clamp(tidy, factor.low(), factor.high()));
  }
  settings.push_back(last);
  settings.erase(std::ranges::unique(settings).begin(), settings.end());
  return settings;
}

}  // namespace

Layout full_factorial(const Study& study) {
  const auto lists = transformed(study.factors, declared_settings);
  return {level_counts(study) + " full factorial", combinations(study, lists)};
}

Layout fractional_factorial(const Study& study) {
  const auto count = static_cast<int>(study.factors.size());
  const int resolution = study.design.min_resolution.value_or(3);
  const std::optional<Fraction> fraction = find_fraction(count, resolution);
  if (!fraction) {
    unsuitable(
        study,
        "found no fraction of resolution {} for {} factors within 4096 runs; lower min_resolution",
        resolution, count);
  }
  const int generated = count - fraction->base_factors;
  if (generated == 0) {
    return two_level_layout(
        study,
        fmt::format("2^{} full factorial, since no fraction has resolution {}", count, resolution),
        fraction->signs());
  }
  Layout layout = two_level_layout(
      study, fmt::format("2^({}-{}) fractional factorial", count, generated), fraction->signs());
  layout.notes.push_back(generators_text(study, *fraction));
  return layout;
}

Layout plackett_burman(const Study& study) {
  const int resolution = study.design.min_resolution.value_or(3);
  if (resolution > 4) unsuitable(study, "its resolution is at most 4; use fractional_factorial");
  // Folding over balances the column of ones, which can then take a factor too.
  const bool folded = resolution == 4;
  int order = std::max(4, static_cast<int>(study.factors.size()) + (folded ? 0 : 1));
  while (!hadamard_matrix(order)) ++order;
  IntegerMatrix signs = *hadamard_matrix(order);
  for (std::vector<int>& row : signs) std::ranges::rotate(row, row.begin() + 1);
  for (int i = 0; folded && i < order; ++i) signs.push_back(transformed(signs[i], std::negate()));
  return two_level_layout(
      study, fmt::format("{}-run Plackett-Burman{}", order, folded ? ", folded over" : ""), signs);
}

Layout taguchi(const Study& study) {
  std::vector<int> levels;
  for (const Factor& factor : study.factors)
    levels.push_back(static_cast<int>(factor.levels.size()));
  const std::optional<IntegerMatrix> array = orthogonal_array(levels, run_limit);
  if (!array) {
    unsuitable(study, "found no orthogonal array for {} within {} runs; use d_optimal",
               level_counts(study), run_limit);
  }
  Layout layout{fmt::format("L{} orthogonal array, {}", array->size(), level_counts(study))};
  for (const std::vector<int>& row : *array) {
    Settings& point = layout.points.emplace_back();
    for (const Factor& factor : study.factors) point.push_back(factor.setting(row[point.size()]));
  }
  return layout;
}

Layout sweep(const Study& study) {
  std::vector<std::vector<double>> lists;
  std::vector<std::string> sizes;
  double runs = 1;
  for (const Factor& factor : study.factors) {
    if (runs > run_limit) {
      unsuitable(
          study,
          "its first {} factors alone make {:.6g} runs, and the limit is {}; lower sweep_points",
          lists.size(), runs, run_limit);
    }
    lists.push_back(swept_settings(study, factor));
    runs *= static_cast<double>(lists.back().size());
    sizes.push_back(std::to_string(lists.back().size()));
  }
  const bool linear = study.design.operation == Operation::linear_sweep;
  return {
      fmt::format("{} sweep of {} points", linear ? "Linear" : "Logarithmic", join(sizes, " x ")),
      combinations(study, lists)};
}

Layout split_plot(const Study& study) {
  const auto held = std::ranges::count_if(study.factors, &Factor::whole_plot);
  if (held == 0 || held == std::ssize(study.factors)) {
    unsuitable(
        study,
        R"(give the factors that are hard to change "role": "whole_plot", and leave at least one without)");
  }
  Layout layout = full_factorial(study);
  layout.title += " in split plots";
  if (study.design.whole_plot_replicates == 1 && study.design.blocks == 1) {
    layout.notes.emplace_back(
        "No whole plot is repeated, so the whole-plot factors have no error term; set "
        "whole_plot_replicates to 2 or more.");
  }
  return layout;
}

}  // namespace tilewise::doe
