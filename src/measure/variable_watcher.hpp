#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>

#include "store/inputs.hpp"

namespace tilewise {

/// Finds the environment variables that a command may read, which no trace can show: those of
/// compilers and threading runtimes, and those that its lines or its project's files name.
class VariableWatcher {
 public:
  VariableWatcher(std::filesystem::path project, std::string_view command_text);

  /// The variables of a step that used these files, as `$NAME`, without their digests.
  Inputs variables_for(const Inputs& files);

 private:
  void add_those_named_in(std::string_view text);

  std::filesystem::path project_;
  /// Those that are set, and have not been named so far.
  std::set<std::string, std::less<>> unnamed_;
  std::set<std::string> scanned_digests_;
  Inputs variables_;
};

}  // namespace tilewise
