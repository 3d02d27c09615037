#include "measure/command_spec.hpp"

#include <algorithm>
#include <functional>

#include "base/error.hpp"
#include "base/text.hpp"
#include "measure/printed_metrics.hpp"
#include "measure/source_files.hpp"
#include "measure/spec_fields.hpp"

namespace tilewise {
namespace {

/// Replaces each `{name}` with what `replace` makes of the name and of the text since the last one.
/// Braces round anything else stay, as do the shell's `${name}`; `{{name}}` gives `{name}`.
std::string fill_placeholders(
    std::string_view text,
    const std::function<std::string(const std::string& name, std::string_view since)>& replace) {
  std::string filled;
  std::size_t last = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::size_t close = text[at] == '{' ? text.find_first_of("{}", at + 1) : text.size();
    const bool is_closed = close < text.size() && text[close] == '}';
    const std::string name(is_closed ? text.substr(at + 1, close - at - 1) : "");
    if (name.empty() || macro_name(name) != name || filled.ends_with('$')) {
      filled += text[at];
    } else if (filled.ends_with('{') && text.substr(close).starts_with("}}")) {
      filled += name;
      at = close;
    } else {
      filled += replace(name, text.substr(last, at - last));
      last = at = close;
    }
  }
  return filled;
}

/// The shell's quote that is open after `text`, given the one that was before it, or else 0.
char quote_after(std::string_view text, char open) {
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\' && open != '\'') {
      ++i;
    } else if ((c == '\'' || c == '"') && (open == '\0' || open == c)) {
      open = open == c ? '\0' : c;
    }
  }
  return open;
}

/// A reference to a variable that expands to exactly one piece of text, whichever quote is open.
std::string shell_reference(const std::string& variable, char open) {
  if (open == '"') return fmt::format("${{{}}}", variable);
  if (open == '\'') return fmt::format("'\"${{{}}}\"'", variable);
  // An empty value leaves no word, which is how a flag is turned off.
  return fmt::format("${{{0}:+\"${{{0}}}\"}}", variable);
}

void append_words(std::vector<std::string>& arguments, const std::string& word,
                  const Variables& values) {
  const auto whole = word.starts_with('{') && word.ends_with('}')
                         ? values.find(word.substr(1, word.size() - 2))
                         : values.end();
  if (whole != values.end() && whole->second.is_list()) {
    for (const Value& item : whole->second.as_list()) arguments.push_back(item.text());
  } else if (whole == values.end() || !whole->second.text().empty()) {
    arguments.push_back(fill_placeholders(
        word, [&](const std::string& name, std::string_view) { return values.at(name).text(); }));
  }
}

std::string read_template(const JsonView& json, const std::vector<std::string>& known) {
  const std::string text = json.is_text() ? json.text() : read_scalar(json).text();
  fill_placeholders(text, [&](const std::string& name, std::string_view) {
    if (std::ranges::find(known, name) != known.end()) return name;
    const std::string hint = did_you_mean(name, known);
    reject("{}: {{{}}} is not a parameter, a constant or dir{}", json.place(), name,
           hint.empty() ? "; double the braces to keep them" : hint);
  });
  return text;
}

CommandSpec::Line read_line(const JsonView& json, const std::vector<std::string>& known) {
  CommandSpec::Line line{.shell = json.is_text()};
  for (const JsonView& word : one_or_many(json)) line.words.push_back(read_template(word, known));
  if (line.words.empty() || trim(line.words.front()).empty()) json.expected("a command");
  return line;
}

