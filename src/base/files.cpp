#include "base/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>

#include "base/descriptor.hpp"
#include "base/encoding.hpp"
#include "base/error.hpp"
#include "base/leftovers.hpp"
#include "base/text.hpp"

namespace tilewise {
namespace {

namespace fs = std::filesystem;

/// A pipe shows its size only by filling memory, so it gets less than the largest files.
constexpr std::size_t most_piped_bytes = 256 * mebibyte;

[[noreturn]] void reject_unreadable(const fs::path& path) {
  reject("cannot read {}: {}", path.string(), system_message(errno));
}

void check_file_size(const fs::path& path, std::size_t size, std::size_t limit) {
  if (size <= limit) return;
  reject("{} holds more than the limit of {:g} MiB; is it the right file?", path.string(),
         static_cast<double>(limit) / mebibyte);
}

/// Joins what `read(buffer, size)` gives until it gives nothing. A packed file has no known size.
template <typename Read>
std::string read_within(const fs::path& path, std::size_t limit, bool is_packed, const Read& read) {
  std::error_code is_pipe;
  const std::size_t size = fs::file_size(path, is_pipe);
  if (is_pipe && !is_packed) limit = std::min(limit, most_piped_bytes);
  std::string content;
  if (!is_pipe) {
    check_file_size(path, size, limit);
    content.reserve(size);
  }
  std::array<char, 65536> chunk;
  while (const ssize_t count = read(chunk.data(), chunk.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) reject_unreadable(path);
    check_file_size(path, content.size() + count, limit);
    // Doubling a long text would touch twice the memory.
    if ((is_pipe || is_packed) && content.size() > 16 * mebibyte) content.reserve(limit);
    content.append(chunk.data(), count);
  }
  return content;
}

[[noreturn]] void fail_unwritable(const fs::path& path, int error) {
  const bool bad_path = error == EISDIR || error == ENOTDIR || error == ENAMETOOLONG;
  if (bad_path) reject("cannot write {}: {}", path.string(), system_message(error));
  fail("cannot write {}: {}", path.string(), system_message(error));
}

bool write_fully(const Descriptor& file, std::string_view content) {
  while (!content.empty()) {
    const ssize_t written = ::write(file.get(), content.data(), content.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) content.remove_prefix(written);
  }
  return true;
}

/// Until its folder is on the disk too, a power cut can undo a rename.
void flush_folder(const fs::path& folder) {
  const Descriptor opened(::open((folder / ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (opened) ::fsync(opened.get());
}

}  // namespace

std::string read_bytes(const fs::path& path, const ReadOptions& options) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) reject_unreadable(path);
  return read_within(path, options.limit, false,
                     [&](char* buffer, unsigned size) { return ::read(file.get(), buffer, size); });
}

std::string read_file(const fs::path& path, const ReadOptions& options) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) reject_unreadable(path);
  const bool is_packed = gzdirect(file.get()) == 0;
  return read_within(path, options.limit, is_packed, [&](char* buffer, unsigned size) {
    const int count = gzread(file.get(), buffer, size);
    int status = Z_OK;
    gzerror(file.get(), &status);
    if (status == Z_ERRNO) reject_unreadable(path);
    if (status == Z_OK || (status == Z_BUF_ERROR && options.allow_cut_short)) return count;
    reject("{} is a gzip file that is {}; copy it again", path.string(),
           status == Z_BUF_ERROR ? "cut short" : "damaged");
  });
}

std::string read_text(const fs::path& path, const ReadOptions& options) {
  std::string text = read_file(path, options);
  if (text.starts_with("PK\x03\x04") || text.starts_with("\xD0\xCF\x11\xE0")) {
    reject("{} is a workbook or a zip archive, not text; unpack it, or save the sheet as CSV",
           path.string());
  }
  if (constexpr std::string_view mark = "\uFEFF"; text.starts_with(mark))
    text.erase(0, mark.size());
  const std::string_view good = utf8_start(text);
  // A cut can fall inside a character, and a crash can leave zeros at the end.
  const std::size_t most_left_over = options.allow_cut_short ? 3 : 0;
  if (text.size() - good.size() > most_left_over || good.substr(0, 64).find('\0') != good.npos) {
    reject("{}: line {} is not UTF-8 text; save the file as UTF-8 (in Excel, as \"CSV UTF-8\")",
           path.string(), 1 + std::ranges::count(good.substr(0, good.find('\0')), '\n'));
  }
  text.resize(good.size());
  return text;
}

void write_file(const fs::path& path, std::string_view content, const WriteOptions& options) {
  struct stat old{};
  const bool exists = ::stat(path.c_str(), &old) == 0;
  // /dev/stdout can lead to a regular file, which the shell has open and which must stay in place.
  const bool is_stream = path == "/dev/stdout" || path == "/dev/stderr";
  if (exists && (is_stream || !S_ISREG(old.st_mode))) {
    const Descriptor file(::open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    if (!file || !write_fully(file, content)) fail_unwritable(path, errno);
    return;
  }
  const fs::path target = exists ? fs::canonical(path) : path;
  std::error_code error;
  if (target.has_parent_path()) fs::create_directories(target.parent_path(), error);
  if (error) fail_unwritable(path, error.value());

  remove_leftovers(target.parent_path());
  const fs::path temporary = target.parent_path() / ("." + temporary_name());
  Descriptor file(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                         options.executable ? 0777 : 0666));
  if (!file) fail_unwritable(path, errno);
  if (exists) ::fchmod(file.get(), (old.st_mode & 0777) | (options.executable ? S_IXUSR : 0));
  if (!write_fully(file, content) || (options.durable && ::fsync(file.get()) != 0) ||
      ::close(file.release()) != 0 || std::rename(temporary.c_str(), target.c_str()) != 0) {
    const int cause = errno;
    ::unlink(temporary.c_str());
    fail_unwritable(path, cause);
  }
  if (options.durable) flush_folder(target.parent_path());
}

std::filesystem::path user_data_folder() {
  if (const auto data = environment_variable("XDG_DATA_HOME")) return *data + "/tilewise";
  if (const auto home = environment_variable("HOME")) return *home + "/.local/share/tilewise";
  return {};
}

fs::path executable_path() { return fs::read_symlink("/proc/self/exe"); }

TempDir::TempDir() {
  const fs::path parent = temporary_folder();
  remove_leftovers(parent);
  path_ = parent / temporary_name();
  if (::mkdir(path_.c_str(), 0700) != 0) {
    fail("cannot make a folder in {}: {}; set TMPDIR to a writable folder", parent.string(),
         system_message(errno));
  }
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path TempDir::write(const fs::path& name, std::string_view content,
                        const WriteOptions& options) const {
  write_file(path_ / name, content, options);
  return path_ / name;
}

}  // namespace tilewise
