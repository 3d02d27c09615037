#pragma once

#include <cstddef>
#include <functional>

namespace tilewise {

/// The cores that this process may run on, which under a batch scheduler are not all there are.
int available_cores();

/// Calls `body` for each index below `count`, handing them out in order to up to `threads` threads
/// (0 for `available_cores()`), the caller's among them. After an exception no more calls start,
/// and that of the lowest index is rethrown.
void parallel_for(std::size_t count, const std::function<void(std::size_t)>& body, int threads = 0);

}  // namespace tilewise
