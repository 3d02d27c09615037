#pragma once

#include "tune/sizes/size_model.hpp"
#include "tune/strategy.hpp"

namespace tilewise::search {

// The model must outlive these strategies, which add their results to it.

/// Chooses for one size by expected improvement, in the light of all sizes' results.
std::unique_ptr<Strategy> make_size_strategy(SizeModel& model, std::size_t size,
                                             const StrategyOptions& options);

/// Asks for one configuration.
std::unique_ptr<Strategy> make_single_trial(SizeModel& model, std::size_t size,
                                            Configuration configuration);

}  // namespace tilewise::search
