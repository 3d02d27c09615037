#pragma once

#include <atomic>
#include <filesystem>
#include <optional>
#include <string>

#include "cuda/nvrtc.hpp"

namespace tilewise::cuda {

/// TILEWISE_CACHE_DIR, or else tilewise/ in the user's XDG cache. Empty if there is no home either.
std::filesystem::path default_cache_folder();

/// Names all of a request that decides its code, and nothing of the machine or of any path. It
/// hashes the source and headers, so keep it where the same kernel is asked about often.
std::string cache_key(const CompileRequest& request);

/// Compiled kernels on disk, as docs/cache.md describes. Any number of threads and processes may
/// share one folder.
class CompileCache {
 public:
  explicit CompileCache(const std::filesystem::path& folder = default_cache_folder());

  /// This NVRTC's entry, compiled and stored if it is missing or damaged. While one process
  /// compiles it, the others wait. Without NVRTC, this is `find` or an Error.
  CompiledKernel get(const CompileRequest& request) const;

  /// As `get`, for a caller whose aim is to fill the cache: an entry that can't be stored is an
  /// Error.
  void keep(const CompileRequest& request) const;

  /// The sound entry of the newest compiler whose code the driver can load. Never loads NVRTC.
  std::optional<CompiledKernel> find(const std::string& key) const;
  std::optional<CompiledKernel> find(const CompileRequest& request) const {
    return find(cache_key(request));
  }

  /// Whether `find` has an entry to read. It only lists a folder, so the entry may prove damaged.
  bool contains(const std::string& key) const { return !loadable_versions(key).empty(); }
  bool contains(const CompileRequest& request) const { return contains(cache_key(request)); }

  const std::filesystem::path& folder() const { return folder_; }

 private:
  CompiledKernel obtain(const CompileRequest& request, bool must_keep) const;
  std::filesystem::path key_folder(const std::string& key) const;
  std::filesystem::path entry_path(const std::string& key, CompilerVersion version) const;
  std::vector<CompilerVersion> loadable_versions(const std::string& key) const;
  std::optional<CompiledKernel> load(const std::string& key, CompilerVersion version) const;
  void store(const std::string& key, const CompiledKernel& kernel, bool must_keep) const;

  std::filesystem::path folder_;
  mutable std::atomic<bool> warned_ = false;
};

/// The process's cache, in the folder that was the default at the first call.
const CompileCache& compile_cache();

}  // namespace tilewise::cuda
