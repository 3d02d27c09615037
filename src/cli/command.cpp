#include "cli/command.hpp"

#include <CLI/CLI.hpp>
#include <cstdio>
#include <map>
#include <span>

#include "base/error.hpp"
#include "base/log.hpp"

namespace tilewise::cli {
namespace {

constexpr int exit_failure = 1;
constexpr int exit_bad_input = 2;

struct Declaration {
  const char* summary;
  void (*declare)(Command&);
};

std::map<std::string, Declaration>& registry() {
  static std::map<std::string, Declaration> commands;
  return commands;
}

CLI::Option* add_option(CLI::App& app, const std::string& spec, Command::Target target,
                        const std::string& help) {
  const std::size_t space = spec.find(' ');
  const std::string name = spec.substr(0, space);
  CLI::Option* option =
      std::visit([&](auto* variable) { return app.add_option(name, *variable, help); }, target);
  // A repeatable option takes one value at a time, or it would swallow the positional arguments.
  if (!option->get_positional()) option->allow_extra_args(false);
  return option->type_name(space == std::string::npos ? "" : spec.substr(space + 1));
}

void declare_commands(CLI::App& app) {
  // In sorted order, "doe" comes before "doe run".
  for (const auto& [path, declaration] : registry()) {
    const std::size_t space = path.find(' ');
    const bool nested = space != std::string::npos;
    Command parent(nested ? *app.get_subcommand(path.substr(0, space)) : app);
    Command command =
        parent.subcommand(nested ? path.substr(space + 1) : path, declaration.summary);
    declaration.declare(command);
  }
}

/// CLI11 would only say that a subcommand is required.
void check_command_name(const CLI::App& app, std::span<const char* const> words) {
  const CLI::App* parent = &app;
  std::string path = "tilewise";
  for (std::size_t i = 1; i < words.size() && words[i][0] != '-'; ++i) {
    if (parent->get_require_subcommand_min() == 0) return;
    const std::string word = words[i];
    const auto named = parent->get_subcommands(
        [&](const CLI::App* command) { return command->get_name() == word; });
    if (named.empty()) reject("unknown command '{}'; '{} --help' lists the commands", word, path);
    parent = named.front();
    path += " " + word;
  }
}

}  // namespace

Command Command::subcommand(const std::string& name, const std::string& summary) {
  app_->require_subcommand(1);
  return Command(*app_->add_subcommand(name, summary)->footer(""));
}

Command& Command::option(const std::string& spec, Target target, const std::string& help) {
  add_option(*app_, spec, target, help);
  return *this;
}

Command& Command::required(const std::string& spec, Target target, const std::string& help) {
  add_option(*app_, spec, target, help)->required();
  return *this;
}

Command& Command::choice(const std::string& name, std::string* target,
                         const std::vector<std::string>& allowed, const std::string& help) {
  app_->add_option(name, *target, help)
      ->check(CLI::IsMember(allowed))
      ->type_name("")
      ->capture_default_str();
  return *this;
}

Command& Command::flag(const std::string& name, bool* target, const std::string& help) {
  app_->add_flag(name, *target, help);
  return *this;
}

Command& Command::example(const std::string& command_line) {
  const std::string footer = app_->get_footer();
  app_->footer((footer.empty() ? "Examples:" : footer) + "\n  " + command_line);
  return *this;
}

Command& Command::hidden() {
  app_->group("");
  return *this;
}

void Command::action(std::function<void()> run) { app_->callback(std::move(run)); }

Registration::Registration(const char* name, const char* summary,
                           void (*declare)(Command&)) noexcept {
  registry().emplace(name, Declaration{summary, declare});
}

int run(int argc, const char* const* argv) {
  CLI::App app("Picks, compiles, runs and tunes GPU kernels.", "tilewise");
  try {
    app.set_version_flag("--version", "tilewise " TILEWISE_VERSION);
    declare_commands(app);
    check_command_name(app, std::span(argv, static_cast<std::size_t>(argc)));
    app.parse(argc, argv);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) fail("cannot write to stdout");
    return 0;
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    log_line("error", fmt::format("{}; see --help", error.what()));
    return exit_bad_input;
  } catch (const InputError& error) {
    log_line("error", error.what());
    return exit_bad_input;
  } catch (const std::exception& error) {
    log_line("error", error.what());
    return exit_failure;
  }
}

}  // namespace tilewise::cli
