#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace CLI {
class App;
}

namespace tilewise::cli {

/// A command being declared. It keeps CLI11, which is slow to compile, out of the commands' files.
/// The variables that options are bound to must live until the action has run.
class Command {
 public:
  using Target =
      std::variant<std::string*, int*, std::int64_t*, double*, std::optional<std::string>*,
                   std::optional<std::int64_t>*, std::optional<double>*, std::vector<std::string>*>;

  explicit Command(CLI::App& app) : app_(&app) {}

  Command subcommand(const std::string& name, const std::string& summary);

  /// `spec` is "--name VALUE" for an option and "NAME" for a positional argument.
  Command& option(const std::string& spec, Target target, const std::string& help);
  Command& required(const std::string& spec, Target target, const std::string& help);
  Command& choice(const std::string& name, std::string* target,
                  const std::vector<std::string>& allowed, const std::string& help);
  Command& flag(const std::string& name, bool* target, const std::string& help);

  /// Adds a line to the examples at the end of --help.
  Command& example(const std::string& command_line);
  Command& hidden();

  /// The action reports trouble by throwing: InputError exits with 2, all else with 1.
  void action(std::function<void()> run);

 private:
  CLI::App* app_;
};

/// A static one of these adds a command, so that a command is all in its own file. A name such as
/// "doe run" adds `run` below the command registered as "doe".
struct Registration {
  Registration(const char* name, const char* summary, void (*declare)(Command&)) noexcept;
};

/// Parses the arguments, runs the command that they name and returns the exit status.
int run(int argc, const char* const* argv);

}  // namespace tilewise::cli
