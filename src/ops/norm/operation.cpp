#include "ops/small/operation.hpp"

#include <fmt/core.h>

#include "ops/norm/norm.hpp"

namespace tilewise::norm {
namespace {

constexpr std::string_view feature_names[] = {"rows",  "width",       "centred",    "residual",
                                              "units", "row_threads", "block_rows", "blocks",
                                              "waves", "lane_fill",   "sm_bytes",   "dram_time"};

class Norm final : public ops::SmallOperation<Workload> {
 public:
  Norm()
      : SmallOperation("rows,width,dtype,centred,residual", {"rows", "width"}, feature_names, 7) {}

  std::string cells(const ops::Task& task) const override {
    const auto& [rows, width, dtype, centred, residual] = problem_of(task);
    return fmt::format("{},{},{},{:d},{:d}", rows, width, gemm::name_of(dtype), centred, residual);
  }

  std::string describe(const ops::Task& task) const override {
    const auto& [rows, width, dtype, centred, residual] = problem_of(task);
    return fmt::format("{} {}x{} {}{}", centred ? "LayerNorm" : "RMSNorm", rows, width,
                       gemm::name_of(dtype), residual ? ", with a residual" : "");
  }

  ops::Sizes sizes(const ops::Task& task) const override {
    return {problem_of(task).rows, problem_of(task).width};
  }

  double operations(const ops::Task& task) const override { return moved_bytes(problem_of(task)); }

  std::vector<std::string> traits(const ops::Task& task,
                                  const DeviceDescription& /*device*/) const override {
    return {problem_of(task).centred ? "LayerNorm" : "RMSNorm"};
  }

  std::optional<ops::Task> draw(const ops::Task& /*kind*/, const ops::Sizes& first,
                                Random& random) const override {
    const std::int64_t width =
        first.size() > 1 ? first[1] : ops::draw_size(random, 64, 16384, {8, 64, 128, 256});
    return task_of({{first[0], width, DType::bf16, random.chance(0.3), random.chance(0.5)}});
  }

  std::unique_ptr<ops::Fixture> fixture() const override { return make_fixture(); }

  double least_microseconds(const ops::Task& task, const Rates& rates) const override {
    return 1e-3 * moved_bytes(problem_of(task)) / rates.dram_gb_per_s;
  }

 private:
  void read(const Table& table, std::vector<NormProblem>& problems) const override {
    gemm::read_column(table, "rows", &NormProblem::rows, problems);
    gemm::read_column(table, "width", &NormProblem::width, problems, true);
    gemm::read_column(table, "dtype", &NormProblem::dtype, problems);
    gemm::read_column(table, "centred", &NormProblem::centred, problems);
    gemm::read_column(table, "residual", &NormProblem::residual, problems);
  }
};

}  // namespace

const ops::Operation& operation() {
  static const Norm instance;
  return instance;
}

}  // namespace tilewise::norm
