#pragma once

#include <memory>

#include "measure/command_spec.hpp"
#include "measure/runner.hpp"
#include "measure/sampling.hpp"

namespace tilewise {

/// Programs are slower than kernels, and warm themselves up if they need to.
inline constexpr Repetition command_repetition{
    .warmup = 0, .min_repeats = 2, .max_repeats = 10, .precision = 0.02, .max_seconds = 2};

/// Builds and runs a command. Its `time` is the wall time, unless it prints its own. Host it in a
/// worker, and its processes end even if the tuner is killed.
std::unique_ptr<Runner> make_command_runner(CommandSpec spec, const Repetition& repetition);

}  // namespace tilewise
