#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tilewise {

struct SortedOptions {
  /// Those that `-I` and `--include-path` name, relative to `base`.
  std::vector<std::filesystem::path> include_folders;
  std::vector<std::string> others;
};
SortedOptions sort_options(std::span<const std::string> options, const std::filesystem::path& base);

/// The files, and all that they plainly `#include` from beside them or from `folders`.
std::vector<std::filesystem::path> with_includes(
    std::vector<std::filesystem::path> files, std::span<const std::filesystem::path> folders,
    std::span<const std::filesystem::path> ignored = {});

/// It depends on no path, so a copy of a project has the same one.
std::string hash_files(std::span<const std::filesystem::path> files);

std::optional<std::filesystem::path> find_on_path(std::string_view program);

/// Whether the name ends as the source of a program or a script does.
bool looks_like_source(const std::filesystem::path& file);

}  // namespace tilewise
