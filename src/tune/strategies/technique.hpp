#pragma once

#include <memory>
#include <optional>

#include "tune/strategies/guide.hpp"
#include "tune/strategies/history.hpp"

namespace tilewise::search {

/// What a technique is made from. It may keep the references.
struct Context {
  History& history;
  const Guide& guide;
  /// The expected number of runs.
  std::size_t budget;
};

/// One way to choose the next point. The bookkeeping that all of them need is in History.
class Technique {
 public:
  explicit Technique(const Context& context) : context_(context), history_(context.history) {}
  virtual ~Technique() = default;
  /// A valid point that the history has not seen, unless there is none.
  virtual std::optional<Point> propose() = 0;
  /// Called for every result, whoever proposed it.
  virtual void observe(Run /*run*/) {}

 protected:
  Context context_;
  History& history_;
};

using TechniquePointer = std::unique_ptr<Technique>;

enum class Model : std::uint8_t { gaussian_process, forest };
enum class Acquisition : std::uint8_t { expected_improvement, confidence_bound };

TechniquePointer exhaustive_search(const Context& context);
TechniquePointer random_search(const Context& context);
TechniquePointer simulated_annealing(const Context& context);
TechniquePointer greedy_mutation(const Context& context);
TechniquePointer pattern_search(const Context& context);
TechniquePointer genetic_algorithm(const Context& context);
TechniquePointer differential_evolution(const Context& context);
TechniquePointer particle_swarm(const Context& context);
TechniquePointer bayesian_optimisation(const Context& context, Model model,
                                       Acquisition acquisition);
TechniquePointer auc_bandit(const Context& context);

}  // namespace tilewise::search
