#include "measure/source_files.hpp"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"

namespace tilewise {
namespace {

constexpr std::size_t largest_source = 4096 * mebibyte;

/// Empty unless the line is an `#include`.
std::string_view included_name(std::string_view line) {
  line = trim(line);
  if (!line.starts_with('#') || !trim(line.substr(1)).starts_with("include")) return {};
  const std::size_t open = line.find_first_of("\"<");
  if (open == std::string_view::npos) return {};
  return line.substr(open + 1, line.find_first_of("\">", open + 1) - open - 1);
}

}  // namespace

SortedOptions sort_options(std::span<const std::string> options,
                           const std::filesystem::path& base) {
  constexpr std::string_view long_form = "--include-path=";
  SortedOptions sorted;
  for (std::size_t i = 0; i < options.size(); ++i) {
    const std::string_view option = options[i];
    if (option == "-I" && i + 1 < options.size()) {
      sorted.include_folders.push_back(base / options[++i]);
    } else if (option.starts_with("-I")) {
      sorted.include_folders.push_back(base / trim(option.substr(2)));
    } else if (option.starts_with(long_form)) {
      sorted.include_folders.push_back(base / option.substr(long_form.size()));
    } else {
      sorted.others.emplace_back(option);
    }
  }
  return sorted;
}

std::vector<std::filesystem::path> with_includes(std::vector<std::filesystem::path> files,
                                                 std::span<const std::filesystem::path> folders,
                                                 std::span<const std::filesystem::path> ignored) {
  std::vector<std::filesystem::path> found;
  std::set<std::filesystem::path> seen;
  for (const auto& file : ignored) {
    std::error_code unusable;
    seen.insert(std::filesystem::weakly_canonical(file, unusable));
  }
  for (std::size_t i = 0; i < files.size(); ++i) {
    const std::filesystem::path file = files[i];
    if (!seen.insert(std::filesystem::weakly_canonical(file)).second) continue;
    const std::string content = read_bytes(file, {.limit = largest_source});
    found.push_back(file);
    if (content.find('\0') != std::string::npos) continue;

    std::vector places{file.parent_path()};
    places.insert(places.end(), folders.begin(), folders.end());
    for (const std::string_view line : split(content, '\n')) {
      const std::string_view name = included_name(line);
      if (name.empty()) continue;
      std::error_code absent;
      const auto place = std::ranges::find_if(places, [&](const auto& folder) {
        return std::filesystem::is_regular_file(folder / name, absent);
      });
      if (place != places.end()) files.push_back(*place / name);
    }
  }
  return found;
}

std::string hash_files(std::span<const std::filesystem::path> files) {
  Hasher hasher;
  for (const auto& file : files) hasher.add(read_bytes(file, {.limit = largest_source}));
  return hasher.hex();
}

std::optional<std::filesystem::path> find_on_path(std::string_view program) {
  const std::string folders = environment_variable("PATH").value_or("");
  for (const std::string_view folder : split(folders, ':')) {
    std::filesystem::path file = std::filesystem::path(folder) / program;
    if (::access(file.c_str(), X_OK) == 0 && is_regular_file(file)) return file;
  }
  return std::nullopt;
}

bool looks_like_source(const std::filesystem::path& file) {
  static const std::set<std::string> endings{
      ".bash", ".c",  ".cc", ".cl",  ".cpp", ".cu",  ".cuh",  ".cxx", ".f",
      ".f90",  ".go", ".h",  ".hip", ".hpp", ".jar", ".java", ".jl",  ".js",
      ".lua",  ".pl", ".py", ".r",   ".rb",  ".rs",  ".sh"};
  return endings.contains(lower(file.extension().string()));
}

}  // namespace tilewise
