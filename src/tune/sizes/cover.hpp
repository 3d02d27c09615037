#pragma once

#include <vector>

namespace tilewise {

/// `losses[candidate][size]` is infinite where the candidate can't serve the size. Chooses up to
/// `most` candidates that leave the fewest sizes unserved, and then the least loss in all, where
/// each size takes its best of them.
std::vector<std::size_t> choose_cover(const std::vector<std::vector<double>>& losses,
                                      std::size_t most);

}  // namespace tilewise
