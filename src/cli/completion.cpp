// The scripts in shells/ know no command or option. At each Tab they ask `tilewise complete`, which
// prints "files", "folders" or "words", and then a line for each word to offer, with its meaning
// after a tab.
#include <fmt/core.h>

#include <memory>

#include "base/embedded.hpp"
#include "cli/command.hpp"

namespace tilewise {
std::span<const EmbeddedFile> completion_scripts();
}

namespace tilewise::cli {
namespace {

/// With "--a=b" as two words. Bash passes it as three, and the other shells as one.
std::vector<std::string> with_values_apart(const std::vector<std::string>& given) {
  std::vector<std::string> words;
  for (const std::string& word : given) {
    const std::size_t equals = word.find('=');
    if (word.starts_with("--") && equals != std::string::npos) {
      words.insert(words.end(), {word.substr(0, equals), word.substr(equals + 1)});
    } else if (word != "=") {
      words.push_back(word);
    } else if (&word == &given.back()) {
      words.emplace_back();
    }
  }
  return words;
}

const char* paths_taken_by(const Option* option) {
  const std::string_view placeholder = option == nullptr ? "" : option->placeholder.c_str();
  if (placeholder.find("FILE") != std::string_view::npos) return "files";
  return placeholder == "FOLDER" ? "folders" : "words";
}

/// The last of `words` is the one being typed.
void print_offers(const std::vector<std::string>& words) {
  const Command root = Command::root();
  const Command* command = &root;
  const Option* awaiting = nullptr;
  for (const std::string& word : std::span(words).first(words.size() - 1)) {
    if (const Command* below = command->subcommand(word)) command = below;
    const Option* option = command->find_option(word);
    awaiting = option != nullptr && !option->is_flag ? option : nullptr;
  }
  const std::string& typed = words.back();
  const auto offer = [&](std::string_view word, std::string_view meaning) {
    if (word.starts_with(typed)) fmt::print("{}{}{}\n", word, meaning.empty() ? "" : "\t", meaning);
  };
  if (awaiting == nullptr && !typed.starts_with('-')) awaiting = command->positional();
  fmt::print("{}\n", paths_taken_by(awaiting));
  if (awaiting != nullptr) {
    for (const std::string& word : awaiting->words) offer(word, "");
    return;
  }
  for (const Command* below : command->subcommands()) offer(below->name(), below->summary());
  if (!command->subcommands().empty() && !typed.starts_with('-')) return;
  for (const Option& option : command->options()) {
    if (!option.is_positional()) offer(option.name, option.help);
  }
  offer("--help", "Describe the command, with examples");
}

void declare_complete(Command& command) {
  const auto words = std::make_shared<std::vector<std::string>>();
  command.hidden()
      .option("WORD", words.get(), "Those after 'tilewise', up to the one being typed")
      .required()
      .example("tilewise complete -- select --d")
      .action([words] { print_offers(with_values_apart(*words)); });
}

void declare_completion(Command& command) {
  const auto shell = std::make_shared<std::string>();
  std::vector<std::string> shells;
  for (const EmbeddedFile& script : completion_scripts()) shells.emplace_back(script.name);
  command.choice("SHELL", shell.get(), shells, "bash, fish or zsh")
      .required()
      .example("source <(tilewise completion bash)")
      .example("tilewise completion fish > ~/.config/fish/completions/tilewise.fish")
      .action([shell] {
        for (const EmbeddedFile& script : completion_scripts()) {
          if (script.name == *shell) fmt::print("{}", script.content);
        }
      });
}

const Registration complete_command("complete", "Say what may follow on a command line",
                                    declare_complete);
const Registration completion_command("completion", "Print the script that completes in a shell",
                                      declare_completion);

}  // namespace
}  // namespace tilewise::cli
