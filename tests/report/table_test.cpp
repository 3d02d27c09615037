#include "report/table.hpp"

#include <cmath>

#include "support/support.hpp"

namespace tilewise::report {
namespace {

ResultTable timings() {
  ResultTable table({{"name"}, {"m"}, {"us", 1, "time (µs)"}, {"swap"}});
  table.add_row({"=SUM(A1)", 4096, 12.345, true});
  table.add_row({"µ, \"b\"\n", std::optional<int>(), NAN, false});
  return table;
}

TEST(ResultTable, AlignsTextLeftAndNumbersRight) {
  EXPECT_EQ(timings().render(Format::table),
            "name         m  time (µs)  swap\n"
            "=SUM(A1)  4096       12.3   yes\n"
            "µ, \"b\"       -        nan    no\n");
}

TEST(ResultTable, TextStaysTextInCsv) {
  EXPECT_EQ(timings().render(Format::csv),
            "name,m,us,swap\n'=SUM(A1),4096,12.345,1\n\"µ, \"\"b\"\"\n\",,nan,0\n");
}

TEST(ResultTable, JsonKeepsTypes) {
  EXPECT_EQ(timings().render(Format::json), R"json([
  {"name": "=SUM(A1)", "m": 4096, "us": 12.345, "swap": true},
  {"name": "µ, \"b\"\n", "m": null, "us": null, "swap": false}
]
)json");
  EXPECT_EQ(ResultTable({{"m"}}).render(Format::json), "[]\n");
}

TEST(ResultTable, PeopleSeeFourDigits) {
  EXPECT_EQ(display(3.14159), "3.142");
  EXPECT_EQ(display(123456.7), "123457");
}

TEST(ResultTable, ParsesTheFormat) {
  EXPECT_EQ(parse_format("CSV"), Format::csv);
  EXPECT_REJECTED(parse_format("xml"), "expected table, csv or json, got 'xml'");
}

}  // namespace
}  // namespace tilewise::report
