#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "doe/constraint.hpp"

namespace tilewise {
class JsonView;
}

namespace tilewise::doe {

/// Something that an experiment varies. One of its *settings* is always a double: the number itself
/// for a numeric factor, and otherwise the position of the level among those declared.
struct Factor {
  enum class Kind : std::uint8_t { categorical, ordinal, continuous };

  std::string name;
  Kind kind = Kind::categorical;
  /// As spelled and in the order declared: an effect is the last level less the first.
  std::vector<std::string> levels;
  /// The levels as numbers, for a continuous factor or an ordinal one that has only numbers.
  std::vector<double> numbers;
  std::string unit;
  std::string description;
  /// Whether a continuous factor takes whole numbers only.
  bool integer = false;
  /// Whether it is hard to change, and so is held for a whole plot of a split-plot design.
  bool whole_plot = false;
  /// Whether the study leaves the kind to be inferred.
  bool untyped = false;

  bool numeric() const { return !numbers.empty(); }
  /// Whether it can be set between its levels.
  bool continuous() const { return kind == Kind::continuous; }

  double setting(std::size_t level) const;
  /// The least and the greatest setting.
  double low() const;
  double high() const;

  /// The setting as people and test scripts see it.
  std::string text(double setting) const;
  /// The inverse of `text`. Empty if the factor cannot take it, whatever its range.
  std::optional<double> parse(std::string_view text) const;
  /// The setting as expressions see it.
  Value value(double setting) const;
};

/// One setting for each factor, in the study's order.
using Settings = std::vector<double>;

struct Response {
  enum class Goal : std::uint8_t { maximize, minimize, target };

  std::string name;
  Goal goal = Goal::maximize;
  std::string unit;
  std::string description;
  /// Its power in the geometric mean of desirabilities. Positive.
  double weight = 1;
  /// The ends of the desirability ramp, the lesser first.
  std::optional<std::pair<double, double>> bounds;
  /// Set exactly when the goal is a target, and within any bounds.
  std::optional<double> target;
  /// The ramp's shape. `exponent_above` is for the side above a target.
  double exponent = 1;
  double exponent_above = 1;
  /// Whether the study is silent on it, so that `goal` is only the default.
  bool lacks_goal = false;
};

enum class Operation : std::uint8_t {
  full_factorial,
  fractional_factorial,
  plackett_burman,
  latin_hypercube,
  central_composite,
  box_behnken,
  definitive_screening,
  taguchi,
  d_optimal,
  mixture_simplex_lattice,
  mixture_simplex_centroid,
  linear_sweep,
  log_sweep,
  split_plot,
};

/// As a configuration spells them, in the enumeration's order.
std::span<const std::string_view> operation_names();
std::string_view name_of(Operation operation);

/// Main effects; those and two-factor interactions; those and squares.
enum class ModelOrder : std::uint8_t { linear, interactions, quadratic };
constexpr std::array<std::string_view, 3> model_order_names{"linear", "interactions", "quadratic"};

constexpr int default_sweep_points = 8;

/// Which design to build.
struct DesignOptions {
  Operation operation = Operation::full_factorial;
  /// Each block is one whole copy of the design.
  int blocks = 1;
  /// Copies of the design within each block.
  int replicates = 1;
  /// In each block, beyond those that belong to the design.
  int center_points = 0;
  /// The size of a Latin hypercube or a D-optimal design.
  std::optional<int> samples;
  std::optional<int> sweep_points;
  std::optional<int> min_resolution;
  int whole_plot_replicates = 1;
  /// A simplex lattice's proportions are multiples of 1 / this.
  int lattice_degree = 2;
  /// What the parts of a mixture add up to.
  std::optional<double> mixture_total;
  /// Whether a central composite's cube shrinks to make it rotatable, or stays at the bounds.
  bool inscribed = false;
  /// What a D-optimal design is to estimate.
  std::optional<ModelOrder> model;
  bool randomize = true;
  std::optional<std::int64_t> seed;
};

enum class BatchStrategy : std::uint8_t {
  refine,
  explore,
  balanced,
  model_guided,
  bayesian,
  multi_objective,
};
constexpr std::array<std::string_view, 6> batch_strategy_names{
    "refine", "explore", "balanced", "model_guided", "bayesian", "multi_objective"};

/// The most runs that a search may add at once.
constexpr int batch_limit = 1000;

/// How further batches of runs are chosen, and when there have been enough.
struct BatchOptions {
  BatchStrategy strategy = BatchStrategy::refine;
  int size = 4;
  /// Empty for all of them.
  std::string response;
  /// Each of these three is off at 0.
  int most_batches = 10;
  double least_effect = 0;
  double enough_power = 0;
};

enum class ArgumentStyle : std::uint8_t { double_dash, environment, positional };

/// How a run is made: by a test script, or else from a tuning specification.
struct Execution {
  /// The program and its first arguments. Empty if there is no script.
  std::vector<std::string> command;
  ArgumentStyle argument_style = ArgumentStyle::double_dash;
  std::filesystem::path specification;
  std::optional<double> timeout_seconds;
  /// The fixed factors that a script doesn't get, since doehelper doesn't give it them.
  std::vector<std::string> withheld;
};

/// A designed experiment, as its configuration file describes it.
struct Study {
  std::filesystem::path file;
  std::string name;
  std::string description;
  std::vector<Factor> factors;
  /// Names and values, in the order declared.
  std::vector<std::pair<std::string, std::string>> fixed_factors;
  /// At least one.
  std::vector<Response> responses;
  std::vector<Constraint> constraints;
  /// The share by which reals may miss a constraint, so that 0.1 + 0.2 + 0.7 == 1.
  double rounding = 1e-9;
  /// What a constraint says that all the factors add up to, if the design can keep to that.
  std::optional<double> constrained_total;
  DesignOptions design;
  BatchOptions batches;
  Execution execution;
  std::filesystem::path results_directory = "results";
  /// Where analyses are to be written. Empty if the configuration names no place.
  std::filesystem::path processed_directory;

  /// Whether the factors are the parts of a blend, so that their sum is constant.
  bool is_mixture() const;
  /// Those that a run is given.
  std::vector<std::pair<std::string, std::string>> passed_fixed_factors() const;
  /// The factors and the fixed factors by name, as expressions want them.
  Variables variables(std::span<const double> settings) const;
  /// Whether every constraint holds. One that divides by zero does not.
  bool allows(std::span<const double> settings) const;
  /// "block=128, precision=fp32".
  std::string text(std::span<const double> settings) const;
  /// The position of a response. Throws InputError, naming those that there are.
  std::size_t response_index(std::string_view response) const;
};

/// Throws InputError, naming the file and the key, for anything unknown or inconsistent.
Study read_study(const std::filesystem::path& file);
/// The same for a document already parsed. Paths in it are relative to `file`.
Study parse_study(const JsonView& root, const std::filesystem::path& file);

}  // namespace tilewise::doe
