#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/progress.hpp"
#include "cli/common_options.hpp"
#include "cli/gemm_options.hpp"
#include "cli/interrupt.hpp"
#include "cli/selector_options.hpp"
#include "jit/embedded.hpp"
#include "jit/gpu.hpp"
#include "jit/precompile.hpp"
#include "report/kernel_tables.hpp"

namespace tilewise::cli {
namespace {

struct BenchArguments {
  ProblemOptions problems;
  SelectorOptions selector;
  std::optional<std::string> cutlass;
  std::string compile = "auto";
  int gpu = 0;
  bench::BenchmarkOptions options;
  std::string format = "table";
};

using BenchResults = std::vector<report::BenchResult>;

/// The problems that the device finds a kernel for, not yet timed.
BenchResults pick_each(const std::vector<ops::Task>& problems, const Device::State& device,
                       bool keeps_to_kit) {
  BenchResults results;
  for (const ops::Task& task : problems) {
    if (task.operation().operations(task) == 0) {
      note("{} is empty, and left out", task.describe());
      continue;
    }
    try {
      const ops::Selection free = select_or_warn(device, task, 1);
      results.push_back({task, (keeps_to_kit ? device.within_kit(free) : free).picks.front()});
    } catch (const InputError& error) {
      // A list of shapes is often run with a type that a few of them don't suit.
      if (problems.size() == 1) throw;
      warn("left out: {}", error.what());
    }
  }
  if (results.empty()) reject("none of the problems can be run");
  return results;
}

void compare_each(const ops::Backend& backend, const DeviceDescription& device,
                  const bench::BenchmarkOptions& options, BenchResults& results) {
  const ops::Family& family = backend.family;
  std::vector<ops::Job> jobs;
  for (const auto& [task, pick, comparison] : results) {
    if (!jit::embedded_kernels().contains(family.binary(task, pick.kernel)))
      jobs.push_back({task, pick.kernel});
  }
  auto faults = compile_all(backend, jobs, device.compute_capability,
                            {.show_progress = true, .cancel = catch_interrupts()});

  bench::Benchmark benchmark(backend, device.rates, options);
  Progress progress("timing", std::ssize(results));
  for (auto& [task, pick, comparison] : results) {
    end_if_interrupted();
    comparison.fault = faults[family.binary(task, pick.kernel)];
    if (comparison.fault.empty()) comparison = benchmark.compare({task, pick.kernel});
    if (!comparison.fault.empty()) warn("{}: {}", task.describe(), comparison.fault);
    progress.advance();
  }
}

void bench(const BenchArguments& arguments) {
  if (arguments.cutlass) ::setenv("TILEWISE_CUTLASS", arguments.cutlass->c_str(), 1);
  const ops::Selector selector = arguments.selector.selector();
  const std::vector<ops::Task> tasks =
      arguments.problems.tasks(selector.family->facts.operation, /*use_tuned=*/false);
  const std::unique_ptr<ops::Backend> backend = jit::backend_for(*selector.family);
  cuda::use_device(arguments.gpu);
  const Device::State device(jit::Gpu::current().device(), selector);
  note("on {}, beside cuBLASLt {}", device.description.product, cuda::lt::version());

  BenchResults results = pick_each(tasks, device, arguments.compile == "auto");
  compare_each(*backend, device.description, arguments.options, results);
  const report::Format format = report::parse_format(arguments.format);
  report::bench_table(*selector.family, results, format).print(format);
  fmt::print(format == report::Format::table ? stdout : stderr, "\n{}",
             report::bench_summary(results).render(report::Format::table));
  const auto wrong = std::ranges::count_if(
      results, [](const report::BenchResult& result) { return !result.comparison.fault.empty(); });
  if (wrong > 0) fail("{} of {} results were wrong or missing", wrong, results.size());
}

void declare_bench(Command& command) {
  BenchArguments& arguments = command.action(bench);
  arguments.problems.declare(command);
  arguments.selector.declare(command);
  command.option("--cutlass FOLDER", &arguments.cutlass, "Where CUTLASS's headers are")
      .choice("--compile", &arguments.compile, {"auto", "wait"},
              "auto keeps to the kernels of matmul's default; wait selects freely")
      .section("Measuring")
      .option("--gpu N", &arguments.gpu, "The GPU to run on (default: 0)")
      .within(0)
      .flag("--constant-b", &arguments.options.constant_b,
            "Declare B constant, as a model's weights are")
      .flag("--sustained", &arguments.options.sustained,
            "Also time problems over 100 µs under a second of load");
  declare_format(command, arguments.format);
  command.example("tilewise bench --problems bench/shapes.csv")
      .example("tilewise bench 64x7168x2048 --dtype e4m3 --scaling block")
      .example("tilewise bench 512x4096x4096 --family cutlass --epilogue bias_gelu");
}

const Registration bench_command("bench", "Check and time our GEMMs beside cuBLASLt",
                                 declare_bench);

}  // namespace
}  // namespace tilewise::cli
