#include "doe/study.hpp"

#include <algorithm>

#include "doe/assessment.hpp"
#include "doe/observations.hpp"
#include "doe/results_folder.hpp"
#include "doe/studies.hpp"
#include "doe/test_script.hpp"
#include "support/support.hpp"

namespace tilewise::doe {
namespace {

using test::study_of;
using testing::ElementsAre;
using testing::Pair;

TEST(Study, ReadsTheOlderForms) {
  const Study study = study_of(R"(["n", "1", "2.50"])", "", R"("static_settings": ["--mode=a=b"])");
  EXPECT_THAT(study.factors.at(0).levels, ElementsAre("1", "2.50"));
  EXPECT_THAT(study.fixed_factors, ElementsAre(Pair("mode", "a=b")));
  EXPECT_EQ(study.responses.at(0).name, "response");
}

TEST(Study, ReadsGoals) {
  const Study study = study_of(R"(["n", 1, 2])", "", R"("responses": [
      {"name": "time", "objective": "minimize", "bounds": [9, 1], "weight": 2},
      {"name": "size", "optimize": "target", "target": 5, "exponent": [2, 3]}])");
  EXPECT_EQ(study.responses[0].goal, Response::Goal::minimize);
  EXPECT_EQ(study.responses[0].bounds, std::pair(1.0, 9.0));
  EXPECT_EQ(study.responses[1].target, 5);
  EXPECT_EQ(study.responses[1].exponent_above, 3);
}

TEST(Study, NamesEachFault) {
  const std::string n = R"(["n", 1, 2])";
  const auto response = [&](std::string_view keys) {
    return study_of(n, "", fmt::format(R"("responses": [{{"name": "y", {}}}])", keys));
  };
  EXPECT_REJECTED(study_of(n, "", R"("constraint": [])"), "did you mean 'constraints'");
  EXPECT_REJECTED(study_of(n, R"("blocks_count": 2)"), "settings: unknown key 'blocks_count'");
  EXPECT_REJECTED(study_of(n, R"("operation": "full")"), "one of full_factorial");
  EXPECT_REJECTED(study_of(n, R"("block_count": 0)"), "settings.block_count");
  EXPECT_REJECTED(study_of(n, R"("operation": "taguchi")", R"("design": "d_optimal")"),
                  "contradicts");
  EXPECT_REJECTED(study_of(n, "", R"("constraints": ["m > 1"])"), "unknown name 'm'");
  EXPECT_REJECTED(study_of(n, "", R"("fixed_factors": {"n": 1})"), "'n' names two things");
  EXPECT_REJECTED(study_of(R"(["n", 1])"), "needs from 2");
  EXPECT_REJECTED(study_of(R"(["n", "a", "a"])"), "twice");
  EXPECT_REJECTED(study_of(R"({"name": "n", "levels": [1, 2], "kind": "x"})"),
                  "unknown key 'kind'");
  EXPECT_REJECTED(study_of(R"({"name": "n", "levels": [1, "big"], "type": "continuous"})"),
                  "levels[1]");
  EXPECT_REJECTED(response(R"("optimise": "minimize")"), "did you mean 'optimize'");
  EXPECT_REJECTED(response(R"("optimize": "maximize", "objective": "minimize")"), "contradicts");
  EXPECT_REJECTED(response(R"("optimize": "target")"), "'target' is missing");
  EXPECT_REJECTED(response(R"("target": 5, "bounds": [0, 1])"), "between the bounds");
  EXPECT_REJECTED(response(R"("weight": NaN)"), "weight: expected a number");
  EXPECT_REJECTED(response(R"("weight": -1)"), "a positive number");
}

TEST(Study, PassesFactorsInEachStyle) {
  const auto call = [](std::string_view style) {
    const Study study = study_of(
        R"(["tile-size", "1.0", 2])", R"("test_script": "/bin/t", "out_directory": "/r")",
        fmt::format(
            R"("fixed_factors": {{"mode": "a b"}}, "fixed": {{"site": "x"}}, "runner": {{"arg_style": "{}"}})",
            style));
    return command_line(script_invocation(study, {.number = 3, .settings = {0}}));
  };
  EXPECT_EQ(call("double-dash"), "/bin/t --tile-size 1.0 --mode 'a b' --out /r/run_3.json");
  EXPECT_EQ(call("positional"), "/bin/t 1.0 'a b' --out /r/run_3.json");
  EXPECT_EQ(call("env"), "env MODE='a b' TILE_SIZE=1.0 /bin/t --out /r/run_3.json");
}

TEST(Study, AScriptGetsOnlyTheFixedValuesThatDoehelperPasses) {
  const auto call = [](std::string_view others) {
    const Study study =
        study_of(R"(["n", 1, 2])", R"("test_script": "/t", "out_directory": "/r")", others);
    return command_line(script_invocation(study, fresh_design(study, 1).runs.at(0)));
  };
  const std::string only_one = R"("constraints": ["n < most"], )";
  EXPECT_EQ(call(only_one + R"("fixed": {"most": 2})"), "/t --n 1 --out /r/run_1.json");
  EXPECT_EQ(call(only_one + R"("static_settings": ["--most=2"])"),
            "/t --n 1 --most 2 --out /r/run_1.json");
  EXPECT_EQ(call(only_one + R"("static_settings": ["--most=2"], "fixed_factors": {"k": 3})"),
            "/t --n 1 --k 3 --out /r/run_1.json");
}

TEST(Study, EveryPublicConfigurationGivesADesignThatEstimatesItsMainEffects) {
  SKIP_WITHOUT_SHARED("doe/configs");
  for (const auto& file : std::filesystem::directory_iterator(test::shared_path("doe/configs"))) {
    const Study study = read_study(file.path());
    const ModelCoverage linear = assess(study, fresh_design(study, {})).models.at(0);
    EXPECT_EQ(linear.rank, linear.coefficients) << file.path();
  }
  const Study flags = read_study(test::shared_path("doe/configs/compiler_flags.json"));
  EXPECT_EQ(flags.responses.at(0).goal, Response::Goal::minimize);
}

TEST(Study, ASeedPairsPublicResultsAsTheirTableDoes) {
  SKIP_WITHOUT_SHARED("doe/gpu_kernel_study");
  const std::filesystem::path folder = test::shared_path("doe/gpu_kernel_study");
  const Study study = read_study(folder / "config.json");
  const Observations seeded = load_observations(study, {.seed = 42});
  const Observations tabled = load_observations(study, {.data = folder / "runs.csv"});
  EXPECT_EQ(seeded.runs.size(), 16);
  EXPECT_EQ(seeded.runs, tabled.runs);
  EXPECT_EQ(seeded.values, tabled.values);
  EXPECT_REJECTED(load_observations(study, {}), "--seed");
}

class Pairing : public testing::Test {
 protected:
  Study study_with(std::string_view settings = "", std::string_view others = "") const {
    Study made =
        study_of(R"({"name": "n", "type": "continuous", "levels": [1, 3]}, ["block", "p", "q"])",
                 settings, others);
    made.results_directory = folder.path();
    return made;
  }

