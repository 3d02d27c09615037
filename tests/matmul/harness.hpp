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

/// Compiles all at once, then checks each case twice, for right and for repeatable results.
inline void expect_right(const std::vector<Case>& cases) {
  jit::Gpu& gpu = jit::Gpu::current();
  parallel_for(cases.size(), [&](std::size_t i) {
    const auto compiled = jit::compile_config(cases[i].workload(), cases[i].config, gpu.device());
    EXPECT_EQ(compiled.resources.spill_bytes, 0) << compiled.lowered_name;
  });
  gemm::Testbed testbed;
  for (const Case& each : cases) {
    SCOPED_TRACE(gemm::describe(each.problem) + " by " + gemm::describe(each.config));
    debug("checking {} by {}", gemm::describe(each.problem), gemm::describe(each.config));
    Operands operands = testbed.lay_out(each.problem, 1, each.placement).front();
    operands.alpha = each.alpha;
    operands.beta *= 0.5F;
    operands.constant_b = each.constant_b;
    const gemm::Call call = gemm::make_call(each.problem, operands, each.constraints);
    const gemm::native::Launcher launcher = gpu.prepare(call.workload, each.config);
    const auto run = [&] { launcher(call, nullptr); };
    gemm::Verdict first;
    EXPECT_NO_THROW(first = testbed.check(each.problem, operands, nullptr, run, 0x1p28));
    EXPECT_EQ(first.fault, "");
    EXPECT_EQ(testbed.check(each.problem, operands, nullptr, run, 0).checksum, first.checksum);
  }
}

}  // namespace tilewise::test
