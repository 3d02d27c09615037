#pragma once

#include <optional>
#include <span>
#include <vector>

#include "tune/subject.hpp"

namespace tilewise {

/// What each size adds to the budget, where none is given and that makes more than the usual.
inline constexpr std::size_t default_runs_a_size = 20;

struct SizeOutcome {
  Variables size;
  SearchOutcome search;
  /// What serves the size: its winner, or its best of the few configurations that are kept.
  std::optional<Finalist> choice;

  /// The share of the winner's performance that `choice` has, if the objective has ratios.
  std::optional<double> share_of_best() const;
};

struct SizesOutcome {
  std::vector<SizeOutcome> sizes;
  /// The configurations that the choices are limited to, if they are.
  std::optional<std::size_t> most_configurations;
  StopReason stop = StopReason::budget;
  double seconds = 0;
};

/// Tunes all the sizes under one budget and one time limit, each starting from what the others
/// have shown. One size alone is an ordinary search.
SizesOutcome search_sizes(std::span<const Subject> subjects, const SearchOptions& options,
                          std::optional<std::size_t> most_configurations = {});

}  // namespace tilewise
