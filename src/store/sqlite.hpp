#pragma once

#include <SQLiteCpp/Database.h>

#include <filesystem>
#include <string>

namespace tilewise {

/// A connection that is safe on a shared or a stranger's file.
class StoreFile : public SQLite::Database {
 public:
  /// Whether a regular file starts as a database does.
  static bool is_database(const std::filesystem::path& path);

  /// With `will_write`, creates the file or throws if it is read-only.
  StoreFile(const std::filesystem::path& path, bool will_write);

  const std::string& name() const { return name_; }
  /// Throws the error that names the file, and says what to do.
  [[noreturn]] void explain(const SQLite::Exception& error) const;

 private:
  std::string name_;
};

}  // namespace tilewise
