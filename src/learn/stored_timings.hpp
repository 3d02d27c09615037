#pragma once

// GEMM timings as the store holds them: an experiment for each problem, as `tune --gemm` makes.

#include "learn/timing_tables.hpp"

namespace tilewise::learn {

/// With a small ordinary kernel after each launch, whose time is included. In milliseconds.
inline constexpr const char* spaced_time_metric = "spaced_time";

/// A kernel as a table has it.
std::string_view kernel_columns(Family family);
std::string kernel_cells(Family family, const Timing& kernel);

/// The same as a stored configuration, and back. Other variables are ignored.
Variables kernel_variables(Family family, const Timing& kernel);
Timing kernel_from(Family family, const Variables& configuration, const std::string& origin);
gemm::Workload workload_from(const Variables& problem, const std::string& origin);

/// A problem's experiment, with no records. `conditions` gives all but its kernel and problem.
Results results_for(Family family, const Problem& problem, Experiment conditions);

/// Returns how many of the timings the store lacked.
std::size_t store_timings(Store& store, std::span<const TimedProblem> problems);

/// Passes over other kernels' experiments, and failed runs.
void sort_store(const std::filesystem::path& path, const ReadingOptions& options,
                TimingSorter& sorter);

/// Those of the experiments that are of GEMMs, as a table that `read_timings` takes. Throws
/// InputError unless they are of one family and one GPU.
std::string timings_csv(Store& store, std::span<const Store::Entry> entries);

}  // namespace tilewise::learn
