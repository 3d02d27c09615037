#pragma once

#include <vector>

#include "doe/analysis/fit.hpp"

namespace tilewise::analysis {

/// A term that a model lacks, and that its residuals call for.
struct Discovery {
  Term term;
  /// A bound on the chance that noise gives as good a find among all the candidates.
  double doubt = 1;
};

/// The candidates that explain so much of a fit's residual that their doubt is below `level`. It
/// reads only the residual's direction, which says nothing of the fit's own estimates. Candidates
/// with several columns are passed over.
std::vector<Discovery> search_terms(const Fit& fit, const std::vector<Term>& candidates,
                                    double level);

}  // namespace tilewise::analysis
