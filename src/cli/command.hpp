#pragma once

// What commands and their options are declared with. Parsing, --help and shell completion all read
// these declarations.

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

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
  std::string section;
  Target target;
  bool is_required = false;
  /// What the shell offers, and with `takes_only_words` all that is allowed.
  std::vector<std::string> words;
  bool takes_only_words = false;
  /// The bounds of a whole number.
  std::int64_t least = std::numeric_limits<std::int64_t>::min();
  std::int64_t most = std::numeric_limits<std::int64_t>::max();

  bool is_positional() const { return !name.starts_with('-'); }
  bool is_flag() const { return std::holds_alternative<bool*>(target); }
  bool is_repeatable() const { return std::holds_alternative<std::vector<std::string>*>(target); }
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
  Command& example(std::string command_line);
  Command& hidden();

  /// The action reports trouble by throwing: InputError exits with 2, all else with 1.
  void action(std::function<void()> run) { action_ = std::move(run); }

  /// "tilewise doe run"
  const std::string& path() const { return path_; }
  /// "run"
  std::string name() const { return path_.substr(path_.rfind(' ') + 1); }
  const std::string& summary() const { return summary_; }
  const std::vector<Option>& options() const { return options_; }
  const std::vector<std::string>& examples() const { return examples_; }
  void act() const;

  /// Those that aren't hidden.
  std::vector<const Command*> subcommands() const;
  // These are null if there is none.
  const Command* subcommand(std::string_view name) const;
  const Option* find_option(std::string_view name) const;
  const Option* positional() const;

 private:
  Command(std::string path, std::string summary);

  std::string path_;
  std::string summary_;
  std::string section_ = "Options";
  std::vector<Option> options_;
  std::vector<std::string> examples_;
  std::vector<Command> subcommands_;
  std::function<void()> action_;
  bool is_hidden_ = false;
};

/// A static one of these adds a command, so that a command is all in its own file. A name such as
/// "doe run" adds `run` below the command registered as "doe".
struct Registration {
  Registration(const char* name, const char* summary, void (*declare)(Command&)) noexcept;
};

}  // namespace tilewise::cli
