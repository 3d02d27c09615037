#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "doe/design.hpp"
#include "doe/studies.hpp"
#include "space/random.hpp"
#include "support/support.hpp"

namespace tilewise::doe {
namespace {

using Bounds = std::vector<std::pair<int, int>>;

/// Parts x0, x1... A constraint's {0} stands for their sum.
Study blend_study(const Bounds& bounds, std::string_view settings, std::string_view constraints) {
  std::vector<std::string> factors;
  std::vector<std::string> names;
  for (const auto& [low, high] : bounds) {
    names.push_back(fmt::format("x{}", names.size()));
    factors.push_back(fmt::format(R"(["{}", {}, {}])", names.back(), low, high));
  }
  return test::study_of(
      join(factors, ", "), settings,
      "\"constraints\": [" + fmt::format(fmt::runtime(constraints), join(names, " + ")) + "]");
}

std::vector<Settings> points_of(const Study& study, std::int64_t seed = 0) {
  std::vector<Settings> points;
  for (const doe::Run& run : make_design(study, seed).runs) points.push_back(run.settings);
  return points;
}

double total_of(const Settings& point) { return std::reduce(point.begin(), point.end()); }

/// All the blends of 100 in which at most one part is off its bounds.
std::vector<Settings> blend_corners(const Bounds& bounds) {
  std::set<Settings> corners;
  for (unsigned ends = 0; ends < 1U << bounds.size(); ++ends) {
    for (std::size_t free = 0; free < bounds.size(); ++free) {
      Settings point;
      for (const auto& [low, high] : bounds)
        point.push_back((ends >> point.size() & 1U) != 0 ? high : low);
      point[free] += 100 - total_of(point);
      if (point[free] >= bounds[free].first && point[free] <= bounds[free].second)
        corners.insert(point);
    }
  }
  return {corners.begin(), corners.end()};
}

/// Scheffé's linear or quadratic model.
Eigen::MatrixXd scheffe_matrix(const std::vector<Settings>& points, bool quadratic) {
  const std::size_t parts = points.front().size();
  Eigen::MatrixXd matrix(points.size(), quadratic ? parts * (parts + 1) / 2 : parts);
  for (Eigen::Index row = 0; row < matrix.rows(); ++row) {
    for (std::size_t i = 0, column = 0; i < parts; ++i) {
      matrix(row, column++) = points[row][i];
      for (std::size_t j = 0; quadratic && j < i; ++j)
        matrix(row, column++) = points[row][i] * points[row][j] / 100;
    }
  }
  return matrix;
}

double information_per_term(const Eigen::MatrixXd& matrix) {
  return std::exp((matrix.transpose() * matrix).ldlt().vectorD().array().abs().log().mean());
}

/// The best of a few runs of plain point exchange.
double exchanged_information(const Eigen::MatrixXd& candidates, int runs) {
  Random random(1);
  double best = 0;
  for (int start = 0; start < 5; ++start) {
    Eigen::MatrixXd design(runs, candidates.cols());
    for (auto row : design.rowwise()) row = candidates.row(random.below(candidates.rows()));
    for (int step = 0; step < 4 * runs; ++step) {
      design.row(step % runs).setZero();
      Eigen::MatrixXd information = design.transpose() * design;
      information.diagonal().array() += 1e-7;
      Eigen::Index worst = 0;
      information.ldlt()
          .solve(candidates.transpose())
          .cwiseProduct(candidates.transpose())
          .colwise()
          .sum()
          .maxCoeff(&worst);
      design.row(step % runs) = candidates.row(worst);
    }
    best = std::max(best, information_per_term(design));
  }
  return best;
}

TEST(ConstrainedDesigns, ADOptimalBlendIsAsGoodAsPointExchangeOverItsCornersAndEdges) {
  const Bounds six{{0, 50}, {5, 65}, {10, 45}, {0, 30}, {0, 3}, {1, 5}};
  const Bounds four{{35, 60}, {10, 45}, {15, 50}, {2, 9}};
  for (const auto& [bounds, quadratic, runs, constraint] :
       {std::tuple(six, false, 12, R"("{0} == 100")"),
        {six, false, 6, R"x("abs({0} - 100) < 1e-6")x"},
        {four, true, 10, R"("99.99 <= {0} <= 100.01")"},
        {four, true, 16, R"("({0}) / 100 - 1 == 0")"}}) {
    SCOPED_TRACE(constraint);
    const Study study =
        blend_study(bounds,
                    fmt::format(R"("operation": "d_optimal", "lhs_samples": {}, "model": "{}")",
                                runs, quadratic ? "quadratic" : "linear"),
                    constraint);
    EXPECT_TRUE(study.is_mixture());
    const std::vector<Settings> points = points_of(study);
    ASSERT_EQ(points.size(), runs);
    for (const Settings& point : points) EXPECT_NEAR(total_of(point), 100, 1e-7);

    std::vector<Settings> candidates = blend_corners(bounds);
    for (std::size_t i = candidates.size(); quadratic && i-- > 0;) {
      for (std::size_t j = 0; j < i; ++j) {
        Settings middle = candidates[i];
        std::ranges::transform(middle, candidates[j], middle.begin(),
                               [](double a, double b) { return (a + b) / 2; });
        candidates.push_back(middle);
      }
    }
    EXPECT_GT(information_per_term(scheffe_matrix(points, quadratic)),
              0.99 * exchanged_information(scheffe_matrix(candidates, quadratic), runs));
  }
}

TEST(ConstrainedDesigns, DOptimalReachesCornersWhereConstraintsCross) {
  const Study study =
      blend_study(Bounds(3, {0, 100}), R"("operation": "d_optimal", "lhs_samples": 3)",
                  R"("{0} == 100", "x0 >= 13", "x1 >= 2 * x0 - 19", "x2 >= 7")");
  const std::vector<Settings> points = points_of(study);
  const std::vector<Settings> corners{{13, 7, 80}, {13, 80, 7}, {112.0 / 3, 167.0 / 3, 7}};
  for (const Settings& corner : corners) {
    EXPECT_THAT(points, testing::Contains(testing::Pointwise(testing::DoubleNear(1e-6), corner)));
  }
}

TEST(ConstrainedDesigns, AHypercubeOfBlendsCoversThem) {
  for (const std::int64_t seed : {1, 2, 3}) {
    const std::vector<Settings> points = points_of(
        blend_study(Bounds(3, {0, 1}), R"("operation": "latin_hypercube")", R"("{0} == 1")"), seed);
    ASSERT_EQ(points.size(), 10);
    for (const Settings& point : points) EXPECT_NEAR(total_of(point), 1, 1e-12);
    for (std::size_t part = 0; part < 3; ++part) {
      std::set<int> deciles;  // of one part in blends that are drawn evenly
      for (const Settings& point : points)
        deciles.insert(static_cast<int>(10 * std::pow(1 - point[part], 2)));
      EXPECT_GE(deciles.size(), 7);
      EXPECT_TRUE(deciles.contains(0) && deciles.contains(9));
    }
  }
}

TEST(ConstrainedDesigns, AHypercubeKeepsItsSizeAndItsFreeFactorsStayLatin) {
  for (const char* constraints : {R"("x0 + 2.5 * x1 == 9")", R"("x0 * x1 == 12", "x2 == x0")",
                                  R"("x0 + x1 + x2 < 5")", R"("x0 + x1 == 10 and x2 > x0 + 3")"}) {
    SCOPED_TRACE(constraints);
    const Study study =
        blend_study(Bounds(4, {0, 10}), R"("operation": "latin_hypercube")", constraints);
    const std::vector<Settings> points = points_of(study);
    EXPECT_EQ(std::set(points.begin(), points.end()).size(), 10);
    std::set<int> strata;
    for (const Settings& point : points) strata.insert(static_cast<int>(point[3]));
    EXPECT_EQ(strata.size(), 10);
    EXPECT_FALSE(study.is_mixture());
  }
  EXPECT_REJECTED(points_of(blend_study(Bounds(2, {0, 1}), R"("operation": "latin_hypercube")",
                                        R"("{0} == 3")")),
                  "found no run");
}

TEST(ConstrainedDesigns, RoundingBreaksNoConstraint) {
  const auto allows = [](std::string_view constraint, const Settings& point) {
    return blend_study(Bounds(3, {0, 1}), R"("operation": "d_optimal")", constraint).allows(point);
  };
  EXPECT_TRUE(allows(R"("{0} == 1")", {0.7, 0.2, 0.1}));
  EXPECT_TRUE(allows(R"("x0 + x1 - x2 == 0", "x0 + x1 <= x2")", {0.1, 0.2, 0.3}));
  EXPECT_FALSE(allows(R"("{0} == 1")", {0.7, 0.2, 0.100001}));
  EXPECT_FALSE(allows(R"("x0 < x1")", {0.1, 0.1, 0}));
  EXPECT_FALSE(allows(R"("x0 * 10**12 + 1 == 10**12")", {1, 0, 0}));
}

}  // namespace
}  // namespace tilewise::doe
