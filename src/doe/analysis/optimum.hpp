#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "doe/analysis/analysis.hpp"

namespace tilewise::analysis {

/// Derringer and Suich's score for one response: 0 is useless, and 1 as good as need be.
class Desirability {
 public:
  /// Without bounds, the ramp spans the observed range and 5% more at each end.
  explicit Desirability(const Analysis& analysis);

  double operator()(double value) const;
  /// How far a value is from scoring anything, in widths of the ramp.
  double shortfall(double value) const;
  double weight() const { return response_->weight; }

 private:
  double ramp(double value) const;

  const doe::Response* response_;
  double low_ = 0;
  double high_ = 0;
};

struct Interval {
  double low = unknown;
  double high = unknown;
};

/// A response in its own units. One that was observed has no intervals.
struct Outcome {
  double value = unknown;
  /// Of 95%: for the mean, and for one run.
  Interval of_mean;
  Interval of_run;
};

/// What a model predicts, with the intervals, all in the response's own units.
Outcome outcome_of(const Fit& fit, const doe::Settings& settings);

/// Settings, with a figure for each of the responses that were optimised.
struct Candidate {
  /// The number of a run with these settings, or 0.
  int run = 0;
  doe::Settings settings;
  std::vector<Outcome> responses;
  std::vector<double> desirabilities;
  /// Their weighted geometric mean.
  double overall = unknown;
};

struct Optimum {
  /// One, or those to be traded against each other.
  std::vector<const Analysis*> analyses;
  /// The best runs, best first.
  std::vector<Candidate> observed;
  /// Where the models are best, within the constraints and the region that the runs explored.
  std::optional<Candidate> predicted;
  /// The best value that each response had in any run.
  std::vector<double> ideals;
  std::vector<std::string> notes;

  bool is_compromise() const { return analyses.size() > 1; }
};

/// For one response its own optimum, and for several their best compromise. Throws InputError if
/// nothing says which way one of them is better.
Optimum optimize(std::vector<const Analysis*> analyses, std::size_t top = 5);

/// How good each of the dataset's runs is by those responses, higher being better. Throws likewise.
std::vector<double> run_merits(std::vector<const Analysis*> analyses);

/// Throws InputError if nothing says which way the response is better.
void require_direction(const Analysis& analysis);

/// The optimum of each response that varies.
std::vector<Optimum> optimize_each(std::span<const Analysis> analyses, std::size_t top = 5);
Optimum optimize_together(std::span<const Analysis> analyses, std::size_t top = 5);

}  // namespace tilewise::analysis
