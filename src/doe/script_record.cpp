#include "doe/script_record.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/subprocess.hpp"
#include "base/text.hpp"
#include "doe/test_script.hpp"

namespace tilewise::doe {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view record_format = "tilewise script 1 ";

/// The words of a shell command, near enough to find the files that it names.
std::vector<std::string> command_words(std::string_view command) {
  std::vector<std::string> words(1);
  char quote = '\0';
  for (const char c : command) {
    if (quote == '\0' ? c == '"' || c == '\'' : c == quote) {
      quote = quote == '\0' ? c : '\0';
    } else if (quote == '\0' && std::string_view(" \t\n;&|()<").find(c) != std::string_view::npos) {
      words.emplace_back();
    } else {
      words.back() += c;
    }
  }
  return words;
}

bool is_script_name(const fs::path& path) {
  constexpr std::array extensions{".sh", ".bash", ".py", ".R", ".jl", ".pl", ".rb", ".js"};
  return std::ranges::count(extensions, path.extension().native()) > 0;
}

bool is_plain_file(const fs::path& path) {
  std::error_code absent;
  return fs::is_regular_file(path, absent) && path.native().find('\n') == std::string::npos;
}

}  // namespace

ScriptRecord::ScriptRecord(const Study& study) : folder_(study), base_(".") {
  const Execution& execution = study.execution;
  require_script(study);
  Hasher call;
  call.add(std::to_string(static_cast<int>(execution.argument_style)));
  if (execution.command.size() == 1) {
    const fs::path script = execution.command.front();
    base_ = script.parent_path();
    named_files_ = {script.filename()};
    call.add(named_files_.front());
  } else {
    call.add_list(execution.command);
    // Any other file that it names may be one that it builds or writes.
    for (bool is_program = true; const std::string& word : command_words(execution.command.at(2))) {
      if ((std::exchange(is_program, false) || is_script_name(word)) && is_plain_file(word))
        named_files_.push_back(word);
    }
  }
  heading_ = std::string(record_format) + call.hex();
}

void ScriptRecord::resume() {
  if (folder_.last_result() == 0 || !is_plain_file(file())) return;
  const std::string text = read_bytes(file());
  if (!text.starts_with(record_format)) {
    reject("{} is damaged, or from a newer release; remove it, or upgrade Tilewise",
           file().string());
  }
  const std::vector<std::string_view> lines = split(text, '\n');
  if (lines.front() != heading_) refuse("the test script's name, command or arg_style");
  for (const std::string_view line : std::span(lines).subspan(1)) {
    const std::size_t end = line.find(' ', line.find(' ') + 1);
    if (end == std::string_view::npos) continue;
    entries_[std::string(line.substr(end + 1))] = {std::string(line.substr(0, end))};
  }
  check();
}

void ScriptRecord::check() {
  for (auto& [name, entry] : entries_) {
    if (std::error_code absent; fs::last_write_time(base_ / name, absent) == entry.time && !absent)
      continue;
    const Entry now = inspect(name);
    if (now.sum != entry.sum) refuse((base_ / name).lexically_normal().string());
    entry = now;
  }
}

void ScriptRecord::save() {
  for (const std::string& name : named_files_) {
    if (!entries_.contains(name) && is_plain_file(base_ / name)) entries_[name] = inspect(name);
  }
  std::string text = heading_ + "\n";
  for (const auto& [name, entry] : entries_) text += fmt::format("{} {}\n", entry.sum, name);
  write_file(file(), text);
}

ScriptRecord::Entry ScriptRecord::inspect(const std::string& name) const {
  const fs::path path = fs::absolute(base_ / name);
  if (!is_plain_file(path)) return {};
  const fs::file_time_type time = fs::last_write_time(path);
  const std::string printed = run_process({.arguments = {"cksum", path}}).out;
  return {printed.substr(0, printed.find(" /")), time};
}

void ScriptRecord::refuse(std::string_view what) const {
  reject(
      "{} has changed since the results in {} were made; name another --results-dir, or if the "
      "change cannot affect them, remove {}",
      what, folder_.path().string(), file().string());
}

}  // namespace tilewise::doe