  void SetUp() override {
    const ResultsFolder results(study);
    write_file(results.order_file(), results.order_text(design), {.durable = false});
    for (const doe::Run& run : design.runs) {
      folder.write(results.result_file(run.number),
                   fmt::format(R"({{"response": {}}})", run.number));
    }
  }

  Observations from_table(std::string_view text, bool partial = false) const {
    return load_observations(study, {.data = folder.write("runs.csv", text), .partial = partial});
  }

  TempDir folder;
  Study study = study_with();
  Design design = make_design(study, 5);
};

TEST_F(Pairing, FollowsTheSavedOrderEvenIfTheStudyIsRearranged) {
  EXPECT_EQ(load_observations(study, {}).runs, design.runs);
  EXPECT_REJECTED(load_observations(study, {.seed = 6}), "made with seed 5");
  const std::string before = study.text(design.runs[0].settings);
  std::ranges::reverse(study.factors[1].levels);
  EXPECT_EQ(study.text(load_observations(study, {}).runs[0].settings), before);
  study.factors[1].name = "other";
  EXPECT_REJECTED(load_observations(study, {}), "of the factors n, block");
}

TEST_F(Pairing, OpensTheFirstVersionOfTheOrderAndRefusesLaterOnes) {
  const auto with_version = [&](int version) {
    folder.write("order.json",
                 fmt::format(R"({{"format": "tilewise run order", "version": {}, "seed": null,
        "notes": [], "factors": ["n", "block"], "fixed_factors": {{}},
        "runs": [{{"run": 1, "block": 1, "whole_plot": 0, "levels": ["2", "q"]}}]}})",
                             version));
    return load_observations(study, {});
  };
  EXPECT_THAT(with_version(1).runs,
              ElementsAre(doe::Run{.number = 1, .settings = {2, 1}, .center = true}));
  EXPECT_REJECTED(with_version(2), "upgrade");
}

