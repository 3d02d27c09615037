#include "tune/input_changes.hpp"

#include <set>

namespace tilewise {
namespace {

bool is_product(std::string_view digest) {
  return digest == written_file || digest.starts_with(edited_file);
}

std::string_view content_of(std::string_view digest) {
  return digest.substr(digest.starts_with(edited_file) ? edited_file.size() : 0);
}

}  // namespace

Inputs admit_inputs(Inputs& known, const Inputs& used) {
  Inputs added;
  for (const auto& [name, digest] : used) {
    const auto old = known.find(name);
    if (old != known.end() && (old->second == digest || old->second == written_file)) continue;
    if (old == known.end() || is_product(digest)) {
      added[name] = known[name] = digest;
    } else if (content_of(old->second) != digest) {
      throw InputsChanged(name);
    }
  }
  return added;
}

Inputs changed_inputs(const Inputs& known, Runner& runner) {
  Inputs read = known;
  read.erase(restart_count);
  std::erase_if(read, [](const auto& input) { return input.second == written_file; });
  if (read.empty()) return {};
  Inputs now = runner.inspect(read);
  std::erase_if(
      now, [&](const auto& input) { return content_of(known.at(input.first)) == input.second; });
  return now;
}

std::optional<std::string> unknown_input(const Inputs& known, const Inputs& used) {
  const auto is_read = [](const std::string& digest) {
    return !digest.empty() && !is_product(digest);
  };
  std::set<std::filesystem::path> known_names;
  for (const auto& [name, digest] : known) {
    if (is_read(digest)) known_names.insert(std::filesystem::path(name).filename());
  }
  for (const auto& [name, digest] : used) {
    if (!is_read(digest) || known.contains(name)) continue;
    if (!name.starts_with('/') || known_names.contains(std::filesystem::path(name).filename())) {
      return name;
    }
  }
  return std::nullopt;
}

}  // namespace tilewise