std::vector<std::filesystem::path> read_sources(const JsonView& section,
                                                const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  for (const JsonView& source : items_of(section, "Sources")) {
    std::error_code absent;
    if (!std::filesystem::is_directory(folder / source.text(), absent)) {
      files.push_back(existing_file(source, folder));
      continue;
    }
    for (const auto& entry :
         std::filesystem::recursive_directory_iterator(folder / source.text())) {
      if (entry.is_regular_file() && looks_like_source(entry.path())) files.push_back(entry.path());
    }
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace

bool CommandSpec::Line::mentions(std::string_view name) const {
  return join(words, " ").find(fmt::format("{{{}}}", name)) != std::string::npos;
}

Invocation CommandSpec::invocation(const Line& line, const Variables& configuration,
                                   const std::filesystem::path& own_folder) const {
  Variables values = configuration;
  values.insert(constants.begin(), constants.end());
  values.emplace("dir", own_folder.string());
  Invocation call{.directory = folder};
  for (const auto& [variable, text] : environment) {
    call.environment[variable] = fill_placeholders(
        text, [&](const std::string& key, std::string_view) { return values.at(key).text(); });
  }

  const bool takes_arguments =
      &line == &run && (style == Style::flags || style == Style::positional);
  if (line.shell) {
    char open = '\0';
    const auto refer = [&](const std::string& key, std::string_view since) {
      open = quote_after(since, open);
      const Value& value = values.at(key);
      if (value.is_number()) return value.text();  // safe as it is, and works within $(( ))
      call.environment["TILEWISE_VALUE_" + key] = value.text();
      return shell_reference("TILEWISE_VALUE_" + key, open);
    };
    const std::string script = fill_placeholders(trim(line.words.front()), refer);
    call.arguments = {"/bin/sh", "-c", takes_arguments ? script + " \"$@\"" : script, "sh"};
  } else {
    for (const std::string& word : line.words) append_words(call.arguments, word, values);
  }

  for (const std::string& parameter : parameters) {
    const std::string text = values.at(parameter).text();
    if (style == Style::environment) call.environment[parameter] = text;
    if (takes_arguments && style == Style::flags) call.arguments.push_back("--" + parameter);
    if (takes_arguments) call.arguments.push_back(text);
  }
  return call;
}

CommandSpec read_command_spec(const JsonView& section, const Space& space,
                              const std::filesystem::path& folder, const Variables& constants) {
  section.allow_keys({"Name", "Build", "Run", "Parameters", "Environment", "Constants", "Metrics",
                      "Sources", "Ignore"});
  CommandSpec spec{.folder = folder,
                   .parameters = space.names(),
                   .constants = read_constants(section, constants),
                   .sources = read_sources(section, folder),
                   .section_text = canonical_text(section)};
  std::vector<std::string> known = names_with(space.names(), spec.constants);
  known.emplace_back("dir");
  spec.run = read_line(section.at("Run"), known);
  if (const auto build = section.find("Build")) spec.build = read_line(*build, known);
  spec.name = section.text_or(
      "Name",
      std::filesystem::path(split(trim(spec.run.words.front()), ' ').front()).filename().string());

  CommandSpec::Line variables;
  for (const auto& [name, value] : members_of(section, "Environment")) {
    variables.words.push_back(spec.environment[name] = read_template(value, known));
  }
  const auto is_placed = [&](const std::string& name) {
    return spec.run.mentions(name) || spec.build.mentions(name) || variables.mentions(name);
  };
  if (const auto style = section.find("Parameters")) {
    spec.style = static_cast<CommandSpec::Style>(
        read_choice(*style, {"placeholders", "flags", "positional", "environment"}));
  } else if (const auto lost = std::ranges::find_if_not(spec.parameters, is_placed);
             lost != spec.parameters.end()) {
    reject(
        "{0}: the command is never given the parameter '{1}'; write {{{1}}} in it, or set "
        "Parameters to flags, positional or environment",
        section.place(), *lost);
  }
  for (const auto& [name, pattern] : members_of(section, "Metrics")) {
    if (name == time_metric && pattern.text() == "wall") {
      spec.is_wall_timed = true;
      continue;
    }
    check_metric_pattern(pattern.text(), pattern.place());
    spec.patterns[name] = pattern.text();
  }
  for (const JsonView& path : items_of(section, "Ignore")) {
    spec.ignored.push_back((folder / path.text() / "").lexically_normal().parent_path());
  }
  return spec;
}

}  // namespace tilewise
