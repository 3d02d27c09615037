#include "base/files.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "base/encoding.hpp"
#include "base/shared_library.hpp"
#include "support/support.hpp"

namespace tilewise {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

std::string gzipped(std::string_view content) {
  const TempDir folder;
  return run_process({{"gzip", "-c", folder.write("content", content)}}).out;
}

TEST(Files, UnpacksEveryGzipMemberWhateverTheName) {
  const TempDir folder;
  const std::string large(300000, 'x');
  EXPECT_EQ(read_file(folder.write("a.csv", gzipped(large) + gzipped("end"))), large + "end");
}

TEST(Files, GzipCutShortIsRefusedUnlessAllowed) {
  const TempDir folder;
  const std::string packed = gzipped("m,n,k");
  const auto path = folder.write("a.gz", packed.substr(0, packed.size() - 4));
  EXPECT_REJECTED(read_file(path), "cut short");
  EXPECT_EQ(read_file(path, {.allow_cut_short = true}), "m,n,k");
}

TEST(Files, LimitHoldsForPlainPackedAndEndlessInput) {
  const TempDir folder;
  const std::string large(2 * mebibyte, 'x');
  const ReadOptions small{.limit = mebibyte};
  EXPECT_REJECTED(read_file(folder.write("plain", large), small), "limit of 1 MiB");
  EXPECT_REJECTED(read_file(folder.write("packed", gzipped(large)), small), "limit of 1 MiB");
  EXPECT_REJECTED(read_file("/dev/zero", small), "limit of 1 MiB");
}

TEST(Files, ADamagedGzipIsRefused) {
  std::string packed = gzipped("m,n,k");
  packed[packed.size() - 5] ^= 1;
  EXPECT_REJECTED(read_file(TempDir().write("a.gz", packed), {.allow_cut_short = true}), "damaged");
}

TEST(Files, SaysWhyAFileIsNotText) {
  const TempDir folder;
  EXPECT_REJECTED(read_text(folder / "absent.csv"), "absent.csv: No such file");
  EXPECT_REJECTED(read_text(folder.path()), "Is a directory");
  EXPECT_REJECTED(read_text(folder.write("a.xlsx", "PK\x03\x04")), "save the sheet as CSV");
  EXPECT_REJECTED(read_text(executable_path()), "is not UTF-8 text");
}

TEST(Files, WriteReplacesThroughALinkAndKeepsPermissions) {
  const TempDir folder;
  const auto target = folder.write("new/run.sh", "old", {.executable = true});
  std::filesystem::create_symlink(target, folder / "link");
  write_file(folder / "link", "new");
  EXPECT_EQ(read_bytes(target), "new");
  EXPECT_EQ(::access(target.c_str(), X_OK), 0);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder / "new"), {}), 1);
}

TEST(Files, WriteNamesWhatWentWrong) {
  const TempDir folder;
  EXPECT_REJECTED(write_file(folder.path(), "x"), "Is a directory");
  EXPECT_THAT(test::error_of<Error>([] { write_file("/dev/full", "x"); }), HasSubstr("No space"));
}

TEST(Files, TempDirGoesWithItsContent) {
  const std::filesystem::path file = TempDir().write("a/b", "x");
  EXPECT_FALSE(std::filesystem::exists(file.parent_path().parent_path()));
}

TEST(Encoding, Utf8IsReadWithOrWithoutItsMark) {
  const TempDir folder;
  EXPECT_EQ(read_text(folder.write("a", "\xEF\xBB\xBFµs 🚀")), "µs 🚀");
  EXPECT_EQ(read_text(folder.write("a", "µs\r\n")), "µs\r\n");
  EXPECT_EQ(read_text(folder.write("a", "in \xC2"), {.allow_cut_short = true}), "in ");
  EXPECT_EQ(compose_accents("cafe\u0301 c\u030Cas x\u0301"), "café čas x\u0301");
}

TEST(Encoding, AnyOtherIsRefusedWithHowToSaveTheFile) {
  const TempDir folder;
  EXPECT_REJECTED(read_text(folder.write("a", "time\n\xB5s")), "a: line 2 is not UTF-8 text; save");
  for (const std::string& utf16 : {"\xFF\xFEm\0,\0n\0"s, "\xFE\xFF\0m\0,\0n"s, "m\0,\0n\0"s})
    EXPECT_REJECTED(read_text(folder.write("a", utf16)), "line 1 is not UTF-8 text; save");
}

RC_GTEST_PROP(Encoding, AnyBytesCanBeMended, (const std::string& bytes)) {
  RC_ASSERT(is_utf8(as_utf8(bytes)));
  RC_ASSERT((as_utf8(bytes) == bytes) == is_utf8(bytes));
}

TEST(SharedLibrary, BindsFunctionsAndNamesWhatIsMissing) {
  const SharedLibrary math = SharedLibrary::open("libm.so.6").value();
  double (*cube_root)(double) = nullptr;
  math.bind(cube_root, "cbrt");
  EXPECT_DOUBLE_EQ(cube_root(27), 3);
  EXPECT_THAT(test::error_of<Error>([&] { math.bind(cube_root, "absent"); }),
              HasSubstr("libm.so.6 has no absent"));
  std::string why;
  EXPECT_FALSE(SharedLibrary::open("libtilewise-absent.so", &why));
  EXPECT_THAT(why, HasSubstr("libtilewise-absent.so"));
}

}  // namespace
}  // namespace tilewise
