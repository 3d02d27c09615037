// The analysis against published and certified values.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/json.hpp"
#include "base/text.hpp"
#include "doe/analysis/inquiry.hpp"
#include "doe/analysis/optimum.hpp"
#include "support/support.hpp"

namespace tilewise::analysis {
namespace {

template <typename Items, typename Name>
const auto& named(const Items& items, std::string_view name, Name member) {
  const auto found = std::ranges::find(items, name, member);
  if (found == items.end()) throw Error(fmt::format("nothing is named {}", name));
  return *found;
}

/// Our name for a published term: "np.square(x1)" is "x1^2".
std::string our_term(const std::string& name) {
  if (name == "Intercept") return "(intercept)";
  return name.starts_with("np.square(") ? name.substr(10, name.size() - 11) + "^2" : name;
}

double our_figure(const Analysis& analysis, const std::string& key) {
  if (key == "r2") return analysis.r2;
  if (key == "adj_r2") return analysis.adjusted_r2;
  if (key == "rmse") return analysis.rmse;
  if (key == "mean") return static_cast<double>(analysis.sample->mean);
  if (key == "p_lack_of_fit") return analysis.lack_of_fit_p;
  if (key == "f") return analysis.anova.front().f;
  const std::map<std::string, std::string> sources{{"pure_error", "pure error"},
                                                   {"lack_of_fit", "lack of fit"},
                                                   {"between", "group"},
                                                   {"within", "residual"}};
  const SumOfSquares squares =
      named(analysis.anova, sources.at(key.substr(3)), &AnovaRow::source).squares;
  return key.starts_with("ss_") ? squares.sum : squares.mean();
}

double our_figure(const Analysis& analysis, const std::string& key, const std::string& term) {
  if (key == "coef" || key == "se") {
    const Estimate& estimate = named(analysis.equation, term, &Coefficient::term).estimate;
    return key == "coef" ? estimate.value : estimate.std_error;
  }
  const Effect& effect = named(analysis.effects, term, &Effect::name);
  const std::map<std::string, double> figures{{"ss", effect.squares.sum},
                                              {"f_term", effect.f},
                                              {"p", effect.p_value},
                                              {"effect", effect.size},
                                              {"pct_ss", effect.percent}};
  return figures.at(key);
}

/// Calls `check` with our figure and the published one, for each that there is.
template <typename Rename, typename Check>
void for_each_figure(const Analysis& analysis, const JsonView& published, const Rename& rename,
                     const Check& check) {
  for (const auto& [key, entry] : published.members()) {
    if (entry.find("value")) {
      check(our_figure(analysis, key), entry);
      continue;
    }
    for (const auto& [term, value] : entry.members())
      check(our_figure(analysis, key, rename(term)), value);
  }
}

void expect_published(double ours, const JsonView& published) {
  EXPECT_NEAR(ours, published.at("value").real(), published.at("abs_tol").real())
      << published.place();
}

struct Textbook {
  explicit Textbook(const std::string& name)
      : data(test::shared_path("doe/textbook/" + name + "/data.csv")),
        expected(test::shared_path("doe/textbook/" + name + "/expected.json")) {}

  JsonView models() const { return expected.root().at("models"); }

