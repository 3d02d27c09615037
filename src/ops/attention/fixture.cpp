// Every sequence has the whole context, and gets new tokens, which are rotated. The cache is laid
// out as transformers' is, head by head.

#include <fmt/core.h>

#include <cmath>

#include "ops/attention/attention.hpp"
#include "ops/small/fixture.hpp"

namespace tilewise::attention {
namespace {

using Vector = std::vector<double>;

/// Softmax(q·keysᵀ / √size) · values, over the first `count`.
Vector attend(const Vector& q, const Vector& keys, const Vector& values, std::size_t count) {
  const std::size_t size = q.size();
  Vector weights(count);
  for (std::size_t key = 0; key < count; ++key) {
    weights[key] = std::transform_reduce(q.begin(), q.end(), &keys[key * size], 0.0) /
                   std::sqrt(static_cast<double>(size));
  }
  const double top = std::ranges::max(weights);
  for (double& weight : weights) weight = std::exp(weight - top);
  const double total = std::reduce(weights.begin(), weights.end());
  Vector result(size);
  for (std::size_t key = 0; key < count; ++key) {
    for (std::size_t i = 0; i < size; ++i)
      result[i] += weights[key] / total * values[key * size + i];
  }
  return result;
}

class Fixture final : public ops::ArenaFixture<Workload, AttentionOperands, Launcher> {
 public:
  void lay_out(const ops::Task& task, const Options& options) override {
    lengths_ = cuda::DeviceBuffer::copy_of(
        std::vector(problem_of(task).batch, static_cast<std::int32_t>(problem_of(task).context)));
    ArenaFixture::lay_out(task, options);
  }

  std::string check(const ops::Launch& launch, cuda::StreamHandle stream,
                    double budget) const override {
    constexpr double most_heads = 6;
    arena.poison();
    launch(stream, 0);
    const auto each = static_cast<double>(capacity() * problem.head_size * problem.tokens);
    for (const std::int64_t head :
         ops::spread_over(problem.batch * problem.heads, std::min(most_heads, budget / each))) {
      std::string fault = fault_in(head / problem.heads, head % problem.heads);
      if (!fault.empty()) return fault;
    }
    return "";
  }

 private:
  std::int64_t capacity() const { return problem.context + problem.tokens; }

  AttentionOperands carve() override {
    const std::int64_t size = problem.head_size;
    const std::int64_t of_head = problem.batch * problem.tokens * size;
    const std::int64_t of_sequence = problem.kv_heads * capacity() * size;
    return {
        .q = {arena.take(of_head * problem.heads)},
        .cache = {arena.take(problem.batch * of_sequence), arena.take(problem.batch * of_sequence),
                  capacity(), HeadStrides{of_sequence, size, capacity() * size}},
        .lengths = {lengths_.data()},
        .out = arena.take_result(of_head * problem.heads),
        .k = {arena.take(of_head * problem.kv_heads)},
        .v = {arena.take(of_head * problem.kv_heads)},
        .cos = {arena.take(of_head)},
        .sin = {arena.take(of_head)},
        .workspace = workspace_.data(),
        .workspace_bytes = workspace_.size()};
  }

  Vector read(const void* data, std::int64_t first, std::int64_t vectors = 1) const {
    return arena.read(data, first * problem.head_size, vectors * problem.head_size);
  }

  Vector rotated(const Vector& x, std::int64_t token) const {
    const Vector cos = read(sets[0].cos.data, token);
    const Vector sin = read(sets[0].sin.data, token);
    const std::size_t half = x.size() / 2;
    Vector result(x.size());
    for (std::size_t i = 0; i < x.size(); ++i)
      result[i] = x[i] * cos[i] + (i < half ? -x[i + half] : x[i - half]) * sin[i];
    return result;
  }

  std::string fault_in(std::int64_t sequence, std::int64_t head) const {
    const AttentionOperands& operands = sets[0];
    const std::int64_t kv_head = head / (problem.heads / problem.kv_heads);
    const std::int64_t first = (sequence * problem.kv_heads + kv_head) * capacity();
    const Vector keys = read(operands.cache.keys, first, capacity());
    const Vector values = read(operands.cache.values, first, capacity());
    for (std::int64_t i = 0; i < problem.tokens; ++i) {
      const std::int64_t token = sequence * problem.tokens + i;
      const std::int64_t cached = first + problem.context + i;
      const std::int64_t given = token * problem.kv_heads + kv_head;
      const std::int64_t row = token * problem.heads + head;
      Vector q = rotated(read(operands.q.data, row), token);
      for (double& value : q) value = arena.rounded(value);
      const Vector exact = attend(q, keys, values, problem.context + i + 1);
      // The weights are rounded too, which counts by the size of the whole result.
      const double slack =
          8 * std::sqrt(std::transform_reduce(exact.begin(), exact.end(), exact.begin(), 0.0) /
                        static_cast<double>(exact.size()));
      std::string fault =
          arena.fault(fmt::format("key {}", given), read(operands.cache.keys, cached),
                      rotated(read(operands.k.data, given), token), 0.01) +
          arena.fault(fmt::format("value {}", given), read(operands.cache.values, cached),
                      read(operands.v.data, given), 0) +
          arena.fault(fmt::format("row {}", row), read(operands.out, row), exact, slack);
      if (!fault.empty()) return fault;
    }
    return "";
  }

  cuda::DeviceBuffer lengths_;
  cuda::DeviceBuffer workspace_{most_workspace_bytes};
};

}  // namespace

std::unique_ptr<ops::Fixture> make_fixture() { return std::make_unique<Fixture>(); }

}  // namespace tilewise::attention
