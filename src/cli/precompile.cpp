#include "jit/precompile.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/stopwatch.hpp"
#include "base/text.hpp"
#include "cli/common_options.hpp"
#include "cli/gemm_options.hpp"
#include "cli/selector_options.hpp"
#include "cuda/compile_cache.hpp"
#include "ops/gemm/names.hpp"
#include "report/table.hpp"

namespace tilewise::cli {
namespace {

struct PrecompileArguments {
  ProblemOptions problems;
  DeviceOptions device;
  SelectorOptions selector;
  std::optional<std::string> m_range;
  int jobs = 0;
  std::string format = "table";
};

report::ResultTable add_ranges(jit::CompileBatch& batch, const PrecompileArguments& arguments) {
  const std::string& range = *arguments.m_range;
  Constraints constraints = arguments.problems.constraints();
  constraints.use_tuned = arguments.device.use_tuned();
  const std::vector<std::string_view> ends = split(range, ':');
  if (ends.size() != 2)
    reject("--m-range is {}; expected LOW:HIGH, such as 1:16384", in_quotes(range));
  const std::int64_t low = parse_integer(ends[0], "--m-range");
  const std::int64_t high = parse_integer(ends[1], "--m-range");
  report::ResultTable table({{"n"},
                             {"k"},
                             {"dtype"},
                             {"kernels"},
                             {"mean_loss_percent", 1, "predicted loss %"},
                             {"worst_loss_percent", 1, "at worst"}});
  std::vector<Problem> layers;
  for (Problem layer : arguments.problems.problems(/*any_m=*/true)) {
    layer.m = 0;
    if (std::ranges::find(layers, layer) != layers.end()) continue;
    layers.push_back(layer);
    const auto [kernels, mean_loss, worst_loss] = batch.add_range(layer, constraints, low, high);
    table.add_row({layer.n, layer.k, gemm::name_of(layer.dtype), kernels.size(), 100 * mean_loss,
                   100 * worst_loss});
  }
  return table;
}

void precompile_kernels(const PrecompileArguments& arguments) {
  const ops::Selector selector = arguments.selector.selector();
  const Device device(
      std::make_shared<Device::State>(arguments.device.device().state().description, selector));
  const Stopwatch stopwatch;

  jit::CompileBatch batch(device);
  report::ResultTable table({{"problems"}, {"kernels"}});
  if (arguments.m_range) {
    if (!device.state().is_native()) reject("--m-range is for the native family; list each size");
    table = add_ranges(batch, arguments);
  } else {
    const std::vector<ops::Task> tasks =
        arguments.problems.tasks(selector.family->facts.operation, arguments.device.use_tuned());
    for (const ops::Task& task : tasks) batch.add(task);
    table.add_row({tasks.size(), batch.size()});
  }
  batch.compile({.threads = arguments.jobs, .show_progress = true});
  table.print(report::parse_format(arguments.format));
  note("{} kernels for {} are in {}, after {:.1f} s", batch.size(), device.name(),
       cuda::compile_cache().folder().string(), stopwatch.seconds());
}

void declare_precompile(Command& command) {
  PrecompileArguments& arguments = command.action(precompile_kernels);
  arguments.problems.declare(command);
  arguments.selector.declare(command);
  arguments.device.declare(command);
  arguments.device.declare_no_tuned(command);
  command
      .option("--m-range LOW:HIGH", &arguments.m_range,
              "Ignore m, and serve this range with a few kernels a layer")
      .option("--jobs N", &arguments.jobs, "Compile N at once (default: every core)")
      .within(1, most_jobs);
  declare_format(command, arguments.format);
  command.example("tilewise precompile 1x4096x4096 1x4096x14336 --m-range 1:16384 --device h100");
}

const Registration precompile_command("precompile", "Fill the kernel cache; needs no GPU",
                                      declare_precompile);

}  // namespace
}  // namespace tilewise::cli
