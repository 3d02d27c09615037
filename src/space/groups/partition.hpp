#pragma once

#include "space/groups/group.hpp"

namespace tilewise {

/// Splits the parameters into independent groups, each held in the best form that it allows.
/// Throws InputError, naming the constraints at fault, if the space is empty.
std::vector<GroupPointer> partition(const PointLayout& layout,
                                    std::span<const Expression> expressions);

}  // namespace tilewise
