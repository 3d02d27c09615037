#include "base/leftovers.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <fstream>
#include <mutex>
#include <random>
#include <set>

#include "base/hash.hpp"
#include "base/text.hpp"

namespace tilewise {
namespace {

std::string random_digits() {
  std::random_device random;
  return fmt::format("{:08x}", random());
}

/// The same for just those processes that can see each other's ids.
std::string neighbourhood_prefix() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  std::error_code unknown;
  const std::string ids = std::filesystem::read_symlink("/proc/self/ns/pid", unknown);
  const std::string place = boot.empty() || unknown ? random_digits() : digest(boot + ids);
  return fmt::format("tilewise-{:.8}-", place);
}

/// Never destroyed, since a background compile may outlast main().
struct LeftoverState {
  const std::string prefix = neighbourhood_prefix();
  std::mutex mutex;
  std::set<std::filesystem::path> cleared;
};

LeftoverState& leftover_state() {
  static auto* const state = new LeftoverState;
  return *state;
}

bool is_leftover(std::string_view name) {
  const std::string& prefix = leftover_state().prefix;
  if (name.starts_with('.')) name.remove_prefix(1);
  if (!name.starts_with(prefix)) return false;
  const std::int64_t owner = to_integer(split(name.substr(prefix.size()), '-').front()).value_or(0);
  return owner > 0 && ::kill(static_cast<pid_t>(owner), 0) != 0 && errno == ESRCH;
}

bool is_first_visit(const std::filesystem::path& folder) {
  LeftoverState& state = leftover_state();
  const std::scoped_lock lock(state.mutex);
  return state.cleared.insert(folder).second;
}

}  // namespace

std::filesystem::path temporary_folder() {
  return std::filesystem::absolute(environment_variable("TMPDIR").value_or("/tmp"));
}

std::string temporary_name() {
  return fmt::format("{}{}-{}", leftover_state().prefix, ::getpid(), random_digits());
}

void remove_leftovers(const std::filesystem::path& folder) {
  if (!is_first_visit(folder)) return;
  std::error_code unreadable;
  for (std::filesystem::directory_iterator entry(folder.empty() ? "." : folder, unreadable);
       entry != end(entry); entry.increment(unreadable)) {
    std::error_code ignored;
    if (is_leftover(entry->path().filename().native())) remove_all(entry->path(), ignored);
  }
}

}  // namespace tilewise
