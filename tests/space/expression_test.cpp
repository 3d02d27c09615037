#include "space/expression.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "support/support.hpp"

namespace tilewise {
namespace {

std::string evaluated(const std::string& text) {
  const Variables variables = {{"x", 7}, {"y", -2.5}, {"sizes", Value(Value::List{4, 5, 6, 7})}};
  return Expression(text).evaluate(variables).repr();
}

std::string times(const std::string& piece, int count) {
  std::string text;
  while (count-- > 0) text += piece;
  return text;
}

using Cases = std::initializer_list<std::pair<const char*, const char*>>;

void expect_values(Cases cases) {
  for (const auto& [text, value] : cases) EXPECT_EQ(evaluated(text), value) << text;
}

TEST(Expression, ComputesAsPythonDoes) {
  expect_values({
      {"-7 // 2, -7 % 2, 7 % -2, 7 / 2, 8 / 2", "[-4, 1, -1, 3.5, 4.0]"},
      {"1 // 0.1, 1 % 0.1, -0.0 // 3, 6 % -3.0", "[9.0, 0.09999999999999995, -0.0, -0.0]"},
      {"32 % ((8 * 16) / 32)", "0.0"},
      {"-2 ** 2, 2 ** -1, 2 ** 3 ** 2, (-2) ** 63", "[-4, 0.5, 512, -9223372036854775808]"},
      {"1 + 2 << 3 & 0xff | 0b1 ^ 0o2, ~x, -x >> 100", "[27, -8, -1]"},
      {"True + True, True & False, -True", "[2, False, -1]"},
      {"round(2.5), round(3.5), round(2.675, 2), round(1250, -2)", "[2, 4, 2.67, 1200]"},
      {"1e16, 1e15, 1e-5, 1_000, .5", "[1e+16, 1000000000000000.0, 1e-05, 1000, 0.5]"},
      {"2 ** 53 + 1 == 2.0 ** 53", "False"},
      {"int(y), math.floor(y), ceil(y), abs(y), int('12'), math.gcd(12, -18)",
       "[-2, -3, -2, 2.5, 12, 6]"},
  });
}

TEST(Expression, ChainsAndShortCircuits) {
  expect_values({
      {"1 < x <= 7 != 8, 3 > 2 > 2, 1 > 2 > 1 / 0", "[True, False, False]"},
      {"0 or x, 0 and 1 / 0, [] or 'b', not x == 8", "[7, 0, 'b', True]"},
      {"1 / 0 if x < 0 else 2 if y > 0 else 3", "3"},
      {"x in (1, 7.0), x not in {7}, 'a' in 'cab', x is not None", "[True, False, True, True]"},
      {"'a' == 1, [1, 2] < [1, 2, 0]", "[False, True]"},
  });
}

TEST(Expression, BuildsLists) {
  expect_values({
      {"[1, 2] + list(range(32, 96 + 1, 32))", "[1, 2, 32, 64, 96]"},
      {"[2**i for i in range(5) if i != 1]", "[1, 4, 8, 16]"},
      {"[a * b for a in (1, 10) for b in range(a, a + 2)]", "[1, 2, 100, 110]"},
      {"[x for x in range(x, 5, -1)] + [x]", "[7, 6, 7]"},
      {"sizes[0] + max(sizes) - 1, sizes[-1], sizes[::-2], sizes[9:]", "[10, 7, [7, 5], []]"},
      {"sum(s for s in sizes), all([]), sorted({3, 1, 3.0})", "[22, True, [1, 3]]"},
      {"len('µs'), 'ab' * 2, str(1.0) + \"'\"  # a comment", "[2, 'abab', \"1.0'\"]"},
  });
}

TEST(Expression, ListsTheNamesThatItReads) {
  EXPECT_THAT(Expression("b * a + sum(i for i in c) + b").names(),
              testing::ElementsAre("b", "a", "c"));
  EXPECT_EQ(Expression("b - a").evaluate_with(std::vector<Value>{5, 3}), 2);
}

TEST(Expression, PointsAtAFault) {
  EXPECT_EQ(test::error_of([] { Expression("block * (tile + ", "a.json: Conditions[1]"); }),
            "a.json: Conditions[1]: column 17: expected a value, but the text ends\n"
            "  block * (tile + \n"
            "                  ^");
  for (const auto& [text, message] : Cases{
           {"1 + size", "column 5: unknown name 'size'; did you mean 'sizes'?"},
           {"1 + x // (x - 7)", "column 7: division by zero"},
           {"x && y", "write 'and'"},
           {"x = 1", "write '=='"},
           {"x < 'a'", "int and str"},
           {"sizes[4]", "index 4 is outside"},
           {"range(2.0)", "expected an int"},
           {"abs(1, 2)", "at most 1"},
           {"010", "may not start with 0"},
           {"'abc", "never closed"},
           {"", "expected a value"},
           {"y ** 0.5", "not a real number"},
       }) {
    EXPECT_REJECTED(evaluated(text), message);
  }
}

TEST(Expression, CanOnlyCompute) {
  EXPECT_REJECTED(evaluated("__import__('os')"), "unknown function");
  EXPECT_REJECTED(evaluated("x.real"), "attributes");
  EXPECT_REJECTED(evaluated("().__class__"), "unexpected '.'");
  EXPECT_REJECTED(evaluated("lambda: 0"), "lambdas");
}

TEST(Expression, RefusesWhatIsPastItsLimits) {
  for (const char* text :
       {"9 ** 9 ** 9", "1 << 63", "-(-2) ** 63", "(-2) ** 63 // -1", "int(1e19)"}) {
    EXPECT_REJECTED(evaluated(text), "64 bits");
  }
  EXPECT_REJECTED(evaluated("range(10 ** 12)"), "at most 1000000 items");
  EXPECT_REJECTED(evaluated("'ab' * 2 ** 62"), "at most 1000000 items");
  EXPECT_REJECTED(evaluated("[[[0] * 999] * 999] * 999"), "steps");
  EXPECT_REJECTED(evaluated("[0 for a in range(9999) for b in range(9999) if 0]"), "steps");
  EXPECT_REJECTED(evaluated(times("(", 9'000)), "nested more than");
  EXPECT_REJECTED(evaluated(times("-", 9'000)), "nested more than");
  EXPECT_REJECTED(evaluated(times("2**", 9'000)), "nested more than");
  EXPECT_REJECTED(evaluated(times("1+", 9'000)), "operations in a row");
  EXPECT_REJECTED(evaluated(times(" ", 70'000)), "longer than the limit");
}

RC_GTEST_PROP(Expression, QuotientAndRemainderMakeUpTheDividend, (int a, int b)) {
  RC_PRE(b != 0);
  const Expression identity("a // b * b + a % b == a and 0 <= a % b / b < 1");
  RC_ASSERT(identity.evaluate({{"a", a}, {"b", b}}).truthy());
}

RC_GTEST_PROP(Value, ReadsBackFromItsRepr, (int integer, double real, bool truth)) {
  const Value value(Value::List{integer, real, truth, "it's \"x\"\\\n", Value()});
  RC_ASSERT(Expression(value.repr()).evaluate().repr() == value.repr());
}

TEST(Value, HasAPlainTextForm) {
  EXPECT_EQ(Value(Value::List{true, 2.0, "row"}).text(), "1,2.0,row");
  EXPECT_EQ(Value::from_text("32").repr(), "32");
  EXPECT_EQ(Value::from_text("1e3").repr(), "1000.0");
  EXPECT_EQ(Value::from_text("nan").repr(), "'nan'");
  EXPECT_REJECTED(Value(2.5).as_integer(), "expected an integer, but got 2.5");
}

}  // namespace
}  // namespace tilewise
