#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "doe/analysis/analysis.hpp"

namespace tilewise::analysis {

struct EffectChange {
  /// Of the differences between the sessions. Where the term has one degree of freedom, its size is
  /// the candidate's effect less the baseline's.
  Effect change;
  double baseline = unknown;
  double candidate = unknown;
};

/// How one response differs between two sessions, on the scale that it is modelled on.
struct ResponseChange {
  doe::Response response;
  Transform transform;
  /// For each pair of runs, as measured.
  std::vector<double> baseline;
  std::vector<double> candidate;
  double baseline_mean = unknown;
  double candidate_mean = unknown;
  /// The mean of candidate less baseline, for a paired t test.
  Estimate shift;
  /// The shift in standard deviations of the differences.
  double cohens_d = unknown;
  std::vector<EffectChange> effects;

  std::string name() const { return transform.name(response.name); }
};

/// Two sessions of one study. A run is paired with one that has its settings, repeats in turn.
struct Comparison {
  doe::Study study;
  std::string baseline_origin;
  std::string candidate_origin;
  /// The baseline's runs that have a partner, and their partners' numbers.
  std::vector<doe::Run> runs;
  std::vector<int> partners;
  std::vector<ResponseChange> responses;
  std::vector<std::string> notes;
};

/// Throws InputError if fewer than two runs pair up.
Comparison compare(const doe::Study& study, const doe::Observations& baseline,
                   const doe::Observations& candidate, std::span<const Formula> formulas = {});

}  // namespace tilewise::analysis
