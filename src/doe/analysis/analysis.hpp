#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "doe/analysis/box_cox.hpp"
#include "doe/analysis/model_choice.hpp"
#include "doe/analysis/significance.hpp"
#include "doe/analysis/surface.hpp"

namespace tilewise::analysis {

struct AnovaRow {
  std::string source;
  SumOfSquares squares;
  double f = unknown;
  double p_value = unknown;
};

/// A response, in its own units, at one setting of one factor.
struct LevelSummary {
  std::size_t factor = 0;
  double setting = 0;
  std::size_t runs = 0;
  double mean = 0;
  double std_dev = unknown;
  double least = 0;
  double most = 0;
  /// What the model predicts there, with every other factor averaged.
  double adjusted_mean = unknown;
};

/// All that is learnt about one response. The dataset must outlive it.
struct Analysis {
  const doe::Response* response = nullptr;
  /// Of what the effects are changes in: the response, or what a formula makes of it.
  std::string name;
  std::unique_ptr<const Sample> sample;
  /// Null if the response never varies. Only `notes` is then filled in.
  std::unique_ptr<const Fit> fit;

  std::vector<Effect> effects;
  /// Whether their tests draw on the small effects, for want of runs to spare.
  bool is_pooled = false;
  /// Whether each is estimated beside only those that stand out.
  bool is_reduced = false;
  std::optional<Lenth> lenth;
  /// The terms, the errors and the total.
  std::vector<AnovaRow> anova;
  double r2 = unknown;
  double adjusted_r2 = unknown;
  double predicted_r2 = unknown;
  double rmse = unknown;
  double lack_of_fit_p = unknown;
  /// For the factors that have few enough levels to list.
  std::vector<LevelSummary> levels;
  std::vector<Coefficient> equation;
  std::optional<StationaryPoint> stationary;
  /// Only `analyze_all` seeks it.
  std::optional<BoxCox> box_cox;
  Shortfall shortfall;
  /// In whole sentences: what is missing from the figures, and why.
  std::vector<std::string> notes;

  /// Of what the model fits, which for a search may be a logarithm although its effects are not.
  std::string fitted_name() const { return sample->transform.name(response->name); }
  /// The effects that have a sum of squares, the largest first.
  std::vector<const Effect*> ranked_effects() const;
};

/// Fills in the notes of an analysis that has all its figures. The residuals called for the `added`
/// terms.
void add_notes(Analysis& analysis, const std::vector<std::string>& added);

/// Fills in `box_cox`, with a note if another scale would do better.
void add_box_cox(Analysis& analysis);

Analysis analyze(const Dataset& data, std::size_t response, const Formula* formula = nullptr);

/// Every response, each by the last of the formulas that is meant for it. Throws InputError if none
/// of them varies.
std::vector<Analysis> analyze_all(const Dataset& data, std::span<const Formula> formulas = {});

}  // namespace tilewise::analysis
