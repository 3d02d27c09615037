#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "measure/file_trace.hpp"
#include "store/inputs.hpp"

namespace tilewise {

/// Files in `project` are named relative to it, so that a copy of the folder has the same inputs.
std::string input_name(const std::string& file, const std::filesystem::path& project);

/// Turns the files that builds and runs use into digests, by which a later search can tell whether
/// their results still hold. It leaves out the system's state and caches. An empty file counts as
/// none, since it is a lock or a marker. It is for one thread at a time.
class InputWatcher {
 public:
  explicit InputWatcher(std::filesystem::path project = {},
                        std::vector<std::filesystem::path> ignored = {});

  /// Today's digests for the same names.
  Inputs inspect(Inputs inputs);

  /// Files in `scratch` are left out.
  Inputs inputs_of(const FileAccesses& seen, const std::filesystem::path& scratch = {});

  /// Calls `work`, which traces itself into the FileAccesses that it is given, and sets the
  /// `inputs` of its result. If a file changes under it, it is called again: an edit then shows in
  /// the digests, while a file that changes each time is the work's product, such as a server's
  /// log.
  template <typename Work>
  auto watch(const Work& work, const std::filesystem::path& scratch = {}) {
    FileAccesses seen;
    auto result = work(seen);
    if (seen.is_disturbed) result = work(seen);
    if (const Stamps changed = changed_by_others(seen, scratch); !changed.empty()) {
      seen.began = FileAccesses::file_clock_now();
      result = work(seen);
      note_products(changed);
    }
    result.inputs = inputs_of(seen, scratch);
    return result;
  }

 private:
  using Stamps = std::map<std::string, std::string>;

  bool is_ignored(const std::string& file, const std::filesystem::path& scratch) const;
  Stamps changed_by_others(const FileAccesses& seen, const std::filesystem::path& scratch) const;
  void note_products(const Stamps& changed_before);
  std::string digest_of(const std::string& name);

  std::filesystem::path project_;
  std::vector<std::filesystem::path> ignored_;
  std::set<std::string> products_;
  /// By a file's identity, size and change time.
  std::map<std::string, std::string> digests_;
};

}  // namespace tilewise
