#include "doe/analysis/default_parts.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "doe/analysis/formula.hpp"

namespace tilewise::analysis {
namespace {

using doe::Operation;

/// No response-surface design has more distinct runs than this for each term of its quadratic.
constexpr std::size_t most_surface_runs_per_term = 6;

bool is_surface_operation(Operation operation) {
  return operation == Operation::central_composite || operation == Operation::box_behnken ||
         operation == Operation::definitive_screening || operation == Operation::latin_hypercube ||
         operation == Operation::d_optimal;
}

/// Whether runs were added between a factor's planned settings, beyond a centre point.
bool is_filled_in(const doe::Study& study, const doe::Factor& factor, const Coding& coding) {
  const Operation operation = study.design.operation;
  std::size_t planned = factor.levels.size();
  if (planned == 2 && (operation == Operation::linear_sweep || operation == Operation::log_sweep))
    planned = study.design.sweep_points.value_or(doe::default_sweep_points);
  return coding.levels.size() > (planned == 2 ? 2 : planned + 1);
}

/// Whether each pair of their levels meets about equally often.
bool are_crossed(const Sample& sample, std::span<const Coding> codings, std::size_t a,
                 std::size_t b) {
  const std::size_t across = a == b ? 1 : codings[b].levels.size();
  if (codings[a].levels.size() * across > sample.runs.size()) return false;
  std::vector<double> counts(codings[a].levels.size() * across);
  for (std::size_t cell = 0; cell < sample.examples.size(); ++cell) {
    const doe::Settings& settings = sample.examples[cell]->settings;
    const std::size_t other = a == b ? 0 : codings[b].level(settings[b]);
    counts[codings[a].level(settings[a]) * across + other] += sample.counts[cell];
  }
  return std::ranges::max(counts) < 2 * std::ranges::min(counts);
}

enum class Spacing : std::uint8_t {
  grid,     // a factorial, a sweep or an orthogonal array
  star,     // round a repeated centre point: a central composite or Box-Behnken design
  scatter,  // few runs that are neither: definitive screening, an optimal design or the like
  other,
};

bool has_repeated_centre(const Sample& sample, std::span<const Coding> codings,
                         std::span<const std::size_t> curved) {
  const auto is_central = [&](std::size_t run) {
    return std::ranges::all_of(curved, [&](std::size_t f) {
      return 2 * codings[f].level(sample.data->runs[run].settings[f]) + 1 ==
             codings[f].levels.size();
    });
  };
  const auto centres = static_cast<double>(std::ranges::count_if(sample.runs, is_central));
  return centres > 1 && centres >= std::ranges::max(sample.counts);
}

Spacing spacing_of_table(const Sample& sample, std::span<const Coding> codings) {
  std::vector<std::size_t> curved;
  std::size_t combinations = 1;
  for (std::size_t f = 0; f < codings.size(); ++f) {
    if (codings[f].levels.size() > 2 && sample.data->study.factors[f].numeric()) {
      curved.push_back(f);
    } else {
      combinations = std::min(combinations * codings[f].levels.size(), sample.runs.size());
    }
  }
  const std::size_t terms = (curved.size() + 1) * (curved.size() + 2) / 2;
  if (sample.examples.size() > most_surface_runs_per_term * terms * combinations)
    return Spacing::other;
  for (const std::size_t a : curved) {
    for (const std::size_t b : curved) {
      if (a > b || are_crossed(sample, codings, a, b)) continue;
      return has_repeated_centre(sample, codings, curved) ? Spacing::star : Spacing::scatter;
    }
  }
  return Spacing::grid;
}

/// Levels such as 16, 32, 64 and 128 are a list of choices, through which no parabola should go.
bool is_lopsided(const Coding& coding) {
  const std::vector<double>& levels = coding.levels;
  const double median = std::midpoint(levels[(levels.size() - 1) / 2], levels[levels.size() / 2]);
  return std::abs((median - levels.front()) / (levels.back() - levels.front()) - 0.5) > 0.15;
}

/// Where there are too few rows for a mean at every level, the widest factors get a slope.
void thin_out_levels(std::vector<Part>& parts, const doe::Study& study,
                     std::span<const Coding> codings, std::size_t room) {
  const auto saving = [&](const Part& part) {
    return part.by_level() && study.factors[part.factor].numeric()
               ? codings[part.factor].levels.size()
               : 0;
  };
  while (width_of(main_effects(parts), codings) > room) {
    Part& widest = *std::ranges::max_element(parts, {}, saving);
    if (saving(widest) == 0) return;
    widest.power = 1;
  }
}

}  // namespace

std::vector<Part> default_parts(const Sample& sample, std::span<const Coding> codings) {
  const Dataset& data = *sample.data;
  const Spacing spacing =
      data.source == Dataset::Source::table ? spacing_of_table(sample, codings) : Spacing::other;
  const auto suits_levels = [&](const doe::Factor& factor, const Coding& coding) {
    if (!factor.numeric()) return true;
    if (coding.levels.size() <= 2 || data.study.is_mixture()) return false;
    const bool recurs = 2 * coding.levels.size() <= sample.runs.size();
    if (data.source == Dataset::Source::design) {
      return !factor.continuous() ||
             (recurs && !is_surface_operation(data.study.design.operation) &&
              !is_filled_in(data.study, factor, coding));
    }
    if (factor.continuous() || !recurs || spacing == Spacing::star) return false;
    return spacing != Spacing::scatter || is_lopsided(coding);
  };
  std::vector<Part> parts;
  for (std::size_t f = 0; f < codings.size(); ++f)
    parts.push_back({f, suits_levels(data.study.factors[f], codings[f]) ? 0 : 1});
  if (data.source == Dataset::Source::design) return parts;
  const std::size_t room =
      spacing == Spacing::grid ? sample.runs.size() : sample.runs.size() * 4 / 5;
  thin_out_levels(parts, data.study, codings, std::min(most_default_coefficients, room));
  return parts;
}

std::size_t width_of(std::span<const Term> terms, std::span<const Coding> codings) {
  std::size_t total = 1;
  for (const Term& term : terms) {
    std::size_t width = 1;
    for (const Part& part : term.parts)
      width *= part.by_level() ? codings[part.factor].levels.size() - 1 : 1;
    total += width;
  }
  return total;
}

}  // namespace tilewise::analysis
