#pragma once

// What commands and their options are declared with. It keeps CLI11's header, which is slow to
// compile, out of each command's file.

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
class Option;
}  // namespace CLI

namespace tilewise::cli {

/// An option, a flag or a positional argument.
struct Option {
  using Target =
      std::variant<bool*, std::string*, int*, std::int64_t*, double*, std::optional<std::string>*,
                   std::optional<int>*, std::optional<std::int64_t>*, std::optional<double>*,
                   std::vector<std::string>*>;

  /// "--output", or for a positional argument "SPEC".
  std::string name;
  /// What --help shows after the name. The shell completes a path if this has FILE or FOLDER in it.
  std::string placeholder;
  std::string help;
  bool is_flag = false;
  /// What the shell offers.
  std::vector<std::string> words;
  CLI::Option* parser = nullptr;

  bool is_positional() const { return !name.starts_with('-'); }
  /// As they were typed.
  const std::vector<std::string>& values() const;
};

/// The variables that options are bound to must live until the action has run.
class Command {
 public:
  /// The command `tilewise`, with every registered one below it.
  static Command root();

  /// Names the heading that the following options have in --help.
  Command& section(std::string heading);

  /// `spec` is "--name PLACEHOLDER" for an option, and "NAME" or "NAME PLACEHOLDER" for a
  /// positional argument.
  Command& option(std::string_view spec, Option::Target target, std::string help);
  /// What `target` holds now is the default.
  Command& choice(std::string_view name, std::string* target, std::vector<std::string> allowed,
                  std::string help);
  Command& flag(std::string_view name, bool* target, std::string help);

  // These three refine the option that was declared last.
  Command& required();
  Command& within(std::int64_t least, std::int64_t most = std::numeric_limits<int>::max());
  Command& offering(std::vector<std::string> words);

  /// Adds a line to the examples at the end of --help.
  Command& example(const std::string& command_line);
  Command& hidden();

  /// The action reports trouble by throwing: InputError exits with 2, all else with 1.
  void action(std::function<void()> run) { action_ = std::move(run); }
  /// The same, and returns the arguments that `run` will get, for options to be bound to.
  template <typename Arguments>
  Arguments& action(void (*run)(const Arguments&)) {
    const auto arguments = std::make_shared<Arguments>();
    action([=] { run(*arguments); });
    return *arguments;
  }

  /// Runs this command, or the one below it that the first words name. `check` sees it first, with
  /// its options' variables set.
  void run(std::span<const std::string> words, void (*check)(const Command&)) const;

  /// The last word of "tilewise doe run".
  const std::string& name() const;
  std::string summary() const;
  const std::vector<Option>& options() const { return options_; }

  /// Those that aren't hidden.
  std::vector<const Command*> subcommands() const;
  // These are null if there is none.
  const Command* subcommand(std::string_view name) const;
  const Option* find_option(std::string_view name) const;
  const Option* positional() const;

 private:
  Command(std::string path, std::string summary);
  void check_option_words(std::span<const std::string> words) const;
  [[noreturn]] void refuse(std::string_view fault, const std::string& guess = "") const;

  std::string path_;
  std::shared_ptr<CLI::App> app_;
  std::string section_ = "Options";
  std::vector<Option> options_;
  std::vector<Command> subcommands_;
  std::function<void()> action_;
};

/// A static one of these adds a command, so that a command is all in its own file. A name such as
/// "doe run" adds `run` below the command registered as "doe".
struct Registration {
  Registration(const char* name, const char* summary, void (*declare)(Command&)) noexcept;
};

}  // namespace tilewise::cli
