#pragma once

#include <filesystem>
#include <string>

// A killed process can't remove its temporary files, so their names say whose they are, and a later
// process removes them.
namespace tilewise {

/// TMPDIR, or else /tmp.
std::filesystem::path temporary_folder();

/// A new name for a temporary file or folder of this process.
std::string temporary_name();

/// Removes from `folder` what has such a name, hidden or not, and whose process has ended. It
/// spares what belongs to other machines and containers, and looks at each folder only once.
void remove_leftovers(const std::filesystem::path& folder);

}  // namespace tilewise
