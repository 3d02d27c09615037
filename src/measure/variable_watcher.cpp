#include "measure/variable_watcher.hpp"

#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"

namespace tilewise {
namespace {

constexpr std::string_view toolchain_variables =
    "CC CXX FC CFLAGS CXXFLAGS CPPFLAGS FFLAGS LDFLAGS RUSTFLAGS NVCC_PREPEND_FLAGS "
    "NVCC_APPEND_FLAGS LD_PRELOAD OMP_NUM_THREADS OMP_PROC_BIND OMP_PLACES OMP_SCHEDULE "
    "MKL_NUM_THREADS OPENBLAS_NUM_THREADS";

/// These differ between any two logins or jobs. A search path shows in the files that it finds.
constexpr std::string_view session_words =
    "PATH PWD OLDPWD SHLVL TMPDIR TERM COLUMNS LINES DISPLAY HOSTNAME LANG LC SSH XDG TMUX SLURM "
    "PBS "
    "LSB RAY TILEWISE JOB PID PORT VISIBLE";
/// Not even a digest of these belongs in a store.
constexpr std::string_view secret_words = "TOKEN KEY SECRET PASS PASSWORD PASSWD CREDENTIALS";

bool has_word_of(std::string_view name, std::string_view words) {
  const std::vector<std::string_view> parts = split(name, '_');
  return std::ranges::find_first_of(parts, split(words, ' ')) != parts.end();
}

bool is_name_character(unsigned char c) { return std::isalnum(c) != 0 || c == '_'; }

}  // namespace

VariableWatcher::VariableWatcher(std::filesystem::path project, std::string_view command_text)
    : project_(std::move(project)) {
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name = split(*entry, '=').front();
    if (name != "_" && !has_word_of(name, session_words) && !has_word_of(name, secret_words)) {
      unnamed_.emplace(name);
    }
  }
  add_those_named_in(toolchain_variables);
  add_those_named_in(command_text);
}

Inputs VariableWatcher::variables_for(const Inputs& files) {
  for (const auto& [name, digest] : files) {
    if (!name.starts_with('.') || digest.empty() || digest == written_file) continue;
    if (!scanned_digests_.insert(digest).second) continue;
    try {
      add_those_named_in(read_bytes(project_ / name, {.limit = 64 * mebibyte}));
    } catch (const InputError&) {
      continue;  // It is a wildcard, or bulk data.
    }
  }
  return variables_;
}

void VariableWatcher::add_those_named_in(std::string_view text) {
  while (!text.empty()) {
    const std::size_t length = std::ranges::find_if_not(text, is_name_character) - text.begin();
    if (const auto found = unnamed_.find(text.substr(0, length)); found != unnamed_.end()) {
      variables_[fmt::format("${}", unnamed_.extract(found).value())] = {};
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
}

}  // namespace tilewise
