#pragma once

#include <string>

#include "measure/command_spec.hpp"

namespace tilewise {

/// A hash of the listed sources, of those that the lines name, and of the first program to run.
/// Any other file may be an output, whose hash would keep a search from ever resuming.
std::string hash_command_sources(const CommandSpec& spec);

}  // namespace tilewise
