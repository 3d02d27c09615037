#pragma once

// What the tests of the GEMM kernels share: drawing configurations, and running them checked.

#include <gtest/gtest.h>

#include <functional>
#include <random>
#include <vector>

#include "base/log.hpp"
#include "base/parallel.hpp"
#include "jit/catalog.hpp"
#include "jit/gpu.hpp"
#include "ops/gemm/names.hpp"
#include "ops/gemm/native/source.hpp"
#include "ops/gemm/testbed.hpp"
#include "support/gpu.hpp"

namespace tilewise::test {

struct Case {
  Problem problem;
  Config config;
  gemm::Placement placement;
  Constraints constraints;
  float alpha = 1;
  bool constant_b = false;
  /// What its kernel may keep in local memory.
  int most_spill_bytes = 0;

  gemm::Workload workload() const {
    gemm::Workload packed = gemm::Workload::packed(problem, constraints);
    const bool in_place = placement.input_offset == 0 && placement.input_padding % 8 == 0;
    packed.aligned_a &= in_place;
    packed.aligned_b &= in_place;
    packed.aligned_output &= placement.output_offset == 0 && placement.output_padding % 8 == 0;
    return packed;
  }
};

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  int between(int low, int high) { return low + static_cast<int>(engine_() % (high - low + 1)); }
  bool one_in(int odds) { return between(1, odds) == 1; }

  template <typename T>
  T among(std::initializer_list<T> values) {
    return values.begin()[between(0, static_cast<int>(values.size()) - 1)];
  }

  /// Anything in the parameters' ranges, so mostly illegal.
  Config config(DType dtype) {
    const int split_k = one_in(2) ? between(2, 8) : 1;
    const bool persistent = split_k == 1 && !one_in(3);
    return {.swap_ab = one_in(2),
            .tile_m = 64 * between(1, 4),
            .tile_n = 8 * between(1, 32),
            .tile_k = among({128, 256, 512}) / kernel::size_of(dtype),
            .stages = one_in(4) ? between(2, 32) : between(2, 6),
            .schedule = static_cast<Schedule>(between(0, 2)),
            .cluster_m = among({1, 1, 1, 2, 2, 4}),
            .cluster_n = among({1, 1, 1, 2, 2, 4}),
            .split_k = split_k,
            .persistent = persistent,
            .store = split_k > 1 || one_in(4) ? StoreMethod::direct : StoreMethod::tma,
            .raster = among({Raster::m, Raster::n}),
            .swizzle = persistent ? between(1, 8) : 1};
  }

  /// Draws until the case's configuration is legal and wanted.
  bool complete(Case& each, const DeviceDescription& device,
                const std::function<bool(const Config&)>& wanted = {}) {
    const gemm::Workload workload = each.workload();
    for (int attempt = 0; attempt < 200000; ++attempt) {
      each.config = config(each.problem.dtype);
      if (wanted && !wanted(each.config)) continue;
      if (gemm::native::objection(workload, each.config, device) == nullptr) return true;
    }
    return false;
  }

 private:
  std::mt19937 engine_;
};

/// Sizes that no tile divides. Only an operand's contiguous axis is kept a multiple of 16 bytes.
inline Case ragged_case(Dice& dice, DType dtype) {
  Case each;
  Problem& problem = each.problem;
  problem.dtype = dtype;
  if (kernel::size_of(dtype) == 2) {
    problem.a_layout = dice.among({Layout::row, Layout::col});
    problem.b_layout = dice.among({Layout::row, Layout::col});
  }
  const auto size = [&](int most, int multiple) {
    return multiple * dice.between(1, most / multiple);
  };
  const bool k_free = problem.a_layout == Layout::col && problem.b_layout == Layout::row;
  problem.m = size(dice.among({40, 700, 700}), problem.a_layout == Layout::col ? 8 : 1);
  problem.n = size(1100, problem.b_layout == Layout::col && dice.one_in(5) ? 1 : 8);
  problem.k = size(dice.among({300, 2500, 2500}), k_free ? 1 : 16 / kernel::size_of(dtype));
  problem.epilogue.residual = dice.one_in(4);
  each.placement.input_padding = dice.among({0, 16});
  each.placement.output_padding = dice.among({0, 0, 8, 8, 8, 3});
  each.alpha = dice.among({1.0F, 1.0F, -0.375F});
  each.constant_b = dice.one_in(4);
  return each;
}

