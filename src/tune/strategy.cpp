#include "tune/strategy.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/ranges.hpp"
#include "base/text.hpp"
#include "tune/strategies/technique.hpp"

namespace tilewise {
namespace {

using search::Acquisition;
using search::Model;

template <Model Surrogate, Acquisition Rule>
search::TechniquePointer bayesian(const search::Context& context) {
  return bayesian_optimisation(context, Surrogate, Rule);
}

struct NamedTechnique {
  std::string_view name;
  search::TechniquePointer (*make)(const search::Context&);
};

constexpr auto named_techniques = std::to_array<NamedTechnique>({
    {"auto", bayesian<Model::gaussian_process, Acquisition::expected_improvement>},
    {"exhaustive", search::exhaustive_search},
    {"random", search::random_search},
    {"annealing", search::simulated_annealing},
    {"genetic", search::genetic_algorithm},
    {"differential-evolution", search::differential_evolution},
    {"particle-swarm", search::particle_swarm},
    {"pattern", search::pattern_search},
    {"gp-ei", bayesian<Model::gaussian_process, Acquisition::expected_improvement>},
    {"gp-ucb", bayesian<Model::gaussian_process, Acquisition::confidence_bound>},
    {"forest-ei", bayesian<Model::forest, Acquisition::expected_improvement>},
    {"forest-ucb", bayesian<Model::forest, Acquisition::confidence_bound>},
    {"bandit", search::auc_bandit},
});

/// Lets the guide open the search, then leaves the choice to a technique.
class GuidedSearch : public Strategy {
 public:
  GuidedSearch(const NamedTechnique& technique, const Space& space, const StrategyOptions& options)
      : history_(space, options.seed, options.objectives),
        guide_(space, options),
        technique_(technique.make({history_, guide_, options.budget.value_or(assumed_budget)})) {}

  std::optional<Configuration> ask() override {
    const Space& space = history_.space();
    const std::size_t seen = history_.runs() + history_.pending().size();
    if (space.listed() && seen == space.size()) return {};
    if (seen % runs_per_weighting == 0) history_.reweigh();
    std::optional<Point> point = guide_.suggest(history_);
    if (!point) point = technique_->propose();
    if (!point) return {};
    history_.mark_pending(*point);
    return space.decode(*point);
  }

  void tell(const Configuration& configuration, std::span<const double> costs,
            std::span<const double> resources) override {
    const auto point = history_.space().encode(configuration);
    if (!point || !history_.space().valid(*point) || !history_.record(*point, costs)) return;
    history_.set_resources(history_.runs() - 1, resources);
    technique_->observe(history_.runs() - 1);
  }

 private:
  static constexpr std::size_t assumed_budget = 200;
  static constexpr std::size_t runs_per_weighting = 2;

  search::History history_;
  search::Guide guide_;
  search::TechniquePointer technique_;
};

}  // namespace

std::vector<std::string_view> strategy_names() {
  return transformed(named_techniques, &NamedTechnique::name);
}

std::unique_ptr<Strategy> make_strategy(std::string_view name, const Space& space,
                                        const StrategyOptions& options) {
  const auto* found = std::ranges::find(named_techniques, name, &NamedTechnique::name);
  if (found == named_techniques.end()) {
    const std::vector<std::string_view> names = strategy_names();
    reject("unknown strategy {}; expected one of {}{}", in_quotes(name), join(names, ", "),
           did_you_mean(name, names));
  }
  if (options.objectives == 0) reject("a search needs at least one objective");
  return std::make_unique<GuidedSearch>(*found, space, options);
}

}  // namespace tilewise
