#include "store/sqlite.hpp"

#include <sqlite3.h>

#include <bit>
#include <cstring>

#include "base/error.hpp"

namespace tilewise::sqlite {
namespace {

// Long enough to sit out another process's import of millions of rows.
constexpr int lock_wait_ms = 10 * 60 * 1000;

static_assert(std::endian::native == std::endian::little, "stored samples are little-endian");

}  // namespace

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
  check(sqlite3_busy_timeout(opened, lock_wait_ms));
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
  switch (code) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE: return;
    case SQLITE_NOTADB: reject("{} is not a Tilewise store; name another file", name_);
    case SQLITE_CORRUPT:
      reject("the store {} is damaged; restore it, or salvage it with sqlite3's .recover", name_);
    case SQLITE_CANTOPEN:
    case SQLITE_READONLY:
      reject(
          "cannot write the store {}: {}; check its folder and permissions, or name another file",
          name_, sqlite3_errstr(code));
    case SQLITE_FULL:
      fail("the disk that holds {} is full; earlier results are safe, so make room and run again",
           name_);
    default: fail("cannot use the store {}: {}", name_, sqlite3_errmsg(handle()));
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
