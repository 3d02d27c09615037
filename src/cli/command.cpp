#include "cli/command.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"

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

/// Left to CLI11, 010 would be eight, and nan a number.
template <typename Variable>
CLI::Option* add_parser(CLI::App& app, const std::string& name, Variable& variable) {
  using Kind = typename decltype(std::optional(variable))::value_type;
  CLI::Option* parser = app.add_option(name, variable);
  if constexpr (std::is_same_v<Kind, double>) {
    parser->transform(
        [name](const auto& text) { return fmt::format("{}", parse_real(text, name)); });
  } else if constexpr (std::is_same_v<Kind, int> || std::is_same_v<Kind, std::int64_t>) {
    parser->transform(
        [name](const auto& text) { return std::to_string(parse_integer(text, name)); });
  }
  return parser;
}

CLI::Option* add_parser(CLI::App& app, const std::string& name, bool& variable) {
  return app.add_flag(name, variable)->disable_flag_override();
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

const std::vector<std::string>& Option::values() const { return parser->results(); }

Command::Command(std::string path, std::string summary)
    : path_(std::move(path)),
      app_(std::make_shared<CLI::App>(std::move(summary), path_.substr(path_.rfind(' ') + 1))) {
  app_->group("Commands");
  app_->footer("Examples:");
}

Command Command::root() {
  Command root("tilewise", "Pick, compile, run and tune GPU kernels");
  const auto version = std::make_shared<bool>();
  root.flag("--version", version.get(), "Print the version")
      .example("tilewise select 4096x14336x4096 --explain")
      .example("tilewise tune examples/tune/compiler_flags/heat.json --budget 20")
      .action([version] {
        if (!*version) reject("a command is missing; see 'tilewise --help'");
        fmt::print("tilewise {}\n", TILEWISE_VERSION);
      });
  for (const auto& [name, declaration] : registry()) {
    // In sorted order, "doe run" follows "doe".
    Command& parent = name.find(' ') == std::string::npos ? root : root.subcommands_.back();
    parent.subcommands_.push_back(Command("tilewise " + name, declaration.summary));
    parent.app_->add_subcommand(parent.subcommands_.back().app_);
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
  Option& option = options_.emplace_back(Option{
      .name = std::string(spec.substr(0, space)),
      .placeholder = space == std::string_view::npos ? "" : std::string(spec.substr(space + 1)),
      .help = std::move(help),
      .is_flag = std::holds_alternative<bool*>(target)});
  option.parser =
      std::visit([&](auto* variable) { return add_parser(*app_, option.name, *variable); }, target);
  option.parser->description(option.help)->type_name(option.placeholder)->group(section_);
  if (!option.is_positional()) option.parser->allow_extra_args(false);
  return *this;
}

Command& Command::choice(std::string_view name, std::string* target,
                         std::vector<std::string> allowed, std::string help) {
  if (!target->empty()) help += " (default: " + *target + ")";
  option(fmt::format("{} {}", name, join(allowed, "|")), target, std::move(help));
  options_.back().parser->check(CLI::IsMember(allowed).description(""));
  return offering(std::move(allowed));
}

Command& Command::flag(std::string_view name, bool* target, std::string help) {
  return option(name, target, std::move(help));
}

Command& Command::required() {
  options_.back().parser->required();
  return *this;
}

Command& Command::within(std::int64_t least, std::int64_t most) {
  options_.back().parser->check(CLI::Range(least, most).description(""));
  return *this;
}

Command& Command::offering(std::vector<std::string> words) {
  options_.back().words = std::move(words);
  return *this;
}

Command& Command::example(const std::string& command_line) {
  app_->footer(app_->get_footer() + "\n  " + command_line);
  return *this;
}

Command& Command::hidden() {
  app_->group("");
  return *this;
}

void Command::run(std::span<const std::string> words, void (*check)(const Command&)) const {
  if (!subcommands_.empty() && !words.empty() && !words.front().starts_with('-')) {
    if (const Command* named = subcommand(words.front()))
      return named->run(words.subspan(1), check);
    std::vector<std::string> names;
    for (const Command* below : subcommands()) names.push_back(below->name());
    refuse("unknown command " + in_quotes(words.front()), did_you_mean(words.front(), names));
  }
  check_option_words(words);
  try {
    app_->parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::CallForHelp&) {
    app_->name(path_);
    return fmt::print("{}", app_->help());
  } catch (const CLI::ParseError& error) {
    refuse(error.what());
  }
  if (!action_) refuse("a command is missing");
  check(*this);
  action_();
}

/// Left to CLI11, `--output --format` would name a file and `--output=` would take the next word.
void Command::check_option_words(std::span<const std::string> words) const {
  for (std::size_t i = 0; i < words.size() && words[i] != "--"; ++i) {
    if (!words[i].starts_with("--") || words[i] == "--help") continue;
    const std::string name = words[i].substr(0, words[i].find('='));
    const Option* option = find_option(name);
    if (option == nullptr) {
      std::vector<std::string> names;
      for (const Option& known : options_) names.push_back(known.name);
      refuse("unknown option " + in_quotes(name), did_you_mean(name, names));
    }
    const bool has_next = i + 1 < words.size() && !words[i + 1].starts_with("--");
    if (!option->is_flag && (words[i] == name ? !has_next : words[i] == name + "="))
      refuse(name + " needs a value");
  }
}

void Command::refuse(std::string_view fault, const std::string& guess) const {
  reject("{}{}", fault, guess.empty() ? fmt::format("; see '{} --help'", path_) : guess);
}

const std::string& Command::name() const { return app_->get_name(); }
std::string Command::summary() const { return app_->get_description(); }

std::vector<const Command*> Command::subcommands() const {
  std::vector<const Command*> shown;
  for (const Command& command : subcommands_) {
    if (!command.app_->get_group().empty()) shown.push_back(&command);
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
