#pragma once

// What a router is expected to make of unpadded groups. Selection sees only how many tokens there
// are, never where they go.

#include "tilewise/problem.hpp"

namespace tilewise::gemm {

struct GroupFill {
  double rows;
  /// The groups that have any.
  double touched;
  /// Along m, in all groups together.
  double tiles;
};

/// For tiles of `extent` rows. Each token picks `top_k` groups, of which some are more popular.
GroupFill fill_of_groups(const Problem& problem, int extent);

/// The rows that the fullest group is likely to have.
std::int64_t fullest_group(const Problem& problem);

/// The most tiles along m that any routing can have.
std::int64_t most_group_tiles(const Problem& problem, int extent);

}  // namespace tilewise::gemm
