#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace tilewise {

constexpr std::size_t mebibyte = std::size_t{1} << 20;

struct ReadOptions {
  /// The most bytes that the file may have, or unpack to.
  std::size_t limit = 512 * mebibyte;
  /// Whether a gzip file that ends early gives what it has, instead of an error.
  bool allow_cut_short = false;
};

// The readers take pipes too, and throw InputError for a file that is missing, unreadable, damaged
// or past the limit.

/// The bytes exactly as stored.
std::string read_bytes(const std::filesystem::path& path, const ReadOptions& options = {});

/// The bytes, unpacked if they are gzip's, whatever the file's name.
std::string read_file(const std::filesystem::path& path, const ReadOptions& options = {});

/// `read_file`, less any byte-order mark. Refuses all but UTF-8.
std::string read_text(const std::filesystem::path& path, const ReadOptions& options = {});

struct WriteOptions {
  bool executable = false;
  /// Whether to wait for the disk, so that the file outlives a power cut as well as a crash.
  bool durable = true;
};

/// Creates or replaces a file atomically, so that a reader or a crash sees all of the old content
/// or all of the new. Makes missing folders, follows links and keeps an old file's permissions. A
/// device or a pipe, such as /dev/stdout, is simply written to.
void write_file(const std::filesystem::path& path, std::string_view content,
                const WriteOptions& options = {});

/// tilewise/ in the user's XDG data folder. Empty if there is no home.
std::filesystem::path user_data_folder();

/// The file of the running program.
std::filesystem::path executable_path();

/// A new private folder, removed with all that it holds.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

  /// Writes a file in the folder and returns its path.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view content,
                              const WriteOptions& options = {.durable = false}) const;

 private:
  std::filesystem::path path_;
};

}  // namespace tilewise
