#include "ops/gemm/workload.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "gemm/params.cuh"
#include "ops/gemm/names.hpp"
#include "ops/gemm/tables.hpp"
#include "support/support.hpp"

namespace tilewise::gemm {
namespace {

TEST(Workload, AlignmentFollowsEachOperandsContiguousAxis) {
  EXPECT_TRUE(Workload::packed({35, 33, 64}).aligned_inputs());
  EXPECT_FALSE(Workload::packed({35, 33, 64}).aligned_output);
  EXPECT_FALSE(Workload::packed({64, 64, 68}).aligned_inputs());
  EXPECT_FALSE(Workload::packed({35, 64, 64, DType::bf16, Layout::col}).aligned_inputs());
  EXPECT_TRUE(
      Workload::packed({64, 64, 67, DType::bf16, Layout::col, Layout::row}).aligned_inputs());
  EXPECT_TRUE(Workload::packed({64, 68, 68, DType::tf32}).aligned_inputs());
  EXPECT_FALSE(Workload::packed({64, 64, 72, DType::e4m3}).aligned_inputs());
}

TEST(Workload, UnsupportedCombinationsSayWhatIsExpected) {
  EXPECT_REJECTED(validate({8, 8, 16, DType::e4m3, Layout::col}), "a_layout row and b_layout col");
  EXPECT_REJECTED(validate({.scaling = Scaling::row}), "for e4m3 and e5m2");
  EXPECT_REJECTED(
      validate({.dtype = DType::e5m2, .scaling = Scaling::block, .fast_accumulation = true}),
      "exclude fast accumulation");
  EXPECT_REJECTED(validate({.out_dtype = DType::e4m3}), "expected bf16, f16 or f32");
  EXPECT_REJECTED(validate({.n = 24, .epilogue = {.activation = Activation::swiglu}}), "n is 24");
  EXPECT_REJECTED(validate({.m = 200, .grouping = Grouping::contiguous}), "multiples of 128 rows");
  EXPECT_REJECTED(validate({.expected_m = 4}), "only masked groups");
  EXPECT_REJECTED(validate({}, {.group_alignment = 12}), "multiple of 8");
  EXPECT_REJECTED(validate({}, {.block_multiple_n = 0}), "1 or more");
  EXPECT_NO_THROW(validate({max_extent, 8, 8}));
}

TEST(Names, SizesAndEpiloguesAreReadAsPeopleWriteThem) {
  EXPECT_EQ(parse_size("1 × 4096X 0", {}), (Problem{1, 4096, 0}));
  EXPECT_EQ(parse_name<DType>(" Float16", "type"), DType::f16);
  EXPECT_EQ(parse_epilogue("Bias+GELU", "it"), (Epilogue{true, Activation::gelu}));
  EXPECT_REJECTED(parse_epilogue("gelu_bias", "it"), "in that order");
}

RC_GTEST_PROP(Tables, ProblemsAndConfigsSurviveCsv, ()) {
  const auto below = [](int limit) { return *rc::gen::inRange(0, limit); };
  const Problem problem{
      .m = below(1 << 20),
      .n = std::int64_t{16} * below(1000),
      .k = below(1 << 20),
      .dtype = static_cast<DType>(below(2)),
      .a_layout = static_cast<Layout>(below(2)),
      .b_layout = static_cast<Layout>(below(2)),
      .out_dtype = DType::f32,
      .epilogue = {below(2) == 1, static_cast<Activation>(below(5)), below(2) == 1},
      .batch = below(9)};
  const Config config{below(2) == 1,
                      below(257),
                      below(257),
                      below(513),
                      below(33),
                      static_cast<Schedule>(below(4)),
                      below(5),
                      below(5),
                      below(9),
                      below(2) == 1,
                      static_cast<StoreMethod>(below(2)),
                      static_cast<Raster>(below(2)),
                      below(33)};
  const Table table =
      Table::parse(fmt::format("{}\n{}\n", problem_columns, csv_cells(problem)), "test");
  RC_ASSERT(problems_in(table).front() == problem);
  RC_ASSERT(parse_config(csv_cells(config)) == config);
}

RC_GTEST_PROP(Divisor, IsExactBelowTwoToThe31, ()) {
  const auto number = [](unsigned low) {
    return std::max(
        low, *rc::gen::resize(100, rc::gen::inRange(0U, 1U << 31)) >> *rc::gen::inRange(0, 31));
  };
  const unsigned divisor = number(1);
  const unsigned multiple = 0x7fffffffU / divisor * divisor;
  for (const unsigned dividend : {number(0), multiple, multiple - 1, 0x7fffffffU}) {
    RC_ASSERT(kernel::Divisor::of(divisor).divide(dividend) == dividend / divisor);
  }
}

}  // namespace
}  // namespace tilewise::gemm
