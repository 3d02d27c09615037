#include <cstdio>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "cli/arguments.hpp"
#include "cli/help.hpp"
#include "cli/outputs.hpp"
#include "measure/worker.hpp"

namespace tilewise::cli {
namespace {

constexpr int exit_failure = 1;
constexpr int exit_bad_input = 2;

/// Runs `command`, or the one below it that the first words name.
void dispatch(const Command& command, std::span<const std::string> words) {
  std::vector<std::string> names;
  for (const Command* below : command.subcommands()) names.push_back(below->name());
  if (!names.empty() && !words.empty() && !words.front().starts_with('-')) {
    if (const Command* named = command.subcommand(words.front()))
      return dispatch(*named, words.subspan(1));
    const std::string guess = did_you_mean(words.front(), names);
    reject("unknown command {}{}", in_quotes(words.front()),
           guess.empty() ? fmt::format("; see '{} --help'", command.path()) : guess);
  }
  if (asks_for_help(words)) return fmt::print("{}", help_text(command));
  parse_arguments(command, words);
  check_outputs(command);
  command.act();
}

int run_command_line(std::span<char*> arguments) {
  try {
    dispatch(Command::root(), std::vector<std::string>(arguments.begin(), arguments.end()));
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) fail("cannot write to stdout");
    return 0;
  } catch (const InputError& error) {
    log_line("error", error.what());
    return exit_bad_input;
  } catch (const std::exception& error) {
    log_line("error", error.what());
    return exit_failure;
  }
}

}  // namespace
}  // namespace tilewise::cli

int main(int argc, char** argv) {
  tilewise::use_this_program_as_worker();
  return tilewise::cli::run_command_line({argv + 1, argv + argc});
}
