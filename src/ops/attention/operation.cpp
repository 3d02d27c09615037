#include "ops/small/operation.hpp"

#include <fmt/core.h>

#include "ops/attention/model.hpp"

namespace tilewise::attention {
namespace {

class Attention final : public ops::SmallOperation<Workload> {
 public:
  Attention()
      : SmallOperation("batch,context,heads,kv_heads,head_size,tokens,dtype",
                       {"batch", "context", "heads", "kv_heads", "head_size"}, feature_names,
                       structural_features) {}

  std::string cells(const ops::Task& task) const override {
    const auto& [batch, context, heads, kv_heads, head_size, tokens, dtype] = problem_of(task);
    return fmt::format("{},{},{},{},{},{},{}", batch, context, heads, kv_heads, head_size, tokens,
                       gemm::name_of(dtype));
  }

  std::string describe(const ops::Task& task) const override {
    const auto& [batch, context, heads, kv_heads, head_size, tokens, dtype] = problem_of(task);
    return fmt::format("attention {}x{}x{}x{}x{} {}{}", batch, context, heads, kv_heads, head_size,
                       gemm::name_of(dtype), tokens == 1 ? "" : fmt::format(", {} tokens", tokens));
  }

  ops::Sizes sizes(const ops::Task& task) const override {
    const auto& [batch, context, heads, kv_heads, head_size, tokens, dtype] = problem_of(task);
    return {batch, context, heads, kv_heads, head_size};
  }

  double operations(const ops::Task& task) const override {
    const auto& [batch, context, heads, kv_heads, head_size, tokens, dtype] = problem_of(task);
    return 4 * static_cast<double>(batch * heads) * static_cast<double>(tokens * head_size) *
           static_cast<double>(context + tokens);
  }

  std::vector<std::string> traits(const ops::Task& task,
                                  const DeviceDescription& /*device*/) const override {
    return {fmt::format("heads of {}", problem_of(task).head_size)};
  }

  std::optional<ops::Task> draw(const ops::Task& /*kind*/, const ops::Sizes& first,
                                Random& random) const override {
    constexpr double most_bytes = 1e9;
    AttentionProblem problem{.batch = first[0]};
    if (first.size() > 1) {
      problem = {first[0], first[1], first[2], first[3], first[4]};
    } else {
      problem.context = ops::draw_size(random, 32, 65536, {1});
      problem.kv_heads = random.pick(std::array{1, 2, 4, 8, 8, 8, 16, 32});
      problem.heads = problem.kv_heads * random.pick(std::array{1, 2, 4, 4, 6, 8, 16});
      problem.head_size = random.pick(std::array{64, 128, 128, 256});
    }
    problem.tokens = random.pick(std::array{1, 1, 1, 1, 1, 2, 4, 8});
    return cache_bytes(problem) <= most_bytes ? std::optional(task_of({problem})) : std::nullopt;
  }

  std::unique_ptr<ops::Fixture> fixture() const override { return make_fixture(); }

  double least_microseconds(const ops::Task& task, const Rates& rates) const override {
    return std::max(1e-3 * cache_bytes(problem_of(task)) / rates.dram_gb_per_s,
                    Operation::least_microseconds(task, rates));
  }

 private:
  void read(const Table& table, std::vector<AttentionProblem>& problems) const override {
    gemm::read_column(table, "batch", &Problem::batch, problems);
    gemm::read_column(table, "context", &Problem::context, problems, true);
    gemm::read_column(table, "heads", &Problem::heads, problems, true);
    gemm::read_column(table, "kv_heads", &Problem::kv_heads, problems, true);
    gemm::read_column(table, "head_size", &Problem::head_size, problems, true);
    gemm::read_column(table, "tokens", &Problem::tokens, problems);
    gemm::read_column(table, "dtype", &Problem::dtype, problems);
  }
};

}  // namespace

const ops::Operation& operation() {
  static const Attention instance;
  return instance;
}

}  // namespace tilewise::attention
