#pragma once

#include <latch>

#include "base/parallel.hpp"

namespace tilewise::test {

constexpr int crowd = 8;

/// Calls `body(i)` on each of `crowd` threads, which start at the same moment.
template <typename Body>
void together(const Body& body) {
  std::latch start(crowd);
  const auto run = [&](std::size_t i) {
    start.arrive_and_wait();
    body(static_cast<int>(i));
  };
  parallel_for(crowd, run, crowd);
}

}  // namespace tilewise::test
