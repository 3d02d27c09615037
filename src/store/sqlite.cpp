#include "store/sqlite.hpp"

#include <sqlite3.h>

#include <array>
#include <cerrno>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

namespace tilewise {
namespace {

constexpr int lock_tries_a_second = 50;
constexpr int quiet_lock_tries = 10 * lock_tries_a_second;
// Long enough to sit out another process's import of millions of rows.
constexpr int most_lock_tries = 10 * 60 * lock_tries_a_second;

/// SQLite reports a file system that has no locks to give as busy, and only `errno` tells them
/// apart.
int wait_for_lock(void* connection, int tries) {
  if (tries >= (errno == ENOLCK ? lock_tries_a_second : most_lock_tries)) return 0;
  if (tries == quiet_lock_tries) {
    note("waiting for another process to let go of {}",
         sqlite3_db_filename(static_cast<sqlite3*>(connection), "main"));
  }
  sqlite3_sleep(1000 / lock_tries_a_second);
  return 1;
}

/// `cause` is the system's own error.
[[noreturn]] void explain_store_error(const std::string& name, const SQLite::Exception& error,
                                      int cause) {
  const int code = error.getErrorCode();
  const int detail = error.getExtendedErrorCode();
  if (code == SQLITE_BUSY ? errno == ENOLCK
                          : detail == SQLITE_IOERR_LOCK || detail == SQLITE_IOERR_RDLOCK) {
    fail(
        "cannot lock the store {}, since its file system has no working locks; keep it on a "
        "local disk, and copy it afterwards",
        name);
  }
  const bool is_systems = cause != 0 && (code == SQLITE_IOERR || code == SQLITE_CANTOPEN);
  if (code == SQLITE_FULL || (is_systems && (cause == ENOSPC || cause == EDQUOT))) {
    fail("the disk that holds {} is full; earlier results are safe, so make room and run again",
         name);
  }
  const std::string reason = is_systems ? system_message(cause) : error.what();
  switch (code) {
    case SQLITE_NOTADB: reject("{} is not a Tilewise store; name another file", name);
    case SQLITE_CORRUPT:
      reject("the store {} is damaged; restore it, or salvage it with sqlite3's .recover", name);
    case SQLITE_CANTOPEN:
    case SQLITE_READONLY:
      reject(
          "cannot write the store {}: {}; check its folder and permissions, or name another file",
          name, reason);
    case SQLITE_BUSY:
      fail("another process has held the store {} for ten minutes; end it, or name another file",
           name);
    default: fail("cannot use the store {}: {}", name, reason);
  }
}

}  // namespace

// Closing a descriptor of our own would drop the locks that other threads hold on the file.
bool StoreFile::is_database(const std::filesystem::path& path) try {
  const Database database(absolute(path).string());
  sqlite3_file* file = nullptr;
  sqlite3_file_control(database.getHandle(), "main", SQLITE_FCNTL_FILE_POINTER,
                       static_cast<void*>(&file));
  std::array<char, 16> magic{};
  file->pMethods->xRead(file, magic.data(), magic.size() - 1, 0);
  return std::string_view(magic.data()) == "SQLite format 3";
} catch (const SQLite::Exception&) {
  return false;
}

// Even a reader asks to write, so that it can roll back what a killed writer left half done.
// SQLite settles for reading where it may not. An absolute path is never taken for a URI.
StoreFile::StoreFile(const std::filesystem::path& path, bool will_write) try
    : Database(absolute(path).string(),
               SQLITE_OPEN_READWRITE | (will_write ? SQLITE_OPEN_CREATE : 0)),
      name_(path.string()) {
  check(sqlite3_busy_handler(getHandle(), wait_for_lock, getHandle()));
  // A stranger's file gets to run no SQL of its own.
  for (const int feature : {SQLITE_DBCONFIG_ENABLE_TRIGGER, SQLITE_DBCONFIG_ENABLE_VIEW}) {
    check(sqlite3_db_config(getHandle(), feature, 0, static_cast<int*>(nullptr)));
  }
  // By default the journal's removal isn't flushed, so a power cut could undo the last commit.
  exec("PRAGMA synchronous = EXTRA");
  if (will_write && sqlite3_db_readonly(getHandle(), "main") == 1)
    throw SQLite::Exception("it is read-only", SQLITE_READONLY);

  // SQLite would fill out a last page that was cut short with zeros.
  SQLite::Statement reading(*this, "SELECT count(*) FROM sqlite_master");
  reading.executeStep();  // Writers wait until it is destroyed.
  if (file_size(path) % execAndGet("PRAGMA page_size").getUInt() != 0)
    throw SQLite::Exception("it is cut short", SQLITE_CORRUPT);
} catch (const SQLite::Exception& error) {
  explain_store_error(path.string(), error, errno);
}

void StoreFile::explain(const SQLite::Exception& error) const {
  explain_store_error(name_, error, sqlite3_system_errno(getHandle()));
}

}  // namespace tilewise
