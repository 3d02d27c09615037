#include <fmt/core.h>

#include <cmath>

#include "ops/norm/norm.hpp"
#include "ops/small/fixture.hpp"

namespace tilewise::norm {
namespace {

class Fixture final : public ops::ArenaFixture<Workload, NormOperands, Launcher> {
 public:
  std::string check(const ops::Launch& launch, cuda::StreamHandle stream,
                    double budget) const override {
    constexpr double most_rows = 16;
    arena.poison();
    launch(stream, 0);
    const double affordable = std::min(most_rows, budget / static_cast<double>(problem.width));
    for (const std::int64_t row : ops::spread_over(problem.rows, affordable)) {
      if (std::string fault = fault_in(row); !fault.empty()) return fault;
    }
    return "";
  }

 private:
  NormOperands carve() override {
    const std::int64_t elements = problem.rows * problem.width;
    return {.x = arena.take(elements),
            .y = arena.take_result(elements),
            .weight = arena.take(problem.width),
            .bias = problem.centred ? arena.take(problem.width) : nullptr,
            .residual = problem.residual ? arena.take(elements) : nullptr,
            .sum = problem.residual ? arena.take_result(elements) : nullptr};
  }

  /// Zeros, for an operand that is absent.
  std::vector<double> read(const void* data, std::int64_t row = 0) const {
    return data == nullptr ? std::vector<double>(problem.width)
                           : arena.read(data, row * problem.width, problem.width);
  }

  std::string fault_in(std::int64_t row) const {
    const NormOperands& operands = sets.front();
    std::vector<double> x = read(operands.x, row);
    if (problem.residual) {
      std::ranges::transform(x, read(operands.residual, row), x.begin(), std::plus());
      const std::vector<double> exact = std::exchange(x, read(operands.sum, row));
      std::string fault = arena.fault(fmt::format("sum {}", row), x, exact, 0.01);
      if (!fault.empty()) return fault;
    }
    const auto width = static_cast<double>(problem.width);
    const double mean = problem.centred ? std::reduce(x.begin(), x.end()) / width : 0;
    for (double& value : x) value -= mean;
    const double variance = std::transform_reduce(x.begin(), x.end(), x.begin(), 0.0) / width;
    const std::vector<double> weight = read(operands.weight);
    const std::vector<double> bias = read(operands.bias);
    for (std::size_t i = 0; i < x.size(); ++i)
      x[i] = x[i] / std::sqrt(variance + operands.eps) * weight[i] + bias[i];
    return arena.fault(fmt::format("row {}", row), read(operands.y, row), x, 0.01);
  }
};

}  // namespace

std::unique_ptr<ops::Fixture> make_fixture() { return std::make_unique<Fixture>(); }

}  // namespace tilewise::norm
