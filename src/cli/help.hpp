#pragma once

#include "cli/command.hpp"

namespace tilewise::cli {

/// What --help prints.
std::string help_text(const Command& command);

}  // namespace tilewise::cli
