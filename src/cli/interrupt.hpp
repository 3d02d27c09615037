#pragma once

#include <atomic>

namespace tilewise::cli {

/// From now on the first SIGINT, SIGTERM or SIGHUP only sets the flag that this returns, so that a
/// command can stop in good order. A second one ends the process.
const std::atomic<bool>* catch_interrupts();

/// If a signal was caught, ends the process by it, as a calling script expects.
void end_if_interrupted();

}  // namespace tilewise::cli
