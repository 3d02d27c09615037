#include <fmt/core.h>

#include <cmath>

#include "base/json.hpp"
#include "base/table.hpp"
#include "report/html.hpp"
#include "support/support.hpp"

namespace tilewise {
namespace {

using testing::HasSubstr;
using testing::Not;

/// A 2^3 study with markup in its names.
class DoeAnalysis : public testing::Test {
 protected:
  DoeAnalysis() {
    folder.write("config.json", R"({
      "metadata": {"name": "<script>alert(1)</script>"},
      "factors": [{"name": "block", "type": "continuous", "levels": [128, 512]},
                  {"name": "unroll", "type": "continuous", "levels": [2, 8]},
                  {"name": "layout", "levels": ["<row>", "col"]}],
      "responses": [{"name": "speed"}, {"name": "power", "optimize": "minimize"}]})");
    folder.write("runs.csv",
                 "block,unroll,layout,speed,power\n"
                 "128,2,<row>,100,50\n512,2,<row>,141,61\n128,8,<row>,119,52\n512,8,<row>,161,64\n"
                 "128,2,col,90,70\n512,2,col,129,81\n128,8,col,111,71\n512,8,col,149,85\n");
  }

  RunResult doe(const std::string& verb, std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(),
                     {"doe", verb, "--config", "config.json", "--data", "runs.csv"});
    return test::run_tilewise(arguments, {}, folder.path());
  }

  std::string page() const {
    EXPECT_EQ(doe("report", {}).status.code, 0);
    return read_text(folder / "report.html");
  }

  TempDir folder;
};

TEST_F(DoeAnalysis, PrintsEffectsForPeopleAndPrograms) {
  EXPECT_THAT(doe("analyze", {}).out,
              HasSubstr("Changing block from 128 to 512 raises speed by 40 on average"));
  EXPECT_THAT(doe("analyze", {"--format", "csv"}).out,
              testing::AllOf(testing::StartsWith(
                                 "response,term,effect,std_error,p_value,pct_ss\nspeed,block,40,"),
                             HasSubstr("\npower,block:unroll,1,")));
  const JsonDocument json(doe("analyze", {"--format", "json", "--response", "power"}).out,
                          "stdout");
  EXPECT_EQ(json.root().at("fit").items().at(0).at("mean").real(), 66.75);
  EXPECT_EQ(doe("analyze", {"--csv", "tables"}).status.code, 0);
  EXPECT_EQ(Table::read(folder / "tables/anova.csv").rows(), 16);
}

TEST_F(DoeAnalysis, ItsOutputsReplaceOnlyThemselves) {
  for (int again = 0; again < 2; ++again) EXPECT_TRUE(doe("analyze", {"--csv", "out"}).succeeded());
  const std::string typed = "response,block,unroll,layout,speed\nspeed,64,1,row,4.5\n";
  const std::string in_a_code_page = "n;time (\xB5s)\r\n1;4,5\r\n2;5,5\r\n";
  for (const auto& [name, text] :
       {std::pair("out/runs_to_add.csv", typed), {"out/fit.csv", in_a_code_page}}) {
    const auto file = folder.write(name, text);
    EXPECT_THAT(doe("analyze", {"--csv", "out"}).err, HasSubstr("holds measurements"));
    EXPECT_THAT(doe("report", {"--output", name}).err, HasSubstr("holds measurements"));
    EXPECT_EQ(read_bytes(file), text);
    std::filesystem::remove(file);
  }
}

TEST_F(DoeAnalysis, FindsEachOptimumAndTheCompromise) {
  EXPECT_THAT(doe("optimize", {}).out,
              HasSubstr("The best power was 50, in run 1: block=128, unroll=2, layout=<row>."));
  const Table rows = Table::parse(doe("optimize", {"--multi", "--format", "csv"}).out, "stdout");
  EXPECT_EQ(rows.integer(0, rows.column("run")), 4);
  EXPECT_EQ(rows.real(1, rows.column("gives_up")), 14);
  EXPECT_EQ(rows.text(rows.rows() - 1, rows.column("kind")), "predicted");
}

TEST_F(DoeAnalysis, RefusesMistakesAndSparesItsInputs) {
  for (const RunResult& result :
       {doe("analyze", {"--model", "sped ~ block"}), doe("analyze", {"--csv", "runs.csv"}),
        doe("optimize", {"--goal", "speed"}), doe("report", {"--output", "runs.csv"}),
        test::run_tilewise({"doe", "analyze"})}) {
    EXPECT_EQ(result.status.code, 2) << result.err;
    EXPECT_EQ(result.out, "");
  }
}

