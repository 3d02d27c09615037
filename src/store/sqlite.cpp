#include "store/sqlite.hpp"

#include <sqlite3.h>

#include <array>
#include <bit>
#include <cerrno>
#include <cstring>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

namespace tilewise::sqlite {
namespace {

constexpr int lock_tries_a_second = 50;
constexpr int quiet_lock_tries = 10 * lock_tries_a_second;
// Long enough to sit out another process's import of millions of rows.
constexpr int most_lock_tries = 10 * 60 * lock_tries_a_second;

static_assert(std::endian::native == std::endian::little, "stored samples are little-endian");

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

bool is_lock_failure(sqlite3* connection) {
  const int code = sqlite3_extended_errcode(connection);
  return code == SQLITE_IOERR_LOCK || code == SQLITE_IOERR_RDLOCK;
}

}  // namespace

// Closing a descriptor of our own would drop the locks that other threads hold on the file.
bool is_database(const std::filesystem::path& path) {
  sqlite3* opened = nullptr;
  const int code = sqlite3_open_v2(absolute(path).c_str(), &opened, SQLITE_OPEN_READONLY, nullptr);
  const std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle(opened, sqlite3_close_v2);
  if (code != SQLITE_OK) return false;
  sqlite3_file* file = nullptr;
  sqlite3_file_control(opened, "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&file));
  std::array<char, 16> magic{};
  file->pMethods->xRead(file, magic.data(), magic.size() - 1, 0);
  return std::string_view(magic.data()) == "SQLite format 3";
}

Database::Database(const std::filesystem::path& path, bool create)
    : name_(path.string()), handle_(nullptr, sqlite3_close_v2) {
  // Even a reader asks to write, so that it can roll back what a killed writer left half done.
  // SQLite settles for reading where it may not. An absolute path is never taken for a URI.
  sqlite3* opened = nullptr;
  const int code =
      sqlite3_open_v2(std::filesystem::absolute(path).c_str(), &opened,
                      SQLITE_OPEN_READWRITE | (create ? SQLITE_OPEN_CREATE : 0), nullptr);
  handle_.reset(opened);
  check(code);
  check(sqlite3_busy_handler(opened, wait_for_lock, opened));
  // A stranger's file gets to run no SQL of its own.
  for (const int feature : {SQLITE_DBCONFIG_ENABLE_TRIGGER, SQLITE_DBCONFIG_ENABLE_VIEW}) {
    check(sqlite3_db_config(opened, feature, 0, static_cast<int*>(nullptr)));
  }
  // By default the journal's removal isn't flushed, so a power cut could undo the last commit.
  execute("PRAGMA synchronous = EXTRA");
  require_whole_pages(path);
}

/// SQLite would fill out a last page that was cut short with zeros.
void Database::require_whole_pages(const std::filesystem::path& path) {
  Statement reading(*this, "SELECT count(*) FROM sqlite_master");
  reading.step();  // Writers wait until it is destroyed.
  const auto page = static_cast<std::uintmax_t>(integer("PRAGMA page_size"));
  if (file_size(path) % page != 0) check(SQLITE_CORRUPT);
}

void Database::require_writable() const {
  if (sqlite3_db_readonly(handle(), "main") == 1) check(SQLITE_READONLY);
}

void Database::execute(const std::string& sql) {
  check(sqlite3_exec(handle(), sql.c_str(), nullptr, nullptr, nullptr));
}

std::int64_t Database::integer(const std::string& sql) {
  Statement query(*this, sql);
  return query.step() ? query.integer(0) : 0;
}

std::int64_t Database::changes() const { return sqlite3_changes(handle()); }

void Database::check(int code) const {
  if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE) return;
  const bool lacks_locks = code == SQLITE_BUSY ? errno == ENOLCK : is_lock_failure(handle());
  const bool is_systems = code == SQLITE_IOERR || code == SQLITE_CANTOPEN;
  const int cause = is_systems ? sqlite3_system_errno(handle()) : 0;
  if (lacks_locks) {
    fail(
        "cannot lock the store {}, since its file system has no working locks; keep it on a "
        "local disk, and copy it afterwards",
        name_);
  }
  if (code == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT) {
    fail("the disk that holds {} is full; earlier results are safe, so make room and run again",
         name_);
  }
  const std::string reason = cause != 0 ? system_message(cause) : sqlite3_errstr(code);
  switch (code) {
    case SQLITE_NOTADB: reject("{} is not a Tilewise store; name another file", name_);
    case SQLITE_CORRUPT:
      reject("the store {} is damaged; restore it, or salvage it with sqlite3's .recover", name_);
    case SQLITE_CANTOPEN:
    case SQLITE_READONLY:
      reject(
          "cannot write the store {}: {}; check its folder and permissions, or name another file",
          name_, reason);
    case SQLITE_BUSY:
      fail("another process has held the store {} for ten minutes; end it, or name another file",
           name_);
    default:
      fail("cannot use the store {}: {}", name_, is_systems ? reason : sqlite3_errmsg(handle()));
  }
}

Statement::Statement(Database& database, std::string_view sql)
    : database_(&database), handle_(nullptr, sqlite3_finalize) {
  sqlite3_stmt* prepared = nullptr;
  database.check(sqlite3_prepare_v2(database.handle(), sql.data(), static_cast<int>(sql.size()),
                                    &prepared, nullptr));
  handle_.reset(prepared);
}

bool Statement::step() {
  const int code = sqlite3_step(handle_.get());
  database_->check(code);
  return code == SQLITE_ROW;
}

void Statement::reset() { sqlite3_reset(handle_.get()); }

std::int64_t Statement::integer(int column) const {
  return sqlite3_column_int64(handle_.get(), column);
}

double Statement::real(int column) const { return sqlite3_column_double(handle_.get(), column); }

std::string_view Statement::text(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(handle_.get(), column));
  return {bytes, static_cast<std::size_t>(sqlite3_column_bytes(handle_.get(), column))};
}

std::vector<double> Statement::reals(int column) const {
  const std::string_view bytes = text(column);
  std::vector<double> values(bytes.size() / sizeof(double));
  if (!values.empty()) std::memcpy(values.data(), bytes.data(), values.size() * sizeof(double));
  return values;
}

void Statement::bind(int index, std::int64_t value) {
  database_->check(sqlite3_bind_int64(handle_.get(), index, value));
}

void Statement::bind(int index, double value) {
  database_->check(sqlite3_bind_double(handle_.get(), index, value));
}

void Statement::bind(int index, std::string_view value) {
  database_->check(sqlite3_bind_text64(handle_.get(), index, value.empty() ? "" : value.data(),
                                       value.size(), SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Statement::bind(int index, std::span<const double> values) {
  database_->check(sqlite3_bind_blob64(handle_.get(), index, values.data(), values.size_bytes(),
                                       SQLITE_TRANSIENT));
}

Transaction::Transaction(Database& database) : database_(&database) {
  // Taking the lock later, as a reader that turns writer, could fail without waiting.
  database.execute("BEGIN IMMEDIATE");
}

Transaction::~Transaction() {
  if (database_ != nullptr)
    sqlite3_exec(database_->handle(), "ROLLBACK", nullptr, nullptr, nullptr);
}

void Transaction::commit() {
  database_->execute("COMMIT");
  database_ = nullptr;
}

}  // namespace tilewise::sqlite
