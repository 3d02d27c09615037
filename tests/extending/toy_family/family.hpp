#pragma once

// A whole family of GEMM kernels: square tiles, in two sizes.

#include <fmt/core.h>

#include "ops/gemm/family.hpp"

namespace tilewise::toy {

class SquareTiles final : public gemm::Family {
 public:
  SquareTiles()
      : Family({.operation = gemm::operation(),
                .name = "square",
                .stored_name = "square GEMM",
                .columns = "side",
                .telltale_column = "side",
                .costs = {{"step_us", 0.01}}}) {}

  std::vector<ops::Kernel> kernels_in(const Table& table) const override {
    std::vector<ops::Kernel> kernels;
    for (const double side : table.reals(table.column("side")))
      kernels.push_back(of_side(static_cast<int>(side)));
    return kernels;
  }
  std::string cells(const ops::Kernel& kernel) const override {
    return std::to_string(side(kernel));
  }
  std::string describe(const ops::Kernel& kernel) const override {
    return "squares of " + cells(kernel);
  }
  std::string binary(const ops::Task& /*task*/, const ops::Kernel& kernel) const override {
    return cells(kernel);
  }

  const char* refusal(const ops::Task& task, const DeviceDescription& /*device*/) const override {
    return gemm::is_fp8(gemm::problem_of(task).dtype) ? "it has no FP8" : nullptr;
  }
  const char* objection(const ops::Task& task, const ops::Kernel& kernel,
                        const DeviceDescription& device) const override {
    return side(kernel) < 16 || side(kernel) > 128 ? "a side is 16 to 128" : refusal(task, device);
  }

  std::span<const ops::Listed> built_in(const ops::Task& /*task*/) const override { return list_; }

  gemm::Footprint footprint(const gemm::Workload& workload, const ops::Kernel& kernel,
                            const DeviceDescription& device) const override {
    const gemm::KernelTraits traits{.config = gemm::config_of(kernel), .threads = 128};
    return {traits, estimate(workload, traits, device)};
  }

  ops::Prediction predict(const ops::Task& task, const ops::Kernel& kernel,
                          const DeviceDescription& device, ops::CostValues costs) const override {
    const double step_us = costs.empty() ? facts.costs[0].value : costs[0];
    const double feed =
        footprint(gemm::workload_of(task), kernel, device).steps * side(kernel) * step_us;
    return {.bounds = {.feed = feed}, .start = device.rates.launch_us, .main_loop = feed};
  }

 private:
  static ops::Kernel of_side(int side) {
    return gemm::kernel_of({.tile_m = side, .tile_n = side, .tile_k = 64, .stages = 2});
  }
  static int side(const ops::Kernel& kernel) { return gemm::config_of(kernel).tile_m; }

  std::vector<ops::Listed> list_{{"small", of_side(32)}, {"large", of_side(128)}};
};

}  // namespace tilewise::toy
