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
  EXPECT_REJECTED(listed_problem("a_dtype,b_dtype", "bf16,fp8"), "'a_dtype' and 'b_dtype' differ");
}

TEST(ProblemList, NamesTheColumnsThatItPassesOver) {
  const Table table = Table::parse("Name,B,m,n,k,trans_a,heads,time_us\nup,2,8,8,8,1,4,9\n", "it");
  EXPECT_THAT(unread_columns(table), testing::ElementsAre("trans_a", "heads"));
}

}  // namespace
}  // namespace tilewise::gemm
