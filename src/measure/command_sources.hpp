#pragma once

#include <vector>

#include "measure/command_spec.hpp"

namespace tilewise {

/// The listed sources, those that the lines name, and the first program to run. They are known
/// before anything runs, and where nothing can be traced, but are seldom all that matters.
std::vector<std::filesystem::path> command_sources(const CommandSpec& spec);

}  // namespace tilewise
