#include "cuda/compile_cache.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <thread>

#include "base/descriptor.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/stopwatch.hpp"
#include "base/text.hpp"
#include "cuda/toolkit.hpp"

namespace tilewise::cuda {
namespace {

// A new format gets a new folder, so that releases can share a cache.
constexpr std::string_view format_folder = "kernels-v1";
constexpr std::string_view format_line = "tilewise kernel 1";
constexpr std::string_view entry_prefix = "nvrtc-";

/// An entry is lines of format, checksum, key, symbol and log size, then the log and the cubin.
std::string encode_entry(const std::string& key, const CompiledKernel& kernel) {
  const std::string body = fmt::format("{}\n{}\n{}\n{}{}", key, kernel.lowered_name,
                                       kernel.log.size(), kernel.log, kernel.cubin);
  return fmt::format("{}\n{}\n{}", format_line, digest(body), body);
}

std::optional<CompiledKernel> decode_entry(const std::string& key, std::string_view rest) {
  const auto next_line = [&] {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    return line;
  };
  if (next_line() != format_line) return std::nullopt;
  const std::string_view checksum = next_line();
  if (checksum != digest(rest) || next_line() != key) return std::nullopt;
  CompiledKernel kernel{.lowered_name = std::string(next_line())};
  const auto log_size = static_cast<std::size_t>(to_integer(next_line()).value_or(-1));
  if (log_size >= rest.size()) return std::nullopt;
  kernel.log = rest.substr(0, log_size);
  kernel.cubin = rest.substr(log_size);
  kernel.resources = parse_resources(kernel.log, kernel.lowered_name);
  return kernel;
}

std::optional<CompilerVersion> version_of_entry(std::string_view file_name) {
  if (!file_name.starts_with(entry_prefix)) return std::nullopt;
  const auto parts = split(file_name.substr(entry_prefix.size()), '.');
  const auto major = to_integer(parts.front());
  const auto minor = to_integer(parts.back());
  if (parts.size() != 2 || !major || !minor) return std::nullopt;
  return CompilerVersion{static_cast<int>(*major), static_cast<int>(*minor)};
}

/// Saves processes from compiling the same kernel together. Entries are written atomically, so
/// nothing depends on it: without locks, or behind a stopped process, we go ahead.
class CompileLock {
 public:
  explicit CompileLock(std::filesystem::path path) : path_(std::move(path)) {
    constexpr double longest_wait_seconds = 120;
    std::error_code ignored;
    std::filesystem::create_directories(path_.parent_path(), ignored);
    file_ = Descriptor(::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    const Stopwatch stopwatch;
    while (file_ && ::flock(file_.get(), LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK || stopwatch.seconds() > longest_wait_seconds) break;
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
  CompileLock(const CompileLock&) = delete;
  CompileLock& operator=(const CompileLock&) = delete;
  ~CompileLock() {
    if (!file_) return;
    ::unlink(path_.c_str());
    ::flock(file_.get(), LOCK_UN);  // Closing isn't enough if the process forked meanwhile.
  }

 private:
  std::filesystem::path path_;
  Descriptor file_;
};

}  // namespace

std::filesystem::path default_cache_folder() {
  if (const auto folder = environment_variable("TILEWISE_CACHE_DIR")) return *folder;
  const auto xdg = environment_variable("XDG_CACHE_HOME");
  if (xdg && xdg->starts_with('/')) return *xdg + "/tilewise";
  if (const auto home = environment_variable("HOME")) return *home + "/.cache/tilewise";
  return {};
}

std::string cache_key(const CompileRequest& request) {
  Hasher hasher;
  hasher.add(request.source).add(request.architecture).add(request.name_expression);
  hasher.add(request.include_version).add_list(request.flags);
  for (const Header& header : request.headers) hasher.add(header.name).add(header.content);
  if (request.stops_at_ptx) hasher.add("ptx");
  return hasher.hex();
}

CompileCache::CompileCache(const std::filesystem::path& folder)
    : folder_(folder.empty() ? folder : std::filesystem::absolute(folder)) {}

CompiledKernel CompileCache::get(const CompileRequest& request) const {
  return obtain(request, /*must_keep=*/false);
}

void CompileCache::keep(const CompileRequest& request) const {
  obtain(request, /*must_keep=*/true);
}

CompiledKernel CompileCache::obtain(const CompileRequest& request, bool must_keep) const {
  const std::string key = cache_key(request);
  if (!has_nvrtc() || !driver_supports(nvrtc_version().major)) {
    if (auto found = find(key)) return *std::move(found);
  }
  const CompilerVersion version = nvrtc_version();
  if (auto found = load(key, version)) return *std::move(found);
  std::optional<CompileLock> lock;
  if (!folder_.empty()) lock.emplace(key_folder(key) += ".lock");
  if (auto found = load(key, version)) return *std::move(found);
  CompiledKernel kernel = compile(request);
  store(key, kernel, must_keep);
  return kernel;
}

std::optional<CompiledKernel> CompileCache::find(const std::string& key) const {
  for (const CompilerVersion version : loadable_versions(key)) {
    if (auto found = load(key, version)) return found;
  }
  return std::nullopt;
}

std::filesystem::path CompileCache::key_folder(const std::string& key) const {
  return folder_ / format_folder / key;
}

std::filesystem::path CompileCache::entry_path(const std::string& key,
                                               CompilerVersion version) const {
  return key_folder(key) / fmt::format("{}{}", entry_prefix, version.text());
}

std::vector<CompilerVersion> CompileCache::loadable_versions(const std::string& key) const {
  std::vector<CompilerVersion> versions;
  if (folder_.empty()) return versions;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(key_folder(key), ignored)) {
    const auto version = version_of_entry(entry.path().filename().native());
    if (version && driver_supports(version->major)) versions.push_back(*version);
  }
  std::ranges::sort(versions, std::greater());
  return versions;
}

std::optional<CompiledKernel> CompileCache::load(const std::string& key,
                                                 CompilerVersion version) const {
  const std::filesystem::path path = entry_path(key, version);
  if (folder_.empty() || ::access(path.c_str(), R_OK) != 0) return std::nullopt;
  try {
    if (auto kernel = decode_entry(key, read_bytes(path))) return kernel;
    debug("{} is damaged", path.string());
  } catch (const InputError& error) {
    debug("{}", error.what());
  }
  return std::nullopt;
}

void CompileCache::store(const std::string& key, const CompiledKernel& kernel,
                         bool must_keep) const {
  try {
    if (folder_.empty()) throw Error("there is no home folder");
    // The checksum catches what a power cut leaves.
    write_file(entry_path(key, nvrtc_version()), encode_entry(key, kernel), {.durable = false});
  } catch (const Error& error) {
    const std::string message = fmt::format(
        "compiled kernels are not being kept ({}); set TILEWISE_CACHE_DIR to a writable folder",
        error.what());
    if (must_keep) throw Error(message);
    if (!warned_.exchange(true)) warn("{}", message);
  }
}

const CompileCache& compile_cache() {
  // Never destroyed, since a background compile may outlast main().
  static const auto* const cache = new CompileCache;
  return *cache;
}

}  // namespace tilewise::cuda
