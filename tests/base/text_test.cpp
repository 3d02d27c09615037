#include "base/text.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "base/hash.hpp"
#include "base/math.hpp"
#include "base/parallel.hpp"
#include "base/progress.hpp"
#include "support/support.hpp"

namespace tilewise {
namespace {

using testing::ElementsAre;

TEST(Text, TrimsSpacesOfEveryKind) {
  EXPECT_EQ(trim(" \t\u00A0a b\r\n\u00A0"), "a b");
  EXPECT_EQ(trim("  "), "");
}

TEST(Text, SplitKeepsEmptyPieces) {
  EXPECT_THAT(split("a,,b,", ','), ElementsAre("a", "", "b", ""));
}

RC_GTEST_PROP(Text, JoinUndoesSplit, (const std::string& text)) {
  RC_ASSERT(join(split(text, 'a'), "a") == text);
}

RC_GTEST_PROP(Text, IntegersReadBack, (std::int64_t value)) {
  RC_ASSERT(parse_integer(std::to_string(value), "x") == value);
}

TEST(Text, NumbersMustBeAllOfTheText) {
  EXPECT_EQ(to_integer(" +12 "), 12);
  EXPECT_EQ(to_real("-1.5e3"), -1500);
  for (const char* text : {"", "+", "+-1", "12x", "1 2", "0x10", "nan", "inf", "1e999"}) {
    EXPECT_FALSE(to_integer(text)) << text;
    EXPECT_FALSE(to_real(text)) << text;
  }
  EXPECT_REJECTED(parse_integer("4O96", "--top"), "--top: expected a whole number, got '4O96'");
  EXPECT_REJECTED(parse_integer("9223372036854775808", "m"), "too large");
  EXPECT_REJECTED(parse_real("fast", "--limit"), "--limit: expected a finite number");
}

TEST(Text, SuggestsOnlyCloseNames) {
  const std::vector<std::string> known{"h100", "budget", "m"};
  EXPECT_EQ(did_you_mean("bugdet", known), "; did you mean 'budget'?");
  EXPECT_EQ(did_you_mean("H100", known), "; did you mean 'h100'?");
  EXPECT_EQ(did_you_mean("seed", known), "");
  EXPECT_EQ(did_you_mean("k", known), "");
}

TEST(Text, QuotedTextIsOneShortLine) {
  EXPECT_EQ(in_quotes("a\nb\x1B"), "'a\\nb\\x1b'");
  EXPECT_EQ(in_quotes(std::string(59, 'x') + "éé"), "'" + std::string(59, 'x') + "...'");
}

RC_GTEST_PROP(Math, RoundsUpToTheNextMultiple, (std::uint32_t value, std::uint16_t step)) {
  const std::int64_t multiple = step + 1;
  const std::int64_t rounded = round_up(std::int64_t{value}, multiple);
  RC_ASSERT(rounded % multiple == 0 && rounded >= value && rounded - value < multiple);
}

TEST(Hash, IsXxh3AndKeepsFieldsApart) {
  EXPECT_EQ(digest(""), "99aa06d3014798d86001c324468d497f");
  EXPECT_NE(Hasher().add("ab").add("c").hex(), Hasher().add("a").add("bc").hex());
}

TEST(Progress, EstimatesTheTimeLeft) {
  EXPECT_EQ(describe_progress(5, 20, 10, 8), "[==      ] 5/20, 30 s left");
  EXPECT_EQ(describe_progress(0, 20, 10, 0), "0/20");
  EXPECT_EQ(describe_progress(7, 0, 600, 8), "7 in 10 min");
}

TEST(Parallel, VisitsEachIndexOnce) {
  std::vector<int> visits(1000);
  parallel_for(visits.size(), [&](std::size_t i) { ++visits[i]; }, 4);
  EXPECT_THAT(visits, testing::Each(1));
}

TEST(Parallel, RethrowsTheFailureOfTheLowestIndex) {
  const auto body = [](std::size_t i) {
    if (i >= 17) throw InputError("index " + std::to_string(i) + ".");
  };
  EXPECT_REJECTED(parallel_for(1000, body, 4), "index 17.");
}

}  // namespace
}  // namespace tilewise
