#pragma once

// The CUTLASS family's space: the values of each setting, every legal way to combine them, and the
// search for the fastest.

#include <array>
#include <functional>

#include "ops/gemm/cutlass/model.hpp"

namespace tilewise::gemm::cutlass {

constexpr std::array<std::pair<int, int>, 10> cluster_shapes = {
    {{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}, {4, 2}, {2, 4}, {8, 1}, {1, 8}}};
constexpr std::array<int, 4> step_bytes = {64, 128, 256, 512};
constexpr std::array<int, 7> splits = {1, 2, 3, 4, 6, 8, 16};
constexpr std::array<int, 4> swizzles = {1, 2, 4, 8};

/// Whether each block of a cluster loads whole swizzle patterns of the tile's columns. Other
/// kernels may be listed, but the space leaves them out.
inline bool shares_evenly(int tile_n, int cluster_m) { return tile_n % (8 * cluster_m) == 0; }

using Visitor = std::function<void(const Candidate&)>;

/// Every operand order, tile_m and tile_n, in each schedule and with each scheduler, with all other
/// settings at their plainest: steps of 128 bytes, two stages and the TMA store. Only legal ones
/// are visited. Those that differ only in tile_n come together, narrowest first.
void each_tiling(const Workload& workload, const DeviceDescription& device, const Visitor& visit);

/// Every legal candidate once: over a million for a plain 16-bit problem.
void each_candidate(const Workload& workload, const DeviceDescription& device,
                    const Visitor& visit);

/// Whether a candidate may be picked.
using Filter = std::function<bool(const Candidate&, const Work&)>;

/// About a hundred distinct candidates: the best few of each leading tiling, in no order. It is
/// empty if nothing is legal and admitted.
std::vector<Rated> shortlist(const Workload& workload, const DeviceDescription& device,
                             const Filter& admits);

}  // namespace tilewise::gemm::cutlass
