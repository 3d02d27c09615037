#include <algorithm>
#include <memory>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/progress.hpp"
#include "blas/precompile.hpp"
#include "cli/gemm_options.hpp"
#include "gemm/names.hpp"
#include "report/gemm_tables.hpp"

namespace tilewise::cli {
namespace {

struct BenchArguments {
  ProblemOptions problems;
  int gpu = 0;
  bool constant_b = false;
  std::string format = "table";
};

std::vector<report::BenchResult> run_bench(const BenchArguments& arguments) {
  const std::vector<Problem> problems = arguments.problems.problems();
  Constraints constraints = arguments.problems.constraints();
  constraints.use_tuned = false;
  cuda::use_device(arguments.gpu);
  const blas::Gpu& gpu = blas::Gpu::current();
  note("on {}, beside cuBLASLt {}", gpu.device().product, cuda::lt::version());
  if (gpu.device().compute_capability != 90)
    note("this is not a Hopper GPU, so ours is the portable kernel");

  std::vector<report::BenchResult> results;
  blas::CompileBatch batch(gpu.device());
  for (const Problem& problem : problems) {
    if (gemm::is_empty(problem)) {
      note("{} is empty, and left out", gemm::describe(problem));
      continue;
    }
    try {
      results.push_back({problem, select(problem, gpu.handle(), constraints)});
    } catch (const InputError& error) {
      // A list of shapes is often run with a type that a few of them don't suit.
      if (problems.size() == 1) throw;
      warn("left out: {}", error.what());
      continue;
    }
    batch.add(gemm::Workload::packed(problem, constraints), results.back().pick.config);
  }
  if (results.empty()) reject("none of the problems can be run");
  batch.compile(0, true);

  blas::Benchmark benchmark;
  Progress progress("timing", std::ssize(results));
  for (report::BenchResult& result : results) {
    result.comparison =
        benchmark.compare(result.problem, constraints, result.pick.config, arguments.constant_b);
    if (!result.comparison.fault.empty())
      warn("{}: {}", gemm::describe(result.problem), result.comparison.fault);
    progress.advance();
  }
  return results;
}

void bench(const BenchArguments& arguments) {
  const std::vector<report::BenchResult> results = run_bench(arguments);
  const report::Format format = report::parse_format(arguments.format);
  report::bench_table(results, format).print(format);
  fmt::print(format == report::Format::table ? stdout : stderr, "\n{}",
             report::bench_summary(results).render(report::Format::table));
  const auto wrong = std::ranges::count_if(
      results, [](const report::BenchResult& result) { return !result.comparison.fault.empty(); });
  if (wrong > 0) fail("{} of {} results were wrong", wrong, results.size());
}

void declare_bench(Command& command) {
  const auto arguments = std::make_shared<BenchArguments>();
  arguments->problems.declare(command);
  command.option("--device N", &arguments->gpu, "Which GPU to run on (default 0)")
      .flag("--constant-b", &arguments->constant_b, "Declare B constant, as a model's weights are")
      .choice("--format", &arguments->format, report::format_names(), "How to print the timings")
      .example("tilewise bench --problems bench/shapes.csv")
      .example("tilewise bench 64x7168x2048 --dtype e4m3 --scaling block")
      .action([arguments] { bench(*arguments); });
}

const Registration bench_command("bench", "Check and time our GEMMs beside cuBLASLt",
                                 declare_bench);

}  // namespace
}  // namespace tilewise::cli
