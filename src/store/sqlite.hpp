#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct sqlite3;
struct sqlite3_stmt;

/// As much of SQLite as the store needs. Every error names the file.
namespace tilewise::sqlite {

/// Whether a regular file starts as a database does.
bool is_database(const std::filesystem::path& path);

class Database {
 public:
  Database(const std::filesystem::path& path, bool create);

  void execute(const std::string& sql);
  /// The first column of the first row.
  std::int64_t integer(const std::string& sql);
  std::int64_t changes() const;

  /// Throws unless the file may be written.
  void require_writable() const;

  sqlite3* handle() const { return handle_.get(); }
  const std::string& name() const { return name_; }
  /// Throws unless `code` means success.
  void check(int code) const;

 private:
  void require_whole_pages(const std::filesystem::path& path);

  std::string name_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

class Statement {
 public:
  Statement(Database& database, std::string_view sql);

  /// Starts the statement again, with these parameters.
  template <typename... Values>
  Statement& with(const Values&... values) {
    reset();
    int index = 0;
    (bind(++index, values), ...);
    return *this;
  }

  /// Moves to the next row, or returns false after the last.
  bool step();
  void reset();

  std::int64_t integer(int column) const;
  double real(int column) const;
  /// Valid until the next step.
  std::string_view text(int column) const;
  std::vector<double> reals(int column) const;

 private:
  void bind(int index, std::int64_t value);
  void bind(int index, double value);
  void bind(int index, std::string_view value);
  void bind(int index, std::span<const double> values);

  Database* database_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> handle_;
};

/// Holds the write lock, and rolls back unless committed.
class Transaction {
 public:
  explicit Transaction(Database& database);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  void commit();

 private:
  Database* database_;
};

}  // namespace tilewise::sqlite
