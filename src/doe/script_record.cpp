#include "doe/script_record.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/subprocess.hpp"
#include "base/text.hpp"
#include "doe/script_helpers.hpp"
#include "doe/test_script.hpp"
#include "measure/source_files.hpp"

namespace tilewise::doe {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view record_format = "tilewise script 1 ";
constexpr std::string_view helpers_heading = "helpers";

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
  std::string command = execution.command.back();
  std::set<fs::path> helpers;
  if (execution.command.size() == 1) {
    base_ = fs::path(command).parent_path();
    program_ = fs::path(command).filename();
    command = command_line({.arguments = {program_}});
    call.add(program_);
  } else {
    call.add_list(execution.command);
    command = execution.command.at(2);
    const std::vector<std::string> words = command_words(command);
    if (is_plain_file(words.front())) program_ = words.front();
    for (const fs::path word : words) {
      if (looks_like_source(word) && is_plain_file(word)) helpers.insert(word.lexically_normal());
    }
  }
  for (const fs::path& file : helpers_of(command, base_)) {
    const fs::path folder = fs::proximate(file.parent_path(), fs::current_path() / base_);
    helpers.insert((folder / file.filename()).lexically_normal());
  }
  helpers.erase(fs::path(program_).lexically_normal());
  helpers_.assign(helpers.begin(), helpers.end());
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
  for (bool is_helper = false; const std::string_view line : std::span(lines).subspan(1)) {
    is_helper |= line == helpers_heading;
    const std::size_t end = line.find(' ', line.find(' ') + 1);
    if (end == std::string_view::npos) continue;
    entries_[std::string(line.substr(end + 1))] = {std::string(line.substr(0, end)), is_helper};
  }
  check();
}

void ScriptRecord::check() {
  for (auto& [name, entry] : entries_) {
    if (!was_written(name, entry)) continue;
    const Entry now = inspect(name);
    if (now.sum != entry.sum) refuse((base_ / name).lexically_normal().string());
    entry.time = now.time;
  }
}

void ScriptRecord::begin() {
  if (!entries_.empty()) return;
  for (const std::string& name : helpers_) (entries_[name] = inspect(name)).may_be_output = true;
  if (is_plain_file(base_ / program_)) entries_[program_] = inspect(program_);
  save();
}

void ScriptRecord::sort_out_helpers(bool run_succeeded) {
  const auto forgets = [&](const auto& named) {
    const auto& [name, entry] = named;
    const bool is_output = entry.may_be_output && was_written(name, entry);
    if (is_output) note("{} was written during a run, so it is taken for an output", name);
    return is_output;
  };
  bool has_news = std::erase_if(entries_, forgets) > 0;
  // A program may be rebuilt only for some runs, whereas a source is written by each or by none.
  for (auto& [name, entry] : entries_) {
    if (run_succeeded && looks_like_source(name))
      has_news |= std::exchange(entry.may_be_output, false);
  }
  if (has_news) save();
}

void ScriptRecord::save() const {
  std::string text = heading_ + "\n";
  std::string helpers = fmt::format("{}\n", helpers_heading);
  for (const auto& [name, entry] : entries_)
    (entry.may_be_output ? helpers : text) += fmt::format("{} {}\n", entry.sum, name);
  write_file(file(), text + helpers);
}

bool ScriptRecord::was_written(const std::string& name, const Entry& entry) const {
  std::error_code absent;
  return fs::last_write_time(base_ / name, absent) != entry.time || absent;
}

ScriptRecord::Entry ScriptRecord::inspect(const std::string& name) const {
  const fs::path path = fs::absolute(base_ / name);
  if (!is_plain_file(path)) return {};
  const fs::file_time_type time = fs::last_write_time(path);
  const std::string printed = run_process({.arguments = {"cksum", path}}).out;
  return {printed.substr(0, printed.find(" /")), false, time};
}

void ScriptRecord::refuse(std::string_view what) const {
  reject(
      "{} has changed since the results in {} were made; name another --results-dir, or if the "
      "change cannot affect them, remove {}",
      what, folder_.path().string(), file().string());
}

}  // namespace tilewise::doe
