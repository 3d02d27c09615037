#include "space/space.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <set>

#include "base/json.hpp"
#include "space/t1.hpp"
#include "support/support.hpp"

namespace tilewise {
namespace {

Space space_with(std::vector<Parameter> parameters, const std::vector<std::string>& texts) {
  return Space(std::move(parameters), std::vector<Expression>(texts.begin(), texts.end()));
}

/// x0, x1... each from 1 to `high`.
std::vector<Parameter> integers(int count, int high) {
  std::vector<Parameter> parameters;
  parameters.reserve(count);
  for (int i = 0; i < count; ++i)
    parameters.push_back(Parameter::integer(fmt::format("x{}", i), 1, high));
  return parameters;
}

bool satisfies(const Space& space, const Configuration& configuration) {
  return std::ranges::all_of(space.constraints(), [&](const Expression& constraint) {
    return constraint.evaluate(space.variables(configuration)).truthy();
  });
}

void expect_varied_valid_samples(const Space& space) {
  Random random(1);
  std::set<std::string> distinct;
  for (int i = 0; i < 20; ++i) {
    const Point point = space.sample_point(random);
    EXPECT_TRUE(satisfies(space, space.decode(point)));
    EXPECT_EQ(space.encode(space.decode(point)), point);
    distinct.insert(space.text(space.decode(point)));
  }
  EXPECT_EQ(distinct.size(), 20);
}

Space t1(const std::string& parameters, const std::string& conditions = "") {
  const JsonDocument document(
      fmt::format(R"({{"ConfigurationSpace": {{"TuningParameters": [{}], "Conditions": [{}]}}}})",
                  parameters, conditions),
      "a.json");
  return read_t1_space(document.root());
}

RC_GTEST_PROP(Space, AgreesWithBruteForce, (std::uint64_t seed)) {
  Random random(seed);
  const std::array relations = {"<=", "!=", "% 2 <=", "* 2 >=", "% x2 <", "+ x0 >"};
  std::vector<std::string> texts;
  for (auto left = random.below(5); left > 0; --left) {
    const auto a = random.below(4);
    const char* relation = random.pick(relations);
    texts.push_back(fmt::format("x{} {} x{}", a, relation, (a + 1 + random.below(3)) % 4));
  }
  texts.emplace_back("x0 != 3");
  const Space whole(integers(4, 4));
  std::set<Point> expected;
  const std::vector<Expression> constraints(texts.begin(), texts.end());
  for (std::uint64_t i = 0; i < whole.size(); ++i) {
    const Variables values = whole.variables(whole.at(i));
    const auto holds = [&](const Expression& rule) { return rule.evaluate(values).truthy(); };
    if (std::ranges::all_of(constraints, holds)) expected.insert(whole.point_at(i));
  }
  RC_PRE(!expected.empty());

  const Space space(integers(4, 4), constraints);
  std::set<Point> listed;
  for (std::uint64_t i = 0; i < space.size(); ++i) listed.insert(space.point_at(i));
  RC_ASSERT(space.size() == expected.size());
  RC_ASSERT(listed == expected);
  const Point any = whole.sample_point(random);
  RC_ASSERT(space.valid(any) == expected.contains(any));
  RC_ASSERT(expected.contains(space.repair(any, random)));
  for (const Point& neighbour : space.neighbours(any)) RC_ASSERT(expected.contains(neighbour));
}

TEST(Space, SamplesUniformly) {
  const Space space = space_with(integers(2, 4), {"x0 <= x1"});
  Random random(1);
  std::map<Point, int> counts;
  for (int i = 0; i < 10'000; ++i) ++counts[space.sample_point(random)];
  ASSERT_EQ(counts.size(), 10);
  for (const auto& entry : counts) EXPECT_NEAR(entry.second, 1'000, 120);
}

TEST(Space, CountsAChainTooLongToWalk) {
  std::vector<std::string> texts;
  for (int i = 1; i < 20; ++i) texts.push_back(fmt::format("x{} <= x{}", i - 1, i));
  const Space space = space_with(integers(20, 31), texts);
  EXPECT_EQ(space.count().text(), "47129212243960");  // 50 choose 20
  EXPECT_TRUE(satisfies(space, space.at(space.size() - 1)));
  expect_varied_valid_samples(space);
}

TEST(Space, EstimatesWhatItCannotCount) {
  const Space space = space_with(integers(3, 10'000'000), {"x0 < x1 < x2"});
  EXPECT_FALSE(space.listed());
  EXPECT_NEAR(space.count().estimate / 1e21, 1.0 / 6, 0.02);
  EXPECT_REJECTED(space.size(), "too many to list");
  expect_varied_valid_samples(space);
}

TEST(Space, FindsVeryRareConfigurations) {
  const Space space =
      space_with(integers(4, 10'000'000), {"x0 + x1 + x2 + x3 == 54321", "x0 % 64 == 0"});
  EXPECT_THAT(space.count().text(), testing::StartsWith("fewer than"));
  expect_varied_valid_samples(space);
}

TEST(Space, ConstrainsRealsAndPermutations) {
  const Space space =
      space_with({Parameter::real("a", -1, 1), Parameter::real("b", 1e-6, 1, Scale::log),
                  Parameter::permutation("order", {"i", "j", "k", "l"})},
                 {"abs(a - b) < 0.01", "order[0] != 'k'"});
  EXPECT_EQ(space.count().text(), "unlimited");
  expect_varied_valid_samples(space);
  EXPECT_EQ(space_with({space.parameters()[2]}, {"order[0] != 'k'"}).size(), 18);
}

RC_GTEST_PROP(Parameter, EveryRealLevelReadsBack, (std::uint64_t seed, bool logarithmic)) {
  Random random(seed);
  const double low = std::exp(10 * random.normal());
  const double high = low * (1 + 1e-6 + std::exp(5 * random.normal()));
  const Parameter real =
      logarithmic ? Parameter::real("r", low, high, Scale::log) : Parameter::real("r", -high, low);
  const auto level = static_cast<Level>(random.below(real.levels()));
  RC_ASSERT(real.level_of(real.at(level)) == level);
}

TEST(Space, TreatsDivisionByZeroAsUnsatisfied) {
  EXPECT_EQ(space_with({Parameter::integer("unroll", 0, 4)}, {"4 % unroll == 0"}).size(), 3);
}

TEST(Space, NamesTheConstraintsThatEmptyIt) {
  const std::string error =
      test::error_of([] { space_with(integers(3, 4), {"x0 < x1", "x2 <= x1", "x1 < x0"}); });
  EXPECT_THAT(error, testing::EndsWith("\n  'x0 < x1'\n  'x1 < x0'"));
  EXPECT_REJECTED(space_with(integers(1, 1), {"x0 > 1"}), "the space is empty");
  EXPECT_REJECTED(space_with({Parameter::real("a", 0, 1)}, {"a > 2"}), "the space seems empty");
  EXPECT_REJECTED(space_with(integers(1, 2), {"x0 < 'a'"}), "int and str, with x0=1");
}

TEST(Space, KeepsAListAsGiven) {
  const std::vector<Configuration> rows = {{64, "row"}, {32, "col"}, {64.0, "row"}, {32, "row"}};
  const Space space = Space::from_list({"tile", "layout"}, rows);
  ASSERT_EQ(space.size(), 3);
  EXPECT_EQ(space.text(space.at(1)), "layout='col',tile=32");
  EXPECT_FALSE(space.contains({64, "col"}));
  EXPECT_TRUE(space.match({{"tile", 32.0}, {"layout", "row"}, {"other", 1}}));
  EXPECT_FALSE(space.match({{"tile", 32}}));
}

TEST(Space, SpellsEqualConfigurationsAlike) {
  EXPECT_EQ(configuration_text({{"b", true}, {"a", 2.0}}), "a=2,b=1");
  EXPECT_NE(configuration_text({{"a", "1"}}), configuration_text({{"a", 1}}));
  EXPECT_NE(configuration_text({{"a=1,b", 2}}), configuration_text({{"a", 1}, {"b", 2}}));
}

TEST(T1, ReadsEveryKindOfParameter) {
  const Space space = t1(R"json(
      {"Name": "block", "Type": "uint", "Values": "[2**i for i in range(5, 8)]", "Default": [64]},
      {"Name": "fast", "Type": "bool", "Values": "[true, False]", "Default": 1},
      {"Name": "layout", "Type": "string", "Values": ["row", "col"], "Default": "col"},
      {"Name": "depth", "Type": "int", "Range": [0, 100, 10], "Default": 20},
      {"Name": "rate", "Type": "float", "Range": [0.001, 10], "Scale": "log", "Default": 0.1},
      {"Name": "order", "Type": "permutation", "Values": "range(2)", "Default": [1, 0]})json",
                         R"({"Expression": "block > depth", "Parameters": []}, "fast or depth")");
  EXPECT_EQ(space.text(space.default_configuration().value_or(Configuration())),
            "block=64,depth=20,fast=1,layout='col',order=[1, 0],rate=0.1");
  EXPECT_EQ(Expression("max(block) + len(depth)").evaluate(space.value_lists()), 139);
  expect_varied_valid_samples(space);
}

TEST(T1, TakesNumbersInQuotesWhereTheTypeIsANumber) {
  const Space space = t1(R"({"Name": "n", "Type": "INT", "Values": ["16", "4"], "Default": "16"},
      {"Name": "s", "Type": "string", "Values": ["16", "4"], "Default": "16"})");
  EXPECT_EQ(space.text(space.default_configuration().value_or(Configuration())), "n=16,s='16'");
}

TEST(T1, SaysWhereAFaultIs) {
  const std::string tile = R"({"Name": "tile", "Type": "int", "Values": "[1, 2]"})";
  EXPECT_REJECTED(t1(tile, R"("tile > 0", "tiles > 1")"),
                  "a.json: ConfigurationSpace.Conditions[1]: column 1: unknown name 'tiles'");
  EXPECT_REJECTED(t1(tile + R"(, {"Name": "b", "Type": "int", "Values": "[1,"})"),
                  "a.json: ConfigurationSpace.TuningParameters[1].Values: column 4");
  EXPECT_REJECTED(t1(R"({"Name": "b", "Type": "int", "Values": [1.5]})"),
                  "[0]: expected an integer");
  EXPECT_REJECTED(t1(R"({"Name": "b", "Type": "int", "Values": []})"), "has no values");
  EXPECT_REJECTED(t1(R"({"Name": "b", "Type": "int"})"), "\"Values\" is missing");
  EXPECT_REJECTED(t1(R"({"Name": "b", "Type": "long"})"), "is 'long'; expected int");
  EXPECT_REJECTED(t1(tile + "," + tile), "a.json: two parameters are named 'tile'");
  EXPECT_REJECTED(t1(""), "must list a parameter");
}

TEST(T1, CountsThePublicSpacesAsKernelTunerDoes) {
  SKIP_WITHOUT_SHARED("tuning/t1");
  const std::map<std::string, std::uint64_t> sizes = {
      {"hotspot-CAFF", 349'853},   {"hotspot_milo", 82'984},      {"gemm_milo", 116'928},
      {"convolution_milo", 4'362}, {"dedispersion_milo", 11'130}, {"KernelTuningCudaScript", 4}};
  for (const auto& [name, size] : sizes) {
    const JsonDocument document(test::shared_path("tuning/t1/" + name + ".json"));
    EXPECT_EQ(read_t1_space(document.root()).size(), size) << name;
  }
}

}  // namespace
}  // namespace tilewise