TEST_F(Pairing, IsNeverGuessed) {
  std::filesystem::remove(folder / "order.json");
  EXPECT_EQ(load_observations(study, {.seed = 5}).runs, design.runs);
  EXPECT_REJECTED(load_observations(study_with(R"("seed": 5)"), {}), "Give the --seed");
  for (const char* settings :
       {R"("operation": "taguchi")", R"("replicates": 2)", R"("replicate_center": 2)"}) {
    EXPECT_REJECTED(load_observations(study_with(settings), {.seed = 5, .partial = true}),
                    "cannot recover");
  }
  folder.write("run_5.json", "{}");
  EXPECT_REJECTED(load_observations(study, {.seed = 5}), "only 4 runs");
}

TEST_F(Pairing, LeavesOutBadResultsOnlyWhenAsked) {
  for (const auto& [content, message] : {std::pair(R"({"response": NaN})", "is null, NaN"),
                                         {R"({"Response": 1})", "only Response"},
                                         {R"({"response": "fast"})", "expected a number"},
                                         {R"({"respon)", "run_2.json"},
                                         {"", "unfinished"}}) {
    folder.write("run_2.json", content);
    EXPECT_REJECTED(load_observations(study, {}), message);
    const Observations found = load_observations(study, {.partial = true});
    EXPECT_THAT(found.values, ElementsAre(ElementsAre(1, 3, 4)));
    EXPECT_THAT(found.missing, ElementsAre(design.runs[1]));
  }
}

TEST_F(Pairing, ResumesOnlyTheSameStudyOrALongerOne) {
  const auto plan = [](const Study& changed, std::optional<std::int64_t> seed = {}) {
    return ResultsFolder(changed).plan(seed).runs;
  };
  EXPECT_EQ(plan(study), design.runs);
  EXPECT_EQ(plan(study_with(R"("block_count": 2)")).size(), 8);
  EXPECT_REJECTED(plan(study, 6), "made with seed 5");
  EXPECT_REJECTED(plan(study_with(R"("replicates": 2)")), "another design");
  EXPECT_REJECTED(plan(study_with("", R"("fixed_factors": {"size": 1})")), "other fixed factors");
}

/// The folder has four results, and an order that only doehelper could have made.
class DoehelperPairing : public Pairing {
 protected:
  void SetUp() override {
    Pairing::SetUp();
    std::filesystem::remove(folder / "order.json");
    write_matrix("3");
  }

