#pragma once

#include <numeric>

namespace tilewise::analysis {

/// The point between `from` and `to` where `holds` stops being true, to a billionth of their
/// distance. It is `to` if it never does.
template <typename Predicate>
double bisect(double from, double to, const Predicate& holds) {
  if (holds(to)) return to;
  for (int step = 0; step < 30; ++step) {
    const double middle = std::midpoint(from, to);
    (holds(middle) ? from : to) = middle;
  }
  return from;
}

}  // namespace tilewise::analysis
