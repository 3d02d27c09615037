#include "doe/analysis/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>

#include "base/error.hpp"
#include "base/ranges.hpp"

namespace tilewise::analysis {
namespace {

using RunPairs = std::vector<std::pair<std::size_t, std::size_t>>;

RunPairs pair_runs(const doe::Observations& baseline, const doe::Observations& candidate) {
  std::map<doe::Settings, std::deque<std::size_t>> waiting;
  for (std::size_t i = 0; i < candidate.runs.size(); ++i)
    waiting[candidate.runs[i].settings].push_back(i);
  RunPairs pairs;
  for (std::size_t i = 0; i < baseline.runs.size(); ++i) {
    std::deque<std::size_t>& partners = waiting[baseline.runs[i].settings];
    if (partners.empty()) continue;
    pairs.emplace_back(i, partners.front());
    partners.pop_front();
  }
  return pairs;
}

/// The paired runs, as if they had given these values.
Dataset paired_data(const Comparison& comparison, const ResponseChange& change,
                    std::vector<double> values, std::string origin) {
  doe::Study study = comparison.study;
  study.responses = {change.response};
  return dataset_of(std::move(study),
                    {comparison.runs, {std::move(values)}, {}, std::move(origin)});
}

void add_effect_changes(const Analysis& of_differences, const Sample& baseline,
                        const Sample& candidate, const Formula* terms, ResponseChange& change) {
  // Differences that never vary have no model of their own.
  const std::unique_ptr<const Fit> stand_in =
      of_differences.fit ? nullptr : choose_model(baseline, terms).fit;
  const Model& model = (stand_in ? stand_in : of_differences.fit)->model();
  const std::vector<Effect> before = effects_of(Fit(baseline, model));
  const std::vector<Effect> after = effects_of(Fit(candidate, model));
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (before[i].term.kind == Term::Kind::blocks) continue;
    const Effect none{.term = before[i].term, .name = before[i].name, .size = 0};
    change.effects.push_back(
        {stand_in ? none : of_differences.effects[i], before[i].size, after[i].size});
  }
}

void work_out(const Comparison& comparison, const Formula* formula, ResponseChange& change) {
  if (formula != nullptr) change.transform = formula->transform();
  const Dataset baseline_data =
      paired_data(comparison, change, change.baseline, comparison.baseline_origin);
  const Dataset candidate_data =
      paired_data(comparison, change, change.candidate, comparison.candidate_origin);
  const Sample baseline(baseline_data, 0, change.transform);
  const Sample candidate(candidate_data, 0, change.transform);
  change.baseline_mean = static_cast<double>(baseline.mean);
  change.candidate_mean = static_cast<double>(candidate.mean);

  std::vector<double> differences = transformed(
      baseline.runs, [&](std::size_t i) { return candidate.values[i] - baseline.values[i]; });
  // Subtracting leaves the rounding of the values, which must not pass for variation.
  const auto [least, most] = std::ranges::minmax(differences);
  if (std::pow(most - least, 2) <= 16 * (baseline.rounding + candidate.rounding))
    std::ranges::fill(differences, std::midpoint(least, most));
  const Dataset data = paired_data(comparison, change, std::move(differences), "the differences");
  const Formula terms(formula != nullptr ? formula->right_side() : "default");
  const Analysis analysis = analyze(data, 0, &terms);
  const SumOfSquares spread = analysis.sample->total;
  change.shift = {.value = static_cast<double>(analysis.sample->mean), .df = 1.0 * spread.df};
  if (analysis.fit) {
    change.shift.std_error = std::sqrt(spread.mean() / (spread.df + 1));
    change.cohens_d = change.shift.value / std::sqrt(spread.mean());
  }
  add_effect_changes(analysis, baseline, candidate,
                     terms.standard() == "default" ? nullptr : &terms, change);
}

}  // namespace

Comparison compare(const doe::Study& study, const doe::Observations& baseline,
                   const doe::Observations& candidate, std::span<const Formula> formulas) {
  for (const Formula& formula : formulas) {
    if (!formula.response().empty()) study.response_index(formula.response());
  }
  const RunPairs pairs = pair_runs(baseline, candidate);
  if (pairs.size() < 2) {
    reject(
        "fewer than two runs have the same settings in both sessions; make them with one --seed");
  }
  Comparison comparison{study, baseline.origin, candidate.origin};
  for (const auto& [i, j] : pairs) {
    comparison.runs.push_back(baseline.runs[i]);
    comparison.partners.push_back(candidate.runs[j].number);
  }
  if (pairs.size() < std::max(baseline.runs.size(), candidate.runs.size())) {
    comparison.notes.push_back(fmt::format(
        "{} runs of the baseline and {} of the candidate have no partner, and are left out.",
        baseline.runs.size() - pairs.size(), candidate.runs.size() - pairs.size()));
  }
  for (std::size_t r = 0; r < study.responses.size(); ++r) {
    ResponseChange change{study.responses[r]};
    for (const auto& [i, j] : pairs) {
      change.baseline.push_back(baseline.values[r][i]);
      change.candidate.push_back(candidate.values[r][j]);
    }
    work_out(comparison, formula_for(formulas, change.response.name), change);
    comparison.responses.push_back(std::move(change));
  }
  return comparison;
}

}  // namespace tilewise::analysis
