#pragma once

// A whole operation, which is no GEMM: the sum of each row of a matrix.

#include <fmt/core.h>

#include "ops/operation.hpp"

namespace tilewise::toy {

struct Matrix {
  std::int64_t rows = 0;
  std::int64_t width = 0;
};

class RowSum final : public ops::Operation {
 public:
  RowSum() : Operation("rows,width", {"rows", "width"}) {}

  std::vector<ops::Task> tasks_in(const Table& table, int /*sms*/) const override {
    std::vector<ops::Task> tasks;
    for (std::size_t row = 0; row < table.rows(); ++row) {
      tasks.emplace_back(*this, Matrix{table.integer(row, table.column("rows")),
                                       table.integer(row, table.column("width"))});
    }
    return tasks;
  }
  std::string cells(const ops::Task& task) const override {
    return fmt::format("{},{}", task.as<Matrix>().rows, task.as<Matrix>().width);
  }
  std::string describe(const ops::Task& task) const override {
    return fmt::format("{} sums of {}", task.as<Matrix>().rows, task.as<Matrix>().width);
  }
  ops::Sizes sizes(const ops::Task& task) const override {
    return {task.as<Matrix>().rows, task.as<Matrix>().width};
  }
  double operations(const ops::Task& task) const override {
    return static_cast<double>(task.as<Matrix>().rows * task.as<Matrix>().width);
  }
  std::uint64_t hash(const ops::Task& task) const override {
    return std::hash<std::string>()(cells(task));
  }

  std::span<const std::string_view> features(ranking::FeatureSet /*set*/) const override {
    static constexpr std::string_view names[] = {"rows", "width", "threads"};
    return names;
  }
  std::vector<std::string> traits(const ops::Task& /*task*/,
                                  const DeviceDescription& /*device*/) const override {
    return {};
  }
  std::optional<ops::Task> draw(const ops::Task& /*kind*/, const ops::Sizes& first,
                                Random& random) const override {
    return ops::Task(
        *this,
        Matrix{first[0], first.size() > 1 ? first[1] : ops::draw_size(random, 32, 65536, {32})});
  }
};

inline const RowSum row_sum;

}  // namespace tilewise::toy
