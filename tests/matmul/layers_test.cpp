// What quantised models and mixtures of experts need: packed weights, other scales, unpadded
// groups.

#include "matmul/harness.hpp"
#include "ops/gemm/mma/space.hpp"

namespace tilewise::test {
namespace {

WeightFormat any_weights(Dice& dice, DType dtype) {
  const Packing packing =
      gemm::is_fp8(dtype)
          ? dice.among({Packing::int4, Packing::int4, Packing::mxfp4, Packing::nvfp4})
          : static_cast<Packing>(dice.between(1, 5));
  const kernel::PackedLayout layout{{packing}, dtype};
  return {packing,
          layout.entry_bytes() == 1 ? gemm::usual_group_size(packing)
                                    : dice.among({0, 32, 64, 128, 256}),
          layout.is_integer() && dice.one_in(2)};
}

/// Some are empty, and some rows or depths may follow the last.
std::vector<std::int32_t> group_ends(Dice& dice, std::int64_t groups, std::int64_t total) {
  std::vector<std::int32_t> ends(groups);
  for (std::int32_t& end : ends) end = dice.between(0, static_cast<int>(total));
  if (dice.one_in(2)) ends.front() = static_cast<std::int32_t>(total);
  if (groups > 2) ends[2] = ends[1];
  std::ranges::sort(ends);
  return ends;
}

void add_unpadded_groups(Dice& dice, Case& each) {
  Problem& problem = each.problem;
  problem.grouping = Grouping::unpadded;
  problem.batch = dice.among({1, 3, 8, 33, 130, 1100});
  if (problem.batch > 8) problem.n = (problem.n % 128 + 16) / 16 * 16;
  if (problem.batch > 200) problem.k = 256;
  problem.top_k = dice.between(1, 4);
  problem.gathers = dice.one_in(2);
  if (dice.one_in(2)) each.placement.group_rows = group_ends(dice, problem.batch, problem.m);
}

Case layer_case(Dice& dice, DType dtype) {
  Case each = ragged_case(dice, dtype);
  Problem& problem = each.problem;
  problem.a_layout = Layout::row;
  problem.b_layout = Layout::col;
  problem.k = round_up(problem.k, 16);
  problem.epilogue.bias = dice.one_in(3);
  if (dice.one_in(2)) problem.epilogue.activation = static_cast<Activation>(dice.between(1, 7));
  if (gemm::activation_of(problem).gated) problem.n = round_up(problem.n, 16);
  if (gemm::is_fp8(dtype)) {
    problem.scaling = dice.among({Scaling::tensor, Scaling::row, Scaling::block, Scaling::block});
  }
  if (dice.one_in(8)) problem.out_dtype = DType::f32;
  each.alpha = 0.1F;
  return each;
}

Case packed_case(Dice& dice) {
  Case each = layer_case(dice, dice.among({DType::bf16, DType::bf16, DType::f16, DType::e4m3}));
  Problem& problem = each.problem;
  if (dice.one_in(3)) {
    add_unpadded_groups(dice, each);
  } else if (dice.one_in(4)) {
    problem.batch = 3;
  }
  problem.weights = any_weights(dice, problem.dtype);
  problem.k = round_up(problem.k, std::max(problem.weights.group_size, 1));
  return each;
}

/// Some tiles are all padding, and load nothing.
Case padded_case(Dice& dice) {
  Case each = layer_case(dice, dice.among({DType::bf16, DType::e4m3}));
  Problem& problem = each.problem;
  problem.grouping = Grouping::contiguous;
  problem.batch = 2;
  const std::vector<std::int64_t> rows{dice.between(1, 60), dice.between(1, 300)};
  each.constraints.group_alignment = each.placement.group_alignment = 256;
  each.placement.group_rows = pad_groups(rows, 256).group_rows;
  problem.m = std::ssize(each.placement.group_rows);
  problem.weights = any_weights(dice, problem.dtype);
  problem.k = round_up(problem.k, std::max(problem.weights.group_size, 1));
  return each;
}

Case scaled_case(Dice& dice) {
  Case each = layer_case(dice, dice.among({DType::e4m3, DType::e4m3, DType::e4m3, DType::bf16}));
  Problem& problem = each.problem;
  if (gemm::is_fp8(problem.dtype)) {
    problem.scaling = Scaling::block;
    problem.scale_blocks = {
        dice.among({1, 32, 128}), dice.among({32, 128, 128}),
        dice.among({ScaleType::f32, ScaleType::f32, ScaleType::bf16, ScaleType::e8m0})};
  }
  if (dice.one_in(3)) add_unpadded_groups(dice, each);
  if (gemm::activation_of(problem).gated && dice.one_in(2)) problem.n = round_up(problem.n, 256);
  if (!gemm::is_fp8(problem.dtype) || dice.one_in(4)) {
    problem.epilogue = {dice.one_in(2), Activation::swiglu, false, /*quantize=*/true};
    const int block = gemm::is_fp8(problem.dtype) ? problem.scale_blocks.columns : 1;
    problem.n = round_up(problem.n, std::max(2 * block, 16));
    problem.out_dtype.reset();
    each.placement.output_padding = dice.among({0, 2, 16});
  }
  return each;
}

Case grouped_case(Dice& dice) {
  if (dice.one_in(3)) {
    Case each = ragged_case(dice, dice.among({DType::bf16, DType::f16}));
    Problem& problem = each.problem;
    problem.a_layout = Layout::col;
    problem.b_layout = Layout::row;
    problem.m = round_up(problem.m, 8);
    problem.n = round_up(problem.n, 8);
    problem.k += dice.between(0, 7);
    problem.grouping = Grouping::along_k;
    problem.batch = dice.between(1, 7);
    each.placement.group_rows = group_ends(dice, problem.batch, problem.k);
    return each;
  }
  Case each = layer_case(dice, dice.among({DType::bf16, DType::bf16, DType::f16, DType::e4m3}));
  add_unpadded_groups(dice, each);
  Problem& problem = each.problem;
  if (!gemm::is_fp8(problem.dtype) && !gemm::activation_of(problem).gated && dice.one_in(3)) {
    problem.b_layout = Layout::row;
    problem.n = round_up(problem.n, 8);
  }
  return each;
}

/// One in five runs on the second family, where that can.
std::vector<Case> drawn(Case (*draw)(Dice&), unsigned seed, std::size_t count,
                        const DeviceDescription& device) {
  Dice dice(seed);
  std::vector<Case> cases;
  while (cases.size() < count) {
    Case each = draw(dice);
    const std::vector<Config> portable = gemm::mma::configs(each.workload(), device);
    if (!portable.empty() && dice.one_in(5)) {
      each.config = portable[dice.between(0, static_cast<int>(portable.size()) - 1)];
    } else if (!dice.complete(each, device)) {
      continue;
    }
    if (!gemm::native::is_portable(each.config)) crowd_sometimes(dice, each);
    // With a search among groups, or more scales, beside every kind of epilogue, some spill a few
    // words for each tile.
    if (gemm::has_open_groups(each.problem) || each.problem.scale_blocks != ScaleBlocks{})
      each.most_spill_bytes = 64;
    cases.push_back(each);
  }
  return cases;
}

void expect_right(Case (*draw)(Dice&), unsigned seed, std::size_t count) {
  SKIP_WITHOUT_HOPPER();
  test::expect_right(drawn(draw, seed, count, jit::Gpu::current().device()));
}

TEST(GpuLayers, PackedWeightsMultiplyAsTheirValues) { expect_right(packed_case, 1, 200); }
TEST(GpuLayers, PackedWeightsPassOverPadding) { expect_right(padded_case, 4, 30); }
TEST(GpuLayers, ScalesOfEverySizeAndTypeApply) { expect_right(scaled_case, 2, 70); }
TEST(GpuLayers, GroupsNeedNoPadding) { expect_right(grouped_case, 3, 130); }

// Where nothing tells their scales apart, ptxas is tempted to merge two rounds.
TEST(GpuLayers, EachOfAConsumersRoundsCounts) {
  SKIP_WITHOUT_HOPPER();
  const auto has_several_patches = [](const Config& config) {
    return config.tile_n == 256 ||
           config.tile_m > (config.schedule == Schedule::cooperative ? 192 : 64);
  };
  Dice dice(5);
  std::vector<Case> cases;
  while (cases.size() < 100) {
    Case each = ragged_case(dice, DType::e4m3);
    each.problem.scaling =
        dice.among({Scaling::none, Scaling::tensor, Scaling::row, Scaling::block});
    each.most_spill_bytes = 64;
    if (dice.complete(each, jit::Gpu::current().device(), has_several_patches))
      cases.push_back(each);
  }
  test::expect_right(cases);
}

TEST(Layers, ASampleCompilesWithoutSpills) {
  SKIP_WITHOUT_NVRTC();
  const DeviceDescription device = find_device("h100");
  unsigned seed = 0;
  for (const auto draw : {packed_case, scaled_case, grouped_case}) {
    compile_without_spills(drawn(draw, ++seed, 3, device), device);
  }
}

}  // namespace
}  // namespace tilewise::test
