#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "doe/design.hpp"
#include "doe/designs/polynomial.hpp"

namespace tilewise::doe {

constexpr std::size_t most_optimal_coefficients = 200;

/// Runs that more are to follow: in their last block, or in a new one.
struct EarlierRuns {
  std::span<const Run> runs;
  bool new_block = true;
};

// These throw InputError if the model has too many coefficients.

/// The fewest further runs with which all of the model, and the blocks, can be estimated.
std::size_t runs_lacking(const Study& study, const Polynomial& model, const EarlierRuns& earlier);

/// The further runs that raise det(X'X) the most, with each block allowed a mean of its own.
std::vector<Settings> d_optimal_additions(const Study& study, const Polynomial& model,
                                          const EarlierRuns& earlier, std::size_t count,
                                          std::uint64_t seed);

}  // namespace tilewise::doe
