#include "store/pending_results.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <random>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "store/read_results.hpp"
#include "store/write_results.hpp"

namespace tilewise {
namespace {

std::string pending_prefix(const std::filesystem::path& store) {
  return store.filename().string() + "-pending-";
}

/// Each line is a T4 file with one record.
std::vector<Results> read_pending(const std::filesystem::path& file) {
  std::vector<Results> all;
  try {
    const std::string text = read_bytes(file);
    std::vector<std::string_view> lines = split(text, '\n');
    lines.pop_back();  // empty, or cut short
    for (const std::string_view line : lines) {
      all.push_back(parse_results(line, file.native()).at(0));
    }
  } catch (const InputError& damage) {
    debug("{}", damage.what());  // After a power cut. The rest is measured again.
  }
  return all;
}

}  // namespace

void PendingResults::recover(Store& store, const std::filesystem::path& path) {
  std::error_code ignored;
  for (const auto& entry :
       std::filesystem::directory_iterator(absolute(path).parent_path(), ignored)) {
    if (!entry.path().filename().native().starts_with(pending_prefix(path))) continue;
    const Descriptor file(::open(entry.path().c_str(), O_RDWR | O_CLOEXEC));
    if (!file || ::flock(file.get(), LOCK_EX | LOCK_NB) != 0) continue;
    store.add(read_pending(entry.path()));
    std::filesystem::remove(entry.path(), ignored);
  }
}

void PendingResults::add(const Results& heading, Record record) {
  Results single = heading;
  single.records = {record};
  std::string line = t4_json(single);
  std::erase(line, '\n');

  auto known = std::ranges::find(results_, heading.experiment, &Results::experiment);
  if (known == results_.end()) known = results_.insert(known, heading);
  known->records.push_back(std::move(record));
  append(line + '\n');
}

void PendingResults::append(const std::string& line) {
  if (!file_) {
    std::random_device random;
    path_ = store_.parent_path() / fmt::format("{}{:08x}", pending_prefix(store_), random());
    file_.reset(std::fopen(path_.c_str(), "ae"));
    if (file_) ::flock(::fileno(file_.get()), LOCK_EX);
  }
  if (!file_ || std::fputs(line.c_str(), file_.get()) < 0 || std::fflush(file_.get()) != 0) {
    fail(
        "cannot write beside the store {}: {}; earlier results are safe, and the same command "
        "resumes",
        store_.string(), system_message(errno));
  }
}

void PendingResults::release() {
  std::error_code ignored;
  if (file_) std::filesystem::remove(path_, ignored);
  file_.reset();
}

}  // namespace tilewise
