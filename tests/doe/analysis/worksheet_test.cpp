// Worksheets with the bookkeeping columns that DOE programs add.
#include "doe/analysis/datasets.hpp"
#include "doe/analysis/optimum.hpp"
#include "space/random.hpp"
#include "support/support.hpp"

namespace tilewise::analysis {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::IsSupersetOf;
using testing::Pointwise;

/// A design's runs after the columns of `header`. In `cells`, {run}, {standard}, {block}, {plot}
/// and {type} stand for a run's own. The yield peaks at a = 0.25, and rises by 5 with each block.
Dataset worksheet(const std::string& settings, const std::string& header,
                  const std::string& cells) {
  Random random(1);
  const Dataset study = simulated(3, R"("settings": {)" + settings + "}", [&](const doe::Run& run) {
    const doe::Settings& x = run.settings;
    return 80 + 4 * x[0] - 8 * x[0] * x[0] - 3 * x[1] * x[1] - 2 * x[2] * x[2] + x[1] * x[2] +
           5 * run.block + 0.02 * random.normal();
  });
  std::string csv = header + ",a,b,c,Yield\n";
  for (const doe::Run& run : study.runs) {
    const auto at_middle = std::ranges::count(run.settings, 0.0);
    csv += fmt::format(fmt::runtime(cells), fmt::arg("run", study.runs.size() + 1 - run.number),
                       fmt::arg("standard", run.number), fmt::arg("block", run.block),
                       fmt::arg("plot", run.whole_plot), fmt::arg("type", (at_middle + 1) % 4));
    csv += fmt::format(",{},{},{},{:.3f}\n", run.settings[0], run.settings[1], run.settings[2],
                       study.values[0][run.number - 1]);
  }
  return dataset_of(Table::parse(csv, "runs.csv"), {.responses = {"Yield"}});
}

std::vector<std::string> factor_names(const Dataset& data) {
  std::vector<std::string> names;
  for (const doe::Factor& factor : data.study.factors) names.push_back(factor.name);
  return names;
}

TEST(Worksheets, PointTypesAndBlocksAreStructure) {
  for (const auto& [header, cells] :
       {std::pair{"StdOrder,RunOrder,PtType,Blocks", "{standard},{run},{type},{block}"},
        {"OrdenEst,OrdenCorrida,TipoPt,Bloques", "{standard},{run},{type},{block}"},
        {"Std,Block,Run,Space Type", "{standard},Day {block},{run},kind {type}"},
        {"run.no.in.std.order,run.no,Blocks", "{standard},{run},.{block}"},
        {",run.order,std.order,Block", "{standard},{run},{standard},{block}"}}) {
    const Dataset data =
        worksheet(R"("operation": "box_behnken", "block_count": 2)", header, cells);
    EXPECT_THAT(factor_names(data), ElementsAre("a", "b", "c")) << header;
    const Analysis analysis = analyze(data, 0);
    EXPECT_THAT(significant_names(analysis), IsSupersetOf({"(blocks)", "a^2", "b:c"})) << header;
    const Candidate best = optimize({&analysis}).predicted.value();
    EXPECT_THAT(best.settings, Pointwise(DoubleNear(0.01), {0.25, 0.0, 0.0})) << header;
    EXPECT_NEAR(best.responses.front().value, 88, 0.1) << header;
  }
}

TEST(Worksheets, CentrePointsShowCurvature) {
  const Dataset data = worksheet(R"("replicate_center": 3)", "StdOrder,RunOrder,CenterPt,Blocks",
                                 "{standard},{run},{type},{block}");
  const Analysis analysis = analyze(data, 0);
  EXPECT_THAT(significant_names(analysis), IsSupersetOf({"a", "b:c", "(curvature)"}));
  EXPECT_NEAR(effect_named(analysis, "(curvature)").size, 13, 0.1);
}

TEST(Worksheets, WholePlotsSplitTheError) {
  for (const char* header : {"RunOrder,WP", "Run,Whole Plots"}) {
    const Dataset data = worksheet(R"("operation": "split_plot", "whole_plot_replicates": 3)",
                                   header, "{run},{plot}");
    EXPECT_THAT(factor_names(data), ElementsAre("a", "b", "c"));
    EXPECT_EQ(analyze(data, 0).fit->whole_plot_error().df, 4);
  }
}

TEST(Worksheets, ATreatmentsLabelIsNoFactor) {
  const Dataset data = table_of(
      "tile,m,n,y\ns,8,8,1\nw,8,16,2\nt,16,8,4\nl,16,16,5\ns,8,8,1.1\nw,8,16,2\nt,16,8,4\nl,16,16,"
      "5\n");
  EXPECT_THAT(factor_names(data), ElementsAre("m", "n"));
}

TEST(Worksheets, SignsAndAmountsAreNumbers) {
  const Dataset data =
      table_of("a,b,y\n-,10 C,1\n+,10 C,5\n-,30 C,5\n+,30 C,1\n0,20 C,3\n0,20 C,3.1\n");
  EXPECT_THAT(effect_names(analyze(data, 0)), ElementsAre("a", "b", "a:b", "(curvature)"));
}

TEST(Worksheets, ABlockSizeIsAFactor) {
  EXPECT_THAT(factor_names(table_of("block,unroll,y\n64,1,5\n128,1,6\n64,2,7\n128,2,9\n")),
              ElementsAre("block", "unroll"));
}

}  // namespace
}  // namespace tilewise::analysis
