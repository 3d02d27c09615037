#include <SQLiteCpp/Transaction.h>
#include <fcntl.h>
#include <sqlite3.h>

#include <cerrno>

#include "store/store.hpp"
#include "support/support.hpp"

namespace tilewise {
namespace {

int lock_error = 0;

int refuse_lock(int /*file*/, int /*command*/, ...) {
  errno = lock_error;
  return -1;
}

TEST(Sqlite, AFileSystemWithoutLocksIsNotTakenForABusyOne) {
  const TempDir folder;
  sqlite3_vfs* system = sqlite3_vfs_find(nullptr);
  // NFS without its lock daemon gives the first, and Lustre without `-o flock` the second.
  for (const int error : {ENOLCK, ENOSYS}) {
    lock_error = error;
    system->xSetSystemCall(system, "fcntl", reinterpret_cast<sqlite3_syscall_ptr>(&refuse_lock));
    const std::string message = test::error_of<Error>([&] { Store::open(folder / "a.db"); });
    system->xSetSystemCall(system, "fcntl", nullptr);
    EXPECT_THAT(message, testing::HasSubstr("its file system has no working locks"));
  }
}

TEST(Sqlite, RecognisingAStoreLeavesItsLocksAlone) {
  const TempDir folder;
  StoreFile database(folder / "a.db", true);
  database.exec("CREATE TABLE t (x)");
  const SQLite::Transaction transaction(database, SQLite::TransactionBehavior::IMMEDIATE);
  EXPECT_TRUE(Store::is_store(folder / "a.db"));
  // A lock of this other kind conflicts even with those of its own process.
  const Descriptor file(::open((folder / "a.db").c_str(), O_RDWR | O_CLOEXEC));
  flock whole{.l_type = F_WRLCK};
  EXPECT_NE(::fcntl(file.get(), F_OFD_SETLK, &whole), 0);
}

TEST(Sqlite, ACommitIsFlushedWithItsJournalsRemoval) {
  const TempDir folder;
  constexpr int extra = 3;
  EXPECT_EQ(StoreFile(folder / "a.db", true).execAndGet("PRAGMA synchronous").getInt(), extra);
}

TEST(Sqlite, AFilesOwnTriggersDoNotRun) {
  const TempDir folder;
  StoreFile database(folder / "a.db", true);
  database.exec(
      "CREATE TABLE t (x); CREATE TRIGGER wipe AFTER INSERT ON t BEGIN DELETE FROM t; END;"
      "INSERT INTO t VALUES (7)");
  EXPECT_EQ(database.execAndGet("SELECT x FROM t").getInt(), 7);
}

}  // namespace
}  // namespace tilewise
