#include "cli/command.hpp"

#include <algorithm>
#include <map>
#include <memory>

#include "base/error.hpp"

namespace tilewise::cli {
namespace {

struct Declaration {
  const char* summary;
  void (*declare)(Command&);
};

std::map<std::string, Declaration>& registry() {
  static std::map<std::string, Declaration> commands;
  return commands;
}

[[noreturn]] void reject_lack_of_command(std::string_view path) {
  reject("a command is missing; see '{} --help'", path);
}

template <typename Item, typename Predicate>
const Item* first_that(const std::vector<Item>& items, Predicate holds) {
  const auto found = std::ranges::find_if(items, holds);
  return found == items.end() ? nullptr : &*found;
}

}  // namespace

Registration::Registration(const char* name, const char* summary,
                           void (*declare)(Command&)) noexcept {
  registry().emplace(name, Declaration{summary, declare});
}

Command::Command(std::string path, std::string summary)
    : path_(std::move(path)), summary_(std::move(summary)) {}

Command Command::root() {
  Command root("tilewise", "Pick, compile, run and tune GPU kernels");
  const auto version = std::make_shared<bool>();
  root.flag("--version", version.get(), "Print the version")
      .example("tilewise select 4096x14336x4096 --explain")
      .example("tilewise tune examples/tune/compiler_flags/heat.json --budget 20")
      .action([version] {
        if (!*version) reject_lack_of_command("tilewise");
        fmt::print("tilewise {}\n", TILEWISE_VERSION);
      });
  for (const auto& [name, declaration] : registry()) {
    // In sorted order, "doe run" follows "doe".
    Command& parent = name.find(' ') == std::string::npos ? root : root.subcommands_.back();
    parent.subcommands_.push_back(Command("tilewise " + name, declaration.summary));
    declaration.declare(parent.subcommands_.back());
  }
  return root;
}

Command& Command::section(std::string heading) {
  section_ = std::move(heading);
  return *this;
}

Command& Command::option(std::string_view spec, Option::Target target, std::string help) {
  const std::size_t space = spec.find(' ');
  options_.push_back(
      {.name = std::string(spec.substr(0, space)),
       .placeholder = space == std::string_view::npos ? "" : std::string(spec.substr(space + 1)),
       .help = std::move(help),
       .section = spec.starts_with('-') ? section_ : "Arguments",
       .target = target});
  const bool is_narrow =
      std::holds_alternative<int*>(target) || std::holds_alternative<std::optional<int>*>(target);
  return is_narrow ? within(std::numeric_limits<int>::min()) : *this;
}

Command& Command::choice(std::string_view name, std::string* target,
                         std::vector<std::string> allowed, std::string help) {
  if (!target->empty()) help += " (default: " + *target + ")";
  option(name, target, std::move(help)).offering(std::move(allowed));
  options_.back().takes_only_words = true;
  return *this;
}

Command& Command::flag(std::string_view name, bool* target, std::string help) {
  return option(name, target, std::move(help));
}

Command& Command::required() {
  options_.back().is_required = true;
  return *this;
}

Command& Command::within(std::int64_t least, std::int64_t most) {
  options_.back().least = least;
  options_.back().most = most;
  return *this;
}

Command& Command::offering(std::vector<std::string> words) {
  options_.back().words = std::move(words);
  return *this;
}

Command& Command::example(std::string command_line) {
  examples_.push_back(std::move(command_line));
  return *this;
}

Command& Command::hidden() {
  is_hidden_ = true;
  return *this;
}

void Command::act() const {
  if (!action_) reject_lack_of_command(path_);
  action_();
}

std::vector<const Command*> Command::subcommands() const {
  std::vector<const Command*> shown;
  for (const Command& command : subcommands_) {
    if (!command.is_hidden_) shown.push_back(&command);
  }
  return shown;
}

const Command* Command::subcommand(std::string_view name) const {
  return first_that(subcommands_, [&](const Command& command) { return command.name() == name; });
}

const Option* Command::find_option(std::string_view name) const {
  return first_that(options_, [&](const Option& option) {
    return !option.is_positional() && option.name == name;
  });
}

const Option* Command::positional() const {
  return first_that(options_, [](const Option& option) { return option.is_positional(); });
}

}  // namespace tilewise::cli
