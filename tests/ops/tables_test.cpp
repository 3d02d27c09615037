#include "ops/gemm/tables.hpp"

#include "support/support.hpp"

namespace tilewise::gemm {
namespace {

Problem listed_problem(const std::string& columns, const std::string& cells) {
  return problems_in(Table::parse("M,N,K," + columns + "\n8,512,4096," + cells, "shapes.csv"))
      .at(0);
}

TEST(ProblemList, TakesTypesAsLibrariesPrintThem) {
  for (const auto& [text, type] : {std::pair{"torch.bfloat16", DType::bf16},
                                   {"torch.half", DType::f16},
                                   {"np.float16", DType::f16},
                                   {"jax.numpy.bfloat16", DType::bf16},
                                   {"torch.float8_e4m3fn", DType::e4m3},
                                   {"tl.float8e5", DType::e5m2}}) {
    EXPECT_EQ(listed_problem("dtype", text).dtype, type) << text;
  }
  EXPECT_EQ(listed_problem("outdtype", "torch.float").out_dtype, DType::f32);
  EXPECT_REJECTED(listed_problem("dtype", "torch.int8"), "line 2, column 'dtype' is 'torch.int8'");
  EXPECT_REJECTED(listed_problem("dtype", "torch.float8_e4m3fnuz"), "expected one of");
}

TEST(ProblemList, TakesColumnsAsOtherToolsNameThem) {
  for (const char* name : {"B", "batch", "Batch Size", "batch_count", "num_groups"}) {
    EXPECT_EQ(listed_problem(name, "16").batch, 16) << name;
  }
  EXPECT_EQ(listed_problem("B,batch", "4,16").batch, 16);
  EXPECT_EQ(listed_problem("A,B", "bf16:row,bf16:column").batch, 1);
  EXPECT_EQ(listed_problem("bias,act", "True,GELU").epilogue, (Epilogue{true, Activation::gelu}));
  EXPECT_EQ(listed_problem("a_dtype,b_dtype", "fp16,half").dtype, DType::f16);
  EXPECT_REJECTED(listed_problem("a_dtype,b_dtype", "bf16,f16"), "expected A's type, bf16");
  EXPECT_REJECTED(listed_problem("a_dtype,in_dtype", "bf16,f16"),
                  "'in_dtype' and 'a_dtype' differ");
}

TEST(ProblemList, SpellsDetailsInOneCellAndReadsThemBack) {
  EXPECT_EQ(listed_problem("a_dtype,b_dtype", "bf16,fp8").weights, WeightFormat{Packing::fp8});
  const Problem problems[] = {
      {.m = 8, .n = 16, .k = 64, .weights = {Packing::int4, 64, true}},
      {.m = 8, .n = 16, .k = 64, .weights = {Packing::int8, 0}},
      {.m = 8, .n = 16, .k = 64, .dtype = DType::e4m3, .weights = {Packing::mxfp4, 32}},
      {.m = 8,
       .n = 16,
       .k = 64,
       .dtype = DType::e4m3,
       .epilogue = {.activation = Activation::clamped_swiglu, .quantize = true},
       .scaling = Scaling::block,
       .batch = 4,
       .grouping = Grouping::unpadded,
       .top_k = 2,
       .gathers = true,
       .scale_blocks = {1, 32, ScaleType::e8m0}}};
  for (Problem problem : problems) {
    problem.out_dtype = DType::bf16;
    const std::string text = fmt::format("{}\n{}\n", problem_columns, csv_cells(problem));
    EXPECT_EQ(problems_in(Table::parse(text, "test")).front(), problem) << text;
  }
  const Table apart =
      Table::parse("n,k,b_dtype,group_size,zero_points\n16,64,int4,32,yes\n", "test");
  EXPECT_EQ(problems_in(apart).front().weights, (WeightFormat{Packing::int4, 32, true}));
  EXPECT_REJECTED(listed_problem("dtype", "bf16*mxfp4_g64"), "mxfp4's groups are of 32");
  EXPECT_REJECTED(listed_problem("dtype", "bf16*int4_sym"), "int4_g64_zp");
}

TEST(ProblemList, NamesTheColumnsThatItPassesOver) {
  const Table table = Table::parse("Name,B,m,n,k,trans_a,heads,time_us\nup,2,8,8,8,1,4,9\n", "it");
  EXPECT_THAT(unread_columns(table), testing::ElementsAre("trans_a", "heads"));
}

}  // namespace
}  // namespace tilewise::gemm
