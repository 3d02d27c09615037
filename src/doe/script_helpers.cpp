#include "doe/script_helpers.hpp"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/files.hpp"
#include "base/text.hpp"
#include "measure/source_files.hpp"

namespace tilewise::doe {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_helpers = 200;

/// What a script's text may call files: its words, their ends as in "$here/lib.sh", and its
/// imports.
std::set<std::string> names_in_script(std::string_view script) {
  std::set<std::string> names;
  for (const std::string_view untrimmed : split(script, '\n')) {
    std::string line(trim(untrimmed));
    if (line.starts_with("# ")) continue;
    std::vector<std::string> words = command_words(line);
    std::ranges::replace_if(
        line, [](char c) { return std::string_view("\"'`,=[]").find(c) != std::string_view::npos; },
        ' ');
    std::ranges::move(command_words(line), std::back_inserter(words));
    const bool imports = line.starts_with("import ") || line.starts_with("from ");
    for (std::string& word : words) {
      if (imports) {
        std::ranges::replace(word, '.', '/');
        word += ".py";
      }
      names.insert(word);
      for (auto slash = word.find('/'); slash != word.npos; slash = word.find('/', slash + 1))
        names.insert(word.substr(slash + 1));
    }
  }
  return names;
}

bool is_code_below(const fs::path& file, const fs::path& folder) {
  std::error_code absent;
  return !file.lexically_relative(folder).native().starts_with("..") &&
         fs::is_regular_file(file, absent) && ::access(file.c_str(), R_OK) == 0 &&
         (looks_like_source(file) || ::access(file.c_str(), X_OK) == 0);
}

/// Empty for a compiled program.
std::string script_text(const fs::path& file) {
  std::error_code absent;
  if (fs::file_size(file, absent) > mebibyte || ::access(file.c_str(), R_OK) != 0) return {};
  const std::string text = read_bytes(file);
  return text.find('\0') == std::string::npos ? text : "";
}

}  // namespace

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

std::vector<fs::path> helpers_of(std::string_view command, const fs::path& folder) {
  const fs::path here = fs::current_path();
  const fs::path top = (here / folder).lexically_normal();
  std::vector<fs::path> helpers;
  const auto add_named = [&](std::string_view text, const fs::path& beside) {
    for (const std::string& name : names_in_script(text)) {
      for (const fs::path& start : {beside, here}) {
        const fs::path file = (start / name).lexically_normal();
        if (helpers.size() == most_helpers || std::ranges::count(helpers, file) > 0) continue;
        if (is_code_below(file, top) || is_code_below(file, here)) helpers.push_back(file);
      }
    }
  };
  add_named(command, top);
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
  for (std::size_t i = 0; i < helpers.size(); ++i)
    add_named(script_text(helpers[i]), helpers[i].parent_path());
  return helpers;
}

}  // namespace tilewise::doe
