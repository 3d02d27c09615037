#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "doe/analysis/fit.hpp"
#include "doe/analysis/formula.hpp"

namespace tilewise::analysis {

/// What the runs could not estimate, and what would mend that.
struct Shortfall {
  std::vector<std::string> terms;
  /// The fewest further runs that could do it, and such runs, if they were found.
  std::size_t runs_needed = 0;
  std::vector<doe::Settings> runs;
};

/// The fewest runs, within the bounds and constraints, after which all of a model can be estimated:
/// one for each of the `gaps`, the null space of its matrix. Planned runs that are missing come
/// first. None if there are no such runs, or more than a person would read.
std::vector<doe::Settings> augmenting_runs(const Fit& fit, const std::vector<SparseRow>& gaps);

struct ChosenModel {
  std::unique_ptr<const Fit> fit;
  Shortfall shortfall;
  /// The terms that are there only because the residuals called for them.
  std::vector<std::string> added;
  /// By term. An effect that shows only with those is no surer than they are.
  std::map<std::string, double> least_p_values;
};

/// Fits the formula, or without one the richest standard model that the runs support, with any
/// further terms that its residuals call for.
ChosenModel choose_model(const Sample& sample, const Formula* formula);

/// The default model before any result calls for more terms, which depends on the runs alone.
std::unique_ptr<const Fit> planned_model(const Sample& sample);

}  // namespace tilewise::analysis
