#include "cli/help.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace tilewise::cli {
namespace {

constexpr std::size_t help_column = 28;
constexpr std::size_t help_width = 100;

/// A term, with its meaning wrapped in a column beside it.
std::string help_entry(std::string_view term, std::string_view meaning) {
  std::string text;
  std::string line = fmt::format("  {} ", term);
  if (line.size() >= help_column - 1) {
    text = fmt::format("  {}\n", term);
    line.clear();
  }
  line.resize(help_column - 1, ' ');
  for (const std::string_view word : split(meaning, ' ')) {
    if (line.size() + 1 + word.size() > help_width) {
      text += line + '\n';
      line.assign(help_column - 1, ' ');
    }
    line += fmt::format(" {}", word);
  }
  return text + line + '\n';
}

/// "--output FILE", "--format table|csv|json" or "SPEC".
std::string synopsis_of(const Option& option) {
  if (option.is_positional()) return option.name + (option.is_repeatable() ? "..." : "");
  if (option.is_flag()) return option.name;
  return option.name + " " +
         (option.takes_only_words ? join(option.words, "|") : option.placeholder);
}

std::string usage_line(const Command& command) {
  std::string line = "Usage: " + command.path();
  if (!command.subcommands().empty()) return line + " COMMAND ...";
  bool has_optional = false;
  for (const Option& option : command.options()) {
    if (option.is_required) {
      line += " " + synopsis_of(option);
    } else if (option.is_positional()) {
      line += " [" + synopsis_of(option) + "]";
    } else {
      has_optional = true;
    }
  }
  return has_optional ? line + " [OPTION...]" : line;
}

std::string option_sections(const Command& command) {
  std::vector<std::string> headings{"Arguments"};
  for (const Option& option : command.options()) {
    if (std::ranges::find(headings, option.section) == headings.end())
      headings.push_back(option.section);
  }
  std::string text;
  for (const std::string& heading : headings) {
    std::string entries;
    for (const Option& option : command.options()) {
      if (option.section != heading) continue;
      const bool repeats = option.is_repeatable() && !option.is_positional();
      entries += help_entry(synopsis_of(option), option.help + (repeats ? " (repeatable)" : ""));
    }
    if (!entries.empty()) text += fmt::format("\n{}:\n{}", heading, entries);
  }
  return text;
}

}  // namespace

std::string help_text(const Command& command) {
  std::string text = fmt::format("{}.\n\n{}\n", command.summary(), usage_line(command));
  if (!command.subcommands().empty()) text += "\nCommands, each with its own --help:\n";
  for (const Command* below : command.subcommands()) {
    text += help_entry(below->name(), below->summary());
  }
  text += option_sections(command);
  return text + fmt::format("\nExamples:\n  {}\n", fmt::join(command.examples(), "\n  "));
}

}  // namespace tilewise::cli
