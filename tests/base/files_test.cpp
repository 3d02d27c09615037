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

TEST(Files, ALargeGzipIsMeasuredBeforeItIsKept) {
  const TempDir folder;
  const std::string member = gzipped(std::string(mebibyte, 'x'));
  std::string packed;
  for (int i = 0; i < 70; ++i) packed += member;
  EXPECT_EQ(read_file(folder.write("large", packed)).size(), 70 * mebibyte);
  const auto bomb = folder.write("bomb", packed + packed + packed + member.substr(0, 20));
  EXPECT_REJECTED(read_file(bomb, {.limit = 100 * mebibyte}), "unpacks to more than the limit");
  EXPECT_REJECTED(read_file(bomb), "cut short");
}

TEST(Files, SaysWhyAFileIsNotText) {
  const TempDir folder;
  EXPECT_REJECTED(read_text(folder / "absent.csv"), "absent.csv: No such file");
  EXPECT_REJECTED(read_text(folder.path()), "Is a directory");
  EXPECT_REJECTED(read_text(folder.write("a.xlsx", "PK\x03\x04")), "save the sheet as CSV");
  EXPECT_REJECTED(read_text(executable_path()), "binary file");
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

TEST(Encoding, DecodesWhatWindowsSaves) {
  EXPECT_EQ(decode_text("\xEF\xBB\xBFµs"), "µs");
  EXPECT_EQ(decode_text("\xB5s \x80"), "µs €");
  EXPECT_EQ(decode_text("\xFF\xFE\xB5\0s\0\x3D\xD8\x80\xDE"s), "µs🚀");
  EXPECT_EQ(decode_text("\xFE\xFF\0\xB5\0s"s), "µs");
  EXPECT_EQ(decode_text("m\0,\0n\0"s), "m,n");
  EXPECT_EQ(compose_accents("cafe\u0301 x\u0301"), "café x\u0301");
}

RC_GTEST_PROP(Encoding, AnyBytesBecomeUtf8, (const std::string& bytes)) {
  RC_ASSERT(is_utf8(decode_text(bytes)));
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