/// What a command prints for a table whose y is `truth` on a grid of a and b, far from zero.
template <typename Truth>
std::string printed_for(const Truth& truth, std::vector<std::string> arguments) {
  std::string csv = "a,b,y\n";
  for (int i = 0; i < 25; ++i) {
    const double a = 4000 + 10 * (i % 5);
    const int row = i / 5;
    const double b = 0.001 * (1 + row);
    csv += fmt::format("{},{},{}\n", a, b, truth(a, b));
  }
  const TempDir folder;
  arguments.insert(arguments.end(), {"--data", folder.write("runs.csv", csv), "--response", "y"});
  return test::run_tilewise(arguments).out;
}

TEST(DoeFindings, ThePrintedEquationReproducesTheFit) {
  const auto truth = [](double a, double b) { return std::pow(a - 4017, 2) / 7 + a * b / 3; };
  const std::string out = printed_for(truth, {"doe", "analyze", "--model", "quadratic"});
  const auto coefficient = [&](const std::string& term) {
    return std::stod(
        out.substr(out.find('\n' + term + ' ', out.find("Equation")) + term.size() + 1));
  };
  const double a = 4040;
  const double b = 0.005;
  EXPECT_NEAR(coefficient("(intercept)") + coefficient("a") * a + coefficient("b") * b +
                  coefficient("a:b") * a * b + coefficient("a^2") * a * a +
                  coefficient("b^2") * b * b,
              truth(a, b), 1e-3);
  EXPECT_THAT(out, HasSubstr("in their own units"));
}

TEST(DoeFindings, QuoteNoStationaryPointBeyondTheRuns) {
  const auto truth = [](double a, double b) { return std::pow(a - 3900, 2) + 1e8 * b * b; };
  EXPECT_THAT(printed_for(truth, {"doe", "analyze", "--model", "quadratic"}),
              HasSubstr("doesn't level off within the region explored"));
}

TEST(DoeFindings, DontCallAModelsMisfitNoise) {
  const auto chequered = [](double a, double b) { return std::lround(a / 10 + b * 1000) % 2; };
  EXPECT_THAT(printed_for(chequered, {"doe", "analyze"}),
              testing::AllOf(HasSubstr("unexplained"), Not(HasSubstr("Nothing changes"))));
}

TEST_F(DoeAnalysis, TheReportIsSelfContainedAndKeepsTextAsText) {
  const std::string html = page();
  for (const char* part : {"Key findings", "Pareto", "Main effects", "Interactions", "Residuals",
                           "contours of", "surface of", "Trade-off", "&lt;row&gt;"})
    EXPECT_THAT(html, HasSubstr(part));
  for (const char* part : {"<script", "<row>", "href=", "src=", "url(", "nan"})
    EXPECT_THAT(html, Not(HasSubstr(part)));
}

TEST_F(DoeAnalysis, TheReportFitsWideAndNarrowScreensInABrowser) {
  if (!run_process({{"sh", "-c", "command -v chromium"}}).succeeded())
    GTEST_SKIP() << "needs chromium, which scripts/setup installs where it can";
  const std::filesystem::path harness =
      folder.write("harness.html", fmt::format(R"js(
    <iframe width=1280 srcdoc="{0}"></iframe><iframe width=360 srcdoc="{0}"></iframe>
    <script>onload = () => document.body.textContent = [...document.querySelectorAll('iframe')].map(frame => {{
      const page = frame.contentDocument.documentElement;
      const drawn = [...page.querySelectorAll('svg.plot')].filter(plot =>
        plot.getBoundingClientRect().width > 120 && plot.getBBox().width > 200 && plot.querySelector('path, circle'));
      return `${{frame.width}}: ${{drawn.length}} plots, overflow ${{page.scrollWidth - page.clientWidth}};`;
    }}).join(' ')</script>)js",
                                               report::escape_html(page())));
  const RunResult browser =
      run_process({{"chromium", "--headless", "--no-sandbox", "--disable-gpu",
                    "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND",
                    "--user-data-dir=" + (folder / "profile").string(), "--dump-dom",
                    "file://" + harness.string()}},
                  {.timeout_seconds = 60});
  EXPECT_THAT(browser.out, HasSubstr("1280: 25 plots, overflow 0; 360: 25 plots, overflow 0;"))
      << browser.err;
}

}  // namespace
}  // namespace tilewise
