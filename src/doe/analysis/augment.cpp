#include "doe/analysis/model_choice.hpp"

#include <algorithm>
#include <numeric>

#include "doe/analysis/region.hpp"

namespace tilewise::analysis {
namespace {

constexpr std::size_t most_augmenting_runs = 64;
constexpr int augmenting_draws = 4000;

/// A run, and what it would reveal of each gap beyond what the runs chosen so far do.
struct Newcomer {
  doe::Settings settings;
  bool planned = false;
  std::vector<double> news;
  double worth = 0;
};

double shared_news(const Newcomer& a, const Newcomer& b) {
  return std::transform_reduce(a.news.begin(), a.news.end(), b.news.begin(), 0.0);
}

/// Enough levels for the model's highest power.
int steps_for(const Model& model) {
  int steps = 1;
  for (const Term& term : model.terms()) {
    if (model.study().is_mixture()) steps = std::max(steps, term.degree());
    for (const Part& part : term.parts) steps = std::max(steps, part.power);
  }
  return steps;
}

std::vector<Newcomer> newcomers(const Fit& fit, const std::vector<SparseRow>& gaps) {
  const Model& model = fit.model();
  const Dataset& data = *fit.sample().data;
  const Region region(data, std::array{&model});
  std::vector<Newcomer> all;
  std::set<doe::Settings> seen;
  SparseRow row;
  const auto consider = [&](const doe::Settings& settings, bool planned) {
    if (!region.contains(settings) || !seen.insert(settings).second) return;
    if (!model.fill({.settings = settings}, row)) return;
    std::vector<double> dense(model.width());
    for (const auto& [column, value] : row) dense[column] = static_cast<double>(value);
    Newcomer& run = all.emplace_back(Newcomer{settings, planned});
    for (const SparseRow& gap : gaps) {
      double& product = run.news.emplace_back();
      for (const auto& [column, value] : gap) product += static_cast<double>(value) * dense[column];
    }
  };
  for (const doe::Run& run : data.missing) consider(run.settings, true);
  Random random(1);
  const int steps = steps_for(model);
  for (int i = 0; i < augmenting_draws; ++i) consider(region.draw(random, steps), false);
  return all;
}

}  // namespace

std::vector<doe::Settings> augmenting_runs(const Fit& fit, const std::vector<SparseRow>& gaps) {
  if (gaps.size() > most_augmenting_runs) return {};
  std::vector<Newcomer> candidates = newcomers(fit, gaps);
  std::vector<doe::Settings> runs;
  while (runs.size() < gaps.size()) {
    for (Newcomer& run : candidates) run.worth = shared_news(run, run);
    std::erase_if(candidates, [](const Newcomer& run) { return run.worth < 1e-8; });
    if (candidates.empty()) return {};
    const Newcomer best = std::ranges::max(
        candidates, {}, [](const Newcomer& run) { return std::pair(run.planned, run.worth); });
    for (Newcomer& run : candidates) {
      const double overlap = shared_news(run, best) / best.worth;
      for (std::size_t i = 0; i < gaps.size(); ++i) run.news[i] -= overlap * best.news[i];
    }
    runs.push_back(best.settings);
  }
  return runs;
}

}  // namespace tilewise::analysis
