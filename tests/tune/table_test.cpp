#include <rapidcheck/gtest.h>

#include <algorithm>
#include <cmath>

#include "support/support.hpp"
#include "tilewise/tune.hpp"
#include "tune/sizes/cover.hpp"

namespace tilewise {
namespace {

TEST(DispatchTable, AnswersFromCpp) {
  const std::string file = "tests/faults/formats/table-1.json";
  const tuning::Table table(file, "Example GPU");
  const auto tile_for = [&](std::int64_t n) {
    return std::get<std::int64_t>(table.lookup({n}).at("tile"));
  };
  EXPECT_EQ(table.sizes(), std::vector<std::string>{"n"});
  EXPECT_EQ(tile_for(1024), 32);
  EXPECT_EQ(tile_for(1000), 8);
  EXPECT_EQ(table.find({1e6}), nullptr);
  EXPECT_REJECTED(tile_for(1'000'000), "answers from 32 to 32768");
  EXPECT_REJECTED(table.lookup({}), "takes 1 sizes");
  EXPECT_REJECTED(tuning::Table(file, "Another GPU"), "is for 'Example GPU'");
  EXPECT_NE(tuning::Table(file, "Example GPU", true).find({1e6}), nullptr);
}

RC_GTEST_PROP(Cover, NoOneSwapImprovesIt, ()) {
  constexpr std::size_t sizes = 5;
  const auto row = rc::gen::container<std::vector<double>>(
      sizes, rc::gen::element(0.0, 0.125, 0.25, 1.0, HUGE_VAL));
  const auto losses = *rc::gen::container<std::vector<std::vector<double>>>(6, row);
  const auto most = *rc::gen::inRange<std::size_t>(1, 5);
  const auto total = [&](const std::vector<std::size_t>& chosen) {
    double sum = 0;
    for (std::size_t size = 0; size < sizes; ++size) {
      double least = 1000;
      for (const std::size_t candidate : chosen) least = std::min(least, losses[candidate][size]);
      sum += least;
    }
    return sum;
  };
  const std::vector<std::size_t> chosen = choose_cover(losses, most);
  RC_ASSERT(chosen.size() <= most);
  std::vector<std::size_t> other = chosen;
  other[*rc::gen::inRange<std::size_t>(0, chosen.size())] = *rc::gen::inRange<std::size_t>(0, 6);
  RC_ASSERT(total(chosen) <= total(other));
}

}  // namespace
}  // namespace tilewise
