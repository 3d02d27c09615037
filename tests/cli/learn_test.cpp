#include <fmt/core.h>

#include "base/table.hpp"
#include "support/support.hpp"

namespace tilewise {
namespace {

using test::run_tilewise;
using testing::HasSubstr;

/// Twelve problems, on which wider tiles are faster.
std::string invented_timings() {
  std::string text = "m,n,k,swap_ab,tile_m,tile_n,tile_k,stages,schedule,scheduler,us\n";
  for (int m = 128; m <= 1536; m += 128) {
    for (const int tile_n : {32, 64, 128}) {
      text += fmt::format("{},1024,1024,0,128,{},64,4,cooperative,persistent,{}\n", m, tile_n,
                          10 + m / tile_n);
    }
  }
  return text;
}

TEST(LearnCommands, ImportTrainFineTuneAndEvaluate) {
  const TempDir folder;
  folder.write("times.csv", invented_timings());
  const auto run = [&](std::vector<std::string> arguments) {
    const RunResult result = run_tilewise(std::move(arguments),
                                          {{"TILEWISE_STORE", folder / "store.db"}}, folder.path());
    EXPECT_EQ(result.status.code, 0) << result.err;
    return result;
  };
  EXPECT_THAT(run({"import", "times.csv", "--format", "csv"}).out, HasSubstr("times.csv,36,36"));
  run({"train", "--fold", "1/2", "--features", "structural", "--output", "<b>.model"});
  const Table table =
      Table::parse(run({"evaluate", "--fold", "1/2", "--model", "<b>.model", "--selector", "random",
                        "--report", "r.html", "--format", "csv"})
                       .out,
                   "stdout");
  EXPECT_EQ(table.real(0, table.column("mean")), 0);
  EXPECT_GT(table.real(1, table.column("mean_high")), 0);
  const std::string page = read_text(folder / "r.html");
  EXPECT_THAT(page, testing::AllOf(HasSubstr("<svg"), HasSubstr("&lt;b&gt;.model")));
  EXPECT_THAT(page, testing::Not(HasSubstr("<b>.model")));

  run({"train", "times.csv", "--from", "mlp", "--rounds", "2", "--output", "tuned.model"});
  EXPECT_THAT(run({"evaluate", "--model", "tuned.model", "--by", "problem"}).err,
              HasSubstr("trained on these very timings"));
}

TEST(LearnCommands, SayWhatIsWrong) {
  const TempDir folder;
  folder.write("times.csv", invented_timings());
  const auto train = [&](const char* option, const char* value, int status) {
    const RunResult result =
        run_tilewise({"train", "times.csv", "--output", "m", option, value},
                     {{"TILEWISE_XGBOOST", folder / "none.so"}}, folder.path());
    EXPECT_EQ(result.status.code, status);
    return result.err;
  };
  EXPECT_THAT(train("--ranker", "gbdt", 1), HasSubstr("needs XGBoost"));
  EXPECT_THAT(train("--width", "50", 2), HasSubstr("a multiple of 32"));
  EXPECT_THAT(train("--fold", "3/2", 2), HasSubstr("such as 1/5"));
  EXPECT_THAT(train("--from", "times.csv", 2), HasSubstr("times.csv is not a Tilewise model"));
  EXPECT_FALSE(std::filesystem::exists(folder / "m"));
}

}  // namespace
}  // namespace tilewise
