#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "base/subprocess.hpp"
#include "space/space.hpp"

namespace tilewise {

/// A program to tune, and the step that builds it.
struct CommandSpec {
  /// A command line in which `{name}` stands for a parameter, a constant or `dir`, the folder
  /// that belongs to one configuration.
  struct Line {
    /// A single word is a script for the shell if `shell` is set.
    std::vector<std::string> words;
    bool shell = false;

    bool mentions(std::string_view name) const;
  };
  /// How the parameters are passed besides those placeholders.
  enum class Style : std::uint8_t { none, flags, positional, environment };

  std::string name;
  std::filesystem::path folder;
  Line build;
  Line run;
  Style style = Style::none;
  std::map<std::string, std::string> environment;
  std::vector<std::string> parameters;
  Variables constants;
  /// A POSIX extended regular expression for each metric, whose first group is its value.
  std::map<std::string, std::string> patterns;
  /// Whether `time` is the wall time, whatever the program prints.
  bool is_wall_timed = false;
  /// Files that the results depend on, besides those that the commands are seen to use.
  std::vector<std::filesystem::path> sources;
  /// Files and folders that they don't depend on, though the commands use them.
  std::vector<std::filesystem::path> ignored;
  /// What is written here changes the experiment.
  std::string section_text;

  /// No value can escape its word, or be read by the shell as anything but text.
  Invocation invocation(const Line& line, const Variables& configuration,
                        const std::filesystem::path& own_folder) const;
};

/// Reads and checks a CommandSpecification. Paths are relative to `folder`.
CommandSpec read_command_spec(const JsonView& section, const Space& space,
                              const std::filesystem::path& folder, const Variables& constants = {});

/// The listed sources, those that the lines name, and the first program to run. They are known
/// before anything runs, and where nothing can be traced, but are seldom all that matters.
std::vector<std::filesystem::path> command_sources(const CommandSpec& spec);

}  // namespace tilewise