  void write_matrix(std::string_view seed) const {
    std::string runs;
    for (const doe::Run& run : theirs) {
      runs += fmt::format(R"({{"run_id": {}, "block_id": 1, "whole_plot_id": 0,
          "factor_values": {{"block": "{}", "n": "{:.1f}"}}}},)",
                          run.number, study.factors[1].text(run.settings[1]), run.settings[0]);
    }
    folder.write("design_matrix.json", fmt::format(R"({{"factor_names": ["n", "block"],
        "operation": "full_factorial", "metadata": {{"n_blocks": 1, "seed": {}}}, "runs": [{}]}})",
                                                   seed, runs));
  }

  std::vector<doe::Run> theirs{{1, {3, 0}}, {2, {1, 1}}, {3, {3, 1}}, {4, {1, 0}}};
};

TEST_F(DoehelperPairing, FollowsItsMatrixAndRefusesAnotherSeed) {
  EXPECT_EQ(load_observations(study, {}).runs, theirs);
  EXPECT_EQ(load_observations(study_with(R"("seed": 7)"), {.seed = 3}).runs, theirs);
  EXPECT_REJECTED(load_observations(study, {.seed = 4}), "design_matrix.json says");
  EXPECT_REJECTED(ResultsFolder(study).plan(4), "made with seed 3");
  write_matrix("null");
  EXPECT_EQ(load_observations(study, {}).runs, theirs);
  EXPECT_REJECTED(load_observations(study, {.seed = 4}), "made with no seed");
}

TEST_F(DoehelperPairing, ItsRunsAreContinuedAndExtendedButNotMixedWithOthers) {
  const ResultsFolder results(study);
  EXPECT_EQ(results.plan({}).runs, theirs);
  const Study longer = study_with(R"("block_count": 2)");
  const Design extended = ResultsFolder(longer).plan({});
  ASSERT_EQ(extended.runs.size(), 8);
  EXPECT_TRUE(std::equal(theirs.begin(), theirs.end(), extended.runs.begin()));
  folder.write("order.json", ResultsFolder(longer).order_text(extended));
  EXPECT_EQ(ResultsFolder(longer).plan({}).runs, extended.runs);

  folder.write("order.json", results.order_text(make_design(study, std::nullopt)));
  EXPECT_REJECTED(load_observations(study, {}), "disagree on run 1");
  std::filesystem::remove(folder / "order.json");
  study.factors[0].numbers[1] = 5;
  EXPECT_REJECTED(results.plan({}), "another design");
}

TEST_F(DoehelperPairing, ItsOrderHoldsBeforeAnyResultAndInItsLatestSession) {
  Study parent = study;
  const TempDir sessions;
  parent.results_directory = sessions.path();
  std::filesystem::create_directory_symlink(folder.path(), sessions / "latest");
  EXPECT_EQ(load_observations(parent, {}).runs, theirs);
  for (int run = 1; run <= 4; ++run) std::filesystem::remove(ResultsFolder(study).result_file(run));
  EXPECT_EQ(ResultsFolder(study).plan({}).runs, theirs);
}

TEST_F(Pairing, ReadsATableAsPeopleSaveIt) {
  const Observations found =
      from_table("Results\nResponse;N;block;doe_block\n1,5;2;P;mon\n2,5;1,25;q;tue\n");
  EXPECT_THAT(found.runs, ElementsAre(doe::Run{1, {2, 0}, 1, 0, true}, doe::Run{2, {1.25, 1}, 2}));
  EXPECT_THAT(found.values, ElementsAre(ElementsAre(1.5, 2.5)));
  EXPECT_REJECTED(from_table("n,block,response\n1,r,5\n"),
                  "line 2, column 'block': expected one of p, q");
  EXPECT_REJECTED(from_table("n,block,response\n1,p,slow\n", true), "expected a finite number");
  EXPECT_REJECTED(from_table("n,block,response\n1,p,5\n3,p,\n"), "--partial");
  EXPECT_EQ(from_table("n,block,response\n1,p,5\n3,p,NaN\n", true).missing.size(), 1);
}

}  // namespace
}  // namespace tilewise::doe
