#pragma once

#include <map>
#include <string>
#include <string_view>

namespace tilewise {

/// What measurements were seen to depend on: a digest for each file's path and each `$VARIABLE`.
/// An empty digest stands for a file that was sought and not found.
using Inputs = std::map<std::string, std::string>;

/// In place of a digest: the file is written by the work itself, so its content says nothing.
inline constexpr const char* written_file = "written";

/// Before a digest: the work edits this source itself, and the digest is of what it last left.
inline constexpr std::string_view edited_file = "edited ";

/// In place of a path: how often the work has started afresh though no input was seen to change.
inline constexpr const char* restart_count = "restarts";

}  // namespace tilewise
