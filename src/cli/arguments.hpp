#pragma once

#include <span>

#include "cli/command.hpp"

namespace tilewise::cli {

/// Whether --help or -h comes before any `--`.
bool asks_for_help(std::span<const std::string> words);

/// Sets the variables of the command's options from the words that follow its name. Throws
/// InputError for words that it doesn't take.
void parse_arguments(const Command& command, std::span<const std::string> words);

}  // namespace tilewise::cli
