#include "measure/command_spec.hpp"

#include <unistd.h>

#include "measure/source_files.hpp"

namespace tilewise {
namespace {

/// Splits a script only well enough to find file names in it. A `>` is a word of its own.
void add_words_of(const CommandSpec::Line& line, std::vector<std::string>& words) {
  if (!line.shell) {
    words.insert(words.end(), line.words.begin(), line.words.end());
    return;
  }
  std::string word;
  for (const char c : line.words.front() + ' ') {
    if (std::string_view(" \t\n\"';&|()<>").find(c) == std::string_view::npos) {
      word += c;
      continue;
    }
    if (!word.empty()) words.push_back(word);
    word.clear();
    if (c == '>') words.emplace_back(">");
  }
}

bool is_readable_file(const std::filesystem::path& file) {
  return ::access(file.c_str(), R_OK) == 0 && std::filesystem::is_regular_file(file);
}

}  // namespace

std::vector<std::filesystem::path> command_sources(const CommandSpec& spec) {
  std::vector<std::string> words;
  add_words_of(spec.build, words);
  add_words_of(spec.run, words);

  std::vector<std::filesystem::path> inputs = spec.sources;
  std::vector<std::filesystem::path> outputs;
  for (std::size_t i = 0; i < words.size(); ++i) {
    std::filesystem::path file = spec.folder / words[i];
    if (i == 0 && words[i].find('/') == std::string::npos)
      file = find_on_path(words[i]).value_or(file);
    if (i > 0 && (words[i - 1] == "-o" || words[i - 1] == ">")) {
      outputs.push_back(file);
    } else if ((i == 0 || looks_like_source(file)) && is_readable_file(file)) {
      inputs.push_back(file);
    }
  }
  return with_includes(std::move(inputs), sort_options(words, spec.folder).include_folders,
                       outputs);
}

}  // namespace tilewise