  std::string data;
  JsonDocument expected;
};

TEST(Textbook, EveryPublishedModelMatches) {
  SKIP_WITHOUT_SHARED("doe/textbook");
  for (const char* name : {"nist_ceramic_2x5", "nist_cvd_cci", "derringer_suich_tyre"}) {
    const Textbook book(name);
    for (const auto& [formula, published] : book.models().members()) {
      if (formula == "at_published_optimum") continue;
      const Inquiry inquiry({.source = {book.data}, .models = {formula}});
      for_each_figure(inquiry.analyses().front(), published, our_term, expect_published);
    }
  }
}

TEST(Textbook, LenthFindsTheReactorsFiveEffects) {
  SKIP_WITHOUT_SHARED("doe/textbook");
  const Textbook book("bhh_reactor_2x5");
  const Inquiry inquiry({.source = {book.data}, .models = {"y ~ A*B*C*D*E"}});
  const Analysis& analysis = inquiry.analyses().front();
  const auto with_colons = [](const std::string& letters) {
    std::string term;
    for (const char letter : letters) term += (term.empty() ? "" : ":") + std::string{letter};
    return term;
  };
  for_each_figure(analysis, book.models().at("saturated"), with_colons, expect_published);
  ASSERT_TRUE(analysis.lenth);
  EXPECT_NEAR(analysis.lenth->pseudo_std_error, 1.3125, 1e-12);
  std::vector<std::string> significant;
  for (const Effect& effect : analysis.effects) {
    if (effect.is_significant()) significant.push_back(effect.name);
  }
  EXPECT_THAT(significant, testing::ElementsAre("B", "D", "E", "B:D", "D:E"));
}

TEST(Textbook, TheTyreCompromiseIsDerringerAndSuichs) {
  SKIP_WITHOUT_SHARED("doe/textbook");
  const Textbook book("derringer_suich_tyre");
  const Inquiry inquiry(
      {.source = {book.data},
       .responses = {"y1", "y2", "y3", "y4"},
       .models = {"y3 ~ linear", "quadratic"},
       .goals = {"y1:max,low=120,high=170", "y2:max,low=1000,high=1300",
                 "y3:target=500,low=400,high=600", "y4:target=67.5,low=60,high=75"}});
  const JsonView published = book.models().at("at_published_optimum");
  for (const Analysis& analysis : inquiry.analyses()) {
    const double value = analysis.fit->value_at({-0.1, 0.15, -1});
    expect_published(value, published.at(analysis.response->name));
    expect_published(Desirability(analysis)(value),
                     published.at("d" + analysis.response->name.substr(1)));
  }
  const Candidate best = optimize_together(inquiry.analyses()).predicted.value();
  expect_published(best.overall, published.at("D"));
  EXPECT_GE(best.overall, 0.59635);  // a fine grid reaches 0.5964, to four decimals
  EXPECT_THAT(best.settings, testing::Pointwise(testing::DoubleNear(0.05), {-0.1, 0.15, -1.0}));
}

void expect_certified_digits(const std::string& name, const std::vector<std::string>& terms) {
  const Textbook book("strd_" + name);
  Request request{.source = {book.data}, .responses = {"y"}};
  if (!terms.empty()) request.models = {join(terms, "+")};
  const Inquiry inquiry(request);
  double digits = 17;
  for_each_figure(
      inquiry.analyses().front(), book.models().at("certified"),
      [&](const std::string& b) {
        return b == "B0" ? "(intercept)" : terms.at(std::stoi(b.substr(1)) - 1);
      },
      [&](double ours, const JsonView& certified) {
        ASSERT_TRUE(std::isfinite(ours)) << certified.place();
        digits = std::min(digits, -std::log10(std::abs(ours / certified.at("value").real() - 1)));
      });
  const double needed = book.expected.root().at("digits_reached_in_double").real();
  fmt::print("{}: {:.2f} digits, and {} are needed\n", name, digits, needed);
  EXPECT_GE(digits, needed) << name;
}

TEST(Textbook, CertifiedValuesHaveAllTheDigitsOfDoublePrecision) {
  SKIP_WITHOUT_SHARED("doe/textbook");
  for (const char* name : {"anova_sirstv", "anova_smls01", "anova_smls04", "anova_smls07"})
    expect_certified_digits(name, {});
  std::vector<std::string> powers{"x", "x^2", "x^3", "x^4", "x^5"};
  expect_certified_digits("reg_wampler3", powers);
  powers.insert(powers.end(), {"x^6", "x^7", "x^8", "x^9", "x^10"});
  expect_certified_digits("reg_filip", powers);
  expect_certified_digits("reg_longley", {"x1", "x2", "x3", "x4", "x5", "x6"});
}

void expect_kernel_effects(const Analysis& analysis, const JsonView& expected) {
  for (const char* key : {"mean", "r2", "adj_r2"})
    EXPECT_NEAR(our_figure(analysis, key), expected.at(key).real(), 1e-10);
  EXPECT_EQ(analysis.fit->residual().df, expected.at("df_resid").integer());
  ASSERT_EQ(analysis.effects.size(), expected.at("terms").members().size());
  for (const auto& [term, figures] : expected.at("terms").members()) {
    const Effect& effect = named(analysis.effects, term, &Effect::name);
    EXPECT_NEAR(effect.size, figures.at("effect").real(), 1e-9) << term;
    EXPECT_NEAR(effect.std_error, expected.at("effect_se").real(), 1e-9) << term;
    EXPECT_NEAR(effect.percent, figures.at("pct_ss").real(), 1e-4) << term;
    EXPECT_NEAR(effect.p_value / figures.at("p").real(), 1, 1e-8) << term;
  }
}

TEST(KernelStudy, MatchesFromTheTableAndFromResultFiles) {
  SKIP_WITHOUT_SHARED("doe/gpu_kernel_study");
  const std::filesystem::path folder = test::shared_path("doe/gpu_kernel_study");
  const JsonDocument expected(folder / "expected.json");
  for (const doe::ResultSource& source :
       {doe::ResultSource{.data = folder / "runs.csv"},
        doe::ResultSource{.directory = folder / "results", .seed = 42}}) {
    const Inquiry inquiry({.config = folder / "config.json", .source = source});
    for (const Analysis& analysis : inquiry.analyses())
      expect_kernel_effects(analysis, expected.root().at(analysis.response->name));
    const Optimum optimum = optimize_together(inquiry.analyses(), 3);
    std::size_t rank = 0;
    for (const JsonView& run : expected.root().at("desirability_5pct_padding_top3").items()) {
      EXPECT_EQ(optimum.observed.at(rank).run, run.at("run").integer());
      EXPECT_NEAR(optimum.observed.at(rank++).overall, run.at("D").real(), 5e-5);
    }
    EXPECT_EQ(inquiry.data().study.text(optimum.observed.front().settings),
              "block_size=128, shared_mem=16, unroll_factor=8, precision=fp32");

    const Inquiry mains({.config = folder / "config.json", .source = source, .models = {"main"}});
    EXPECT_NEAR(mains.analyses().front().r2, expected.root().at("gflops").at("r2_main_only").real(),
                1e-12);
  }
}

}  // namespace
}  // namespace tilewise::analysis
