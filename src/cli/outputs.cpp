#include "cli/outputs.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/table.hpp"
#include "base/text.hpp"
#include "store/read_results.hpp"

namespace tilewise::cli {
namespace {

using Path = std::filesystem::path;

bool is_same_file(const Path& one, const Path& other) {
  std::error_code absent;
  if (std::filesystem::exists(one, absent)) {
    return is_regular_file(one) && std::filesystem::equivalent(one, other, absent);
  }
  const Path resolved = weakly_canonical(absolute(one), absent);
  return !absent && resolved == weakly_canonical(absolute(other), absent);
}

/// What would be lost: empty for a new file, a stream or a file that isn't text.
std::string text_to_be_replaced(const Path& output) {
  std::error_code absent;
  if (!is_regular_file(output, absent) || output.native().starts_with("/dev/std")) return {};
  try {
    // Measurements that were saved in UTF-16 or a code page still show their digits.
    std::string bytes = read_file(output, {.limit = 4096 * mebibyte, .allow_cut_short = true});
    std::erase_if(bytes, [](char c) { return c == '\0' || (c & 0x80) != 0; });
    return bytes;
  } catch (const InputError&) {
    return {};
  }
}

/// The results of a tuner, or those of one run of a study.
bool is_measured_json(std::string_view text) {
  try {
    return !parse_results(text, "the file").empty();
  } catch (const InputError&) {
    const JsonDocument document(text, "the file");
    const auto members = document.root().members();
    return !members.empty() && std::ranges::all_of(members, [](const auto& member) {
      return member.second.is_number();
    });
  }
}

bool is_table_of_numbers(std::string_view text) {
  // The code and the pages that commands write can pass for tables.
  if (text.starts_with("//") || text.starts_with("#!") || text.starts_with('<')) return false;
  const Table table = Table::parse(text, "the file");
  for (std::size_t column = 0; column < table.names().size(); ++column) {
    if (table.is_numeric(column)) return true;
  }
  return false;
}

void refuse_if_measured(const Path& output, std::string_view text) {
  bool is_measured = false;
  try {
    is_measured = trim(text).starts_with('{') ? is_measured_json(text) : is_table_of_numbers(text);
  } catch (const InputError&) {
    return;
  }
  if (!is_measured) return;
  reject("{} holds measurements, which would be overwritten; name another file, or remove it first",
         output.string());
}

}  // namespace

void refuse_to_overwrite(const Path& output, std::span<const Path> inputs) {
  if (Store::is_store(output)) {
    reject("{} is a store, and would be overwritten; name another file to write", output.string());
  }
  if (std::ranges::any_of(inputs, [&](const Path& input) { return is_same_file(output, input); })) {
    reject("{} is an input, and would be overwritten; name another file to write", output.string());
  }
}

void refuse_to_overwrite_measurements(const Path& output) {
  refuse_if_measured(output, text_to_be_replaced(output));
}

void refuse_to_export_over_measurements(const Path& output, std::string_view content) {
  const std::string old = text_to_be_replaced(output);
  const std::string_view start = std::string_view(old).substr(0, 100);
  if (start.starts_with("kernel,problem,device,versions,method,source,") ||
      start.starts_with("experiment,results,kernel,") ||
      start.find(R"("tilewise":{"version")") != std::string_view::npos) {
    return;
  }
  const std::vector<std::string_view> lines = split(content, '\n');
  const std::unordered_set kept(lines.begin(), lines.end());
  if (std::ranges::all_of(split(old, '\n'), [&](auto line) { return kept.contains(line); })) return;
  refuse_if_measured(output, old);
}

void check_outputs(const Command& command) {
  std::vector<Path> inputs{Store::default_path()};
  std::vector<std::pair<std::string, Path>> outputs;
  for (const Option& option : command.options()) {
    if (option.placeholder.find("FILE") == std::string::npos) continue;
    for (const std::string& path : option.values()) {
      if (path.empty()) continue;
      if (option.name == "--output" || option.name == "--report" || option.name == "--winner") {
        outputs.emplace_back(option.name, path);
      } else {
        inputs.push_back(path);
      }
    }
  }
  for (const auto& [option, path] : outputs) {
    refuse_to_overwrite(path, inputs);
    // These check for themselves, knowing what they will write.
    const bool exports =
        option == "--output" && (command.name() == "tune" || command.name().starts_with("export"));
    if (!exports) refuse_to_overwrite_measurements(path);
    for (const auto& [other_option, other] : outputs) {
      if (other_option == option || !is_same_file(path, other)) continue;
      reject("{} and {} both name {}; give each its own file", option, other_option, path.string());
    }
  }
}

}  // namespace tilewise::cli
