#pragma once

// Selection from the whole CUTLASS space is a funnel. The analytical model scores each undominated
// tiling, then varies the leaders' settings one at a time. Any ranker may order what comes out.

#include <functional>
#include <span>
#include <vector>

#include "ops/gemm/cutlass/model.hpp"

namespace tilewise::selection::cutlass {

using Rated = RatedOf<Candidate, Estimate>;

Rated rate(const gemm::Workload& workload, const Candidate& candidate,
           const DeviceDescription& device);

/// Whether a candidate may be picked. An empty one admits all.
using Filter = std::function<bool(const Rated&)>;

/// The candidates' indices, best first.
using Ranking = std::function<std::vector<std::size_t>(std::span<const Rated>)>;

/// The Ranking of the analytical model.
std::vector<std::size_t> by_predicted_time(std::span<const Rated> candidates);

/// About a hundred distinct candidates: the best few of each leading tiling, in no order. It is
/// empty if nothing is legal and admitted.
std::vector<Rated> shortlist(const gemm::Workload& workload, const DeviceDescription& device,
                             const Filter& admits = {});

/// The `count` that the analytical model predicts to be fastest, in order, by scoring the whole
/// space. It takes about half a second.
std::vector<Rated> scan(const gemm::Workload& workload, const DeviceDescription& device,
                        std::size_t count, const Filter& admits = {});

/// Up to `count` candidates: the shortlist as `ranking` orders it and, if that is too short, the
/// rest from `scan`.
std::vector<Rated> rank(const gemm::Workload& workload, const DeviceDescription& device,
                        std::size_t count, const Ranking& ranking = by_predicted_time,
                        const Filter& admits = {});

}  // namespace tilewise::selection::cutlass
