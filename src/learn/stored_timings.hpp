#pragma once

// Timings as the store holds them: an experiment for each problem, as `tune --gemm` makes.

#include "learn/timing_tables.hpp"
#include "tune/subject.hpp"

namespace tilewise::learn {

/// With a small ordinary kernel after each launch, whose time is included. In milliseconds.
inline constexpr const char* spaced_time_metric = "spaced_time";

/// A kernel or a task as the store has it, and back. Other variables are ignored.
Variables kernel_variables(const Family& family, const Kernel& kernel);
Kernel kernel_from(const Family& family, const Variables& configuration, const std::string& origin);
Task task_from(const Family& family, const Variables& problem, const std::string& origin);

/// The analytical model's times for an experiment's problem at other sizes, and for configurations
/// of those `parameters`. Throws InputError unless the experiment is of a family, on a known GPU.
Forecast analytical_forecast(const Experiment& experiment, std::vector<std::string> parameters);

/// A problem's experiment, with no records. `conditions` gives all but its kernel and problem.
Results results_for(const Family& family, const Task& task, Experiment conditions);

/// Returns how many of the timings the store lacked.
std::size_t store_timings(Store& store, std::span<const TimedProblem> problems);

/// Passes over other kernels' experiments, and failed runs.
void sort_store(const std::filesystem::path& path, const ReadingOptions& options,
                TimingSorter& sorter);

/// Those of the experiments that are of a family's kernels, as a table that `read_timings` takes.
/// Throws InputError unless they are of one family and one GPU.
std::string timings_csv(Store& store, std::span<const Store::Entry> entries);

}  // namespace tilewise::learn
