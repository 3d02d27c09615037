#pragma once

#include <optional>
#include <string>
#include <vector>

#include "doe/analysis/analysis.hpp"

namespace tilewise::analysis {

struct PowerQuestion {
  /// The standard deviation of a run, and in a split-plot design that between whole plots.
  double sigma = 1;
  double plot_sigma = 1;
  /// The effect to be found, as an analysis would print it.
  double delta = 2;
  double alpha = significance_level;
  /// The power that is wanted.
  double target = 0.8;
};

struct TermPower {
  Term term;
  std::string name;
  int df = 0;
  int error_df = 0;
  /// The chance that the term's F test finds an effect of `delta`.
  double power = unknown;
  /// The effect that it finds with the power that is wanted.
  double detectable = unknown;
  /// The copies of the design, each in new blocks, that give `delta` that power.
  std::optional<int> copies_needed;
};

struct Power {
  PowerQuestion question;
  std::size_t runs = 0;
  std::vector<TermPower> terms;
  std::vector<std::string> notes;
};

/// For the formula's terms, or else those of the default analysis. Where that would leave too few
/// runs for an F test, it is for the main effects. Throws InputError for a senseless question.
Power power_of(const doe::Study& study, std::vector<doe::Run> runs, const Formula* formula,
               const PowerQuestion& question);

/// `question` with the standard deviations that an analysis found. Throws InputError without any.
PowerQuestion with_noise_of(const Analysis& analysis, PowerQuestion question);

}  // namespace tilewise::analysis
