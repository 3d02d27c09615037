#pragma once

// Row sums with a block for each row. A kernel's only setting is its number of threads.

#include <cmath>

#include "extending/toy_operation/operation.hpp"
#include "ops/backend.hpp"

namespace tilewise::toy {

/// Only notes what it is asked to compile.
class NotingBackend final : public ops::Backend {
 public:
  using Backend::Backend;

  static inline std::vector<std::string> compiled;

  std::string versions() const override { return "1"; }
  std::string source() const override { return "toy"; }
  std::string compile(std::span<const ops::Job> jobs, int /*compute_capability*/,
                      const std::atomic<bool>* /*cancel*/) const override {
    compiled.push_back(family.binary(jobs.front().task, jobs.front().kernel));
    return "";
  }
  ops::Launch load(const ops::Kernel& /*kernel*/, const ops::Fixture& /*fixture*/) const override {
    return {};
  }
};

class BlockPerRow final : public ops::Family {
 public:
  BlockPerRow()
      : Family({.operation = row_sum,
                .name = "block-per-row",
                .stored_name = "row sum",
                .columns = "threads",
                .telltale_column = "threads"}) {}

  std::vector<ops::Kernel> kernels_in(const Table& table) const override {
    std::vector<ops::Kernel> kernels;
    for (const double threads : table.reals(table.column("threads")))
      kernels.push_back({static_cast<int>(threads)});
    return kernels;
  }
  std::string cells(const ops::Kernel& kernel) const override { return std::to_string(kernel[0]); }
  std::string describe(const ops::Kernel& kernel) const override {
    return cells(kernel) + " threads";
  }
  std::string binary(const ops::Task& /*task*/, const ops::Kernel& kernel) const override {
    return "sum_" + cells(kernel);
  }

  const char* objection(const ops::Task& /*task*/, const ops::Kernel& kernel,
                        const DeviceDescription& /*device*/) const override {
    return kernel[0] < 32 || kernel[0] > 1024 ? "a block has 32 to 1024 threads" : nullptr;
  }

  std::span<const ops::Listed> built_in(const ops::Task& /*task*/) const override { return list_; }

  /// It leaves out that more threads take longer to combine their sums, so a ranker has something
  /// to learn.
  ops::Prediction predict(const ops::Task& task, const ops::Kernel& kernel,
                          const DeviceDescription& device,
                          ops::CostValues /*costs*/) const override {
    const double loading = 0.1 * static_cast<double>(task.as<Matrix>().width) / kernel[0];
    return {.bounds = {.latency = loading}, .start = device.rates.launch_us, .main_loop = loading};
  }

  ranking::Rows rows(const ops::Task& task, std::span<const ops::Kernel> kernels,
                     const DeviceDescription& /*device*/,
                     std::span<const std::size_t> columns) const override {
    ranking::Rows all{.settings = std::vector<ranking::CoarseSettings>(kernels.size())};
    for (const ops::Kernel& kernel : kernels) {
      const std::int64_t values[] = {task.as<Matrix>().rows, task.as<Matrix>().width, kernel[0]};
      for (const std::size_t column : columns)
        all.features.push_back(std::log2(static_cast<float>(values[column])));
    }
    return all;
  }

  std::string explain(const ops::Task& task, const ops::Kernel& /*kernel*/,
                      const DeviceDescription& /*device*/) const override {
    return ops::labelled("blocks", std::to_string(task.as<Matrix>().rows));
  }

  std::unique_ptr<ops::Backend> backend() const override {
    return std::make_unique<NotingBackend>(*this);
  }

 private:
  std::vector<ops::Listed> list_{{"warp", {32}}, {"quarter", {256}}, {"whole", {1024}}};
};

}  // namespace tilewise::toy
