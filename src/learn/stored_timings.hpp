#pragma once

// GEMM timings as the store holds them: an experiment for each problem, as `tune --gemm` makes.

#include "learn/timing_tables.hpp"

namespace tilewise::learn {

/// Returns how many of the timings the store lacked.
std::size_t store_timings(Store& store, std::span<const TimedProblem> problems);

/// Passes over other kernels' experiments, and failed runs.
void sort_store(const std::filesystem::path& path, const ReadingOptions& options,
                TimingSorter& sorter);

}  // namespace tilewise::learn
