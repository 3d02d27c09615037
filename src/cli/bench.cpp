#include <algorithm>
#include <memory>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/progress.hpp"
#include "cli/common_options.hpp"
#include "cli/gemm_options.hpp"
#include "cli/interrupt.hpp"
#include "cli/selector_options.hpp"
#include "jit/cutlass_kernels.hpp"
#include "jit/precompile.hpp"
#include "ops/gemm/cutlass/model.hpp"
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

/// The problems that `pick` finds a kernel for, not yet timed.
BenchResults pick_each(const std::vector<ops::Task>& problems, const ops::Selector& selector,
                       const DeviceDescription& device) {
  BenchResults results;
  for (const ops::Task& task : problems) {
    if (task.operation().operations(task) == 0) {
      note("{} is empty, and left out", task.describe());
      continue;
    }
    try {
      results.push_back({task, select_or_warn(selector, task, device, 1).picks.front()});
    } catch (const InputError& error) {
      // A list of shapes is often run with a type that a few of them don't suit.
      if (problems.size() == 1) throw;
      warn("left out: {}", error.what());
    }
  }
  if (results.empty()) reject("none of the problems can be run");
  return results;
}

void compare_each(BenchResults& results,
                  const std::function<bench::Comparison(std::size_t)>& compare) {
  Progress progress("timing", std::ssize(results));
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i].comparison = compare(i);
    if (!results[i].comparison.fault.empty())
      warn("{}: {}", results[i].task.describe(), results[i].comparison.fault);
    progress.advance();
  }
}

const jit::Gpu& open_bench_gpu(int index) {
  cuda::use_device(index);
  const jit::Gpu& gpu = jit::Gpu::current();
  note("on {}, beside cuBLASLt {}", gpu.device().product, cuda::lt::version());
  return gpu;
}

BenchResults bench_native(const BenchArguments& arguments, const ops::Selector& selector) {
  if (arguments.cutlass) reject("--cutlass is about CUTLASS kernels; use it with --family cutlass");
  const std::vector<ops::Task> tasks = arguments.problems.tasks(gemm::operation(), false);
  const jit::Gpu& gpu = open_bench_gpu(arguments.gpu);
  if (gpu.device().compute_capability != 90)
    note("this is not a Hopper GPU, so ours is the portable kernel");
  BenchResults results = pick_each(tasks, selector, gpu.device());
  const Device::State device(gpu.device(), selector);
  jit::CompileBatch batch(gpu.handle());
  for (auto& [task, pick, comparison] : results) {
    if (arguments.compile == "auto") pick = device.within_kit({task, {pick}}).picks.front();
    batch.add_unless_embedded(gemm::workload_of(task), gemm::config_of(pick.kernel));
  }
  batch.compile(0, true);

  bench::Benchmark benchmark(arguments.options);
  compare_each(results, [&](std::size_t i) {
    const gemm::Workload& workload = gemm::workload_of(results[i].task);
    return benchmark.compare(workload.problem, workload.constraints,
                             gemm::config_of(results[i].pick.kernel));
  });
  return results;
}

BenchResults bench_cutlass(const BenchArguments& arguments, const ops::Selector& selector) {
  if (arguments.options.constant_b)
    reject("CUTLASS's kernels make no use of --constant-b; drop it");
  const std::vector<ops::Task> tasks = arguments.problems.tasks(gemm::operation());
  const jit::CutlassCompiler compiler(jit::CutlassToolchain::find(arguments.cutlass));
  const jit::Gpu& gpu = open_bench_gpu(arguments.gpu);
  note("compiling with {}", compiler.toolchain().versions);

  BenchResults results = pick_each(tasks, selector, gpu.device());
  std::vector<jit::CutlassKernel> kernels;
  for (const report::BenchResult& result : results) {
    kernels.push_back(
        {gemm::problem_of(result.task), gemm::cutlass::candidate_of(result.pick.kernel)});
  }
  const std::vector<std::string> faults =
      compiler.compile(kernels, {.show_progress = true, .cancel = catch_interrupts()});
  end_if_interrupted();

  bench::Benchmark benchmark(arguments.options);
  compare_each(results, [&](std::size_t i) {
    end_if_interrupted();
    if (!faults[i].empty()) return bench::Comparison{faults[i]};
    const auto prepare = [&](const gemm::Workload& workload) -> bench::Benchmark::Launch {
      return compiler.prepare(workload, kernels[i].candidate);
    };
    return benchmark.compare(kernels[i].problem, arguments.problems.constraints(), prepare);
  });
  return results;
}

void bench(const BenchArguments& arguments) {
  const ops::Selector selector = arguments.selector.selector();
  if (selector.family->facts.name == "triton") reject("Triton's kernels launch only from Python");
  const bool cutlass = selector.family->facts.name == "cutlass";
  const BenchResults results = (cutlass ? bench_cutlass : bench_native)(arguments, selector);
  const report::Format format = report::parse_format(arguments.format);
  report::bench_table(*selector.family, results, format).print(format);
  fmt::print(format == report::Format::table ? stdout : stderr, "\n{}",
             report::bench_summary(results).render(report::Format::table));
  const auto wrong = std::ranges::count_if(
      results, [](const report::BenchResult& result) { return !result.comparison.fault.empty(); });
  if (wrong > 0) fail("{} of {} results were wrong or missing", wrong, results.size());
}

void declare_bench(Command& command) {
  const auto arguments = std::make_shared<BenchArguments>();
  arguments->problems.declare(command);
  arguments->selector.declare(command, {"native", "cutlass"});
  command.option("--cutlass FOLDER", &arguments->cutlass, "Where CUTLASS's headers are")
      .choice("--compile", &arguments->compile, {"auto", "wait"},
              "auto keeps to the kernels of matmul's default; wait selects freely")
      .section("Measuring")
      .option("--gpu N", &arguments->gpu, "The GPU to run on (default: 0)")
      .within(0)
      .flag("--constant-b", &arguments->options.constant_b,
            "Declare B constant, as a model's weights are")
      .flag("--sustained", &arguments->options.sustained,
            "Also time problems over 100 µs under a second of load");
  declare_format(command, arguments->format);
  command.example("tilewise bench --problems bench/shapes.csv")
      .example("tilewise bench 64x7168x2048 --dtype e4m3 --scaling block")
      .example("tilewise bench 512x4096x4096 --family cutlass --epilogue bias_gelu")
      .action([arguments] { bench(*arguments); });
}

const Registration bench_command("bench", "Check and time our GEMMs beside cuBLASLt",
                                 declare_bench);

}  // namespace
}  // namespace tilewise::cli
