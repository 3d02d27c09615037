// The search of `tilewise tune --gemm MxNxK --budget 300`, for each problem of a table.
//
//     native_searches_bench PROBLEMS > searched.csv
//
// A search spends most of its time compiling and choosing, so several run at once, and take turns
// at the GPU. Each problem's timings are printed as its search ends.

#include <fmt/core.h>

#include <cstdio>
#include <mutex>

#include "base/parallel.hpp"
#include "base/text.hpp"
#include "cuda/context.hpp"
#include "jit/probe.hpp"
#include "ops/gemm/tables.hpp"
#include "tune/gemm_search.hpp"

namespace tilewise {
namespace {

constexpr std::size_t budget = 300;
/// Each holds its operands on the GPU.
constexpr int searches_at_once = 12;

/// Has the GPU to itself for everything but a build.
class TurnTaker : public Runner {
 public:
  TurnTaker(const gemm::Workload& workload, std::mutex& gpu)
      : gpu_(gpu), runner_(make_gemm_runner(workload, 0)) {}
  TurnTaker(const TurnTaker&) = delete;
  TurnTaker& operator=(const TurnTaker&) = delete;
  ~TurnTaker() override {
    const std::scoped_lock turn(gpu_);
    runner_.reset();
  }

  RunnerTraits describe() override { return runner_->describe(); }
  Build build(const Trial& trial) override { return runner_->build(trial); }
  void start() override {
    const std::scoped_lock turn(gpu_);
    runner_->start();
  }
  Measurement run(const Trial& trial, const Build& build) override {
    const std::scoped_lock turn(gpu_);
    cuda::use_device(0);
    return runner_->run(trial, build);
  }

 private:
  std::mutex& gpu_;
  std::unique_ptr<Runner> runner_;
};

std::string searched_rows(const Problem& problem, const DeviceDescription& device,
                          std::mutex& gpu) {
  const gemm::Workload workload = gemm::Workload::packed(problem);
  const Space space = gemm_space(workload, device);
  SearchOptions options;
  options.budget = budget;
  options.retime_rounds = 0;
  for (std::uint64_t i = 0; i < space.size(); ++i) options.ranking.push_back(space.at(i));
  TurnTaker runner(workload, gpu);
  const Results results = run_search(space, runner, options).results;

  std::string rows;
  for (const Record& record : results.records) {
    const std::optional<double> milliseconds = record.measurement.metric(time_metric);
    if (!milliseconds) {
      fmt::print(stderr, "{}: {}\n", gemm::csv_cells(problem), gist(record.measurement.message));
      continue;
    }
    rows += gemm::csv_cells(problem);
    for (const std::string_view name : split(gemm::config_columns, ','))
      rows += "," + record.configuration.at(std::string(name)).text();
    rows += fmt::format(",{:.3f}\n", 1e3 * *milliseconds);
  }
  return rows;
}

void search_all(const std::vector<Problem>& problems) {
  cuda::use_device(0);
  const DeviceDescription device = jit::probe_device();
  std::mutex gpu;
  fmt::print("{},{},us\n", gemm::problem_columns, gemm::config_columns);
  const auto search = [&](std::size_t i) {
    fmt::print("{}", searched_rows(problems[i], device, gpu));
    std::fflush(stdout);
  };
  parallel_for(problems.size(), search, searches_at_once);
}

}  // namespace
}  // namespace tilewise

int main(int argc, char** argv) try {
  if (argc != 2) throw tilewise::InputError("usage: native_searches_bench PROBLEMS");
  tilewise::search_all(tilewise::gemm::problems_in(tilewise::Table::read(argv[1])));
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
