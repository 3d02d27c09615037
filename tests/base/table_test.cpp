#include "base/table.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "base/csv.hpp"
#include "base/text.hpp"
#include "support/support.hpp"

namespace tilewise {
namespace {

using testing::ElementsAre;

Table table_of(std::string_view text, const std::vector<std::string>& required = {}) {
  return Table::parse(text, "t.csv", required);
}

class SavedTable : public testing::TestWithParam<const char*> {};

TEST_P(SavedTable, ReadsLikeTheCleanOne) {
  for (const auto& required : {std::vector<std::string>{}, {"tile_m", "time"}}) {
    const Table table = table_of(GetParam(), required);
    ASSERT_EQ(table.rows(), 2);
    EXPECT_EQ(table.text(1, table.column("name")), "up");
    EXPECT_EQ(table.integer(0, table.column("tile_m")), 1024);
    EXPECT_THAT(table.reals(table.column("time")), ElementsAre(1.25, 1500));
  }
}

INSTANTIATE_TEST_SUITE_P(
    Table, SavedTable,
    testing::Values(
        "name,tile_m,time\nqkv,1024,1.25\nup,64,1500\n",
        "name,tile_m,time\r\n\r\nqkv,1024,1.25\r  \nup,64,1500\r\n,,\r\n",
        "Name ,Tile M, TIME,\n qkv , 1024.0, 125e-2,\n\"up\", \"64\",1500,",
        "time\ttile_m\tname\n1.25\t1024\tqkv\n1500\t64\tup\n",
        "name;tile_m;time\nqkv;1.024;1,25\nup;64;1.500\n",
        "name;tile_m;time\nqkv;1\u00A0024;1,25\nup;64;1 500,0\n",
        "name,tile_m,time\nqkv,\"1,024\",1.25\nup,64,\"1,500\"\n",
        "name,tile_m,time\nqkv,1024,\"1,25\"\nup,64,1500\n",
        "sep=;\nname;tile_m;time\nqkv;1024;1.25\nup;64;1500\n",
        "Timings,,\nExported,2025-01-01,\n,,\nname,tile_m,time\nqkv,1024,1.25\nup,64,1500\n",
        "Layer,Result,\nname,tile_m,time\n,(rows),[us]\nqkv,1024,1.25\nup,64,1500\n",
        "name,Std,tile_m,time\n,,rows,us\nqkv,2,1024,1.25\nup,1,64,1500\n",
        "name,tile_m,time\nqkv,1024,1.25\nup,64,1500\nTotal,1088,1501.25\n",
        ",name,tile_m,time\n0,qkv,1024,1.25\n1,up,64,1500\n",
        "# name,tile_m,time\nqkv,1024,1.25\n# down,1,2\nup,64,1500\n",
        "```csv\nname,tile_m,time\nqkv,1024,1.25\nup,64,1500\n```\n"));

TEST(Table, ErrorsNameTheFileLineAndColumn) {
  const Table table = table_of("name,m\n\"two\nlines\",1.5\n\nx,big\ny\nz,1e19\n");
  EXPECT_EQ(table.text(0, 0), "two\nlines");
  EXPECT_REJECTED(table.integer(0, 1), "t.csv: line 2, column 'm': expected a whole number, got");
  EXPECT_REJECTED(table.real(1, 1), "line 5, column 'm': expected a finite number, got 'big'");
  EXPECT_REJECTED(table.real(2, 1), "got an empty cell");
  EXPECT_REJECTED(table.integer(3, 1), "fits 64 bits");
  EXPECT_REJECTED(table.column("nmae"), "no column 'nmae' among 'name', 'm'; did you mean 'name'?");
}

TEST(Table, RefusesToGuessAnAmbiguousNumber) {
  EXPECT_REJECTED(table_of("a;b\n1.234;2\n").real(0, 0), "could mean 1.234 or 1234");
  EXPECT_REJECTED(table_of("a,b\n\"1,000\",2\n").integer(0, 0), "could mean 1.000 or 1000");
  EXPECT_EQ(table_of("a;b\n5.000;2\n16;2\n").integer(0, 0), 5000);
  EXPECT_EQ(table_of("a,b\n1.234,2\n").real(0, 0), 1.234);
  EXPECT_EQ(table_of("a;b\n1.234;0.5\n").real(0, 0), 1.234);
}

TEST(Table, RefusesABrokenShape) {
  EXPECT_REJECTED(table_of("\n"), "t.csv is empty");
  EXPECT_REJECTED(table_of("1,2\n3,4\n"), "add a header");
  EXPECT_REJECTED(table_of("a,b\n1,5,2,5\n"), "line 2 has 4 cells, but the header names 2");
  EXPECT_REJECTED(table_of("y\n1,5\n2,5\n"), "line 2 has 2 cells");
  EXPECT_REJECTED(table_of("a,b\n1,2\n\"3,4\n"), "line 3: a quote opens and never closes");
  EXPECT_REJECTED(table_of("m,n\n1,2\n", {"m", "k"}), "no column 'k'");
  EXPECT_REJECTED(table_of("a,a\n1,2\n").column("a"), "columns 1 and 2 are both named 'a'");
  EXPECT_REJECTED(table_of("a" + std::string(20000, ',')), "limit of 16384 columns");
}

TEST(Table, KeepsRowsThatOnlyLookSpecial) {
  EXPECT_EQ(table_of("op,time\nmax,1\nmin,2\nsum,4\n").rows(), 3);
  EXPECT_EQ(table_of("id,time\n#1,1\n#2,2\n").rows(), 2);
  EXPECT_EQ(table_of("size,128,256\nx,1,2\n").rows(), 1);
  EXPECT_EQ(table_of(",kind,mode\nr,a,b\ns,c,d\n").rows(), 2);
  EXPECT_EQ(table_of("m,n\n").rows(), 0);
}

TEST(Table, SpellsAccentsOneWay) {
  const Table table = table_of("dure\u0301e,kind\n1,cafe\u0301\n");
  EXPECT_EQ(table.column("durée"), table.column("dure\u0301e"));
  EXPECT_EQ(table.text(0, 1), "café");
}

TEST(Table, TellsNumbersFromWords) {
  const Table table = table_of("p,P,dtype\n1,x,BF16\nn/a,2,f8\n");
  EXPECT_TRUE(table.is_numeric(table.column("p")));
  EXPECT_FALSE(table.is_numeric(table.column("P")));
  EXPECT_TRUE(table.is_missing(1, 0));
  const std::string_view types[] = {"f16", "bf16"};
  EXPECT_EQ(table.keyword(0, 2, types), 1);
  EXPECT_REJECTED(table.keyword(1, 2, types), "expected one of f16, bf16, got 'f8'");
}

rc::Gen<std::string> awkward_text() {
  return rc::gen::container<std::string>(rc::gen::elementOf(std::string("a1,;\t\"'=-#. \r\n")));
}

RC_GTEST_PROP(Table, WrittenCellsReadBack, ()) {
  const std::string text = *awkward_text();
  const Table table = table_of("a,b\n" + csv_cell(text) + ",1\n", {"a", "b"});
  RC_ASSERT(table.text(0, 0) == trim(text));
}

RC_GTEST_PROP(Table, AnyTextIsReadOrRefused, ()) {
  try {
    const Table table = table_of(*awkward_text());
    for (std::size_t row = 0; row < table.rows(); ++row) {
      const std::string_view cell = table.text(row, table.names().size() - 1);
      RC_ASSERT(cell == trim(cell));
    }
  } catch (const InputError& error) {
    RC_ASSERT(std::string_view(error.what()).starts_with("t.csv"));
  }
}

}  // namespace
}  // namespace tilewise
