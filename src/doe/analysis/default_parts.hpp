#pragma once

#include <span>
#include <vector>

#include "doe/analysis/fit.hpp"

namespace tilewise::analysis {

/// A default model is kept below this, so that it takes seconds at most.
inline constexpr std::size_t most_default_coefficients = 1500;

/// How each factor enters a default model: with a mean for each level, or as a curve. A study says
/// which design it is. A table's is told from its runs, so that both get the same model.
std::vector<Part> default_parts(const Sample& sample, std::span<const Coding> codings);

/// The coefficients of these terms and an intercept.
std::size_t width_of(std::span<const Term> terms, std::span<const Coding> codings);

}  // namespace tilewise::analysis
