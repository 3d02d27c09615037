#include <fmt/core.h>

#include "base/text.hpp"
#include "support/support.hpp"

namespace tilewise {
namespace {

using testing::HasSubstr;

class Shards : public testing::Test {
 protected:
  RunResult tilewise(const std::vector<std::string>& arguments) const {
    return test::run_tilewise(arguments, {{"TILEWISE_STORE", folder / "all.db"}}, folder.path());
  }

  void write_spec(std::string_view command) const {
    folder.write("spec.json", fmt::format(R"({{"Search": {{"Name": "exhaustive"}},
        "ConfigurationSpace": {{"TuningParameters": [{{"Name": "x", "Type": "int", "Values": "[1, 2, 3, 4]"}}]}},
        "Timing": {{"Warmup": 0, "MaxRepeats": 1, "Timeout": 20}}, "CommandSpecification": {{{}}}}})",
                                          command));
  }

  std::size_t calls() const { return split(trim(read_text(folder / "calls")), '\n').size(); }

  TempDir folder;
};

TEST_F(Shards, OfASearchMergeIntoOneThatResumes) {
  write_spec(R"("Run": "echo {x} >> calls; echo time: {x}")");
  for (const char* shard : {"2/2", "1/2"}) {
    EXPECT_TRUE(tilewise({"tune", "spec.json", "--shard", shard}).succeeded());
  }
  EXPECT_THAT(tilewise({"merge", "all.shard-1-of-2.db", "all.shard-2-of-2.db"}).err,
              HasSubstr("every shard is here"));
  EXPECT_THAT(tilewise({"tune", "spec.json", "--retime", "0"}).err, HasSubstr("resuming from 4"));
  EXPECT_EQ(calls(), 4 + 3);  // three are checks of what is stored
}

TEST_F(Shards, OfAStudyShareItsFolder) {
  folder.write(
      "test.sh",
      "#!/bin/sh\necho $1 >> calls\ntest -e ok -o $1 != 3 && echo \"{\\\"y\\\": $1}\" > $3\n",
      {.executable = true});
  folder.write("study.json",
               R"({"factors": [{"name": "n", "type": "ordinal", "levels": [1, 2, 3, 4]}],
      "responses": ["y"], "runner": {"arg_style": "positional"},
      "settings": {"test_script": "./test.sh", "out_directory": "out"}})");
  const auto run_and_merge = [&] {
    for (const char* shard : {"1/2", "2/2"}) {
      tilewise({"doe", "run", "--config", "study.json", "--shard", shard});
    }
    return tilewise({"merge", "out/runs.shard-1-of-2.db", "out/runs.shard-2-of-2.db"}).err;
  };
  EXPECT_THAT(run_and_merge(), HasSubstr("lacks 1 of its 2"));
  folder.write("ok", "");
  EXPECT_THAT(run_and_merge(), HasSubstr("every shard is here"));
  EXPECT_THAT(tilewise({"doe", "run", "--config", "study.json"}).err, HasSubstr("kept 4"));
  EXPECT_EQ(calls(), 5);
}

TEST_F(Shards, WorkersRunAtOnceUnlessTheirBuildsWouldCollide) {
  // Each run waits until all four have begun.
  write_spec(R"("Run": "echo {x} >> calls; until [ `wc -l < calls` -ge 4 ]; do sleep 0.02; done")");
  const RunResult result = tilewise({"tune", "spec.json", "--workers", "4", "--retime", "0"});
  EXPECT_TRUE(result.succeeded()) << result.err;
  EXPECT_THAT(result.err, testing::Not(HasSubstr("timeout")));
  write_spec(R"("Build": ["true"], "Run": ["true", "{x}"])");
  EXPECT_THAT(tilewise({"tune", "spec.json", "--workers", "2"}).err, HasSubstr("write to {dir}"));
}

TEST_F(Shards, RayWithoutItsPackageSaysHowToGetIt) {
  write_spec(R"("Run": ["true", "{x}"])");
  const test::ScopedVariable python("TILEWISE_PYTHON", "false");
  const RunResult result = tilewise({"tune", "spec.json", "--ray", "local"});
  EXPECT_EQ(result.status.code, 1);
  EXPECT_THAT(result.err, HasSubstr("pip install 'tilewise[ray]'"));
}

}  // namespace
}  // namespace tilewise
