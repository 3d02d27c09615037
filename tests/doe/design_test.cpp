#include "doe/design.hpp"

#include <rapidcheck.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "doe/assessment.hpp"
#include "doe/designs/matrices.hpp"
#include "doe/designs/python_random.hpp"
#include "doe/studies.hpp"
#include "support/support.hpp"

namespace tilewise::doe {
namespace {

using test::coded_factors;
using test::study_of;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::string operation(std::string_view name, std::string_view more = "") {
  return fmt::format(R"("operation": "{}", {})", name, more);
}

Design standard(const Study& study) { return make_design(study, std::nullopt); }

std::vector<double> settings_of(const Design& design, std::size_t factor) {
  std::vector<double> settings;
  for (const doe::Run& run : design.runs) settings.push_back(run.settings[factor]);
  return settings;
}

/// The sum over the runs of the product of these factors' settings.
double moment(const Design& design, const std::vector<int>& factors) {
  double sum = 0;
  for (const doe::Run& run : design.runs) {
    double product = 1;
    for (const int factor : factors) product *= run.settings[factor];
    sum += product;
  }
  return sum;
}

/// How many products of `length` different factors are not balanced.
int count_words(const Design& design, int length, std::vector<int> chosen = {}) {
  if (std::ssize(chosen) == length) return moment(design, chosen) != 0 ? 1 : 0;
  int words = 0;
  chosen.push_back(chosen.empty() ? 0 : chosen.back() + 1);
  for (; chosen.back() < std::ssize(design.runs[0].settings); ++chosen.back()) {
    words += count_words(design, length, chosen);
  }
  return words;
}

bool estimates(const Study& study, const Design& design, ModelOrder order) {
  return std::ranges::any_of(assess(study, design).models, [&](const ModelCoverage& model) {
    return model.order == order && model.rank == model.coefficients && model.lost_terms.empty();
  });
}

bool has_orthogonal_columns(const IntegerMatrix& matrix, int squared_length) {
  for (std::size_t a = 0; a < matrix.size(); ++a) {
    for (std::size_t b = 0; b <= a; ++b) {
      int dot = 0;
      for (const std::vector<int>& row : matrix) dot += row[a] * row[b];
      if (dot != (a == b ? squared_length : 0)) return false;
    }
  }
  return true;
}

TEST(RunOrder, IsPythons) {
  const auto shuffled = [](std::int64_t seed) {
    std::vector<int> items(10);
    std::iota(items.begin(), items.end(), 0);
    PythonRandom(seed).shuffle(items);
    return items;
  };
  EXPECT_THAT(shuffled(0), ElementsAre(7, 8, 1, 5, 3, 4, 2, 0, 9, 6));
  EXPECT_THAT(shuffled(42), ElementsAre(7, 3, 2, 8, 5, 6, 9, 4, 0, 1));
  EXPECT_THAT(shuffled(-7), ElementsAre(8, 3, 1, 4, 7, 0, 9, 6, 2, 5));
  EXPECT_THAT(shuffled((1LL << 40) + 3), ElementsAre(8, 5, 6, 7, 9, 2, 4, 1, 0, 3));
}

TEST(Matrices, HadamardAndConferenceMatricesAreOrthogonal) {
  for (int order = 4; order < 116; order += 4) {
    const auto matrix = hadamard_matrix(order);
    EXPECT_EQ(matrix && has_orthogonal_columns(*matrix, order), order != 92) << order;
  }
  for (int order = 6; order <= 42; order += 2) {
    const auto matrix = conference_matrix(order);
    EXPECT_EQ(matrix && has_orthogonal_columns(*matrix, order - 1),
              order != 22 && order != 34 && order != 36)
        << order;
  }
}

TEST(Matrices, OrthogonalArraysShowEveryPairEquallyOften) {
  EXPECT_TRUE(rc::check([] {
    const auto levels = *rc::gen::container<std::vector<int>>(
        *rc::gen::inRange(2, 9), rc::gen::element(2, 2, 2, 3, 3, 3, 4, 4, 5, 6));
    const auto array = orthogonal_array(levels, 600);
    RC_PRE(array.has_value());
    for (std::size_t a = 0; a < levels.size(); ++a) {
      for (std::size_t b = 0; b < a; ++b) {
        std::vector<int> counts(levels[a] * levels[b]);
        for (const std::vector<int>& row : *array) ++counts.at(row[a] * levels[b] + row[b]);
        RC_ASSERT(std::ranges::min(counts) == std::ranges::max(counts));
      }
    }
  }));
}

TEST(Matrices, OrthogonalArraysHaveTheUsualSizes) {
  const auto rows = [](const std::map<int, int>& counts) {
    std::vector<int> levels;
    for (const auto& [level, count] : counts) levels.insert(levels.end(), count, level);
    return orthogonal_array(levels, run_limit).value().size();
  };
  EXPECT_EQ(rows({{2, 7}}), 8);
  EXPECT_EQ(rows({{2, 4}, {4, 1}}), 8);
  EXPECT_EQ(rows({{3, 4}}), 9);
  EXPECT_EQ(rows({{2, 11}}), 12);
  EXPECT_EQ(rows({{4, 5}}), 16);
  EXPECT_EQ(rows({{2, 1}, {3, 7}}), 18);
  EXPECT_EQ(rows({{5, 6}}), 25);
  EXPECT_EQ(rows({{3, 13}}), 27);
  EXPECT_EQ(rows({{2, 11}, {3, 6}}), 36);
}

TEST(Designs, EveryOneKeepsItsBoundsAndBlocksAndRepeatsBySeed) {
  EXPECT_TRUE(rc::check([] {
    const std::string_view name = operation_names()[*rc::gen::resize(100, rc::gen::inRange(0, 14))];
    const int low = *rc::gen::inRange(1, 1000);
    const int high = low + *rc::gen::inRange(2, 1000);
    const int blocks = *rc::gen::resize(100, rc::gen::inRange(1, 4));
    const auto seed = *rc::gen::arbitrary<std::int64_t>();
    const Study study = study_of(
        fmt::format(
            R"({{"name": "a", "levels": [{0}, {1}], "role": "{2}"}}, ["b", {1}, {0}], ["c", {0}.5, {1}.5])",
            low, high, name == "split_plot" ? "whole_plot" : "subplot"),
        operation(name, fmt::format(R"("block_count": {}, "replicate_center": 1)", blocks)));
    const Design design = make_design(study, seed);
    RC_ASSERT(design.runs == make_design(study, seed).runs);

    std::vector<std::multiset<Settings>> by_block(blocks);
    int number = 0;
    for (const doe::Run& run : design.runs) {
      RC_ASSERT(run.number == ++number);
      by_block.at(run.block - 1).insert(run.settings);
      for (std::size_t i = 0; i < 3; ++i) {
        const Factor& factor = study.factors[i];
        RC_ASSERT(factor.low() <= run.settings[i] && run.settings[i] <= factor.high());
        RC_ASSERT(factor.parse(factor.text(run.settings[i])) == run.settings[i]);
      }
    }
    RC_ASSERT(std::ranges::is_sorted(design.runs, {}, &doe::Run::block));
    RC_ASSERT(std::ranges::count(by_block, by_block[0]) == blocks);
    RC_ASSERT(estimates(study, design, ModelOrder::linear));
  }));
}

TEST(Designs, AFullFactorialKeepsTheDeclaredOrder) {
  const Study study = study_of(
      R"({"name": "n", "type": "ordinal", "levels": ["10", "2.0"]}, ["size", "small", "medium", "large"])");
  const Design design = standard(study);
  ASSERT_EQ(design.runs.size(), 6);
  EXPECT_EQ(study.text(design.runs[1].settings), "n=10, size=medium");
  EXPECT_EQ(study.text(design.runs[5].settings), "n=2.0, size=large");
  EXPECT_FALSE(assess(study, design).resolution);
}

TEST(Designs, FractionsHaveTheirResolutionAndTheKnownLeastAberration) {
  struct Case {
    int factors, asked, runs, resolution, shortest_words;
  };
  for (const Case& known : std::vector<Case>{{3, 3, 4, 3, 1},
                                             {4, 3, 8, 4, 1},
                                             {5, 3, 8, 3, 2},
                                             {7, 3, 8, 3, 7},
                                             {5, 5, 16, 5, 1},
                                             {6, 4, 16, 4, 3},
                                             {8, 3, 16, 4, 14},
                                             {9, 3, 16, 3, 4},
                                             {9, 4, 32, 4, 6},
                                             {10, 4, 32, 4, 10},
                                             {16, 4, 32, 4, 140},
                                             {6, 5, 32, 6, 1},
                                             {8, 5, 64, 5, 2},
                                             {11, 5, 128, 5, 6}}) {
    SCOPED_TRACE(fmt::format("{} factors at resolution {}", known.factors, known.asked));
    const Study study = study_of(
        coded_factors(known.factors),
        operation("fractional_factorial", fmt::format(R"("min_resolution": {})", known.asked)));
    const Design design = standard(study);
    EXPECT_EQ(design.runs.size(), known.runs);
    for (int length = 1; length < known.resolution; ++length)
      EXPECT_EQ(count_words(design, length), 0);
    EXPECT_EQ(count_words(design, known.resolution), known.shortest_words);
    EXPECT_EQ(assess(study, design).resolution, known.resolution);
    EXPECT_EQ(estimates(study, design, ModelOrder::interactions), known.resolution >= 5);
  }
}

TEST(Designs, AliasesAreNamed) {
  const Study study = study_of(R"(["a", "p", "q"], ["b", "p", "q"], ["c", "p", "q"])",
                               operation("fractional_factorial"));
  EXPECT_THAT(
      assess(study, standard(study)).aliases,
      ElementsAre(ElementsAre("a", "b:c"), ElementsAre("b", "a:c"), ElementsAre("c", "a:b")));
}

TEST(Designs, PlackettBurmanIsBalancedAndOrthogonal) {
  for (const int factors : {2, 7, 8, 11, 19, 27, 35}) {
    const Design design = standard(study_of(coded_factors(factors), operation("plackett_burman")));
    EXPECT_EQ(design.runs.size(), factors / 4 * 4 + 4);
    EXPECT_EQ(count_words(design, 1) + count_words(design, 2), 0) << factors;
  }
  const Study twelve = study_of(coded_factors(11), operation("plackett_burman"));
  EXPECT_NEAR(assess(twelve, standard(twelve)).partial_aliasing, 1.0 / 3, 1e-9);
  const Study folded =
      study_of(coded_factors(12), operation("plackett_burman", R"("min_resolution": 4)"));
  EXPECT_EQ(standard(folded).runs.size(), 24);
  EXPECT_EQ(assess(folded, standard(folded)).resolution, 4);
}

TEST(Designs, SurfaceDesignsEstimateAQuadratic) {
  const std::map<int, std::pair<int, int>> sizes{
      {3, {17, 15}}, {4, {27, 27}}, {5, {29, 43}}, {6, {47, 51}}, {7, {81, 59}}};
  for (const auto& [factors, runs] : sizes) {
    for (const auto& [name, size] :
         {std::pair("central_composite", runs.first), {"box_behnken", runs.second}}) {
      const Study study = study_of(coded_factors(factors), operation(name));
      const Design design = standard(study);
      EXPECT_EQ(design.runs.size(), size) << name;
      EXPECT_EQ(std::ranges::count_if(design.runs, &doe::Run::center), 3);
      EXPECT_TRUE(estimates(study, design, ModelOrder::quadratic)) << name << factors;
    }
  }
}

TEST(Designs, AnInscribedCompositeIsRotatableWithinItsBounds) {
  const Design design = standard(
      study_of(coded_factors(3), operation("central_composite", R"("axial": "inscribed")")));
  EXPECT_NEAR(moment(design, {0, 0, 0, 0}), 3 * moment(design, {0, 0, 1, 1}), 1e-4);
  EXPECT_EQ(std::ranges::max(settings_of(design, 0)), 1);
}

TEST(Designs, CategoriesAreCrossedWithASurfaceAndNeverInterpolated) {
  const std::string factors = coded_factors(2) + R"(, ["kind", "p", "q", "r"])";
  const Study study = study_of(factors, operation("central_composite"));
  EXPECT_EQ(standard(study).runs.size(), 3 * 11);
  EXPECT_TRUE(estimates(study, standard(study), ModelOrder::quadratic));
  for (const char* name : {"fractional_factorial", "plackett_burman", "definitive_screening"}) {
    EXPECT_REJECTED(standard(study_of(factors, operation(name))), "'kind' has 3");
  }
  EXPECT_REJECTED(standard(study_of(factors, operation("box_behnken"))), "needs 3 factors");
}

TEST(Designs, DefinitiveScreeningKeepsMainEffectsClearOfSecondOrderTerms) {
  for (int factors = 2; factors <= 16; ++factors) {
    const Study study = study_of(coded_factors(factors), operation("definitive_screening"));
    const Design design = standard(study);
    EXPECT_EQ(design.runs.size(), 2 * std::max(6, factors + factors % 2) + 1);
    EXPECT_EQ(count_words(design, 1) + count_words(design, 2) + count_words(design, 3), 0);
    for (int i = 0; i < factors; ++i) {
      EXPECT_EQ(moment(design, {0, i, i}), 0);
      // Three zeros in each column, of which any two share one, make the squares independent.
      const std::vector<double> settings = settings_of(design, i);
      EXPECT_EQ(std::ranges::count(settings, 0), 3);
      EXPECT_EQ(moment(design, {0, 0, i, i}), std::ssize(settings) - (i == 0 ? 3 : 5));
    }
    EXPECT_THAT(assess(study, design).aliases, IsEmpty());
  }
  const Study mixed = study_of(coded_factors(4) + R"(, ["p", "off", "on"], ["q", "off", "on"])",
                               operation("definitive_screening"));
  EXPECT_EQ(standard(mixed).runs.size(), 14);
  EXPECT_TRUE(estimates(mixed, standard(mixed), ModelOrder::linear));
  EXPECT_EQ(assess(mixed, standard(mixed)).partial_aliasing, 0);
}

TEST(Designs, DefinitiveScreeningKeepsItsSizeWhereNoConferenceMatrixIsAtHand) {
  for (const int factors : {21, 22, 33, 34, 35, 36, 45, 46, 52, 58}) {
    SCOPED_TRACE(factors);
    const Design design =
        standard(study_of(coded_factors(factors), operation("definitive_screening")));
    const int order = factors + factors % 2;
    EXPECT_EQ(design.runs.size(), 2 * order + 1);
    EXPECT_EQ(count_words(design, 1) + count_words(design, 3), 0);
    double overlap = 0;
    for (int i = 0; i < factors; ++i) {
      EXPECT_EQ(moment(design, {i, i}), 2 * (order - 1));
      for (int j = 0; j < i; ++j) overlap = std::max(overlap, std::abs(moment(design, {i, j})));
    }
    const bool exists = order != 22 && order != 34 && order != 58;
    EXPECT_EQ(overlap, exists ? 0 : 4);
    EXPECT_EQ(design.notes.empty(), exists);
  }
}

TEST(Designs, ALatinHypercubeFillsEachStratumOnceEvenUnderAConstraint) {
  EXPECT_TRUE(rc::check([](std::int64_t seed) {
    const int size = 3 * *rc::gen::inRange(2, 6);
    const Study study =
        study_of(coded_factors(2) + R"(, ["kind", "p", "q", "r"])",
                 operation("latin_hypercube", fmt::format(R"("lhs_samples": {})", size)),
                 R"("constraints": ["x0 + x1 < 1.2"])");
    const Design design = make_design(study, seed);
    for (const std::size_t factor : {0, 1}) {
      std::set<int> strata;
      for (const double x : settings_of(design, factor))
        strata.insert(static_cast<int>((x + 1) / 2 * size));
      RC_ASSERT(std::ssize(strata) == size);
    }
    RC_ASSERT(std::ranges::count(settings_of(design, 2), 1) == size / 3);
  }));
}

TEST(Designs, DOptimalFindsKnownOptima) {
  const auto optimal = [](int factors, int runs, std::string_view model) {
    return standard(study_of(
        coded_factors(factors),
        operation("d_optimal", fmt::format(R"("lhs_samples": {}, "model": "{}")", runs, model))));
  };
  const Design orthogonal = optimal(7, 12, "linear");
  EXPECT_EQ(count_words(orthogonal, 1) + count_words(orthogonal, 2), 0);
  const Design half = optimal(5, 16, "interactions");
  EXPECT_EQ(
      count_words(half, 1) + count_words(half, 2) + count_words(half, 3) + count_words(half, 4), 0);
  EXPECT_THAT(settings_of(optimal(1, 6, "quadratic"), 0), ElementsAre(-1, -1, 0, 0, 1, 1));
  EXPECT_REJECTED(optimal(4, 12, "quadratic"), "allow at least 15 runs");
}

TEST(Designs, DOptimalKeepsItsSizeAndRankUnderConstraints) {
  const Study study = study_of(coded_factors(2) + R"(, ["kind", "p", "q", "r"])",
                               operation("d_optimal", R"("lhs_samples": 14)"),
                               R"("constraints": ["x0 + x1 <= 1", "kind != 'r' or x0 < 0"])");
  const Design design = standard(study);
  EXPECT_EQ(design.runs.size(), 14);
  EXPECT_TRUE(estimates(study, design, ModelOrder::quadratic));
  for (const doe::Run& run : design.runs) EXPECT_TRUE(study.allows(run.settings));
}

TEST(Designs, MixturesAddUp) {
  const std::string parts = R"(["a", 10, 60], ["b", 20, 70], ["c", 0, 50], ["d", 20, 70])";
  for (const auto& [settings, size] :
       {std::pair(operation("mixture_simplex_lattice"), 10),
        {operation("mixture_simplex_lattice", R"("lattice_degree": 3)"), 20},
        {operation("mixture_simplex_centroid"), 15}}) {
    const Study study = study_of(parts, settings);
    const Design design = standard(study);
    EXPECT_EQ(assess(study, design).distinct_runs, size);
    EXPECT_TRUE(estimates(study, design, ModelOrder::interactions));
    for (const doe::Run& run : design.runs)
      EXPECT_NEAR(std::reduce(run.settings.begin(), run.settings.end()), 100, 1e-9);
  }
  const std::string uneven = R"(["a", 0, 1], ["b", 0, 0.5])";
  EXPECT_REJECTED(standard(study_of(uneven, operation("mixture_simplex_lattice"))),
                  "mixture_total");
  const Design bounded =
      standard(study_of(uneven, operation("mixture_simplex_lattice", R"("mixture_total": 1)")));
  EXPECT_THAT(settings_of(bounded, 1), ElementsAre(0, 0.5));
}

TEST(Designs, SweepsSpaceTheirPoints) {
  const auto swept = [](std::string_view factor, std::string_view name) {
    return settings_of(standard(study_of(factor, operation(name, R"("sweep_points": 5)"))), 0);
  };
  EXPECT_THAT(swept(R"(["a", 0.1, 0.5])", "linear_sweep"), ElementsAre(0.1, 0.2, 0.3, 0.4, 0.5));
  EXPECT_THAT(swept(R"(["a", 256, 16])", "log_sweep"), ElementsAre(256, 128, 64, 32, 16));
  EXPECT_THAT(swept(R"({"name": "a", "levels": [1, 3], "dtype": "int"})", "linear_sweep"),
              ElementsAre(1, 2, 3));
  EXPECT_REJECTED(swept(R"(["a", 0, 8])", "log_sweep"), "positive");
}

TEST(Designs, ASplitPlotHoldsItsHardFactorsThroughEachPlot) {
  const Study study = study_of(
      R"({"name": "oven", "levels": ["warm", "hot"], "role": "whole_plot"}, )" + coded_factors(2),
      operation("split_plot", R"("whole_plot_replicates": 3)"));
  const Design design = make_design(study, 1);
  ASSERT_EQ(design.runs.size(), 24);
  std::map<int, std::set<Settings>> plots;
  for (const doe::Run& run : design.runs) {
    EXPECT_EQ(run.whole_plot, (run.number + 3) / 4);
    EXPECT_EQ(run.settings[0], design.runs[(run.whole_plot - 1) * 4].settings[0]);
    EXPECT_TRUE(plots[run.whole_plot].insert(run.settings).second);
  }
  EXPECT_EQ(moment(design, {0}), 12);
  EXPECT_REJECTED(standard(study_of(coded_factors(2), operation("split_plot"))), "whole_plot");
}

TEST(Designs, ConstraintsRemoveRunsAndSayWhatIsLost) {
  const auto constrained = [](std::string_view constraint) {
    return study_of(
        R"(["a", 0, 1], ["b", 1, 8])", "",
        fmt::format(R"("fixed_factors": {{"most": 5}}, "constraints": ["{}"])", constraint));
  };
  const Study study = constrained("a * b < most");
  const Design design = standard(study);
  EXPECT_THAT(design.notes, Contains(HasSubstr("rule out 1 of 4")));
  EXPECT_THAT(assess(study, design).models.at(1).lost_terms, ElementsAre("a:b"));
  EXPECT_THAT(settings_of(standard(constrained("b / a > 0")), 0), Each(1));
  EXPECT_REJECTED(standard(constrained("a > 9")), "rule out all 4 runs");
}

TEST(Designs, HugeOnesAreRefusedBeforeTheyAreBuilt) {
  for (const char* name : {"full_factorial", "linear_sweep", "mixture_simplex_centroid"}) {
    EXPECT_REJECTED(standard(study_of(coded_factors(100), operation(name))), "the limit is 100000");
  }
  EXPECT_REJECTED(
      standard(study_of(coded_factors(9), R"("block_count": 99999, "replicates": 99999)")),
      "the limit is 100000");
}

}  // namespace
}  // namespace tilewise::doe
