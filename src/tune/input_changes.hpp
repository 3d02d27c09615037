#pragma once

// Compares the inputs that a search has met with those that there are now.

#include <optional>
#include <string>

#include "measure/runner.hpp"

namespace tilewise {

/// Adds what one measurement used to `known`, and returns what was new. Throws InputsChanged if it
/// met another version of a file.
Inputs admit_inputs(Inputs& known, const Inputs& used);

/// The inputs that now differ where `runner` works, with today's digests.
Inputs changed_inputs(const Inputs& known, Runner& runner);

/// What a measurement used and the search never had: a variable, a file of the project, or one in
/// place of a known file of that name, as after a change to the PATH. The system's other files
/// prove nothing, since a background job may just have got further this time.
std::optional<std::string> unknown_input(const Inputs& known, const Inputs& used);

}  // namespace tilewise
