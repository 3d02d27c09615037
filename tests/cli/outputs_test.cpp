#include "support/support.hpp"

namespace tilewise {
namespace {

class Overwriting : public testing::Test {
 protected:
  void SetUp() override {
    folder.write("cache.json", R"({"results": [{"time": 1, "parameters": {"x": 1}}]})");
    folder.write("other.json", R"({"results": [{"time": 2, "parameters": {"x": 1}}]})");
    folder.write("sheet.csv", "run;heat;yield\r\n1;20;81,5\r\n2;30;\r\n");
    folder.write("problems.csv", "m,n,k\n64,64,64\n");
    ASSERT_TRUE(tilewise({"import", "cache.json"}).succeeded());
    std::filesystem::create_symlink("cache.json", folder / "link");
  }

  RunResult tilewise(const std::vector<std::string>& arguments) const {
    return test::run_tilewise(arguments, {{"TILEWISE_STORE", folder / "own.db"}}, folder.path());
  }

  /// The last word is the file that must be left as it is.
  void expect_refusal(const std::vector<std::string>& arguments, const char* reason) const {
    const std::string before = read_bytes(folder / arguments.back());
    const RunResult result = tilewise(arguments);
    EXPECT_EQ(result.status.code, 2);
    EXPECT_THAT(result.err, testing::HasSubstr(reason));
    EXPECT_EQ(read_bytes(folder / arguments.back()), before);
  }

  TempDir folder;
};

TEST_F(Overwriting, NoCommandReplacesItsInputOrAStore) {
  expect_refusal({"tune", "--replay", "cache.json", "--report", "link"}, "is an input");
  expect_refusal({"tune", "--replay", "other.json", "--prior", "link", "--output", "cache.json"},
                 "is an input");
  expect_refusal({"emit", "--problems", "problems.csv", "--output", "./problems.csv"},
                 "is an input");
  expect_refusal({"train", "sheet.csv", "--output", "sheet.csv"}, "is an input");
  expect_refusal({"evaluate", "sheet.csv", "--report", "own.db"}, "is a store");
  expect_refusal({"device", "h100", "--output", "own.db"}, "is a store");
  expect_refusal({"export", "--output", "own.db"}, "is a store");
}

TEST_F(Overwriting, NoCommandReplacesMeasurements) {
  for (const char* file : {"other.json", "sheet.csv"}) {
    expect_refusal({"export", "--output", file}, "holds measurements");
    expect_refusal({"tune", "--replay", "cache.json", "--output", file}, "holds measurements");
    expect_refusal({"tune", "--replay", "cache.json", "--winner", file}, "holds measurements");
    expect_refusal({"device", "h100", "--output", file}, "holds measurements");
  }
  EXPECT_THAT(tilewise({"tune", "--replay", "link", "--output", "new", "--report", "./new"}).err,
              testing::HasSubstr("give each its own file"));
}

TEST_F(Overwriting, ACommandReplacesItsOwnProducts) {
  for (const char* source : {"cache.json", "other.json"}) {
    for (const std::vector<std::string>& command : std::vector<std::vector<std::string>>{
             {"tune", "--replay", source, "--output", "a.json", "--winner", "w.h", "--report", "r"},
             {"tune", "--replay", source, "--output", "a.csv", "--winner", "w.json"},
             {"export", "--output", "all.csv"},
             {"export", "--list", "--output", "list.txt"},
             {"export", "--list", "--format", "csv", "--output", "list.csv"},
             {"device", "h100", "--output", "gpu.json"},
             {"import", "other.json"}}) {
      const RunResult result = tilewise(command);
      EXPECT_TRUE(result.succeeded()) << result.err;
    }
  }
}

}  // namespace
}  // namespace tilewise
