// CLI11 sorts the words by option. Their values are read here, so that numbers and errors are as
// they are in files, whichever version of CLI11 this is built with.
#include "cli/arguments.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tilewise::cli {
namespace {

std::int64_t whole_number_for(const Option& option, const std::string& text) {
  const std::int64_t value = parse_integer(text, option.name);
  if (value < option.least)
    reject("{} is {}; expected {} or more", option.name, value, option.least);
  if (value > option.most) reject("{} is {}; expected at most {}", option.name, value, option.most);
  return value;
}

/// Puts one value into its option's variable.
struct Assignment {
  const Option& option;
  const std::string& text;

  void operator()(bool* target) const { *target = true; }
  void operator()(std::string* target) const { *target = text; }
  void operator()(int* target) const { *target = static_cast<int>(whole_number_for(option, text)); }
  void operator()(std::int64_t* target) const { *target = whole_number_for(option, text); }
  void operator()(double* target) const { *target = parse_real(text, option.name); }
  void operator()(std::vector<std::string>* target) const { target->push_back(text); }
  template <typename Value>
  void operator()(std::optional<Value>* target) const {
    (*this)(&target->emplace());
  }
};

void assign_values(const Option& option, const std::vector<std::string>& values) {
  if (values.size() > 1 && !option.is_repeatable() && !option.is_flag()) {
    reject("{} is both {} and {}; give only one", option.name, in_quotes(values[0]),
           in_quotes(values[1]));
  }
  for (const std::string& text : values) {
    if (option.takes_only_words && std::ranges::find(option.words, text) == option.words.end()) {
      reject("{} is {}; expected one of {}", option.name, in_quotes(text),
             join(option.words, ", "));
    }
    std::visit(Assignment{option, text}, option.target);
  }
}

[[noreturn]] void reject_word(const Command& command, const std::string& word) {
  if (!word.starts_with('-')) {
    reject("unexpected argument {}; see '{} --help'", in_quotes(word), command.path());
  }
  const std::string name = word.substr(0, word.find('='));
  std::vector<std::string> names;
  for (const Option& option : command.options()) names.push_back(option.name);
  const std::string guess = did_you_mean(name, names);
  reject("unknown option {}{}", in_quotes(name),
         guess.empty() ? fmt::format("; see '{} --help'", command.path()) : guess);
}

/// Left to CLI11, `--output --format` would name a file and `--output=` would take the next word.
void check_option_words(const Command& command, std::span<const std::string> words) {
  for (std::size_t i = 0; i < words.size() && words[i] != "--"; ++i) {
    if (!words[i].starts_with("--")) continue;
    const std::size_t equals = words[i].find('=');
    const Option* option = command.find_option(words[i].substr(0, equals));
    if (option == nullptr) reject_word(command, words[i]);
    const bool is_joined = equals != std::string::npos;
    if (option->is_flag()) {
      if (is_joined) reject("{} takes no value", option->name);
    } else if (is_joined ? equals + 1 == words[i].size()
                         : i + 1 == words.size() || words[i + 1].starts_with("--")) {
      reject("{} needs a value; see '{} --help'", option->name, command.path());
    }
  }
}

}  // namespace

bool asks_for_help(std::span<const std::string> words) {
  return std::any_of(words.begin(), std::ranges::find(words, "--"),
                     [](const std::string& word) { return word == "--help" || word == "-h"; });
}

void parse_arguments(const Command& command, std::span<const std::string> words) {
  check_option_words(command, words);
  CLI::App parser;
  parser.allow_extras();
  for (const Option& option : command.options()) {
    CLI::Option* added =
        option.is_flag() ? parser.add_flag(option.name) : parser.add_option(option.name);
    added->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    if (option.is_positional()) added->expected(0, -1)->allow_extra_args();
  }
  try {
    parser.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    reject("{}; see '{} --help'", error.what(), command.path());
  }
  for (const std::string& word : parser.remaining()) {
    if (word != "--") reject_word(command, word);
  }
  for (const Option& option : command.options()) {
    assign_values(option, parser.get_option(option.name)->results());
  }
  for (const Option& option : command.options()) {
    if (option.is_required && parser.count(option.name) == 0)
      reject("{} is missing; see '{} --help'", option.name, command.path());
  }
}

}  // namespace tilewise::cli