inline void add_features(Dice& dice, Case& each) {
  Problem& problem = each.problem;
  if (gemm::is_fp8(problem.dtype)) {
    problem.scaling =
        dice.among({Scaling::none, Scaling::tensor, Scaling::row, Scaling::block, Scaling::block});
    problem.fast_accumulation = problem.scaling != Scaling::block && dice.one_in(2);
  }
  problem.out_dtype = dice.among({DType::bf16, DType::bf16, DType::f16, DType::f32});
  problem.epilogue.bias = dice.one_in(2);
  problem.epilogue.activation = static_cast<Activation>(dice.between(0, 4));
  if (gemm::activation_of(problem).gated) {
    problem.n = (problem.n + 15) / 16 * 16;
    problem.b_layout = Layout::col;
    problem.k = (problem.k + 15) / 16 * 16;
  }
  each.alpha = 0.03F;

  problem.batch = dice.among({1, 3, 5});
  problem.grouping =
      problem.batch == 1 ? Grouping::none : static_cast<Grouping>(dice.between(0, 2));
  if (problem.grouping == Grouping::contiguous) {
    std::vector<std::int64_t> rows(problem.batch);
    for (std::int64_t& count : rows) count = dice.one_in(4) ? 0 : dice.between(1, 300);
    rows.back() += 1;
    each.constraints.group_alignment = each.placement.group_alignment =
        dice.among({64, 128, 128, 256});
    each.placement.group_rows = pad_groups(rows, each.placement.group_alignment).group_rows;
    problem.m = static_cast<std::int64_t>(each.placement.group_rows.size());
  } else if (problem.grouping == Grouping::masked) {
    for (int group = 0; group < problem.batch; ++group) {
      each.placement.group_rows.push_back(dice.between(-20, static_cast<int>(problem.m) + 20));
    }
  }
}

/// Few SMs make a persistent block take many tiles.
inline void crowd_sometimes(Dice& dice, Case& each) {
  if (each.config.persistent && !dice.one_in(4)) each.constraints.sms = dice.among({8, 16});
  if (each.constraints.sms == 8 && each.config.cluster_m * each.config.cluster_n == 1)
    each.constraints.sms = 2;
}

/// Checks the case twice, for right and for repeatable results.
inline void expect_right(
    gemm::Testbed& testbed, const Case& each,
    const std::function<gemm::native::Launcher(const gemm::Workload&)>& prepare) {
  SCOPED_TRACE(gemm::describe(each.problem) + " by " + gemm::describe(each.config));
  debug("checking {} by {}", gemm::describe(each.problem), gemm::describe(each.config));
  Operands operands = testbed.lay_out(each.problem, 1, each.placement).front();
  operands.alpha = each.alpha;
  operands.beta *= 0.5F;
  operands.constant_b = operands.constant_groups = each.constant_b;
  if (each.constant_b) {
    operands.read_next = operands.workspace;
    operands.read_next_bytes = 1 << 20;
  }
  const gemm::Call call = gemm::make_call(each.problem, operands, each.constraints);
  const gemm::native::Launcher launcher = prepare(call.workload);
  const auto run = [&] { launcher(call, nullptr); };
  gemm::Verdict first;
  EXPECT_NO_THROW(first = testbed.check(each.problem, operands, nullptr, run, 0x1p28));
  EXPECT_EQ(first.fault, "");
  EXPECT_EQ(testbed.check(each.problem, operands, nullptr, run, 0).checksum, first.checksum);
}

inline void compile_without_spills(const std::vector<Case>& cases,
                                   const DeviceDescription& device) {
  parallel_for(cases.size(), [&](std::size_t i) {
    const auto compiled = jit::compile_config(cases[i].workload(), cases[i].config, device);
    // The second family's largest tile keeps a few of its loop's constants in local memory.
    EXPECT_LE(compiled.resources.spill_bytes, gemm::native::is_portable(cases[i].config)
                                                  ? std::max(32, cases[i].most_spill_bytes)
                                                  : cases[i].most_spill_bytes)
        << gemm::native::kernel_name(gemm::native::binary_of(cases[i].workload(), cases[i].config));
  });
}

/// The same for many, which are compiled all at once.
inline void expect_right(const std::vector<Case>& cases) {
  jit::Gpu& gpu = jit::Gpu::current();
  compile_without_spills(cases, gpu.device());
  gemm::Testbed testbed;
  for (const Case& each : cases) {
    expect_right(testbed, each, [&](const gemm::Workload& workload) {
      return gpu.prepare(workload, each.config);
    });
  }
}

}  // namespace tilewise::test
