#pragma once

#include <map>
#include <string>

namespace tilewise {

/// What measurements were seen to depend on: a digest for each file's path and each `$VARIABLE`.
/// An empty digest stands for a file that was sought and not found.
using Inputs = std::map<std::string, std::string>;

/// In place of a digest: the file is written by the work itself, so its content says nothing.
inline constexpr const char* written_file = "written";

/// In place of a path: the results are not to be resumed from, whatever their other inputs say.
inline constexpr const char* superseded_mark = "superseded";

}  // namespace tilewise
