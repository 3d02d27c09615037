#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "doe/results_folder.hpp"

namespace tilewise::doe {

/// How a study's script was called, and the files that it was made of. Were it changed part-way,
/// the change would pass for effects. After a heading, the record holds what `cksum` prints, so
/// that a generated script can keep and check it too.
class ScriptRecord {
 public:
  /// The study must have a script.
  explicit ScriptRecord(const Study& study);

  std::filesystem::path file() const { return folder_.script_file(); }
  /// Its first line, which has the version and a digest of the call.
  const std::string& heading() const { return heading_; }
  /// Where its names start from, so that a study can be moved.
  const std::filesystem::path& base() const { return base_; }
  /// The test script, or the file that the command starts with, if any.
  const std::string& program() const { return program_; }
  /// The sources and programs that it names. Any of them may prove to be a run's output.
  const std::vector<std::string>& helpers() const { return helpers_; }

  /// Throws InputError if the results that are there were made by another script.
  void resume();
  /// Throws InputError if any of the files has changed since it was added.
  void check();
  /// Saves a new record, unless one was resumed.
  void begin();
  /// After a run: forgets the helpers that it wrote.
  void sort_out_helpers(bool run_succeeded);

 private:
  struct Entry {
    /// The checksum and the size.
    std::string sum;
    bool may_be_output = false;
    /// The file's time when that was last confirmed.
    std::filesystem::file_time_type time = std::filesystem::file_time_type::min();
  };

  void save() const;
  bool was_written(const std::string& name, const Entry& entry) const;
  Entry inspect(const std::string& name) const;
  [[noreturn]] void refuse(std::string_view what) const;

  ResultsFolder folder_;
  std::string heading_;
  std::filesystem::path base_;
  std::string program_;
  std::vector<std::string> helpers_;
  std::map<std::string, Entry> entries_;
};

}  // namespace tilewise::doe
