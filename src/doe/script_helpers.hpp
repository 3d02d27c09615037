#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace tilewise::doe {

/// The words of a shell command, near enough to find the files that it names.
std::vector<std::string> command_words(std::string_view command);

/// The sources and programs that `command` names, and those that they name in turn, as absolute
/// paths below `folder` or the current one. Tracing a run would find more, but would slow what is
/// measured, and keep `sudo` from working.
std::vector<std::filesystem::path> helpers_of(std::string_view command,
                                              const std::filesystem::path& folder);

}  // namespace tilewise::doe
