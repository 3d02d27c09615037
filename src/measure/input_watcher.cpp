#include "measure/input_watcher.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "measure/source_files.hpp"

namespace tilewise {
namespace {

/// A larger file is known by its size and its time, since reading it would cost more than a run.
constexpr off_t largest_hashed_file = 64 * mebibyte;

struct FileState {
  /// Whether it is a regular file with something in it.
  bool has_content = false;
  struct stat status{};
  /// Of the file, or of the link that leads to it.
  std::chrono::nanoseconds changed{};

  explicit FileState(const std::string& path) {
    for (const auto query : {::lstat, ::stat}) {
      if (query(path.c_str(), &status) != 0) return;
      changed = std::max(changed, std::chrono::seconds(status.st_ctim.tv_sec) +
                                      std::chrono::nanoseconds(status.st_ctim.tv_nsec));
    }
    has_content = S_ISREG(status.st_mode) && status.st_size > 0;
  }

  std::string stamp() const {
    return fmt::format("{} {} {} {}", status.st_dev, status.st_ino, status.st_size,
                       changed.count());
  }
};

bool is_within(std::string_view file, const std::filesystem::path& folder) {
  const std::string& start = folder.native();
  return !start.empty() && file.starts_with(start) &&
         (file.size() == start.size() || file[start.size()] == '/');
}

std::vector<std::filesystem::path> state_and_cache_folders() {
  std::vector<std::filesystem::path> folders{"/proc",
                                             "/sys",
                                             "/dev",
                                             "/run",
                                             "/etc",
                                             "/var/run",
                                             "/var/log",
                                             "/var/cache",
                                             "/usr/lib/locale",
                                             "/usr/share/locale"};
  if (const auto home = environment_variable("HOME")) {
    for (const char* cache : {".cache", ".ccache", ".nv", ".triton"}) {
      folders.push_back(std::filesystem::path(*home) / cache);
    }
  }
  for (const char* variable : {"XDG_CACHE_HOME", "POCL_CACHE_DIR", "CCACHE_DIR"}) {
    if (const auto folder = environment_variable(variable)) folders.emplace_back(*folder);
  }
  return folders;
}

/// The files in a folder, by their extensions.
std::map<std::string, std::set<std::string>> files_by_extension(
    const std::filesystem::path& folder) {
  std::map<std::string, std::set<std::string>> files;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
    const std::filesystem::path name = entry.path().filename();
    if (!name.native().starts_with('.')) files[name.extension()].insert(name);
  }
  return files;
}

/// Work that listed a folder and then read all its files of one kind, as `cc *.c` does, would read
/// a new one too.
std::vector<std::string> wildcards_in(const std::filesystem::path& folder,
                                      const FileAccesses& seen) {
  // Python and make list their folders, but modules and headers are read by name. A search itself
  // writes headers and JSON.
  static const std::set<std::string> by_name{"", ".py", ".h", ".hpp", ".cuh", ".json"};
  std::vector<std::string> wildcards;
  for (const auto& [extension, names] : files_by_extension(folder)) {
    if (by_name.contains(extension)) continue;
    const bool all_read = std::ranges::all_of(names, [&](const std::string& name) {
      const auto found = seen.files.find(folder / name);
      return found != seen.files.end() && found->second < FileAccesses::Use::written;
    });
    if (all_read) wildcards.push_back(folder / ("*" + extension));
  }
  return wildcards;
}

}  // namespace

std::string input_name(const std::string& file, const std::filesystem::path& project) {
  // The dot keeps a file's name from being read as a variable's.
  return is_within(file, project) ? "." + file.substr(project.native().size()) : file;
}

InputWatcher::InputWatcher(std::filesystem::path project,
                           std::vector<std::filesystem::path> ignored)
    : project_(std::move(project)), ignored_(std::move(ignored)) {
  for (std::filesystem::path& folder : state_and_cache_folders()) {
    if (!is_within(project_.native(), folder)) ignored_.push_back(std::move(folder));
  }
}

Inputs InputWatcher::inspect(Inputs inputs) {
  for (auto& [name, digest] : inputs) digest = digest_of(name);
  return inputs;
}

Inputs InputWatcher::inputs_of(const FileAccesses& seen, const std::filesystem::path& scratch) {
  Inputs inputs;
  const auto add = [&](const std::string& file, std::string_view prefix = "") {
    const std::string name = input_name(file, project_);
    inputs[name] = std::string(prefix) + digest_of(name);
  };
  for (const auto& [file, use] : seen.files) {
    if (is_ignored(file, scratch)) continue;
    const FileState state(file);
    const bool may_be_written = use >= FileAccesses::Use::written || products_.contains(file);
    if (S_ISDIR(state.status.st_mode)) {
      if (use != FileAccesses::Use::opened) continue;
      for (const std::string& wildcard : wildcards_in(file, seen)) add(wildcard);
    } else if (use == FileAccesses::Use::edited && looks_like_source(file)) {
      add(file, edited_file);
    } else if (may_be_written && state.changed >= seen.began) {
      inputs[input_name(file, project_)] = written_file;
    } else if (!may_be_written || state.has_content) {  // and so no temporary file
      add(file);
    }
  }
  return inputs;
}

bool InputWatcher::is_ignored(const std::string& file, const std::filesystem::path& scratch) const {
  return is_within(file, scratch) || file.ends_with(".log") ||
         file.find("/__pycache__/") != std::string::npos ||
         file.find("/.git/") != std::string::npos ||
         std::ranges::any_of(ignored_, [&](const auto& folder) { return is_within(file, folder); });
}

InputWatcher::Stamps InputWatcher::changed_by_others(const FileAccesses& seen,
                                                     const std::filesystem::path& scratch) const {
  Stamps changed;
  for (const auto& [file, use] : seen.files) {
    if (use >= FileAccesses::Use::written || products_.contains(file) ||
        is_ignored(file, scratch)) {
      continue;
    }
    if (const FileState state(file); state.has_content && state.changed >= seen.began) {
      changed[file] = state.stamp();
    }
  }
  return changed;
}

void InputWatcher::note_products(const Stamps& changed_before) {
  for (const auto& [file, stamp] : changed_before) {
    if (FileState(file).stamp() != stamp) products_.insert(file);
  }
}

std::string InputWatcher::digest_of(const std::string& name) {
  if (name.starts_with('$')) {
    const std::optional<std::string> value = environment_variable(name.substr(1).c_str());
    return value ? digest(*value) : "";
  }
  const std::filesystem::path file = project_ / name;
  if (file.stem() == "*") {
    const std::set<std::string> names = files_by_extension(file.parent_path())[file.extension()];
    return Hasher().add_list(std::vector(names.begin(), names.end())).hex();
  }
  const FileState state(file);
  if (!state.has_content) return "";
  if (state.status.st_size > largest_hashed_file) {
    return fmt::format("{} bytes at {}.{:09}", state.status.st_size, state.status.st_mtim.tv_sec,
                       state.status.st_mtim.tv_nsec);
  }
  if (const auto known = digests_.find(state.stamp()); known != digests_.end())
    return known->second;
  try {
    // A file that changed just now could change again within the file system's tick.
    const bool is_settled =
        state.changed < FileAccesses::file_clock_now() - std::chrono::seconds(2);
    const std::string hash = digest(read_bytes(file));
    return is_settled ? digests_[state.stamp()] = hash : hash;
  } catch (const InputError&) {
    return "unreadable";
  }
}

}  // namespace tilewise
