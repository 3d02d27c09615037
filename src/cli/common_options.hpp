#pragma once

// Options that mean the same in every command that has them.

#include "cli/command.hpp"

namespace tilewise::cli {

/// --format, under the heading "Output", which stays in force.
void declare_format(Command& command, std::string& format,
                    std::string help = "How to print the result");

/// --device, for a GPU's description.
void declare_device_name(Command& command, Option::Target name, std::string help);

std::vector<std::string> device_names();

/// The most that --jobs may be.
constexpr int most_jobs = 1024;

}  // namespace tilewise::cli
