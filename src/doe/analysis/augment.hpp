#pragma once

#include <vector>

#include "doe/analysis/fit.hpp"

namespace tilewise::analysis {

/// The fewest runs, within the bounds and constraints, after which all of a model can be estimated:
/// one for each of the `gaps`, the null space of its matrix. Planned runs that are missing come
/// first. None if there are no such runs, or more than a person would read.
std::vector<doe::Settings> augmenting_runs(const Fit& fit, const std::vector<SparseRow>& gaps);

}  // namespace tilewise::analysis
