#pragma once

// What an analytical model says of a kernel, and what the models share.

#include <algorithm>
#include <cmath>
#include <concepts>

namespace tilewise::ops {

/// What the main loop would take, in microseconds, if each resource were its only limit.
struct Bounds {
  double tensor = 0;
  /// An SM takes in only so many bytes a cycle.
  double feed = 0;
  /// The ring holds only so many loads in flight.
  double latency = 0;
  double l2 = 0;
  double dram = 0;

  void add(double count, const Bounds& wave) {
    tensor += count * wave.tensor;
    feed += count * wave.feed;
    latency += count * wave.latency;
    l2 += count * wave.l2;
    dram += count * wave.dram;
  }
};

/// In microseconds, for one of a series of launches.
struct Prediction {
  Bounds bounds;
  /// Launch, prologue and the first load.
  double start = 0;
  double main_loop = 0;
  /// Between one tile and the next on an SM.
  double turnover = 0;
  double reduction = 0;
  /// Of the last tile.
  double store = 0;

  double total() const { return start + main_loop + turnover + reduction + store; }
};

/// A maximum that also counts near ties: limits that are close get in each other's way.
template <std::floating_point Real>
Real soft_max(Real a, Real b, Real loss) {
  const Real high = std::max(a, b);
  const Real ratio = std::min(a, b) / std::max<Real>(high, 1e-30);
  const Real squared = ratio * ratio;
  return high * (1 + loss / 4 * squared * squared);
}

/// The same for several limits, as a p-norm. The sharper it is, the nearer to their maximum.
inline double smooth_max(double sharpness, std::initializer_list<double> limits) {
  const double highest = std::max(std::max(limits), 1e-30);
  double sum = 0;
  for (const double limit : limits) sum += std::pow(limit / highest, sharpness);
  return highest * std::pow(sum, 1 / sharpness);
}

}  // namespace tilewise::ops
