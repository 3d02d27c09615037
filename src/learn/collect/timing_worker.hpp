#pragma once

// The process that compiles, checks and times kernels for `collect`.

#include "learn/timings.hpp"
#include "measure/worker.hpp"

namespace tilewise::learn {

/// A worker that measures on the GPU with this ordinal.
WorkerJob measuring_job(const Family& family, int gpu);
/// A worker that only compiles, and needs no GPU.
WorkerJob compiling_job(const Family& family, const DeviceDescription& device);

/// The kinds of those jobs that `tilewise worker` serves.
std::map<std::string, RunnerFactory> timing_worker_kinds();

/// A build's configuration may list others under this name, each as JSON, to be compiled with it.
inline constexpr const char* compiled_beside = "compiled_beside";

/// Fills the cache with the kernels that check and time the others.
void compile_timing_support(const Family& family, const DeviceDescription& device);

}  // namespace tilewise::learn
