#include "base/json.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <bit>
#include <cmath>

#include "base/encoding.hpp"
#include "support/support.hpp"

namespace tilewise {
namespace {

TEST(Json, ReadsWhatPeopleWrite) {
  const JsonDocument document(
      R"({ // The card.
        "url": "a://b,]", /* "hidden": 1, */ "sizes": ["1.5", 4.0, ], "time": NaN, "low": -Infinity,
      })",
      "gpu.json");
  const JsonView root = document.root();
  EXPECT_EQ(root.at("url").text(), "a://b,]");
  EXPECT_EQ(root.at("sizes").items().back().integer(), 4);
  EXPECT_EQ(root.at("sizes").items().front().real(), 1.5);
  EXPECT_FALSE(root.find("hidden"));
  EXPECT_EQ(root.real_or("time", 7), 7);
}

TEST(Json, KeepsTheOrderOfKeysAndTheLastOfARepeat) {
  const JsonDocument document(R"({"z": 1, "a": 2, "z": 3})", "x");
  const auto members = document.root().members();
  ASSERT_EQ(members.size(), 2);
  EXPECT_EQ(members[0].first, "z");
  EXPECT_EQ(members[0].second.integer(), 3);
}

TEST(Json, SyntaxErrorsNameTheLineAndColumn) {
  EXPECT_REJECTED(JsonDocument("{/* a\nb */\n \"m\" 1}", "p.json"), "p.json: line 3, column 6");
  EXPECT_REJECTED(JsonDocument("[,]", "p.json"), "line 1, column 2");
  EXPECT_REJECTED(JsonDocument("[1e999]", "p.json"), "too big");
  EXPECT_REJECTED(JsonDocument("[2e308]", "p.json"), "out of range");
  EXPECT_REJECTED(JsonDocument("[1, 2", "p.json"), "ends too soon");
  EXPECT_REJECTED(JsonDocument(std::string("[1]\0[2]", 7), "p.json"), "a zero byte");
  EXPECT_REJECTED(JsonDocument(" \n", "p.json"), "p.json is empty");
  EXPECT_REJECTED(JsonDocument(std::string(100000, '['), "p.json"), "limit of 100 levels");
}

TEST(Json, TypeErrorsNameThePath) {
  const JsonDocument document(R"({"caches": [{"bytes": 1.5, "ways": 1e19}], "nmae": "x"})",
                              "g.json");
  const JsonView root = document.root();
  const JsonView cache = root.at("caches").items().front();
  EXPECT_REJECTED(cache.at("bytes").integer(),
                  "g.json: caches[0].bytes: expected a whole number, got 1.5");
  EXPECT_REJECTED(cache.at("ways").integer(), "fits 64 bits");
  EXPECT_REJECTED(root.at("caches").text(), "got a list");
  EXPECT_REJECTED(root.at("name"), "the key 'name' is missing, but there is 'nmae'");
  EXPECT_REJECTED(root.allow_keys({"caches", "name"}), "unknown key 'nmae'; did you mean 'name'?");
}

TEST(Json, AnItemDoesNotCarryAllOfALongPath) {
  const JsonDocument document("{\"" + std::string(100000, 'k') + "\": [1]}", "g.json");
  const std::string place = document.root().members().front().second.items().front().place();
  EXPECT_LT(place.size(), 300);
  EXPECT_THAT(place, testing::EndsWith("kkk[0]"));
}

TEST(Json, TextIsSpeltAsInStoresOfVersion1) {
  EXPECT_EQ(json_string("\x1B[0m\"\\\t\n/µ\x7F"), "\"\\u001b[0m\\\"\\\\\\t\\n/µ\x7F\"");
}

TEST(Json, AnIntegerPast64BitsKeepsItsDigits) {
  const JsonView seed = JsonDocument("18446744073709551615", "x").root();
  EXPECT_EQ(seed.text(), "18446744073709551615");
  EXPECT_EQ(seed.real(), 0x1p64);
  EXPECT_REJECTED(seed.integer(), "fits 64 bits");
}

RC_GTEST_PROP(Json, NumbersReadBackToTheLastBit, (std::uint64_t bits, std::int64_t whole)) {
  const auto real = std::bit_cast<double>(bits * 0x9E3779B97F4A7C15);
  RC_PRE(std::isfinite(real));
  const auto items = JsonDocument(fmt::format("[{}, {}]", real, whole), "x").root().items();
  RC_ASSERT(items[0].real() == real && items[1].integer() == whole);
}

RC_GTEST_PROP(Json, TextReadsBack, (const std::string& bytes)) {
  const std::string text = as_utf8(bytes);
  const JsonDocument document(json_string(text), "x");
  RC_ASSERT(document.root().text() == text);
}

}  // namespace
}  // namespace tilewise
