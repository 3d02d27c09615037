#pragma once

#include <string>
#include <vector>

#include "doe/analysis/analysis.hpp"

namespace tilewise::analysis {

/// Fills in the notes of an analysis that has all its figures. The residuals called for the `added`
/// terms.
void add_notes(Analysis& analysis, const std::vector<std::string>& added);

}  // namespace tilewise::analysis
