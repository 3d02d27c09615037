#include "report/kernel_tables.hpp"

#include "ops/gemm/family.hpp"
#include "report/regret_report.hpp"
#include "support/support.hpp"

namespace tilewise::report {
namespace {

using testing::HasSubstr;

const ops::Family& native() { return ops::find_family("native"); }

ops::Task task_with(std::int64_t m) {
  return gemm::task_of(gemm::Workload::packed({m, 1000, 1000}));
}

double cell_of(const ResultTable& table, std::size_t row, const char* column) {
  const Table parsed = Table::parse(table.render(Format::csv), "the table");
  return parsed.is_missing(row, parsed.column(column)) ? -1
                                                       : parsed.real(row, parsed.column(column));
}

/// Twice as fast as the peer's first pick, half as fast, wrong, and without a peer.
std::vector<BenchResult> bench_results() {
  const ops::Rated pick =
      ops::Selector{&native()}.select(task_with(8), find_device("h100"), 1).picks[0];
  return {{task_with(100), pick, {"", {10, 12}, {{20, 18}}, {{15, 12}}, 5}},
          {task_with(5000), pick, {"", {400, 400}, {{200, 200}}, {{200, 200}}, 100}},
          {task_with(200), pick, {"3 elements were not written"}},
          {task_with(300), pick, {"", {10, 12}}}};
}

TEST(BenchTable, GivesRatiosAndLeavesWhatWasNotMeasuredEmpty) {
  const ResultTable table = bench_table(native(), bench_results(), Format::csv);
  EXPECT_DOUBLE_EQ(cell_of(table, 0, "tflops"), 20);
  EXPECT_EQ(cell_of(table, 0, "speedup"), 2);
  EXPECT_EQ(cell_of(table, 0, "speedup_best"), 1.5);
  EXPECT_EQ(cell_of(table, 0, "spaced_speedup"), 1.5);
  EXPECT_EQ(cell_of(table, 0, "over_floor"), 2);
  EXPECT_EQ(cell_of(table, 0, "sustained_speedup"), -1);
  EXPECT_EQ(cell_of(table, 2, "us"), -1);
  EXPECT_EQ(cell_of(table, 3, "speedup"), -1);
  EXPECT_THAT(table.render(Format::csv), HasSubstr("3 elements were not written"));
}

TEST(BenchSummary, TakesGeometricMeansOfTheProblemsThatBothRan) {
  const ResultTable summary = bench_summary(bench_results());
  ASSERT_EQ(summary.rows().size(), 3);
  EXPECT_EQ(cell_of(summary, 0, "count"), 2);
  EXPECT_DOUBLE_EQ(cell_of(summary, 0, "speedup"), 1);
  EXPECT_EQ(cell_of(summary, 0, "worst"), 0.5);
  EXPECT_DOUBLE_EQ(cell_of(summary, 1, "speedup"), 2);
  EXPECT_DOUBLE_EQ(cell_of(summary, 2, "speedup"), 0.5);
}

TEST(PicksTable, ReadsBackAsTheSameProblemsAndKernelsInEveryFamily) {
  for (const ops::Family* family : ops::families()) {
    if (&family->facts.operation != &gemm::operation()) continue;
    const ops::Selection selection =
        ops::Selector{family}.select(task_with(72), find_device("h100"), 2);
    const Table table = Table::parse(
        picks_table(*family, {&selection, 1}, Format::csv).render(Format::csv), "picks");
    EXPECT_EQ(family->kernels_in(table), ops::kernels_of(selection.picks)) << family->facts.name;
    EXPECT_EQ(family->facts.operation.tasks_in(table).at(1).cells(), selection.task.cells());
    EXPECT_THAT(picks_table(*family, {&selection, 1}, Format::table).render(Format::table),
                HasSubstr(family->describe(selection.picks[1].kernel)));
  }
}

TEST(PicksTable, GivesAVectorsLayoutAsItWasWritten) {
  const Problem row{.m = 1, .n = 512, .k = 512, .a_layout = Layout::col};
  const ops::Selection selection =
      ops::Selector{&native()}.select(gemm::tasks_of({&row, 1}).at(0), find_device("h100"), 1);
  EXPECT_THAT(picks_table(native(), {&selection, 1}, Format::csv).render(Format::csv),
              HasSubstr("1,512,512,bf16,col,col,"));
}

TEST(RegretReport, SplitsByGroupAndKeepsNamesText) {
  RegretStudy study{{{"<b>.csv"}}, {{"<i>.model", {{0.1, 0, 0}, {0.3, 0.2, 0}}}}};
  for (const std::int64_t m : {16, 1024})
    study.timings.problems.push_back({&native(), task_with(m), {}, "", {{{}, 10}}});
  const ResultTable table = regret_table(study, problem_groups(study.timings), Format::csv);
  EXPECT_DOUBLE_EQ(cell_of(table, 0, "mean"), 0.2);
  EXPECT_DOUBLE_EQ(cell_of(table, 0, "best_of_4"), 0.1);
  EXPECT_DOUBLE_EQ(cell_of(table, 2, "mean"), 0.3);
  EXPECT_EQ(cell_of(problem_regret_table(study, Format::csv), 1, "m"), 1024);
  EXPECT_THAT(regret_page(study),
              testing::AllOf(HasSubstr("&lt;i&gt;.model"), HasSubstr("&lt;b&gt;.csv"),
                             testing::Not(HasSubstr("<i>.model"))));
}

}  // namespace
}  // namespace tilewise::report
