// Checks and times native kernels, for fitting the analytical model's costs.
//
//     collect_timings PLAN.csv TIMINGS.csv [SECONDS]
//
// The plan has a problem and a configuration on each row, as plan_timings writes them. Results are
// written as they come, and the run stops after SECONDS.

#include <fmt/core.h>

#include <atomic>
#include <fstream>
#include <map>
#include <thread>

#include "base/parallel.hpp"
#include "base/stopwatch.hpp"
#include "base/text.hpp"
#include "blas/benchmark.hpp"
#include "blas/catalog.hpp"
#include "blas/gpu.hpp"
#include "blas/testbed.hpp"
#include "gemm/names.hpp"
#include "gemm/native/source.hpp"
#include "gemm/tables.hpp"
#include "measure/gpu_timer.hpp"

namespace tilewise {
namespace {

struct TimingPlan {
  std::vector<Problem> problems;
  std::vector<Config> configs;
};

/// Compiles in the plan's order on the other cores, so that the GPU seldom waits.
std::jthread compile_ahead(const TimingPlan& plan, const DeviceDescription& device) {
  return std::jthread([&](const std::stop_token& stop) {
    std::map<std::string, std::size_t> seen;
    std::vector<std::size_t> firsts;
    for (std::size_t row = 0; row < plan.problems.size(); ++row) {
      const auto binary =
          gemm::native::binary_of(gemm::Workload::packed(plan.problems[row]), plan.configs[row]);
      if (seen.emplace(gemm::native::kernel_name(binary), row).second) firsts.push_back(row);
    }
    const auto compile = [&](std::size_t i) {
      if (stop.stop_requested()) return;
      blas::compile_config(gemm::Workload::packed(plan.problems[firsts[i]]),
                           plan.configs[firsts[i]], device);
    };
    parallel_for(firsts.size(), compile, std::max(available_cores() - 1, 1));
  });
}

void collect(const TimingPlan& plan, std::ostream& out, double seconds) {
  blas::Gpu& gpu = blas::Gpu::current();
  const std::jthread compiler = compile_ahead(plan, gpu.device());
  blas::Testbed testbed;
  const measure::GpuTimer timer;
  const cuda::StreamHandle stream = timer.stream().get();
  const Stopwatch stopwatch;

  out << gemm::problem_columns << ',' << gemm::config_columns << ",us,spaced_us\n";
  std::vector<Operands> operands;
  std::vector<blas::Call> calls;
  measure::BurstOptions options;
  for (std::size_t row = 0; row < plan.problems.size() && stopwatch.seconds() < seconds; ++row) {
    const Problem& problem = plan.problems[row];
    const Config& config = plan.configs[row];
    const bool is_new = row == 0 || problem != plan.problems[row - 1];
    if (is_new) {
      out.flush();
      operands = testbed.lay_out(problem, blas::operand_sets(problem));
      calls.clear();
      for (const Operands& set : operands) calls.push_back(blas::make_call(problem, set));
    }
    const blas::Launcher launcher = gpu.prepare(calls[0].workload, config);
    const auto launch = [&](cuda::StreamHandle on, int index) {
      launcher(calls[index % calls.size()], on);
    };
    if (is_new || row % 16 == 0) {
      const blas::Verdict verdict =
          testbed.check(problem, operands[0], stream, [&] { launch(stream, 0); }, 0x1p22);
      if (!verdict.fault.empty()) {
        fmt::print("{} by {}: {}\n", gemm::describe(problem), gemm::describe(config),
                   verdict.fault);
        continue;
      }
    }
    if (is_new) options.launches = measure::burst_launches(timer.capture(launch).median(3) - 3);
    options.spaced = false;
    const double microseconds = timer.capture(launch, options).median(3);
    // A long kernel is launched once a burst, so nothing overlaps in any case.
    options.spaced = true;
    const std::string spaced = options.launches > 2 && row % 4 == 0
                                   ? fmt::format("{:.3f}", timer.capture(launch, options).median(3))
                                   : "";
    out << fmt::format("{},{},{:.3f},{}\n", gemm::csv_cells(problem), gemm::csv_cells(config),
                       microseconds, spaced);
  }
}

}  // namespace
}  // namespace tilewise

int main(int argc, char** argv) try {
  using namespace tilewise;
  if (argc < 3) throw InputError("usage: collect_timings PLAN.csv TIMINGS.csv [SECONDS]");
  const Table table = Table::read(argv[1]);
  std::ofstream out(argv[2]);
  collect({gemm::problems_in(table), gemm::configs_in(table)}, out,
          argc > 3 ? parse_real(argv[3], "SECONDS") : 1e9);
  return out.flush() ? 0 : 1;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
